"""Inference for whole models."""

from __future__ import annotations

import os
from collections.abc import Container, Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from onnx import ModelProto, ValueInfoProto

from shapeutils.analysis.analysis import Analysis, result_of
from shapeutils.analysis.result import Result
from shapeutils.engine.collector import collector_paused
from shapeutils.engine.driver import infer_graph
from shapeutils.engine.graph import Graph
from shapeutils.engine.inputs import Start, start
from shapeutils.errors import ModelError
from shapeutils.onnx.annotations.stale import named_by_the_file, stale_annotations
from shapeutils.onnx.annotations.writer import annotate
from shapeutils.onnx.errors import InvalidNodeError, ModelTypeError, also_as_onnx_errors, raise_first
from shapeutils.onnx.io.files import ModelSource, load_model, save_model
from shapeutils.onnx.quirks.fusions import assumed_for_fused_targets
from shapeutils.onnx.read.declared import Annotations
from shapeutils.onnx.read.protos import read_type, text
from shapeutils.onnx.read.reader import Reader, versions
from shapeutils.onnx.read.source import ReaderSource
from shapeutils.onnx.walk import lists_initializers_as_inputs
from shapeutils.options import InputShapes, InputValues, NamedSizes, Options, Unpack
from shapeutils.values.model import Value


class Prepared(NamedTuple):
    """A model as the engine takes it."""

    reader: Reader
    graph: Graph
    start: Start
    declared_outputs: dict[str, Value]
    defaults: frozenset[str]

    def run(self) -> Analysis:
        source = self.reader.source
        root = infer_graph(
            self.graph, self.start, lambda s: self.with_weights().graph if source.needs_weights(s) else None
        )
        annotated = named_by_the_file(root, source.model.graph)
        result = Result(root, self.start, self.declared_outputs, self.defaults, annotated, assumed_for_fused_targets)
        if source.validates and (root.children or root.calls):
            from shapeutils.onnx.read.names import name_clashes

            result.problems.extend(name_clashes(source.model))
        return Analysis(result, annotate)

    def with_weights(self) -> Prepared:
        """The model read once more, with its small weights."""
        source = replace(self.reader.source, reads_weights=True)
        reader, main = Reader(self.reader.opsets, source), source.model.graph
        constants = {name: x for name, x in source.constants(main).items() if name not in self.defaults}
        graph = reader.graph(main, constants)
        graph.inputs = list(self.start.inputs)
        return self._replace(reader=reader, graph=graph)


def prepare(model: ModelProto, folder: Path | None = None, /, **options: Unpack[Options]) -> Prepared:
    return _prepare(ReaderSource(model, folder), options, streamed=False)


def _prepare(source: ReaderSource, options: Options, *, streamed: bool) -> Prepared:
    model = source.model
    if not model.HasField("graph"):
        raise ModelError("the model has no graph")
    opsets = versions(model.opset_import)
    if model.ir_version < 3:
        opsets.setdefault("", 1)
    constants = source.constants(model.graph)
    begin, defaults = read_inputs(model.graph.input, constants, model.ir_version, **options)
    for name in defaults:
        del constants[name]
    source.annotations = Annotations(model.graph, begin, model.graph.input[:])
    reader = Reader(opsets, source)
    graph = reader.graph(model.graph, constants, streamed=streamed)
    graph.inputs = list(begin.inputs)
    outputs = {text(info.name): read_type(info.type) for info in model.graph.output}
    return Prepared(reader, graph, begin, outputs, defaults)


def read_inputs(
    infos: Iterable[ValueInfoProto],
    initializers: Container[str],
    ir_version: int,
    /,
    **options: Unpack[Options],
) -> tuple[Start, frozenset[str]]:
    """The inputs that are no constants, and which of them have a default."""
    constant_defaults = options.get("constant_defaults")
    declared: dict[str, Value] = {}
    for info in infos:
        if (name := text(info.name)) in declared:
            raise ModelError(f"the input {name!r} is defined twice")
        if name not in initializers or not (constant_defaults or lists_initializers_as_inputs(ir_version)):
            declared[name] = read_type(info.type)
    return start(declared, **options), frozenset([n for n in declared if n in initializers])


