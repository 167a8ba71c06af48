"""How often a certificate is false, and how much a certified model still answers."""
