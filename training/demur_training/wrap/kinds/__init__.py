"""The kinds of model that can be wrapped."""
