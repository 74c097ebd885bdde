"""The schema of the model file: one row for each stored type."""
