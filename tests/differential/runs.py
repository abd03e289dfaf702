"""Runs of a case in onnxruntime: with every value in view, or for the outputs alone.

A run for the outputs gets a copy of the feeds, since BatchNormalization in training mode overwrites its statistics.
"""

import ctypes
from contextlib import contextmanager
from copy import deepcopy
from typing import NamedTuple

import onnx
import onnxruntime

from shapeutils.checking.runs import Runs
from shapeutils.onnx.runtime.check import CrossCheck
from shapeutils.onnx.runtime.closeness import Rounding, difference
from shapeutils.testing.strategies._probe import load, names_read, run
from tests.differential.forms import copy_of

FILLERS = 0x3F, 0xBF, 0xFF
"""For `plain_outputs`. Fresh memory then holds negative numbers, positive ones, and zeros."""
_M_PERTURB = -6
_BLAMED = "blamed.txt"


class Run(NamedTuple):
    """A successful run that the promise covers. `executions` pairs each with its sizes, the main graph's first."""

    feeds: dict
    executions: list


class _Recorder(CrossCheck):
    def execute(self, feeds, seconds):
        self.last = super().execute(feeds, seconds)
        return self.last


def checked_runs(model, analysis, sets, seconds=None):
    """The report of `cross_check`, and the runs that it compared."""
    runs, sizes = [], []
    check = _Recorder(model, None, analysis, watch=lambda _, symbols: sizes.append(symbols))

    def recorded():
        for feeds in sets:
            yield feeds
            if sizes:
                runs.append(Run(feeds, list(zip(_outer_first(check.last), sizes, strict=True))))
                sizes.clear()

    return Runs(recorded(), seconds).check(check, check.checker), runs


def _outer_first(execution):
    return [execution, *(inner for child in execution.children for inner in _outer_first(child))]


def loads(model):
    return not isinstance(_or_error(load, model), Exception)


def outputs(model, sets):
    """For each set of feeds the list of outputs, or the error. Apart from the threads, the options are the default."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    serialised, providers = model.SerializeToString(), ["CPUExecutionProvider"]
    return _each_run(lambda: onnxruntime.InferenceSession(serialised, options, providers, enable_fallback=0), sets)


def unoptimised_outputs(model, sets):
    return _each_run(lambda: load(model), sets)


def _each_run(new_session, sets):
    session, results = None, []
    for feeds in sets:
        if isinstance(session := session or _or_error(new_session), Exception):
            return [session] * len(sets)
        results.append(_or_error(session.run, None, deepcopy(feeds)))
        if isinstance(results[-1], Exception):
            session = None  # a run that fails may or may not have drawn from a seeded generator
    return results


def plain_outputs(model, feeds, filler):
    """The outputs without the optimiser. Where the C library is glibc, elements that no kernel sets show `filler`."""
    mallopt = getattr(ctypes.CDLL(None), "mallopt", lambda *_: None)
    mallopt(_M_PERTURB, filler)
    try:
        return _or_error(lambda: run(load(model), deepcopy(feeds)))
    finally:
        mallopt(_M_PERTURB, 0)


def unset_outputs(model, feeds):
    """The positions of the outputs that are computed from elements that change with the content of fresh memory."""
    shown, names = copy_of(model), [info.name for info in model.graph.output]
    inner = [name for node in model.graph.node for name in node.output if name and name not in names]
    shown.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
    # Some kernels read memory that no filler reaches, and then two runs may agree by chance.
    first, *others = results = [plain_outputs(shown, feeds, filler) for filler in FILLERS * 3]
    if any(isinstance(result, Exception) for result in results):
        return set()
    unset = {
        name
        for other in others
        for name, a, b in zip([*names, *inner], first, other)
        if difference(a, b, rounding=Rounding())
    }
    for node in model.graph.node:
        if node.op_type not in ("Shape", "Size") and not unset.isdisjoint(names_read([node])):
            unset.update(node.output)
    return {position for position, name in enumerate(names) if name in unset}


def fails_by_unset_elements(model, feeds):
    """Whether a run succeeds with one content of fresh memory, and fails with another."""
    return len({isinstance(plain_outputs(model, feeds, filler), Exception) for filler in FILLERS}) == 2


@contextmanager
def blamed_for_a_crash(folder, model):
    """If the process dies in the block, that is a fault of the model so described, and not just of the runtime."""
    (folder / _BLAMED).write_text(model)
    try:
        yield
    finally:
        (folder / _BLAMED).unlink()


def take_blame(folder):
    """The model that was blamed when a process died, if one was."""
    path = folder / _BLAMED
    model = path.read_text() if path.exists() else None
    path.unlink(missing_ok=True)
    return model


def _or_error(function, *arguments, **keywords):
    try:
        return function(*arguments, **keywords)
    except Exception as error:  # the runtime's errors share no narrower base
        return error
