"""What ONNX Runtime does wrong."""
