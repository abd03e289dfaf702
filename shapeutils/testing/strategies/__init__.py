"""Hypothesis strategies: shapes, random ONNX models, and inputs for a model."""

from shapeutils.extras import import_extra

import_extra("hypothesis")

from shapeutils.testing.strategies._inputs import model_inputs  # noqa: E402
from shapeutils.testing.strategies._models import models  # noqa: E402
from shapeutils.testing.strategies._shapes import compatible_shape_pairs, shapes  # noqa: E402

__all__ = ["compatible_shape_pairs", "model_inputs", "models", "shapes"]
