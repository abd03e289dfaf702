"""Matrix products, linear algebra and Fourier transforms."""

from shapeutils.context import Shape, maximum, minimum, nonzero, same, same_shape
from shapeutils.engine.rules import Outputs
from shapeutils.errors import ShapeError
from shapeutils.geometry.broadcast import broadcast
from shapeutils.geometry.matmul import einsum, matmul, swap_last
from shapeutils.symbolic import Size
from shapeutils.tensorflow.registry import rule
from shapeutils.tensorflow.rules.operands import counted, of_least_rank
from shapeutils.values.model import Tensor, UnknownRank


def _matrices(x: Tensor) -> Shape:
    if x.rank < 2:
        raise ShapeError(f"an input of rank {x.rank} is no matrix")
    return x.shape


def _square(x: Tensor) -> Shape:
    *batch, rows, columns = _matrices(x)
    n = same(rows, columns, "the rows and columns")
    return (*batch, n, n)


@rule("MatMul", "SparseMatMul")
def mat_mul(a: Tensor, b: Tensor, *, transpose_a: bool, transpose_b: bool) -> Shape:
    return matmul(swap_last(a.of_rank(2), transpose_a), swap_last(b.of_rank(2), transpose_b))


@rule("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def batch_mat_mul(a: Tensor, b: Tensor, *, adj_x: bool, adj_y: bool) -> Shape:
    return matmul(swap_last(_matrices(a), adj_x), swap_last(_matrices(b), adj_y))


@rule("Einsum")
def einsum_(*inputs: Tensor, equation: str) -> Shape:
    """Only the dims under an ellipsis broadcast; those with one label are equal, unless the first is zero."""
    terms = equation.partition("->")[0].replace(" ", "").split(",")
    counted(terms, len(inputs), "terms in its equation")
    shapes = [x.shape if "..." in term else x.of_rank(len(term)) for term, x in zip(terms, inputs)]
    sizes: dict[str, Size] = {}
    for term, shape in zip(terms, shapes):
        before, _, after = term.partition("...")
        for label, dim in (*zip(before, shape), *zip(reversed(after), reversed(shape))):
            first = sizes.setdefault(label, dim)
            if first != dim and nonzero(first):
                sizes[label] = same(first, dim, f"the dims labelled {label}")
    return einsum(equation, shapes)


rule("Cholesky", "MatrixInverse", "MatrixSquareRoot", "MatrixLogarithm")(_square)


@rule("MatrixDeterminant", "LogMatrixDeterminant")
def determinant(x: Tensor) -> Outputs:
    return [_square(x)[:-2]] * 2


@rule("MatrixSolve")
def solve(matrix: Tensor, rhs: Tensor) -> Shape:
    return (*same_shape(_square(matrix)[:-1], _matrices(rhs)[:-1]), rhs.shape[-1])


@rule("MatrixTriangularSolve")
def solve_triangular(matrix: Tensor, rhs: Tensor) -> Shape:
    return (*broadcast(_matrices(matrix)[:-2], _matrices(rhs)[:-2]), *rhs.shape[-2:])


@rule("Qr")
def qr(x: Tensor, *, full_matrices: bool) -> Outputs:
    *batch, m, n = _matrices(x)
    inner = m if full_matrices else minimum(m, n)
    return [(*batch, m, inner), (*batch, inner, n)]


@rule("Svd")
def svd(x: Tensor, *, compute_uv: bool, full_matrices: bool) -> Outputs:
    *batch, m, n = _matrices(x)
    least = minimum(m, n)
    bases: Outputs = [(*batch, size, size if full_matrices else least) if compute_uv else None for size in (m, n)]
    return [(*batch, least), *bases]


@rule("SelfAdjointEigV2", "Eig")
def eig(x: Tensor, *, compute_v: bool) -> Outputs:
    shape = _square(x)
    return [shape[:-1], shape if compute_v else None]


@rule("Lu")
def lu(x: Tensor) -> Outputs:
    return [_square(x), _square(x)[:-1]]


@rule("Diag")
def diag(x: Tensor) -> Shape:
    return x.shape * 2


@rule("DiagPart")
def diag_part(x: Tensor) -> Shape:
    return same_shape(x.shape[: x.rank // 2], x.shape[x.rank // 2 :])


def _band(k: Tensor | None) -> tuple[int, int]:
    """The lowest and the highest diagonal."""
    offsets = (0,) if k is None else k.ints
    if not offsets:
        raise UnknownRank
    return offsets[0], offsets[-1]


@rule("MatrixDiag", "MatrixDiagV2", "MatrixDiagV3")
def matrix_diag(x: Tensor, k: Tensor | None = None, rows: Tensor | None = None, columns: Tensor | None = None) -> Shape:
    lowest, highest = _band(k)
    of_least_rank(x, 1 if lowest == highest else 2)
    least = x.shape[-1] - min(highest, 0), x.shape[-1] + max(lowest, 0)
    given = [-1 if size is None else size.as_size() for size in (rows, columns)]
    if given == [-1, -1]:
        given = [maximum(*least)] * 2
    # A size that is given is at least the least, and one that is not is -1.
    return (*x.shape[: -1 if lowest == highest else -2], *map(maximum, given, least))


@rule("MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3")
def matrix_diag_part(x: Tensor, k: Tensor | None = None) -> Shape:
    *batch, m, n = _matrices(x)
    lowest, highest = _band(k)
    longest = minimum(m + min(highest, 0), n - max(lowest, 0))
    return (*batch, longest) if lowest == highest else (*batch, highest - lowest + 1, longest)


@rule("RFFT", "RFFT2D", "RFFT3D")
def real_fft(x: Tensor, fft_length: Tensor) -> Shape:
    """A length of 0 gives no frequencies, not one."""
    *outer, last = inverse_real_fft(x, fft_length)
    return (*outer, last // 2 + (1 if nonzero(last) else minimum(last, 1)))


@rule("IRFFT", "IRFFT2D", "IRFFT3D")
def inverse_real_fft(x: Tensor, fft_length: Tensor) -> Shape:
    lengths = fft_length.as_sizes()
    if not lengths:
        raise ShapeError("it has no lengths")
    return of_least_rank(x, len(lengths))[: -len(lengths)] + lengths
