"""Detection of objects on a support plane, from depth."""
