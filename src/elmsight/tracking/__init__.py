"""Tracking regions over a sequence of frames."""
