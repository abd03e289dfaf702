"""Every simplification, bound and deduction against plain integer arithmetic."""

import itertools
import operator

from hypothesis import given, settings
from hypothesis import strategies as st

from shapeutils import Dim, ShapeError, parse_dim
from shapeutils.symbolic import Condition, Facts, symbol
from shapeutils.symbolic.dim import apply
from shapeutils.symbolic.errors import Contradiction

NAMES = ("a", "b", "c d")
POINTS = [dict(zip(NAMES, point)) for point in itertools.product((0, 1, 2, 3, 4, 8, 13), (0, 1, 2, 5, 8), (0, 1, 6))]
PLAIN = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "min": min,
    "max": max,
    "broadcast": lambda a, b: b if a == 1 else a,
}
laws = settings(max_examples=400, derandomize=True, deadline=None, database=None)
trees = st.recursive(
    st.sampled_from(NAMES) | st.sampled_from(NAMES[:1]) | st.integers(-4, 9),
    lambda inner: (
        st.tuples(st.sampled_from(list(PLAIN)), inner, inner)
        | st.tuples(st.sampled_from(["//", "%", "*"]), inner, st.sampled_from([2, 3, 4, 8, -2]))
    ),
    max_leaves=8,
)
conditions = st.tuples(trees, st.sampled_from([">=", "==", "!="]))


def plain(tree, point):
    if isinstance(tree, tuple):
        return PLAIN[tree[0]](plain(tree[1], point), plain(tree[2], point))
    return point.get(tree, tree)


def build(tree):
    if not isinstance(tree, tuple):
        return symbol(tree) if isinstance(tree, str) else tree
    op, a, b = tree[0], build(tree[1]), build(tree[2])
    return PLAIN[op](a, b) if op in "+-*" else apply(op, [a, b])


def table(tree, points=POINTS):
    """The points where a tree has a value, with that value."""
    rows = []
    for point in points:
        try:
            rows.append((point, plain(tree, point)))
        except ZeroDivisionError:
            continue
    return rows


def value(size, point):
    return size.evaluate(point) if isinstance(size, Dim) else size


@laws
@given(trees)
def test_every_form_has_the_plain_value(tree):
    rows = table(tree)
    if not rows:
        return
    size, facts = build(tree), Facts()
    simple, parsed = facts.simplify(size), parse_dim(str(size))
    for point, expected in rows:
        assert value(size, point) == value(simple, point) == value(parsed, point) == expected
        assert facts.low(size) <= expected <= facts.high(size)


@laws
@given(trees)
def test_text_reads_back_as_the_same_object(tree):
    if table(tree):
        size = parse_dim(str(build(tree)))
        assert parse_dim(str(size)) == size


@laws
@given(st.lists(conditions, min_size=1, max_size=3), conditions)
def test_what_follows_from_facts_holds_wherever_they_do(known, asked):
    points, facts = POINTS, Facts()
    for tree, relation in known:
        points = [point for point, result in table(tree, points) if Condition(result, relation).holds({})]
        try:
            facts.learn(Condition(build(tree), relation))
        except ShapeError as error:
            assert not points, error
            return
    tree, relation = asked
    rows = table(tree, points)
    if not rows:
        return
    size = build(tree)
    simple, verdict = facts.simplify(size), facts.decide(Condition(size, relation))
    try:
        pieces = facts.split(Condition(size, relation))
    except Contradiction:
        pieces = [Condition(-1, ">=")]
    for point, expected in rows:
        truth = Condition(expected, relation).holds({})
        assert value(simple, point) == expected
        assert facts.low(size) <= expected <= facts.high(size)
        assert verdict in (None, truth)
        assert all(piece.holds(point) for piece in pieces) == truth


@laws
@given(st.text("ab1209 +-*/%(),'\"\\.min_x\n\x00é", max_size=20) | st.text(max_size=8))
def test_any_text_gives_a_size_or_a_shape_error(text):
    try:
        size = parse_dim(text)
    except ShapeError as error:
        assert "cannot read" in str(error)
    else:
        assert parse_dim(str(size)) == size


@laws
@given(st.text(max_size=8))
def test_any_name_reads_back_alone_and_in_a_formula(name):
    for size in (symbol(name), (2 * symbol(name) + 1) // 3):
        assert parse_dim(str(size)) is size
        assert str(size).isprintable()
