"""TensorList and TensorArray.

Both are a `Seq` whose element holds of every tensor that can be read from it. `items == ()` marks one that nothing was
written to. A read of an unwritten item gives zeros if the declared shape is complete, takes the shape of the written
items if not, and fails if there are none; so the first write may fill in the dims that the declaration leaves open.
A TensorArray's `Seq` travels on its flow.
"""

from shapeutils.context import PartialShape, low, maximum, same, unknown
from shapeutils.engine.rules import Output, Outputs
from shapeutils.symbolic import Size
from shapeutils.tensorflow.registry import rule
from shapeutils.types import DType
from shapeutils.values.joins import join
from shapeutils.values.model import INFERRED, UNKNOWN, Seq, Tensor, Value, scalar


def _list(value: Value) -> Seq:
    return value if isinstance(value, Seq) else Seq(UNKNOWN)


def _dims(value: Value) -> PartialShape | None:
    return value.dims if isinstance(value, Tensor) else None


def _rows(x: Tensor) -> PartialShape | None:
    return None if x.dims is None else x.dims[1:]


def _declared(shape: Tensor) -> tuple[PartialShape | None, bool]:
    """An `element_shape` input, and whether it is certain which of its dims are open. -1 alone is an open rank."""
    if shape.dims == () or not shape.has_length:
        return None, shape.dims == ()
    dims = tuple([size if low(size) >= 0 else None for size in shape.as_sizes()])
    return dims, all(dim is not None or isinstance(size, int) for dim, size in zip(dims, shape.as_sizes()))


def _refined(dims: PartialShape | None, by: PartialShape | None) -> PartialShape | None:
    if dims is None or by is None or len(dims) != len(by):
        return dims if by is None else by
    return tuple([dim if other is None else other for dim, other in zip(dims, by)])


def _new(dtype: int, shape: Tensor, length: Size | None) -> Seq:
    dims, is_certain = _declared(shape)
    return Seq(Tensor(dtype, dims), length, () if is_certain else None)


def _written(items: Seq, dtype: int, dims: PartialShape | None, length: Size | None) -> Seq:
    if items.items != ():
        return Seq(join(items.element, Tensor(dtype, dims)), length)
    declared = _dims(items.element)
    if dims is not None and declared is not None and len(dims) == len(declared):
        dims = tuple([a if a is None or b is None else same(a, b, "an item's dims") for a, b in zip(dims, declared)])
    return Seq(Tensor(dtype, _refined(declared, dims)), length)


def _scattered(items: Seq, dtype: int, dims: PartialShape | None, length: Size | None) -> Seq:
    """`_written` for any number of items. With none, their dims are not checked against the declared ones."""
    return _written(items, dtype, _refined(dims, _dims(items.element)) if items.items == () else dims, length)


def _item(handle: Value, shape: Tensor) -> PartialShape | None:
    dims, is_certain = _declared(shape)
    return _refined(_dims(_list(handle).element), dims) if is_certain else dims


def _one_item(handle: Value, shape: Tensor) -> PartialShape | None:
    """A written item comes out as it is: `shape` only says what zeros stand for an unwritten one."""
    items, blank = _list(handle), _item(handle, shape)
    return blank if items.items == () else _dims(join(Tensor(INFERRED, _dims(items.element)), Tensor(INFERRED, blank)))


def _stacked(length: Size | None, dims: PartialShape | None) -> PartialShape | None:
    return None if dims is None else (length, *dims)


def _grown(length: Size | None, index: Tensor) -> Size | None:
    return None if length is None else maximum(length, index.as_size() + 1)


@rule("TensorListReserve")
def reserve(element_shape: Tensor, num_elements: Tensor, *, element_dtype: int) -> Seq:
    return _new(element_dtype, element_shape, num_elements.as_size())


@rule("EmptyTensorList")
def empty(element_shape: Tensor, *, element_dtype: int) -> Seq:
    return _new(element_dtype, element_shape, 0)


@rule("TensorListFromTensor")
def from_tensor(x: Tensor) -> Seq:
    return Seq(Tensor(x.dtype, _rows(x)), x.dims[0] if x.dims else None)


@rule("TensorListScatter", "TensorListScatterV2")
def scatter(x: Tensor) -> Seq:
    return Seq(Tensor(x.dtype, _rows(x)))


@rule("TensorListScatterIntoExistingList")
def scatter_into(handle: Value, x: Tensor) -> Seq:
    return _scattered(_list(handle), x.dtype, _rows(x), None)


@rule("TensorListSplit")
def split(x: Tensor, element_shape: Tensor, lengths: Tensor) -> Seq:
    return Seq(Tensor(x.dtype, _stacked(None, _rows(x))), lengths.of_rank(1)[0])


