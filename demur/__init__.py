"""Demur: a classifier that knows when not to answer."""
