"""Random programs with sizes, branches and loops against NumPy, and so is each answer that was given on the way."""

from collections import Counter
from contextlib import suppress
from random import Random

import numpy as np
import onnx
import pytest

from shapeutils import Dim, ShapeError, ShapeTracker
from tests.onnx.tracker.oracles import assert_equals_fresh

ort = pytest.importorskip("onnxruntime")


class Refused(Exception):
    """The program fails at these sizes."""


class Program:
    """Each step takes a matrix, and gives the name of another with the NumPy function that computes it."""

    def __init__(self, opset):
        self.tracker = tracker = ShapeTracker.empty(opset)
        tracker.set_input("x", ["n", "m"], "float32")
        tracker.set_input("flag", [], "bool")
        self.said_of_the_input, self.kinds = [], Counter()

    def steps(self, seed, x, depth):
        random, tracker, done = Random(seed), self.tracker, []
        for _ in range(random.randint(1, 3)):
            kinds = ["negate", "transpose", "double", "flatten", "swap", "halve", "add_size", "fill", "pairs", "select"]
            kind = random.choice(kinds + ["cond", "loop"] * 3 * (depth < 2))
            self.kinds[kind] += 1
            x, function = getattr(self, kind)(x, Random(random.random()), depth)
            done.append((function, tracker.shape(x)))
            self.said_of_the_input.append((tracker.shape("x"), tracker.requirements, tracker.proves("n*m % 2 == 0")))

        def run(array, sizes, flag):
            for function, said in done:
                array = function(array, sizes, flag)
                check(said, array.shape, sizes)
            return array

        return x, run

    def negate(self, x, *_):
        return self.tracker.op("Sub", 1, x), lambda a, *_: 1 - a

    def transpose(self, x, *_):
        return self.tracker.op("Transpose", x), lambda a, *_: a.T

    def double(self, x, random, _):
        axis = random.randrange(2)
        return self.tracker.op("Concat", x, x, axis=axis), lambda a, *_: np.concatenate([a, a], axis)

    def flatten(self, x, *_):
        rows, columns = self.tracker.shape(x)
        return self.tracker.reshape(x, [1, rows * columns]), lambda a, *_: a.reshape(1, -1)

    def swap(self, x, *_):
        return self.tracker.reshape(x, self.tracker.shape(x)[::-1]), lambda a, *_: a.reshape(a.shape[::-1])

    def halve(self, x, *_):
        ends = self.tracker.emit_sizes([(size + 1) // 2 for size in self.tracker.shape(x)])
        return self.tracker.op("Slice", x, [0, 0], ends), lambda a, *_: a[: (len(a) + 1) // 2, : (a.shape[1] + 1) // 2]

    def add_size(self, x, *_):
        rows, columns = self.tracker.shape(x)
        return self.tracker.op("Add", x, (rows - 2 * columns) // 3), lambda a, *_: a + (len(a) - 2 * a.shape[1]) // 3

    def fill(self, x, *_):
        """It has the sizes of the model's input too, which a subgraph reads from outside."""
        rows, n = self.tracker.shape(x)[0], self.tracker.inputs["x"].shape[0]
        ones = self.tracker.op("ConstantOfShape", [rows % 3 + 1, n], value=np.ones(1, np.float32))
        return ones, lambda a, sizes, _: np.ones((len(a) % 3 + 1, sizes["n"]), np.float32)

    def pairs(self, x, *_):
        """It demands an even number of elements, which holds only where it runs."""

        def function(a, *_):
            if a.size % 2:
                raise Refused
            return a.reshape(-1, 2)

        return self.tracker.op("Reshape", x, [-1, 2]), function

    def select(self, x, *_):
        """As many rows as the data say, and at least one."""
        op = self.tracker.op
        found = op("NonZero", op("Greater", op("Concat", op("Flatten", x, axis=0), [[9.0]], axis=1), 2.5))
        return op("Cast", found, to=1), lambda a, *_: np.float32(np.nonzero(np.append(a, 9)[None] > 2.5))

    def cond(self, x, random, depth):
        tracker, by_size, runs = self.tracker, random.random() < 0.5, []

        def branch(seed):
            name, run = self.steps(seed, x, depth + 1) if seed > 0.15 else (x, lambda a, *_: a)
            runs.append(run)
            return name

        condition = tracker.op("Greater", tracker.shape(x)[0], 2) if by_size else "flag"
        name = tracker.cond(condition, *[lambda seed=seed: branch(seed) for seed in (random.random(), random.random())])
        return name, lambda a, sizes, flag: runs[not (len(a) > 2 if by_size else flag)](a, dict(sizes), flag)

    def loop(self, x, random, depth):
        tracker, seed, runs = self.tracker, random.random(), []
        trips = random.choice([1, 2, tracker.inputs["x"].shape[1] % 3 + 1])

        def body(trip, carried):
            said = tracker.shape(carried)
            name, run = self.steps(seed, carried, depth + 1)
            runs.append((said, run))
            return name, tracker.op("Cast", trip, to=1)

        def function(a, sizes, flag):
            for _ in range(trips if isinstance(trips, int) else trips.evaluate(sizes)):
                results = []
                for said, run in runs:  # what was said in a call whose nodes were not kept must hold too
                    check(said, a.shape, inner := dict(sizes))
                    results.append(run(a, inner, flag))
                a = results[-1]
            return a + (trips if isinstance(trips, int) else trips.evaluate(sizes)) - 1

        last, numbers = tracker.loop(trips, [x], body)
        return tracker.op("Add", last, tracker.op("ReduceMax", numbers, keepdims=0)), function


def check(said, shape, sizes):
    """A made-up symbol takes its size where it first stands alone."""
    for dim, size in zip(said, shape, strict=True):
        if isinstance(dim, Dim) and dim.name:
            sizes.setdefault(dim.name, size)
        value = dim.evaluate(sizes) if isinstance(dim, Dim) else dim
        assert isinstance(value, Dim) or value == size, f"{said} is {shape} at {sizes}"


@pytest.mark.parametrize("opset", [11, 13, 18])
def test_random_programs(opset):
    tally = Counter()
    for seed in range(60):
        program = Program(opset)
        tracker = program.tracker
        try:
            name, function = program.steps(f"{opset} {seed}", "x", 0)
        except ShapeError as error:  # only a node that can never run may be refused
            assert "Reshape" in str(error) and "invalid" not in str(error), f"seed {seed}: {error}"
            tally["refused"] += 1
            continue
        tracker.set_outputs([name])
        assert_equals_fresh(tracker)
        onnx.checker.check_model(tracker.model, full_check=True)
        session = ort.InferenceSession(tracker.model.SerializeToString())
        for n, m, flag in (1, 1, True), (3, 5, False), (3, 1, True), (2, 4, True), (6, 2, False):
            x = np.arange(n * m, dtype=np.float32).reshape(n, m)
            with suppress(Refused):
                expected = function(x, sizes := {"n": n, "m": m}, flag)
                np.testing.assert_array_equal(
                    session.run(None, {"x": x, "flag": np.array(flag)})[0], expected, f"seed {seed}"
                )
                for shape, requirements, is_even in program.said_of_the_input:
                    check(shape, x.shape, sizes)
                    assert all(each.holds(sizes) is not False for each in requirements) and not (is_even and n * m % 2)
                tally["runs"] += 1
        tally += program.kinds
    assert tally["refused"] <= 6 and tally["runs"] >= 200 and min(tally["cond"], tally["loop"], tally["pairs"]) >= 20
