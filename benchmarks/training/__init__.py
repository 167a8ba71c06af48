"""What training and the evidential layers cost."""
