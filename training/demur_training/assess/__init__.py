"""Calibration, evaluation and the report. Nothing here needs torch."""
