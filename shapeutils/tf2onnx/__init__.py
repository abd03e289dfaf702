"""Makes tf2onnx do its shape work through shapeutils."""

from shapeutils.tf2onnx._patching import install, installed, uninstall

__all__ = ["install", "installed", "uninstall"]
