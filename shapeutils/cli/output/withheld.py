"""Says which known shapes are left out of a written model, and why."""

from __future__ import annotations

from inspect import getdoc

from onnx import ModelProto

from shapeutils.analysis.analysis import Analysis, result_of
from shapeutils.checking.report import counted
from shapeutils.cli.output.terminal import Output
from shapeutils.onnx.annotations.withheld import Withholding, withholdings
from shapeutils.onnx.quirks import Remedy
from shapeutils.onnx.read.reader import versions
from shapeutils.types import innermost


def print_withheld(analysis: Analysis, model: ModelProto, out: Output) -> None:
    result, reasons = result_of(analysis), []
    everything: set[tuple[object, str]] = set()
    for withholding in withholdings(result, versions(model.opset_import).get("", 1)):
        # The passes over one function share its graph, and so its entries in the file.
        known = {
            (value.scope.graph, value.name)
            for value in withholding.values
            if value.node and innermost(result.type(*value)).shape is not None
        }
        if known:
            reasons.append(f"{counted(len(known), 'shape')} {_reason(withholding)}")
            everything |= known
    out.messages(f"Withheld: {counted(len(everything), 'shape')} that ONNX Runtime would mishandle", reasons)


def _reason(withholding: Withholding) -> str:
    quirk, found, _ = withholding
    node = None if quirk.remedy is Remedy.VALUES else found[0].node
    where = f"before {node.title}{' and others' * (len(found) > 1)}, " if node else ""
    fault = " ".join((getdoc(quirk.recognise) or "").partition("\n\n")[0].split())
    return f"{where}for the case '{quirk.recognise.__name__.replace('_', ' ')}'. {fault}".rstrip()
