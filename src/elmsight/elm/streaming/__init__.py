"""Fitting in one batch, incrementally or on a cluster."""
