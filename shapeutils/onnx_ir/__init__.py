"""Shape inference for onnx-ir: a pass, and an oracle for rewrite rules."""

from shapeutils.extras import import_extra

import_extra("onnx_ir")

from shapeutils.onnx_ir._oracle import Oracle  # noqa: E402
from shapeutils.onnx_ir._pass import ShapeInferencePass  # noqa: E402

__all__ = ["Oracle", "ShapeInferencePass"]
