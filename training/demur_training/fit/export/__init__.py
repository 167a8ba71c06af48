"""From trained layers to a checked ONNX graph."""
