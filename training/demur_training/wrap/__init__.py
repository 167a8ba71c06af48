"""Abstention around a model that the user already has."""
