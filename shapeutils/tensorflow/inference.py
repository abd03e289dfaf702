"""Inference for whole graphs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from typing_extensions import Unpack

from shapeutils.algebra import are_shapes_compatible
from shapeutils.analysis.analysis import Analysis
from shapeutils.analysis.result import Result
from shapeutils.engine.collector import collector_paused
from shapeutils.engine.driver import infer_graph
from shapeutils.engine.findings import Problem
from shapeutils.engine.inputs import start
from shapeutils.errors import ModelError
from shapeutils.extras import import_extra
from shapeutils.options import InputShapes, InputValues, NamedSizes, Options
from shapeutils.tensorflow.control.frames import SWITCHES, Loop, fold_loops
from shapeutils.tensorflow.graph.ops import Namespace, Op, library
from shapeutils.tensorflow.graph.protos import RESOURCE, VARIANT, StaticShape, constant_dims, read_shape, to_dtype
from shapeutils.tensorflow.graph.reader import Reader, Reliance
from shapeutils.tensorflow.io.sources import Source, load
from shapeutils.tensorflow.result import GraphResult
from shapeutils.types import TensorType, ValueType, shape_text
from shapeutils.values.model import UNKNOWN, Opt, Tensor, Value

_LAST_WITHOUT_SCALAR_SHAPES = 21
"""Up to this GraphDef version, a placeholder's empty shape means an unknown one. A file without one is of version 0."""


def analyze(
    graph: Any,
    *,
    inputs: InputShapes | None = None,
    assume: Iterable[str] = (),
    assume_nonempty: bool = True,
    constant_defaults: bool = False,
    sizes: NamedSizes | None = None,
    values: InputValues | None = None,
    trust_annotations: bool = False,
) -> Analysis:
    """Infers the type of every tensor, by its name (`"x:0"`). The types hold in a run that computes all outputs.

    `graph` is a GraphDef, `tf.Graph`, concrete function, Keras model or SavedModel, or a path to one. The options are
    those of `shapeutils.analyze`; the defaults that `constant_defaults` fixes are PlaceholderWithDefault nodes.
    """
    return analyze_source(
        load(graph, inputs),
        inputs=inputs,
        assume=assume,
        assume_nonempty=assume_nonempty,
        constant_defaults=constant_defaults,
        sizes=sizes,
        values=values,
        trust_annotations=trust_annotations,
    )


def infer_shapes(tf_graph: Any) -> Any:
    """Sets on a `tf.Graph`'s tensors the ranks and constant dims that are proved, and returns the graph.

    They hold whichever tensors a run fetches, and at size zero too. No shape that TensorFlow has is lost, and none is
    built on: the outputs of an operator with no rule count as unknown.
    """
    if not isinstance(tf_graph, import_extra("tensorflow").Graph):
        raise ModelError(f"infer_shapes takes a tf.Graph, not a {type(tf_graph).__name__}; see analyze")
    return refine_shapes(tf_graph, Reliance())


def refine_shapes(tf_graph: Any, reliance: Reliance) -> Any:
    analyze_relying(load(tf_graph), {"assume_nonempty": False}, reliance, each_apart=True).annotate(tf_graph)
    return tf_graph


def get_tf_tensor_shape(tensor: Any) -> list[int | None] | None:
    """A tensor's static shape as a list with None for each unknown dim; None if its rank is unknown."""
    shape = import_extra("tensorflow").TensorShape(tensor.shape)
    return None if shape.rank is None else list(shape.as_list())


def analyze_source(source: Source, **options: Unpack[Options]) -> Analysis:
    reliance = Reliance(shape_functions=True, opaque_shapes=True, all_shapes=options.get("trust_annotations", False))
    with collector_paused(len(source.graph_def.node) + sum(len(f.node_def) for f in source.graph_def.library.function)):
        return analyze_relying(source, options, reliance)


def analyze_relying(source: Source, options: Options, reliance: Reliance, *, each_apart: bool = False) -> Analysis:
    functions = library(source.graph_def)
    ops = Namespace(source.graph_def.node, functions).ops
    _forget_reshaped_variables(ops)
    kinds = ("Placeholder", "PlaceholderV2", *([] if options.get("constant_defaults") else ["PlaceholderWithDefault"]))
    fed = [op for op in ops if op.type in kinds and not op.fault and op.outputs[0] not in source.captured]
    version = source.graph_def.versions.producer
    declared = {op.outputs[0]: source.declared.get(op.outputs[0]) or _declared(op, version) for op in fed}
    options["inputs"] = source.by_input(options.get("inputs"))
    options["values"] = source.by_input(options.get("values"))
    begin = start(declared, **options)
    # The graph's shapes were worked out for the declared inputs, and say nothing of any others.
    annotations = all(_refines(begin.inputs[name], declared[name]) for name in declared)
    if not annotations:
        reliance = Reliance(reliance.shape_functions, declarations=False)
    reader = Reader(functions, reliance, each_apart=each_apart)
    outputs = _sinks(ops) if source.outputs is None else source.outputs
    targets = None if source.outputs is None else [*outputs, *source.effects]
    graph = reader.graph(ops, {**declared, **source.captured}, outputs, targets)
    graph.inputs = list(declared)
    graph.constants.update(source.captured)
    defaults = frozenset([op.outputs[0] for op in fed if op.type == "PlaceholderWithDefault"])
    analysis = Analysis(GraphResult(infer_graph(graph, begin), begin, reader.dtypes, defaults), _annotate)
    if annotations:
        analysis.problems.extend(_stale(analysis, ops))
    return analysis


