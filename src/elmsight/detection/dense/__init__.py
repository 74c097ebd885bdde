"""The dense detector: an ELM on windows at every position and scale of a color image."""
