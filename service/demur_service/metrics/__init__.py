"""What the service counts, and how `/metrics` shows it."""