def _declared(op: Op, version: int) -> Value:
    if op.dtypes[0] == RESOURCE and "_handle_shapes" in op.attributes and "_handle_dtypes" in op.attributes:
        dtypes, shapes = op.attributes["_handle_dtypes"].list.type, op.attributes["_handle_shapes"].list.shape
        return Opt(Tensor(to_dtype(dtypes[0]), read_shape(shapes[0]))) if len(dtypes) == len(shapes) == 1 else UNKNOWN
    if op.dtypes[0] in (RESOURCE, VARIANT):
        return UNKNOWN
    shape = read_shape(op.attributes["shape"].shape)
    if shape is None or (shape == () and op.type == "Placeholder" and version <= _LAST_WITHOUT_SCALAR_SHAPES):
        shape = op.annotated[0]
    return Tensor(to_dtype(op.dtypes[0]), shape)


def _forget_reshaped_variables(ops: Sequence[Op]) -> None:
    """An Assign that does not validate shapes may give a variable any."""
    assigns = [op for op in ops if op.type == "Assign" and not op.fault and not op.attributes["validate_shape"].b]
    reshaped = {op.inputs[0] for op in assigns}
    for op in ops:
        if op.type == "VariableV2" and not reshaped.isdisjoint(op.outputs):
            tf = import_extra("tensorflow")
            op.attributes = {**op.attributes, "shape": tf.compat.v1.AttrValue(shape=tf.TensorShape(None).as_proto())}


def _refines(given: Value, declared: Value) -> bool:
    if isinstance(given, Opt) and isinstance(declared, Opt):
        return _refines(given.element, declared.element)
    if not isinstance(given, Tensor) or not isinstance(declared, Tensor) or declared.dims is None:
        return True
    if given.dims is None or given.rank != declared.rank:
        return False
    return all(old in (None, new) for old, new in zip(declared.dims, given.dims))


def _sinks(ops: Sequence[Op]) -> list[str]:
    """The outputs of the nodes that nothing waits for, less the leftovers of control flow."""
    used = {name for op in ops for name in op.sources}
    pivots = {name for op in ops if op.type in SWITCHES for name in op.outputs}
    outside = [member for op in fold_loops(ops) for member in (op.exits if isinstance(op, Loop) else [op])]
    return [
        name
        for op in outside
        if op.name not in used and op.inputs and op.type not in SWITCHES
        if not (op.type == "Identity" and op.inputs[0] in pivots)
        for name in (op.outputs[:1] if op.type == "Merge" else op.outputs)
    ]


def _constant_part(type_: ValueType | None) -> StaticShape:
    return constant_dims(type_.shape) if isinstance(type_, TensorType) else None


def _stale(analysis: Analysis, ops: Sequence[Op]) -> Iterator[Problem]:
    for op in ops:
        for name, shape in zip(op.outputs, op.annotated):
            if shape is not None and not are_shapes_compatible(shape, _constant_part(analysis.get(name))):
                message = f"the graph gives {name!r} the shape {shape_text(shape)}, but it is {analysis[name]}"
                yield Problem("stale", op.name, op.type, message)


def _annotate(result: Result, graph: Any, _formulas: bool) -> None:
    """Refines the static shapes of a `tf.Graph`, or writes the `_output_shapes` of a GraphDef: integers alone."""
    tf, analysis = import_extra("tensorflow"), Analysis(result, _annotate)
    if isinstance(graph, tf.Graph):
        for tensor in [tensor for op in graph.get_operations() for tensor in op.outputs]:
            shape = _constant_part(analysis.get(tensor.name))
            if shape is not None and tensor.shape.is_compatible_with(shape):
                tensor.set_shape(shape)
    elif isinstance(graph, tf.compat.v1.GraphDef):
        for node, op in zip(graph.node, Namespace(graph.node, library(graph)).ops):
            shapes = [tf.TensorShape(_constant_part(analysis.get(name))).as_proto() for name in op.outputs]
            if shapes:
                node.attr["_output_shapes"].list.CopyFrom(tf.compat.v1.AttrValue.ListValue(shape=shapes))
    else:
        raise ModelError(f"annotate takes a tf.Graph or a GraphDef, not a {type(graph).__name__}")
