"""Columns of images and texts."""
