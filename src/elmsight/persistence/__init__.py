"""Model files: estimator <-> records (`schema`) <-> JSON and tensors (`document`) <-> bytes."""
