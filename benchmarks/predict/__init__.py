"""Reading tables, and `demur predict`."""
