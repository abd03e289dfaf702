"""For each quirk a model that onnxruntime runs, and gets wrong once all true shapes are written or after a rewrite."""

import numpy as np

from tests.graphs import model
from tests.onnx.annotations.written import FUNCTION, ones

CONSTANTS = "int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] minus = {-1}, int64 first = {0}"
YES, NO = np.array(True), np.array(False)


def hiding(shape, nodes, inputs="", opset=13, constants="", functions="", **feeds):
    """The runtime infers nothing of the value `hidden`, which has this shape. A string is a dim that is fed as 0."""
    declared = ", ".join(map(str, shape))
    text = f"""(float[{declared}] x, int64[Q] query {inputs}) => (y) <{CONSTANTS} {constants}> {{
        open = Shape (query)  nothing = Sub (open, open)  axes = Slice (query, zero, nothing)  own = Shape (x)
        whole = Concat <axis = 0> (axes, own)  hidden = Expand (x, whole)  {nodes} }} {functions}"""
    sizes = [0 if isinstance(dim, str) else dim for dim in shape]
    return model(text, opset), {"x": ones(*sizes), "query": np.array([1]), **feeds}


def in_a_function(node, size, c=YES):
    """There the runtime refuses a written shape that differs from its own, even if `c` keeps the node from running."""
    function = f"""{FUNCTION.replace("21", "13")} F (a, k, c) => (b) {{
        b = If (c) {branches(f"p = {node}", "q = Neg (a)")} }}"""
    shape, inputs = (1 if size else "N", 1, size), ", float[1, 1, 2] w, bool c"
    return hiding(shape, "y = custom.F (hidden, w, c)", inputs, functions=function, w=ones(1, 1, 2), c=c)


def branches(then, otherwise):
    return f"<then_branch = t () => (float[] p) {{ {then} }}, else_branch = e () => (float[] q) {{ {otherwise} }}>"


DIVIDING = branches("n = OPERAND  d = Mod (open, n)  p = Cast <to = 1> (d)", "q = Neg (x)")
MEASURED = "dims = Shape (out)  y = Neg (dims)"

