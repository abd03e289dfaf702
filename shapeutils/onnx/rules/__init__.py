"""The rules for ONNX operators, one module for each family. Importing a module registers its rules."""
