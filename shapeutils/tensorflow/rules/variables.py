"""Variables. A handle is an `Opt` of the declared type, in which an open dim may differ from read to read."""

from collections.abc import Sequence

from shapeutils.context import PartialShape, unknown
from shapeutils.engine.rules import Output
from shapeutils.tensorflow.registry import rule
from shapeutils.tensorflow.rules.indexing import gather_nd, gathered
from shapeutils.values.model import INFERRED, Opt, Tensor, Value, vector


def _held(dims: PartialShape | None) -> Tensor:
    return Tensor(INFERRED, dims and tuple([unknown("data") if dim is None else dim for dim in dims]))


@rule("VarHandleOp")
def handle(*, dtype: int, shape: PartialShape | None) -> Opt:
    return Opt(Tensor(dtype, shape))


@rule("VariableV2", "TemporaryVariable")
def variable(*, shape: PartialShape | None = None) -> Tensor:
    return _held(shape)


@rule("ReadVariableOp")
def read(resource: Value, *, annotated: Sequence[PartialShape | None] = (None,)) -> Tensor:
    """Where the handle comes from outside the graph, the shape on the read is all that declares the variable."""
    is_declared = isinstance(resource, Opt) and isinstance(resource.element, Tensor)
    return _held(resource.element.dims if is_declared else annotated[0])  # type: ignore[union-attr]


@rule("ResourceGather")
def resource_gather(resource: Value, indices: Tensor, *, batch_dims: int) -> Output:
    return gathered(read(resource), indices, batch_dims, batch_dims)


@rule("ResourceGatherNd")
def resource_gather_nd(resource: Value, indices: Tensor) -> Output:
    return gather_nd(read(resource), indices)


@rule("Assign", "AssignAdd", "AssignSub", random=True)
def assign(ref: Tensor, value: Tensor) -> Output:
    return value.dims


@rule("VariableShape")
def variable_shape(resource: Value) -> Output:
    held = read(resource)
    return (unknown("data"),) if held.dims is None else vector(held.shape, INFERRED)
