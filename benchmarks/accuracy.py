"""How exact and how often wrong a tool's annotations are, by `cross_check`."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Set
from contextlib import suppress
from functools import reduce
from operator import mul
from pathlib import Path
from typing import Any, NamedTuple

import onnx
from onnx import ModelProto

import shapeutils
from benchmarks.contenders import stripped
from shapeutils.onnx.walk import all_graphs
from shapeutils.symbolic import Size, parse_dim, symbol

RUNS = 4


class Score(NamedTuple):
    exact: float
    """The share of the main graph's values."""
    wrong: int
    """The number of values, those of subgraphs too, that a run contradicts."""


def score_tools(path: Path, answers: Mapping[str, bytes]) -> dict[str, Score]:
    """Scores each tool's annotated model on the same feeds. An empty answer scores nothing. Raises if nothing runs."""
    bare = _with_weights(stripped(path), path)
    feeds = [shapeutils.make_inputs(bare, seed=seed) for seed in range(RUNS)]
    report = shapeutils.cross_check(bare, feeds, declared=True)
    if not report.runs:
        raise shapeutils.ShapeError(str([*report.failed, *report.skipped][0]))
    scores = dict.fromkeys(answers, Score(0, 0))
    for tool, answer in answers.items():
        if answer:
            with suppress(shapeutils.ModelError):  # the tool broke the model
                scores[tool] = score(_with_weights(ModelProto.FromString(answer), path), feeds)
    return scores


def _with_weights(model: ModelProto, path: Path) -> ModelProto:
    onnx.load_external_data_for_model(model, str(path.parent))
    return model


def score(annotated: ModelProto, feeds: list[dict[str, Any]]) -> Score:
    _respell(annotated)
    report = shapeutils.cross_check(annotated, feeds, declared=True)
    if not report.runs:
        return Score(0, 0)
    values = {name for node in annotated.graph.node for name in node.output if name}
    # A tool need not repeat a Constant's type, which the file has already.
    inexact = {item.value for item in report.wrong} | {item.value for item in report.vague if item.op != "Constant"}
    return Score(len(values - inexact) / len(values) if values else 1, len(report.wrong))


def _respell(model: ModelProto) -> None:
    """Turns SymPy's `floor(h/2 + 1/2)` into `(h + 1)//2`. The cross-check would take the first for a mere name."""
    inputs = {dim.dim_param for info in model.graph.input for dim in info.type.tensor_type.shape.dim}
    for _, graph, _ in all_graphs(model.graph):
        for info in (*graph.value_info, *graph.output):
            for dim in info.type.tensor_type.shape.dim:
                if dim.dim_param and dim.dim_param not in inputs:
                    dim.dim_param = respelled(dim.dim_param, inputs)


def respelled(text: str, inputs: Set[str] = frozenset()) -> str:
    """A formula in SymPy's spelling, in ours. Any other text stays as it is."""
    with suppress(shapeutils.ShapeError):
        parse_dim(text)
        return text
    try:
        top, bottom = _fraction(ast.parse(text, mode="eval").body, inputs)
        return str(top // bottom)
    except (SyntaxError, ValueError, RecursionError, ZeroDivisionError):
        return text


def _fraction(node: ast.expr, inputs: Set[str]) -> tuple[Size, Size]:
    """The value of an expression as numerator and denominator."""
    if (name := ast.unparse(node)) in inputs or isinstance(node, ast.Name):
        return symbol(name), 1
    match node:
        case ast.Constant(int(number)):
            return number, 1
        case ast.UnaryOp(ast.USub(), operand):
            a, b = _fraction(operand, inputs)
            return -a, b
        case ast.Call(ast.Name("floor" | "ceiling" as function), [operand]):
            a, b = _fraction(operand, inputs)
            return a // b if function == "floor" else -(-a // b), 1
        case ast.Call(ast.Name("Min" | "Max" | "Mod" as function), operands):
            texts = [f"({a // b})" for a, b in [_fraction(operand, inputs) for operand in operands]]
            return parse_dim(" % ".join(texts) if function == "Mod" else f"{function.lower()}({', '.join(texts)})"), 1
        case ast.BinOp(left, ast.Pow(), ast.Constant(int(power))) if 0 < power < 16:
            a, b = _fraction(left, inputs)
            return reduce(mul, [a] * power), reduce(mul, [b] * power)
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div() as op, right):
            (a, b), (c, d) = _fraction(left, inputs), _fraction(right, inputs)
            if isinstance(op, ast.Add | ast.Sub):
                return a * d + (c * b if isinstance(op, ast.Add) else -c * b), b * d
            return (a * c, b * d) if isinstance(op, ast.Mult) else (a * d, b * c)
    raise ValueError(name)
