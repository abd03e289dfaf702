"""The domains that onnxruntime adds, and a rule decorator for each."""

from functools import partial

from shapeutils.onnx.registry import rule

MICROSOFT = "com.microsoft"
NHWC = "com.ms.internal.nhwc"

contrib = partial(rule, domain=MICROSOFT)
nchwc = partial(rule, domain="com.microsoft.nchwc")
nhwc = partial(rule, domain=NHWC)
