import asyncio
import contextvars
import itertools
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

from shapeutils import Constraint, ShapeError, SizeContext, TensorType, analyze, infer_node, parse_dim, register_rule
from shapeutils import rules as r

a, b, c = map(parse_dim, "abc")


def texts(constraints):
    return [str(constraint) for constraint in constraints]


def test_questions_take_the_forms_of_an_analysis():
    with SizeContext(assume="a <= 8") as sizes:
        r.require(r.equal(b, 2 * a))
    assert sizes.proves("b <= 16") and sizes.proves(b % 2, "==", 0)
    assert (sizes.decide("b > 16"), sizes.decide("b > 3"), sizes.decide("new >= 0")) == (False, None, True)
    assert sizes.bounds("b + 1") == (1, 17) and sizes.simplify(b - a) == a
    assert texts(sizes.given) == ["a <= 8"]
    (requirement,) = sizes.requirements
    assert isinstance(requirement, Constraint) and requirement.holds({"a": 1, "b": 3}) is False
    with pytest.raises(ShapeError, match="no question"):
        sizes.proves(a == b)
    with pytest.raises(ShapeError, match="contradicts"):
        SizeContext(assume=["a > 3", "a < 2"])


def test_made_up_sizes_and_tensors():
    with SizeContext() as sizes:
        kept = r.unknown(low=1, high=a)
        assert len(set(r.Tensor(1, None).of_rank(2))) == 2
        assert r.vector([a, 2]).sizes == (a, 2)
    assert sizes.proves(kept, "<=", a) and texts(sizes.requirements) == ["a >= 1"]
    with SizeContext():
        assert r.unknown() != kept


def test_a_failed_call_leaves_nothing_behind():
    with SizeContext() as sizes:
        with pytest.raises(ShapeError, match="differ"):
            r.same([a, 3], [5, 4])
        with pytest.raises(ShapeError, match="differ"):
            infer_node(
                make_node("Gemm", ["x", "y"], ["z"]), [TensorType(1, (a - 2, 3)), TensorType(1, (4, 2))], opset=17
            )
        with pytest.raises(ShapeError, match="negative"):
            r.broadcast([-1, 3], [3])
        assert sizes.requirements == [] and sizes.bounds(a) == (0, None)
        assert r.same(a, 1) == 1


def test_an_assumption_is_listed_and_cannot_be_broken():
    with SizeContext() as sizes:
        assert r.reshape([a, b], [b, a]) == (b, a)
        with pytest.raises(ShapeError, match="assume_nonempty=False"):
            r.same(a, 0)
    assert sorted(texts(sizes.assumptions)) == ["a >= 1", "b >= 1"]
    with SizeContext(assume_nonempty=False), SizeContext() as sizes:
        r.reshape([a, b], [b, a])
    assert sizes.assumptions == []


def test_an_inner_context_sees_the_outer_and_tells_it_nothing():
    with SizeContext(assume=["a <= 8"]) as outer:
        r.require(r.at_least(a, 2))
        with SizeContext(assume=["b == a"]) as inner:
            r.same(c, 3)
        with pytest.raises(ShapeError, match="outer SizeContext"), SizeContext(assume=["a == 1"]):
            pass
        r.same(c, 4)
    assert inner.bounds(b) == (2, 8) and texts(inner.requirements) == ["a >= 2", "c == 3"]
    assert outer.bounds(b) == (0, None) and texts(outer.requirements) == ["a >= 2", "c == 4"]
    with outer:
        assert r.minimum(c, 9) == 4
    with pytest.raises(RuntimeError, match="SizeContext"):
        r.minimum(c, 9)


def test_threads_and_tasks_do_not_share_a_context():
    def apart():
        with pytest.raises(RuntimeError, match="SizeContext"):
            r.same(a, 1)
        with pytest.raises(RuntimeError, match="another thread"), sizes:
            pass
        with SizeContext() as own:
            return own.bounds(a)

    async def task(size):
        apart()
        with SizeContext() as own:
            await asyncio.sleep(0)
            r.same(a, size)
            await asyncio.sleep(0)
        return own.simplify(a)

    async def both():
        return await asyncio.gather(task(1), task(2))

    with SizeContext(assume=["a >= 5"]) as sizes, ThreadPoolExecutor(1) as pool:
        assert pool.submit(contextvars.copy_context().run, apart).result() == (0, None)
        assert asyncio.run(both()) == [1, 2]
    assert sizes.requirements == []


def test_infer_node_shares_the_facts():
    add, nonzero = make_node("Add", ["x", "y"], ["z"], "sum"), make_node("NonZero", ["x"], ["y"])
    types = [TensorType(1, ("a",)), TensorType(1, ("b",))]
    outside = infer_node(add, types, opset=17)
    with SizeContext(assume=["2 <= a <= 9", "b >= 2"]) as sizes:
        assert infer_node(add, types, opset=17)[0].shape == (a,)
        first, second = (infer_node(nonzero, types[:1], opset=17)[0].shape[1] for _ in range(2))
    assert [(str(x), x.node, x.op) for x in sizes.requirements] == [("a == b", "sum", "Add")]
    assert first != second and sizes.bounds(first) == (0, 9) and sizes.decide(first, "==", second) is None
    assert infer_node(add, types, opset=17) == outside != [TensorType(1, (a,))]


