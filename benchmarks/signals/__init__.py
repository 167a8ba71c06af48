"""Signals as views, beside MiniRocket. docs/signals.md has the commands and the figures."""
