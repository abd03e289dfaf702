"""Calls a function in a process of its own, under a cap on memory and CPU time."""

import multiprocessing
import traceback
from pathlib import Path

import pytest

resource = pytest.importorskip("resource")
_PAGES = Path("/proc/self/statm")
if not _PAGES.exists():
    pytest.skip("only Linux enforces a cap on memory", allow_module_level=True)

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["pytest", "shapeutils.onnx.inference"])


def _serve(connection, function, arguments, seconds, megabytes):
    memory = int(_PAGES.read_text().split()[0]) * resource.getpagesize() + megabytes * 2**20
    for limit, most in (resource.RLIMIT_AS, memory), (resource.RLIMIT_CPU, seconds), (resource.RLIMIT_CORE, 0):
        resource.setrlimit(limit, (most, most))
    try:
        connection.send((function(*arguments), None))
    except Exception:
        connection.send((None, traceback.format_exc(limit=-30)))


def capped(function, *arguments, seconds=30, megabytes=400):
    """What the function returns. The memory is on top of what the imports take."""
    ours, theirs = _context.Pipe(duplex=False)
    process = _context.Process(target=_serve, args=(theirs, function, arguments, seconds, megabytes), daemon=True)
    process.start()
    theirs.close()
    try:
        result, failure = ours.recv()
    except EOFError:
        process.join()
        result, failure = None, f"it crashed or ran past {seconds} s of CPU time (status {process.exitcode})"
    finally:
        process.kill()
        process.join()
        ours.close()
    if failure:
        pytest.fail(failure, pytrace=False)
    return result
