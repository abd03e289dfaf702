"""ONNX models: reading, rules and writing."""
