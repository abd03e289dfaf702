"""The faults that ONNX Runtime shows once it knows a shape, and that take a search of the model to find."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from math import inf

from shapeutils.engine.graph import reached
from shapeutils.engine.scope import Scope
from shapeutils.onnx.quirks import Application, InferredModel, Located, Remedy, dims, fusions, quirk, upstream
from shapeutils.onnx.quirks.nodes import REDUCTIONS
from shapeutils.symbolic import Dim, symbol
from shapeutils.types import DType, ValueType
from shapeutils.values.model import INDEX_DTYPES, Seq

_EMPTYING = ("SequenceErase", "SplitToSequence")
_PLAIN_STEPS = ("Add", "Cast", "CastLike", "Concat", "Constant", "Div", "Floor", "Gather", "Identity", "Mul", "Sub")

SEARCHED_OPERATORS = ("Cast", "CastLike", "Squeeze", *_EMPTYING)
"""Those whose applications the entries look at, beside the reductions."""


@quirk(Remedy.VALUES)
def reduction_with_empty_axes(model: InferredModel) -> Iterator[Located]:
    """The optimiser moves a Transpose past it as if no axis went, and then refuses the scalar that it gives."""

    def drops_all_axes(node: Application) -> bool:
        return node.attributes.get("axes") == () and node.attributes.get("keepdims") == 0

    reductions = model.nodes_where(drops_all_axes, *REDUCTIONS)
    if any(value.op == "Transpose" for value in upstream(reductions, model.result)):
        yield from upstream(reductions, model.result)


@quirk(Remedy.VALUES, binds_rewrites=True)
def old_squeeze_of_unsorted_axes(model: InferredModel) -> Iterator[Located]:
    """Before opset 11 it infers another rank for the output. Any true shape may then conflict with one of its own."""
    return (value for scope in (model.scopes if unsorted_old_squeezes(model) else ()) for value in _values(scope))


def unsorted_old_squeezes(model: InferredModel) -> list[Located]:
    def is_unsorted(node: Application) -> bool:
        return any(a > b for a, b in pairwise([0, *node.attributes.get("axes", ())]))

    return model.nodes_where(is_unsorted, "Squeeze") if model.opset < 11 else []


@quirk(Remedy.VALUES)
def items_of_an_empty_sequence(model: InferredModel) -> Iterator[Located]:
    """It infers a shape for the items that are not there, and refuses another one for those that come later."""
    if model.nodes_where(lambda node: getattr(node.outputs[0], "length", None) == 0, *_EMPTYING):
        yield from (Located(s, name) for s in model.scopes for name, x in s.values.items() if isinstance(x, Seq))


@quirk(Remedy.VALUES, versions=["1.32"])
def size_cast_to_bool_and_back(model: InferredModel) -> Iterator[Located]:
    """It follows the size through both Casts as if they were copies."""

    def makes_bools(node: Application) -> bool:
        return node.output().dtype == DType.BOOL and node.input().dtype in INDEX_DTYPES and bool(node.input().content)

    if bools := model.nodes_where(makes_bools, "Cast", "CastLike"):
        cast = {name for _, node in model.nodes() if node.operator.op == "Cast" for name in node.inputs}
        yield from upstream([x for value in bools if value.name in cast for x in value.operands], model.result)


@quirk(Remedy.INPUTS)
def sizes_computed_in_a_function(model: InferredModel) -> Iterator[Located]:
    """It ignores the shapes in a function, and refuses a Resize there if it knows the rank but not how many sizes."""
    has_functions = any(scope.in_function for scope in model.scopes)
    for resize in model.nodes_where(lambda node: any(node.inputs[3:]), "Resize") if has_functions else ():
        steps = upstream(resize.operands[-1:], model.result, stop=lambda x: x.op == "Shape" or not x.scope.in_function)
        if not all(map(_keeps_length_known, steps)):
            yield resize


def _keeps_length_known(value: Located) -> bool:
    if value.op in ("Reshape", "Slice", "Squeeze", "Unsqueeze"):
        return all(operand.op == "Constant" for operand in value.operands[1:])
    return not value.node or value.op in _PLAIN_STEPS


@quirk(Remedy.INPUTS_IF_READ)
def fixed_ambiguous_size(model: InferredModel) -> Iterator[Located]:
    """Where the spec and the kernel give different numbers, it infers the spec's."""
    origins = model.result.root.context.symbols.origins
    if operators := {site.node.operator for name in _fixed_ambiguous_sizes(model) if (site := origins[name].site)}:
        yield from (Located(scope, node.key) for scope, node in model.nodes() if node.operator in operators)


