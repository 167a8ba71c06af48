"""Metrics, which the engine tells of each answer."""
