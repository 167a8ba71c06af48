"""The Open Inference Protocol's REST API, with Triton's extension for binary tensors."""
