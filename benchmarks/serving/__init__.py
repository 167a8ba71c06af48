"""Demur beside other ways to serve the same model file."""