def test_an_analysis_is_apart_from_the_context():
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17, "my": 1]>
        g (float[a] x) => (float[?] y) { y = my.Op (x) }""")

    def rule(x):
        r.require(r.at_least(x.shape[0], 7))
        with pytest.raises(RuntimeError, match="inside a rule"), SizeContext():
            pass
        return infer_node(make_node("Relu", ["x"], ["y"]), [TensorType(1, x.shape)], opset=17)

    with r.temporary_rules(), SizeContext(assume=["a == 3"]) as sizes:
        register_rule("Op", domain="my")(rule)
        analysis = analyze(model)
        assert analysis.shape("y") == (a,) and texts(analysis.requirements) == ["a >= 7"] and not analysis.problems
    assert sizes.requirements == []


def test_it_loads_no_framework():
    code = """if True:
        import sys, shapeutils.rules as r
        with r.SizeContext() as sizes:
            r.reshape([r.unknown(), 2], [-1, 4])
        assert sizes.requirements and not {"onnx", "numpy", "tensorflow", "sympy"} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", code], check=True)


def checked(holds, *result):
    if not holds:
        raise ValueError
    return result


def numpy_reshape(shape, target, allowzero):
    target = [shape[i] if size == 0 and not allowzero else size for i, size in enumerate(target)]
    return np.empty(shape).reshape(target).shape


# Each step on four sizes, by the toolkit and on numbers.
STEPS = [
    (lambda w, x, y, z: r.broadcast([w, x], [y]), lambda w, x, y, z: np.broadcast_shapes((w, x), (y,))),
    (lambda w, x, y, z: r.matmul([w, x], [y, z]), lambda w, x, y, z: checked(x == y, w, z)),
    (lambda w, x, y, z: r.concat([[w, x], [y, z]], -1), lambda w, x, y, z: checked(w == y, w, x + z)),
    (lambda w, x, y, z: [r.window_count(w, 3, 2)], lambda w, x, y, z: checked(w >= 3, len(range(0, w - 2, 2)))),
    (lambda w, x, y, z: [r.window_count(w, 3, 2, pads="same")], lambda w, x, y, z: [len(range(0, w, 2))]),
    (lambda w, x, y, z: [r.window_span(w, 2, 2, pads=(1, 1))], lambda w, x, y, z: checked(w >= 1, 2 * w - 2)),
    (lambda w, x, y, z: [r.slice_length(w, x, -1, 2)], lambda w, x, y, z: [len(range(w)[x:-1:2])]),
    (lambda w, x, y, z: [r.minimum(w, x), r.maximum(y, z)], lambda w, x, y, z: [min(w, x), max(y, z)]),
    (lambda w, x, y, z: r.require(r.at_least(w, x)) or [], lambda w, x, y, z: checked(w >= x)),
    (
        lambda w, x, y, z: r.require_any(r.equal(w, x), r.unequal(y, z)) or [],
        lambda w, x, y, z: checked(w == x or y != z),
    ),
    (lambda w, x, y, z: r.reshape([w, x], [y, -1]), lambda w, x, y, z: numpy_reshape([w, x], [y, -1], False)),
    (lambda w, x, y, z: r.reshape([w, x], [y, z]), lambda w, x, y, z: numpy_reshape([w, x], [y, z], False)),
    (lambda w, x, y, z: r.reshape([w, x], [y, z], allowzero=True), lambda w, x, y, z: checked(w * x == y * z, y, z)),
]


def at(size, point):
    return size if isinstance(size, int) else size.evaluate(point)


@pytest.mark.parametrize("seeds", [range(start, start + 75) for start in range(0, 300, 75)])
def test_what_it_says_holds_at_all_small_sizes(seeds):
    points = [dict(zip("abc", sizes)) for sizes in itertools.product(range(6), repeat=3)]
    judged = 0
    for seed in seeds:
        rng, pool, program = random.Random(seed), [a, b, c, a + b, 2 * c, 1, 2, 4], []
        assume = rng.sample(["a <= 4", "b % 2 == 0", "c >= 1", "a >= b", "c != 3"], rng.randrange(3))
        with SizeContext(assume=assume, assume_nonempty=seed % 2 == 0) as sizes:
            for symbolic, concrete in rng.choices(STEPS, k=4):
                operands = rng.choices(pool, k=4)
                try:
                    results = symbolic(*operands)
                except ShapeError:
                    continue
                program.append((concrete, operands, results))
                pool += [size for size in results if isinstance(size, int) or size.names <= {*"abc"}]
        claims = [(rng.choice(pool), rng.choice(["==", ">="]), rng.choice(pool)) for _ in range(10)]
        verdicts = [(claim, sizes.decide(*claim)) for claim in claims]
        answers = [(size, sizes.simplify(size), *sizes.bounds(size)) for size in pool]
        premises, requirements = sizes.given + sizes.assumptions, sizes.requirements
        for point in [point for point in points if all(premise.holds(point) for premise in premises)]:
            met = [requirement.holds(point) for requirement in requirements]
            try:
                runs = [(concrete(*[at(x, point) for x in operands]), said) for concrete, operands, said in program]
            except ValueError:
                runs = None
            assert runs is None or False not in met, (seed, point)
            if not all(met):
                continue
            judged += 1
            for real, said in runs or ():
                assert all(x == y for x, y in zip(real, [at(y, point) for y in said]) if isinstance(y, int)), (
                    seed,
                    point,
                )
            for (left, relation, right), verdict in verdicts:
                difference = at(left, point) - at(right, point)
                assert verdict in (None, difference == 0 if relation == "==" else difference >= 0), (seed, point)
            for size, simple, low, high in answers:
                value = at(size, point)
                assert at(simple, point) == value, (seed, point)
                assert (low is None or low <= value) and (high is None or value <= high), (seed, point)
    assert judged > 1000
