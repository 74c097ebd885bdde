"""Open-set and detection metrics, HTML reports, annotated images and output formatting."""