DEMONSTRATIONS = {
    "no_windows": [
        in_a_function('Conv <auto_pad = "SAME_UPPER", strides = [3]> (a, k)', 0, NO),
        in_a_function('LpPool <auto_pad = "SAME_LOWER", kernel_shape = [1], strides = [2]> (a)', 0),
    ],
    "output_shape_below_the_input": [in_a_function("ConvTranspose <output_shape = [1]> (a, k)", 7)],
    "same_padding_with_output_padding": [
        in_a_function('ConvTranspose <auto_pad = "SAME_LOWER", strides = [2], output_padding = [1]> (a, k)', 2)
    ],
    "same_padding_with_dilation": [
        hiding(
            (1, 1, 3),
            f'out = MaxPool <kernel_shape = [2], dilations = [2], auto_pad = "SAME_UPPER"> (hidden) {MEASURED}',
        )
    ],
    "window_that_starts_past_the_input": [
        in_a_function("MaxPool <kernel_shape = [1], strides = [3], ceil_mode = 1> (a)", 3),
        in_a_function('MaxPool <auto_pad = "SAME_LOWER", kernel_shape = [2], strides = [4], ceil_mode = 1> (a)', 4, NO),
    ],
    "pool_without_channels": [hiding(("N", 0, 4, 4), "y = MaxPool <kernel_shape = [1, 1]> (hidden)")],
    "empty_operand_that_does_not_fit": [
        hiding((0, 2), "y = Concat <axis = 0> (rows, hidden)", ", float[2, 3] rows", rows=ones(2, 3)),
        hiding((0, 3, 1), "y = Concat <axis = 0> (rows, hidden)", ", float[2, 3] rows", rows=ones(2, 3)),
    ],
    "values_of_another_length_than_the_keys": [
        hiding(
            (1, 4, 6),
            f"out = Attention <q_num_heads = 1, kv_num_heads = 1> (q, q, hidden)  {MEASURED}",
            ", float[1, 3, 2] q",
            opset=25,
            q=ones(1, 3, 2),
        )
    ],
    "einsum_that_stretches_a_one": [
        hiding((1, 2), f'out = Einsum <equation = "{e}"> (hidden, s)  {MEASURED}', ", float[S, 2] s", s=ones(3, 2))
        for e in ("ik,ik->ik", "...k,...k->...k")
    ],
    "values_of_an_open_width": [
        hiding(
            (1, 3, 2),
            f"out = Attention <q_num_heads = 1, kv_num_heads = 1> (hidden, hidden, v)  {MEASURED}",
            ", float[1, 3, W] v",
            opset=23,
            v=ones(1, 3, 4),
        )
    ],
    "items_of_an_empty_sequence": [
        hiding(
            (0,),
            "all = custom.F (hidden, k, c)  y = SequenceLength (all)",
            ", int64 k, bool c",
            functions=FUNCTION.replace("21", "13")
            + """ F (a, k, c) => (all) { none = SplitToSequence (a)
                all = If (c) <else_branch = e () => (q) { q = SequenceEmpty () }, then_branch = t () => (p) {
                    p = Loop (k, "", none) <body = b (int64 i, bool go, seq(float[]) s) => (on, more) {
                        on = Identity (go)  item = Cast <to = 1> (i)  more = SequenceInsert (s, item) }> }> }""",
            k=np.array(1),
            c=YES,
        )
    ],
    "old_squeeze_of_unsorted_axes": [
        hiding((1, 1, 1), f"out = Squeeze <axes = [2, 1]> (hidden)  {MEASURED}", opset=10)
    ],
    "reduction_with_empty_axes": [
        hiding((2, 3), "t = Transpose <perm = [1, 0]> (hidden)  y = ReduceMax <axes: ints = [], keepdims = 0> (t)")
    ],
    "fewer_labels_than_samples": [
        hiding((3, 2), "y = NegativeLogLikelihoodLoss (hidden, labels)", ", int64[2] labels", labels=np.array([0, 1]))
    ],
    "window_of_length_zero": [
        hiding((0,), "dims = Shape (hidden)  n = Gather (dims, first)  y = HannWindow (n)", opset=17)
    ],
    "minus_one_beside_a_zero": [
        hiding(
            (0,),
            "n = Shape (hidden)  to = Concat <axis = 0> (minus, n)  y = Reshape <allowzero = 1> (hidden, to)",
            opset=14,
        ),
    ],
    "expand_to_zero": [hiding((1,), "none = Expand (hidden, zero)  y = Neg (none)")],
    "whole_slice_with_steps": [
        hiding(
            (4,),
            'n = Shape (hidden)  start = Sub (n, n)  part = Slice (hidden, start, most, "", two)  y = Neg (part)',
            constants=f", int64[1] most = {{{2**63 - 1}}}",
        )
    ],
    "scales_of_an_empty_input": [
        hiding(
            (0,),
            "y = If (c) "
            + branches(
                'n = Shape (hidden)  f = Cast <to = 1> (n)  by = Div (wanted, f)  p = Resize (hidden, "", by)',
                "q = Neg (x)",
            ),
            ", bool c",
            constants=", float[1] wanted = {3}",
            c=NO,
        )
    ],
    "integer_reciprocal": [
        hiding((1,), "n = Shape (hidden)  none = Div (n, k)  y = Mul (none, k)", ", int64[1] k", k=np.array([3]))
    ],
    "zero_divisor": [hiding((0,), f"y = If (c) {DIVIDING.replace('OPERAND', 'Shape (hidden)')}", ", bool c", c=NO)],
    "sizes_of_an_open_length": [
        hiding((2, 3), 'y = Resize (hidden, "", "", sizes)', ", int64[K] sizes", sizes=np.array([4, 5]))
    ],
    "sizes_computed_in_a_function": [
        hiding(
            (2, 3),
            "y = custom.F (hidden, sizes, axes)",
            ", int64[2] sizes",
            functions=f"""{FUNCTION.replace("21", "13")} F (a, s, none) => (b) {{
                own = Shape (s)  end = Shape (none)  empty = Slice (none, end, end)
                to = Concat <axis = 0> (empty, own)  same = Reshape (s, to)  b = Resize (a, "", "", same) }}""",
            sizes=np.array([4, 5]),
        )
    ],
    "policy_beside_a_negative_axis": [
        hiding(
            (2, 2),
            """dims = Shape (hidden)  to = Add (dims, more)
            tall = Resize <keep_aspect_ratio_policy = "not_smaller", axes = [-2, -1]> (x, "", "", to)
            y = MatMul (tall, x)""",
            opset=18,
            constants=", int64[2] more = {2, 0}",
        )
    ],
    "rank_that_only_the_kernel_takes": [
        hiding((2,), "y = Gemm (hidden, w)", ", float[2, 3] w", w=ones(2, 3)),
        hiding((1, 2, 3), "drawn = Multinomial (hidden)  y = Shape (drawn)"),
    ],
    "loss_of_empty_scores": [
        hiding(
            (2, 0),
            f"y = If (c) {branches('p = SoftmaxCrossEntropyLoss (hidden, labels)', 'q = ReduceSum (x)')}",
            ", int64[2] labels, bool c",
            labels=np.array([0, 0]),
            c=NO,
        )
    ],
    "axis_of_a_scalar": [
        hiding((1,), "scalar = Squeeze (hidden)  y = ReduceSum (scalar, zero)"),
        hiding((1,), "scalar = Squeeze (hidden)  y = ArgMax (scalar)"),
    ],
    "one_side_of_a_complex_signal": [hiding((1, 4, 2), "y = DFT <onesided = 1> (hidden)", opset=17)],
    "squeeze_with_empty_axes": [hiding((1, 3), f"out = Squeeze <axes: ints = []> (hidden)  {MEASURED}", opset=11)],
    "slope_that_stretches_the_input": [
        hiding((1, 2), f"wide = PRelu (hidden, s)  out = Squeeze (wide)  {MEASURED}", ", float[S, 2] s", s=ones(2, 2))
    ],
    "size_cast_to_bool_and_back": [
        hiding(
            (3,),
            "n = Shape (hidden)  c = Cast <to = 9> (n)  k = Cast <to = 7> (c)  y = Expand (pair, k)",
            constants=", int64[2] pair = {1, 1}",
        )
    ],
    "range_of_vectors": [hiding((3,), "n = Shape (hidden)  y = Range (zero, n, one)")],
    "fixed_ambiguous_size": [
        hiding(
            (2,),
            f"out = Slice (hidden, minus, end, zero, minus)  {MEASURED}",
            constants=", int64[1] end = {2147483647}",
        )
    ],
    "shape_completed_by_an_ambiguous_size": [
        (
            model("""(float x) => (y, single) <int64[1] zero = {0}, int64[0] none = {}> {
                hits = NonZero (x)  real = Cast <to = 1> (hits)  dims = Shape (real)  y = Neg (dims)
                row = ReduceSum <keepdims = 0> (real, zero)  single = Reshape (row, none) }"""),
            {"x": ones()},
        )
    ],
    "zero_that_a_later_node_proves": [
        (
            model("""(float[N] x, float[3, 0] w) => (y, z) <int64 first = {0}> {
                a = Neg (x)  dims = Shape (a)  n = Gather (dims, first)  y = HannWindow (n)
                product = MatMul (w, a)  z = Shape (product) }"""),
            {"x": ones(0), "w": ones(3, 0)},
        )
    ],
    "subgraph_that_cannot_run": [
        hiding((2, 6), f"y = If (c) {branches('p = MatMul (hidden, hidden)', 'q = Neg (hidden)')}", ", bool c", c=NO),
        hiding(
            (2, 6),
            """z = Loop (trips, "", x) <body = b (int64 i, bool go, float[] a) => (bool on, float[] p) {
            on = Identity (go)  p = MatMul (hidden, hidden) }>  y = Neg (z)""",
            ", int64 trips",
            trips=np.array(0),
        ),
    ],
    "old_if_of_uneven_branches": [
        hiding(
            (2,),
            f"y = If (c) {branches('p = Neg (hidden)', 'q = Concat <axis = 0> (hidden, hidden)')}",
            ", bool c",
            10,
            c=NO,
        )
    ],
    "known_if_within_a_known_if": [
        hiding(
            (1, 3),
            """dims = Shape (hidden)  rows = Gather (dims, zero)  c = Less (rows, two)
            y = If (c) <else_branch = e () => (q) { q = Abs (x) }, then_branch = t () => (p) {
                u = If (c) <then_branch = tt () => (a) { a = Neg (x) }, else_branch = te () => (b) { b = Abs (x) }>
                left = Relu (u)  right = Neg (u)  p = Add (left, right) }>""",
        )
    ],
    "shape_folded_after_a_known_if": [
        hiding(
            (1, 3),
            """v = If (no) <then_branch = t () => (p) { p = Abs (x) }, else_branch = e () => (q) { q = Neg (hidden) }>
            dims = Shape (hidden)  sizes = Shape (v)  both = Max (sizes, dims)  y = Expand (v, both)""",
            constants=", bool no = {0}",
        ),
        hiding(
            (1, 3),
            """y = Loop (trips, "") <body = b (int64 i, bool go) => (bool on, float[] row) { on = Identity (go)
                v = If (no) <then_branch = t () => (p) { p = Abs (x) }, else_branch = e () => (q) { q = Neg (hidden) }>
                dims = Shape (v)  unread = Neg (dims)  row = Neg (v) }>""",
            constants=", bool no = {0}, int64 trips = {1}",
        ),
    ],
    "scan_output_after_no_trips": [
        hiding(
            (2, 3),
            """y = Loop (trips, "") <body = b (int64 i, bool go) => (bool on, float[] row) {
            on = Identity (go)  row = Neg (hidden) }>""",
            ", int64 trips",
            trips=np.array(0),
        ),
        hiding(
            (1,),
            """some = Loop (trips, "") <body = a (int64 j, bool c) => (d, e) { d = Identity (c)  e = Neg (x) }>
            last, y = Loop (trips, "", hidden) <body = b (int64 i, bool go, float[] s) => (on, t, row) {
                on = Identity (go)  t = Neg (s)  to = Shape <start = -1> (some)  row = Expand (s, to) }>""",
            ", int64 trips",
            opset=15,
            trips=np.array(0),
        ),
    ],
    "fused_target_of_an_empty_tensor": [
        hiding(
            ("N", "K"),
            """dims = Shape (hidden)  k = Slice (dims, one, two)  to = Concat <axis = 0> (zero, k)
            y = Reshape (x, to)""",
            x=ones(0, 3),
        )
    ],
    "merged_with_its_target": [
        (
            model("""(float[N, 4] x) => (y) <int64[1] line = {-1}, int64[1] zero = {0}, int64 second = {1}> {
                dims = Shape (x)  size = Gather (dims, second)  four = Abs (size)  to = Reshape (four, line)
                top = ReduceMax <keepdims = 0> (x, zero)  z = Reshape (top, to)  y = Identity (z) }"""),
            {"x": ones(2, 4)},
        )
    ],
}