def analyze(
    model: ModelSource,
    *,
    inputs: InputShapes | None = None,
    assume: Iterable[str] = (),
    assume_nonempty: bool = True,
    constant_defaults: bool = False,
    sizes: NamedSizes | None = None,
    values: InputValues | None = None,
    trust_annotations: bool = False,
) -> Analysis:
    """Infers the type of every value in a model, which is a `ModelProto`, its bytes, a path or an onnx-ir model.

    It neither changes nor copies the model, and reads only small tensors. Small external tensors are read if the model
    is given by its path. `Options` describes the keywords.

    Examples:
        >>> import onnx
        >>> model = onnx.parser.parse_model('''
        ...     <ir_version: 8, opset_import: ["": 17]>
        ...     pairs (float[n] x) => (float[?, ?] y) <int64[2] to = {-1, 2}> { y = Reshape (x, to) }
        ... ''')
        >>> analysis = analyze(model)
        >>> print(analysis["y"], *analysis.requirements)
        float32[n//2, 2] n % 2 == 0
    """
    proto, folder = load_model(model, weights=False)
    with collector_paused(len(proto.graph.node)):
        analysis = prepare(
            proto,
            folder,
            inputs=inputs,
            assume=assume,
            assume_nonempty=assume_nonempty,
            constant_defaults=constant_defaults,
            sizes=sizes,
            values=values,
            trust_annotations=trust_annotations,
        ).run()
        analysis.problems.extend(stale_annotations(result_of(analysis), proto.graph, proto.functions))
    return analysis


def infer_shapes(
    model: ModelSource,
    check_type: bool = False,
    strict_mode: bool = False,
    data_prop: bool = True,
    *,
    formulas: bool = True,
    **options: Unpack[Options],
) -> ModelProto:
    """A copy of the model with a type on every value. It stands in for `onnx.shape_inference.infer_shapes`.

    `check_type` raises if a type breaks its operator's schema. `strict_mode` raises the first problem of a shape or an
    annotation. An error is both a `ShapeError` and of the class that onnx raises.
    Values always propagate, whatever `data_prop` says. Without `formulas`, each dim is an integer, an input's dim, or a
    name such as `unk__3` that equal sizes share, for tools that parse the names of dims.
    The options are those of `analyze`.

    Only types change. docs/onnx.md says what is written.

    Examples:
        >>> import onnx
        >>> model = onnx.parser.parse_model('''
        ...     <ir_version: 8, opset_import: ["": 17]>
        ...     twice (float[n] x) => (float[?] y) { y = Concat <axis = 0> (x, x) }
        ... ''')
        >>> infer_shapes(model).graph.output[0].type.tensor_type.shape.dim[0].dim_param
        '2*n'
    """
    with also_as_onnx_errors():
        return _annotated(model, check_type, strict_mode, formulas, options)[0]


def infer_shapes_path(
    model_path: str | os.PathLike[str],
    output_path: str | os.PathLike[str] = "",
    check_type: bool = False,
    strict_mode: bool = False,
    data_prop: bool = True,
    *,
    formulas: bool = True,
    **options: Unpack[Options],
) -> None:
    """`infer_shapes` from one file to another, or in place. External weights are not loaded."""
    if not isinstance(model_path, str | os.PathLike):
        raise ModelTypeError(f"infer_shapes_path takes a path, not a {type(model_path).__name__}; see infer_shapes")
    if not isinstance(output_path or "", str | os.PathLike):
        raise ModelTypeError(f"infer_shapes_path writes to a path, not to a {type(output_path).__name__}")
    with also_as_onnx_errors():
        annotated, folder = _annotated(model_path, check_type, strict_mode, formulas, options)
        save_model(annotated, output_path or model_path, folder, model_path)


def _annotated(
    source: ModelSource, check_type: bool, strict_mode: bool, formulas: bool, options: Options
) -> tuple[ModelProto, Path | None]:
    model, folder = load_model(source)
    if model is source:
        model = ModelProto()
        model.CopyFrom(source)
    with collector_paused(len(model.graph.node)):
        result = result_of(
            _prepare(ReaderSource(model, folder, validates=False), options, streamed=not strict_mode).run()
        )
        if check_type:
            from shapeutils.onnx.annotations.constraints import broken_constraints

            for problem in broken_constraints(result, model):
                raise InvalidNodeError(str(problem))
        if strict_mode:
            from shapeutils.onnx.annotations.strict import strict_problems

            raise_first(strict_problems(result, model))
        annotate(result, model, formulas)
        result.root.discard()
    return model, folder
