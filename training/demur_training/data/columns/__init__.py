"""A table's columns: settling their kinds, and reading them for a model."""
