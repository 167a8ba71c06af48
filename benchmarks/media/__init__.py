"""Images, text and RGB-D: the MP-ENN paper's experiments, and the cost of training and serving."""
