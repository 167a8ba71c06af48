"""Routing short messages, beside the same encoder with logistic regression."""
