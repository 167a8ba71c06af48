"""Signals in a table: which columns hold them, their readings, and what is usual for them."""
