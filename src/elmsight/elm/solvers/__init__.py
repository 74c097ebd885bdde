"""Ridge regression: sufficient statistics, factorization and validation."""
