"""A small model in front of a language model."""
