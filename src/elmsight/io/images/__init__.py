"""Decoding image files, and parsing their names."""
