"""Accuracy and abstention on the papers' data sets. docs/accuracy.md has the commands and the figures."""
