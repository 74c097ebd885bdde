"""Local binary and ternary pattern features for faces."""
