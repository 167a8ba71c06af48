"""Answering for every row of a table, some rows at a time."""
