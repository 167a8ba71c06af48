"""Models that come as ONNX, from a file or from a converter."""
