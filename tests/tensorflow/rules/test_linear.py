import tensorflow as tf

from tests.tensorflow.graphs import cases, check


@cases(
    [
        ("matmul", lambda x, y: tf.matmul(x, y, True, True), "a, b; c, d", "[b, c]"),
        ("batch matmul", lambda x, y: tf.matmul(x, y, adjoint_b=True), "a, 1, b, c; d, 2, e", "[a, d, b, 2]"),
        ("einsum", lambda x, y: tf.einsum("ab...,bc->c...a", x, y), "a, b, 2; 3, c", "[c, 2, a]"),
        ("einsum labels do not broadcast", lambda x, y: tf.einsum("a,a->a", x, y), "a; b", "[a]"),
        ("inverse", lambda x: [tf.linalg.inv(x * 0 + tf.eye(2)), tf.linalg.det(x)], "a, b, 2", "[a, 2, 2]; [a]"),
        (
            "solve",
            lambda x: [tf.linalg.solve(tf.eye(2), x), tf.linalg.triangular_solve(tf.eye(2, batch_shape=[3]), x)],
            "a, b",
            "[2, b]; [3, 2, b]",
        ),
        ("qr", lambda x: list(tf.linalg.qr(x)), "a, 3", "[a, min(a, 3)]; [min(a, 3), 3]"),
        ("svd", lambda x: list(tf.linalg.svd(x, True)), "a, 3", "[min(a, 3)]; [a, a]; [3, 3]"),
        ("eigh", lambda x: list(tf.linalg.eigh(x)), "a, b, b", "[a, b]; [a, b, b]"),
        (
            "diag",
            lambda x, y: [tf.linalg.diag(x), tf.linalg.diag(y, k=1), tf.linalg.diag(y, k=1, num_rows=7)],
            "a, b; a, 2",
            "[a, b, b]; [a, 3, 3]; [a, 7, 3]",
        ),
        (
            "diag part",
            lambda x: [tf.linalg.diag_part(x), tf.linalg.diag_part(x, k=(1, 2))],
            "a, 5",
            "[min(a, 5)]; [2, min(a, 4)]",
        ),
        ("tensor diag", lambda x: tf.linalg.tensor_diag_part(tf.linalg.tensor_diag(x)), "a, b", "[a, b]"),
        (
            "fft",
            lambda x: [tf.signal.rfft(x), tf.signal.irfft(tf.signal.rfft(x, [8]))],
            "a, b",
            "complex64[a, b//2 + 1]; [a, 8]",
        ),
        ("stft", lambda x: tf.signal.stft(x, 4, 2), "a, b", "complex64[a, max(b//2 - 1, 0), 3]"),
    ]
)
def test_rule(function, inputs, expected):
    check(function, inputs, expected)
