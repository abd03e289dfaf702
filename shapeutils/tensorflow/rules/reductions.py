"""Operators that reduce along axes or over segments, and all others that give one scalar."""

from collections.abc import Callable

from shapeutils.context import Shape, same, unknown
from shapeutils.engine.rules import Output, Outputs
from shapeutils.geometry.axes import reduced
from shapeutils.geometry.broadcast import broadcast
from shapeutils.tensorflow.registry import rule
from shapeutils.values import arithmetic
from shapeutils.values.folding import Operation, reduced_by
from shapeutils.values.model import Element, Tensor, hidden


@rule("Mean", "EuclideanNorm", "ReduceJoin")
def reduction(x: Tensor, axes: Tensor, *, keep_dims: bool, all_axes: bool = False) -> Shape:
    """No axes means no reduction, and none may be named twice."""
    if all_axes and not keep_dims:
        return ()
    if axes.ints is not None:
        return reduced(x.shape, axes.ints, keep_dims)
    if keep_dims:
        return tuple([1 if dim == 1 else unknown(axes) for dim in x.shape])
    return hidden(x.rank - len(axes.as_sizes()), axes)


def _folding(operation: Operation, neutral: Element) -> Callable[..., Output]:
    def apply(x: Tensor, axes: Tensor, *, keep_dims: bool, all_axes: bool = False) -> Output:
        if axes.ints is None or x.dims is None:
            return reduction(x, axes, keep_dims=keep_dims, all_axes=all_axes)
        return reduced_by(operation, x, axes.ints, keep_dims, neutral)

    return apply


rule("Sum")(_folding(arithmetic.add, 0))
rule("Prod")(_folding(arithmetic.multiply, 1))
rule("Max")(_folding(arithmetic.larger, None))
rule("Min")(_folding(arithmetic.smaller, None))
rule("All")(_folding(arithmetic.logical_and, 1))
rule("Any")(_folding(arithmetic.logical_or, 0))


@rule("ArgMax", "ArgMin")
def arg_extreme(x: Tensor, axis: Tensor) -> Shape:
    return reduction(x, axis, keep_dims=False)


@rule("L2Loss", "ToBool")
@rule("StatelessRandomGetAlg", "Timestamp")
@rule("StringFormat", "ReadFile", "SerializeTensor", "ShardedFilename", "ShardedFilespec")
@rule("VarIsInitializedOp", "IsVariableInitialized")
@rule("EncodeJpeg", "EncodeJpegVariableQuality", "EncodeWav")
@rule("LookupTableSize", "LookupTableSizeV2", random=True)
def to_scalar() -> Shape:
    return ()


@rule("SoftmaxCrossEntropyWithLogits")
def cross_entropy(logits: Tensor, labels: Tensor) -> Outputs:
    shape = broadcast(logits.shape, labels.shape)
    return [shape[:1], shape]


@rule("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(logits: Tensor, labels: Tensor) -> Outputs:
    rows, classes = logits.of_rank(2)
    batch = same(rows, labels.of_rank(1)[0], "the batch sizes")
    return [(batch,), (batch, classes)]


@rule("SegmentSum", "SegmentMean", "SegmentMax", "SegmentMin", "SegmentProd")
@rule("SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN")
def segments(x: Tensor) -> Shape:
    return unknown("data"), *x.shape[1:]


@rule("UnsortedSegmentSum", "UnsortedSegmentMax", "UnsortedSegmentMin", "UnsortedSegmentProd", "UnsortedSegmentJoin")
@rule("SegmentSumV2", "SegmentMaxV2", "SegmentMinV2", "SegmentProdV2")
def numbered_segments(x: Tensor, ids: Tensor, number: Tensor) -> Shape:
    return number.as_size(), *x.shape[ids.rank :]


@rule("SparseSegmentSumGrad", "SparseSegmentMeanGrad", "SparseSegmentSqrtNGrad")
@rule("SparseSegmentSumWithNumSegments", "SparseSegmentMeanWithNumSegments", "SparseSegmentSqrtNWithNumSegments")
def numbered_sparse_segments(x: Tensor, indices: Tensor, ids: Tensor, number: Tensor) -> Shape:
    return number.as_size(), *x.shape[1:]


@rule("Bincount")
def bincount(x: Tensor, size: Tensor) -> Shape:
    return (size.as_size(),)


@rule("DenseBincount")
def bincount_by_row(x: Tensor, size: Tensor) -> Shape:
    return *x.shape[:-1], size.as_size()
