"""The head: ridge regression on a sample table, and open-set rejection."""
