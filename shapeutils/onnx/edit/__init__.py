"""The one editor of ONNX models. It infers nothing."""
