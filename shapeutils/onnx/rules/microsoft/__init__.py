"""The rules for onnxruntime's own operators. Where a schema's text and the kernel differ, they follow the kernel."""

from shapeutils.onnx.rules.microsoft.domains import MICROSOFT, NHWC

_COMPILED = "It stands for a compiled graph, whose outputs only that provider knows."
_NO_KERNEL = "No provider runs it, and its schema does not define the output."

LEFT_OUT: dict[tuple[str, str], str] = {
    ("", "GivenTensorFill"): _NO_KERNEL,
    (MICROSOFT, "DequantizeBFP"): _NO_KERNEL,
    (MICROSOFT, "EPContext"): _COMPILED,
    (MICROSOFT, "QuantizeBFP"): _NO_KERNEL,
    (MICROSOFT, "Snpe"): _COMPILED,
    (NHWC, "MaxUnpool"): "Its schema does not say in which layout the output shape is given.",
    (NHWC, "Resize"): "Its schema does not say in which layout the scales and sizes are given.",
}
"""Why an operator has no rule, by domain and name."""