@quirk(Remedy.VALUES)
def shape_completed_by_an_ambiguous_size(model: InferredModel) -> Iterator[Located]:
    """It fills the open dims of a written shape with the spec's numbers, and takes the whole for a constant."""
    ambiguous, simplified = _fixed_ambiguous_sizes(model), model.result.final.simplified
    for scope in model.scopes if ambiguous else ():
        if any(fact.names & ambiguous for fact in scope.local_facts):  # the branch may have given it another number
            yield from (value for inner in scope.with_inner() for value in _values(inner))
        read = {name for node in scope.graph.nodes for name in node.inputs}
        read.update(scope.graph.outputs if scope.caller else ())
        for value in [Located(scope, name) for name, _ in scope.computed() if name in read]:
            names = {name for dim in dims(value.tensor) for name in getattr(simplified(dim), "names", ())}
            if names and names <= ambiguous:
                yield value


def _fixed_ambiguous_sizes(model: InferredModel) -> set[str]:
    context = model.result.root.context
    return {
        name
        for name, origin in context.symbols.origins.items()
        if origin.reason == "ambiguous" and origin.is_size and context.facts.high(symbol(name)) < inf
    }


@quirk(Remedy.VALUES)
def zero_that_a_later_node_proves(model: InferredModel) -> Iterator[Located]:
    """It has the faults at a dim of 0 here too, though no node was inferred with that 0."""
    learned = model.result.root.context.facts.learned_since(None)
    zeros = {name for fact in learned for name in fact.names if model.result.final.simplified(symbol(name)) == 0}
    for scope in model.scopes if zeros else ():
        for value in [Located(scope, name) for name, _ in scope.computed()]:
            if any(isinstance(dim, Dim) and dim.names & zeros for dim in dims(value.tensor)):
                yield value


@quirk(Remedy.VALUES)
def subgraph_that_cannot_run(model: InferredModel) -> Iterator[Located]:
    """It infers every subgraph when it loads a model, and refuses the model for a fault in one that never runs."""
    for scope in model.scopes[1:]:
        if scope.when is not True and scope.fails:
            yield from upstream(_values(scope), model.result)


@quirk(Remedy.VALUES)
def old_if_of_uneven_branches(model: InferredModel) -> Iterator[Located]:
    """Before opset 11 it takes an If's branches to give equal shapes, and merges what it knows of the two."""
    for scope, _, _ in uneven_old_branches(model):
        yield from upstream(_values(scope), model.result)


def uneven_old_branches(model: InferredModel) -> Iterator[tuple[Scope, Located, set[tuple[ValueType, ...]]]]:
    """Each such branch with its If, and the types that the If's branches give."""
    for scope in model.scopes[1:] if model.opset < 11 else ():
        if node := _node_around(scope, "If"):
            branches = [branch for (key, _), branch in node.scope.children.items() if key == node.name]
            types = {tuple([model.result.proved_type(b, name) for name in b.graph.outputs]) for b in branches}
            if len(types) > 1:
                yield scope, node, types


@quirk(Remedy.VALUES)
def known_if_within_a_known_if(model: InferredModel) -> Iterator[Located]:
    """The optimiser may fail to inline the two, and then the model does not load."""
    taken = _taken_branches(model)
    for node in [node for node in taken.values() if node.scope in taken]:
        yield from upstream(node.operands[:1], model.result)


