"""Input validation, column scaling and target encoding."""
