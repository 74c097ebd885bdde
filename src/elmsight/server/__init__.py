"""The live page and its HTTP API. Requires the extra `live`."""
