"""Labeled data sets: directory layouts and bounding box annotations."""