def rewriting(nodes, computed, plain, shape=(0,), **options):
    """A model with `computed` in the place of OPERAND, its feeds, and the same model with `plain` there."""
    before, feeds = hiding(shape, nodes.replace("OPERAND", computed), **options)
    return before, feeds, hiding(shape, nodes.replace("OPERAND", plain), **options)[0]


ZERO = "Shape (hidden)", "Constant <value = int64[1] {0}> ()"
COPY = "Identity (hidden)", "Identity (x)"
OPEN = {"inputs": ", bool c", "c": NO}

REWRITES = {
    "constant_zero_divisor": [
        rewriting(
            f"y = If (c) {DIVIDING}",
            *ZERO,
            **OPEN,
        ),
    ],
    "constant_zero_length": [
        rewriting("n = OPERAND  y = HannWindow (n)", "Size (hidden)", "Constant <value = int64 {0}> ()", opset=17),
    ],
    "constant_expand_to_zero": [rewriting("n = OPERAND  none = Expand (open, n)  y = Neg (none)", *ZERO)],
    "constant_minus_one_and_zero": [
        rewriting(
            "n = OPERAND  to = Concat <axis = 0> (minus, n)  y = Reshape <allowzero = 1> (x, to)", *ZERO, opset=14
        )
    ],
    "constant_zero_in_a_target": [
        rewriting(
            "n = OPERAND  k = Slice (own, one, two)  to = Concat <axis = 0> (n, k)  y = Reshape (x, to)",
            "Sub (open, open)",
            ZERO[1],
            ("N", "K"),
            x=ones(0, 3),
        ),
    ],
    "constant_bounds_beside_steps": [
        rewriting(
            'n = OPERAND  part = Slice (hidden, n, most, "", two)  y = Neg (part)',
            "Sub (open, open)",
            ZERO[1],
            (4,),
            constants=f", int64[1] most = {{{2**63 - 1}}}",
        )
    ],
    "constant_that_fails_a_subgraph": [
        rewriting(
            f"y = If (c) {branches('n = OPERAND  p = Unsqueeze (x, n)', 'q = Neg (x)')}",
            "Shape (hidden)",
            "Constant <value = int64[1] {5}> ()",
            (5,),
            **OPEN,
        )
    ],
    "rewritten_loop_of_no_trips": [
        rewriting(
            """y = Loop (trips, "") <body = b (int64 i, bool go) => (bool on, float[] row) {
                on = Identity (go)  row = OPERAND }>""",
            *COPY,
            (2, 3),
            inputs=", int64 trips",
            trips=np.array(0),
        )
    ],
    "rewritten_old_if": [
        rewriting(
            f"y = If (c) {branches('p = Neg (x)', 'a = OPERAND  q = Concat <axis = 0> (a, a)')}",
            *COPY,
            (2,),
            opset=10,
            **OPEN,
        )
    ],
}
