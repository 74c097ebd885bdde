"""Generating hidden layers from a sample of the data."""
