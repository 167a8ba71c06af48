"""The store: its live check, its speed, its faults, and the review loop on real data."""
