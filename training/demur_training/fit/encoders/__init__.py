"""Each view's encoder, and the features that it gives."""