@rule("TensorListSetItem")
def set_item(handle: Value, index: Tensor, item: Value, *, resize_if_index_out_of_bounds: bool = False) -> Seq:
    items = _list(handle)
    length = _grown(items.length, index) if resize_if_index_out_of_bounds else items.length
    return _written(items, getattr(item, "dtype", 0), _dims(item), length)


@rule("TensorListPushBack")
def push_back(handle: Value, item: Value) -> Seq:
    items = _list(handle)
    return _written(items, getattr(item, "dtype", 0), _dims(item), None if items.length is None else items.length + 1)


@rule("TensorListPopBack", random=True)
def pop_back(handle: Value, element_shape: Tensor) -> Outputs:
    items = _list(handle)
    shorter = items._replace(length=None if items.length is None else items.length - 1)
    return [shorter, _one_item(handle, element_shape)]


@rule("TensorListResize")
def resize(handle: Value, size: Tensor) -> Seq:
    return _list(handle)._replace(length=size.as_size())


@rule("TensorListLength")
def length(handle: Value) -> Tensor:
    return scalar(_list(handle).length, DType.INT32)


@rule("TensorListElementShape")
def element_shape(handle: Value) -> None:
    """It gives the declared shape, which is a scalar if the rank was left open."""


@rule("TensorListGetItem")
def get_item(handle: Value, index: Tensor, element_shape: Tensor) -> Output:
    return _one_item(handle, element_shape)


@rule("TensorListStack")
def stack(handle: Value, element_shape: Tensor, *, num_elements: int) -> Output:
    return _stacked(_list(handle).length if num_elements < 0 else num_elements, _item(handle, element_shape))


@rule("TensorListGather")
def gather(handle: Value, indices: Tensor, element_shape: Tensor) -> Output:
    return _stacked(indices.of_rank(1)[0], _item(handle, element_shape))


def _concatenated(items: Seq, rest: PartialShape | None) -> Outputs:
    dims = _dims(items.element)
    rows = dims[0] * items.length if dims and dims[0] is not None and items.length is not None else unknown("data")
    return [_stacked(rows, _refined(dims[1:] if dims else None, rest)), (items.length,)]


@rule("TensorListConcat")
def concat(handle: Value, *, element_shape: PartialShape | None) -> Outputs:
    return _concatenated(_list(handle), element_shape[1:] if element_shape else None)


@rule("TensorListConcatV2")
def concat_with_lengths(handle: Value, element_shape: Tensor, leading_dims: Tensor) -> Outputs:
    items, dims = _list(handle), _item(handle, element_shape)
    if dims and leading_dims.dims != (0,):
        dims = (None, *dims[1:])  # unwritten items take their first dim from there
    return _concatenated(items._replace(element=Tensor(INFERRED, dims)), None)


@rule("TensorArrayV3")
def array(size: Tensor, *, dtype: int, element_shape: PartialShape | None, dynamic_size: bool) -> Outputs:
    """The handle of an array that cannot grow keeps its length."""
    flow = Seq(Tensor(dtype, element_shape), size.as_size(), ())
    return [UNKNOWN if dynamic_size else flow, flow]


def _length(handle: Value, grown: Size | None) -> Size | None:
    return handle.length if isinstance(handle, Seq) else grown


@rule("TensorArrayWriteV3")
def array_write(handle: Value, index: Tensor, value: Tensor, flow: Value) -> Seq:
    items = _list(flow)
    return _written(items, value.dtype, value.dims, _length(handle, _grown(items.length, index)))


@rule("TensorArrayScatterV3")
def array_scatter(handle: Value, indices: Tensor, value: Tensor, flow: Value) -> Seq:
    return _scattered(_list(flow), value.dtype, _rows(value), _length(handle, None))


@rule("TensorArraySplitV3")
def array_split(handle: Value, value: Tensor, lengths: Tensor, flow: Value) -> Seq:
    return _written(_list(flow), value.dtype, _stacked(None, _rows(value)), _length(handle, None))


@rule("TensorArrayReadV3")
def array_read(handle: Value, index: Tensor, flow: Value) -> Output:
    return _dims(_list(flow).element)


@rule("TensorArrayGatherV3")
def array_gather(handle: Value, indices: Tensor, flow: Value, *, element_shape: PartialShape | None) -> Output:
    return _stacked(indices.of_rank(1)[0], _refined(_dims(_list(flow).element), element_shape))


@rule("TensorArrayConcatV3")
def array_concat(handle: Value, flow: Value, *, element_shape_except0: PartialShape | None) -> Outputs:
    items = _list(flow)
    return _concatenated(items._replace(length=_length(handle, items.length)), element_shape_except0)


@rule("TensorArraySizeV3")
def array_size(handle: Value, flow: Value) -> Tensor:
    return scalar(_length(handle, _list(flow).length), DType.INT32)
