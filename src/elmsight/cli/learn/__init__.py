"""The commands that write a model, and the review of its samples."""
