"""What ONNX Runtime does wrong, and what we do about it."""
