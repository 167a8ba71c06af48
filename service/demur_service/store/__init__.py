"""What was answered, the labels that came back, the review queue and the live check."""
