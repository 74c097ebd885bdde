"""Review what a model was taught: similar samples, near copies and likely wrong labels."""
