"""One `predict` with no HTTP in it: models and their versions, admission and batching."""
