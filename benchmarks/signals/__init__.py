"""Signals as views, beside MiniRocket. docs/signals.md has the commands and the figures."""

SENSORS = ("drive_end", "fan_end")
