"""Accuracy and abstention on the papers' data sets. README.md has the commands and the figures."""
