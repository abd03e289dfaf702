"""The domains that onnxruntime adds, and a rule decorator for each."""

from functools import partial

from shapeutils.onnx.registry import rule

MICROSOFT = "com.microsoft"
NCHWC = "com.microsoft.nchwc"
NHWC = "com.ms.internal.nhwc"

contrib = partial(rule, domain=MICROSOFT)
nchwc = partial(rule, domain=NCHWC)
nhwc = partial(rule, domain=NHWC)
