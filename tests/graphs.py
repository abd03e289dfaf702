"""The one helper that rule tests go through: a few lines of model text, the expected types, and real runs."""

import re

import onnx

from shapeutils import analyze, cross_check, make_inputs
from shapeutils.onnx.runtime.closeness import difference


def model(text, opset=21):
    """`(float[N, 3] x) => (r) <int64[1] k = {2}> { r = Op(x, k) }`. Outputs need no types."""
    opsets = {"": opset, "ai.onnx.ml": 3} if isinstance(opset, int) else dict(opset)
    opsets = {"": 21, "com.microsoft": 1, "custom": 1} | opsets
    imports = ", ".join(f'"{domain}": {version}' for domain, version in opsets.items())
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> test {text}")


def check(text, expected, *, opset=21, sizes=(), feeds=None, run=True, **options):
    """Asserts the types of the outputs (one string, or a list) or of named values (a dict). `?` is a made-up symbol.

    Then runs the model in onnxruntime: at each of `sizes` (with the arrays in `feeds`), or else at sizes that
    `cross_check` picks. `run=False` is for what the runtime cannot run.
    """
    proto = model(text, opset) if isinstance(text, str) else text
    analysis = analyze(proto, **options)
    assert not analysis.problems, "\n".join(map(str, analysis.problems))
    if not isinstance(expected, dict):
        expected = dict(zip(analysis.outputs, [expected] if isinstance(expected, str) else expected, strict=True))
    assert {name: re.sub(r"\bunk_\d+\b", "?", str(analysis[name])) for name in expected} == expected
    if run:
        runs = [make_inputs(proto, point, **options) | (feeds or {}) for point in sizes or ([None] if feeds else [])]
        report = cross_check(proto, runs or None, **options)
        assert report.ok, str(report)
    return analysis


def assert_close(actual, expected, rtol=1e-7, atol=0):
    """The comparison of values that `compare_runs` and `check` use: dtypes and shapes must be equal too."""
    assert (text := difference(actual, expected, rtol, atol)) is None, text


def problem(text, *, opset=21, **options):
    """The text of the model's only problem."""
    (found,) = analyze(model(text, opset), **options).problems
    return str(found)
