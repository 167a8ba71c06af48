"""What a sign-off rests on: drivers, limits and suspect labels."""