@quirk(Remedy.VALUES)
def shape_folded_after_a_known_if(model: InferredModel) -> Iterator[Located]:
    """With a Shape, the optimiser drops the nodes that only it reads. It overlooks the readers in an If just inlined.

    In a subgraph it also overlooks those of the If's results.
    """
    known_ifs: defaultdict[Scope, set[str]] = defaultdict(set)
    for node in _taken_branches(model).values():
        known_ifs[node.scope].add(node.name)
    for scope, keys in known_ifs.items():
        for shape, key in _shapes_that_drop_too_much(scope, keys):
            if shape not in upstream(Located(scope, key).operands[:1], model.result):
                yield from upstream(shape.operands, model.result)


def _shapes_that_drop_too_much(scope: Scope, ifs: set[str]) -> Iterator[tuple[Located, str]]:
    """Each constant Shape, with each of these Ifs that loses a value if it is inlined before that Shape is folded."""
    nodes, capturers = scope.graph.nodes, defaultdict(list)
    readers = Counter([name for node in nodes if node.key not in ifs for name in node.inputs])
    for key in ifs:
        for name in scope.producers[key].inputs[1:]:
            capturers[name].append(key)
    for shape in [Located(scope, node.key) for node in nodes if node.operator.op == "Shape"]:
        is_constant = all(isinstance(size, int) for size in shape.tensor.content or [None])
        start = shape.operands if is_constant else []
        for value in reached(start, lambda x: x.operands if readers[x.name] < 2 and x.op != "If" else ()):
            if value.node and readers[value.name] < 2:
                yield from ((shape, key) for key in capturers[value.name])
            if value.node and value.node.key in ifs and scope.caller:
                yield shape, value.node.key


def _taken_branches(model: InferredModel) -> dict[Scope, Located]:
    """The branches that run whenever their If does, each with that If."""
    return {scope: node for scope in model.scopes[1:] if scope.when is True and (node := _node_around(scope, "If"))}


@quirk(Remedy.VALUES)
def scan_output_after_no_trips(model: InferredModel) -> Iterator[Located]:
    """It makes up the shape of a Loop's scan output from what it knows of the body's, so that must not change."""
    for body in model.scopes[1:]:
        if (loop := _node_around(body, "Loop")) and loop.node:
            pairs = [*zip(loop.node.outputs, body.graph.outputs[1:])][len(body.graph.inputs) - 2 :]
            scans = {Located(loop.scope, outer): Located(body, inner) for outer, inner in pairs if outer}
            if ranked := [inner for outer, inner in scans.items() if inner.has_rank and not outer.has_rank]:
                yield from upstream(ranked, model.result)
                # The optimiser merges equal nodes, and so may pass a shape on from anywhere in the body.
                yield from (Located(body, name) for name, _ in body.computed())
            if body.when is not True:  # it may infer a rank where we know none
                yield from upstream([inner for inner in scans.values() if not inner.has_rank], model.result)


def _node_around(scope: Scope, op: str) -> Located | None:
    """The node whose subgraph this is, if it has that operator."""
    site = None if scope.graph.is_function else scope.caller
    return Located(site.scope, site.node.key) if site and site.node.operator.op == op else None


def _values(scope: Scope) -> list[Located]:
    return [Located(scope, name) for name in scope.values]


@quirk(Remedy.VALUES)
def fused_target_of_an_empty_tensor(model: InferredModel) -> Iterator[Located]:
    """The optimiser turns a computed Reshape target such as [batch, 2*seq, 8] into [0, -1, 8], which fails at batch 0.

    The copied dims are assumed not to be zero, and shapes are withheld only where that cannot be assumed.
    """
    for reshape in fusions.with_a_copied_zero(model):
        yield from upstream(reshape.operands, model.result)


@quirk(Remedy.VALUES, versions=["1.32"])
def merged_with_its_target(model: InferredModel) -> Iterator[Located]:
    """The optimiser merges a node of a fixed shape with a Reshape that it reads, even as its target or axes."""
    return fusions.merged_with_their_target(model)
