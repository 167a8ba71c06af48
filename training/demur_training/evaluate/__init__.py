"""Figures on labelled rows, and the report. Nothing here needs torch."""
