"""The commands that process each input frame on its own."""
