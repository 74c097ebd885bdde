"""The value types that every layer shares: frames, regions, the camera model and labels."""
