"""Guarantees and policies, set on rows that nothing was fitted on. Nothing here needs torch."""
