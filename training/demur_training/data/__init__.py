"""Reading files into views and labels, and splitting the rows."""
