from tests.graphs import check


def test_chunks_leave_a_shorter_last_one():
    text = """(float[N, 4] x) => (chunks, head, tail, whole) <int64 three = {3}, int64 first = {0}, int64 last = {-1}> {
        chunks = SplitToSequence(x, three)  head = SequenceAt(chunks, first)  tail = SequenceAt(chunks, last)
        whole = ConcatFromSequence<axis = 0>(chunks)
    }"""
    expected = ["sequence(float32[?, 4])", "float32[min(N, 3), 4]", "float32[(N + 2) % 3 + 1, 4]", "float32[N, 4]"]
    check(text, expected, sizes=[{"N": n} for n in (1, 3, 7, 8)])


def test_keepdims_drops_the_axis_but_is_ambiguous_next_to_a_split():
    text = """(float[N, 4] x) => (stacked, other) <int64 one = {1}> {
        rows = SplitToSequence<keepdims = 0>(x)  stacked = ConcatFromSequence<axis = -1, new_axis = 1>(rows)
        other = SplitToSequence<keepdims = 0>(x, one)
    }"""
    check(text, ["float32[4, N]", "sequence(float32[...])"])


def test_items_are_followed_one_by_one():
    text = """(float[N] x, float[M] y) => (first, all) <int64 zero = {0}> {
        a = SequenceConstruct(x, x)  b = SequenceInsert(a, y, zero)  c = SequenceErase(b)
        first = SequenceAt(c, zero)  all = ConcatFromSequence<axis = 0>(c)
    }"""
    check(text, ["float32[M]", "float32[M + N]"])


def test_an_optional_through_a_conditional():
    text = """(bool c, float[N, 3] x) => (r, plain) {
        maybe = If(c) <then_branch = t () => (t1) { d = Concat<axis = 0>(x, x)  t1 = Optional(d) },
            else_branch = e () => (e1) { e1 = Optional<type = float[?, 3]>() }>
        has = OptionalHasElement(maybe)
        r = If(has) <then_branch = u () => (u1) { u1 = OptionalGetElement(maybe) },
            else_branch = v () => (v1) { v1 = Identity(x) }>
        plain = OptionalGetElement(x)
    }"""
    check(text, {"maybe": "optional(float32[2*N, 3])", "r": "float32[?, 3]", "plain": "float32[N, 3]"})


def test_an_empty_item_may_have_another_rank():
    text = "(float[N] x, float[M, N] y) => (r) { s = SequenceConstruct(x, y)  r = ConcatFromSequence<axis = 0>(s) }"
    check(text, "float32[...]", sizes=[{"N": 1, "M": 0}])


def test_a_split_into_sizes_that_are_all_one():
    text = """(float[N, 4] x) => (rows) {
        n = Shape<end = 1>(x)  ones = ConstantOfShape<value = int64[1] {1}>(n)  rows = SplitToSequence(x, ones)
    }"""
    check(text, "sequence(float32[1, 4])", sizes=[{"N": 1}, {"N": 3}])
