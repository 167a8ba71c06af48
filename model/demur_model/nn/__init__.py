"""The torch layers of an evidential model."""
