"""Clocks, fresh processes and tables."""

from __future__ import annotations

import argparse
import gc
import multiprocessing
import time
import tracemalloc
from collections.abc import Callable, Iterable, Sequence
from multiprocessing.connection import Connection
from typing import Any, TypeVar

T = TypeVar("T")

MB = 10**6


class Failed(Exception):
    """A process raised, crashed or hung."""


def isolated(function: Callable[..., T], *args: Any, timeout: float = 600) -> T:
    """`function(*args)` in a new interpreter. A fork would bill the call for its copy-on-write page faults."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_answer, args=(sender, function, args))
    process.start()
    sender.close()
    try:
        if not receiver.poll(timeout):
            raise Failed(f"no answer in {timeout:g} s")
        error, result = receiver.recv()
    except EOFError:
        raise Failed("the process crashed") from None
    finally:
        process.kill()
        process.join()
        receiver.close()
    if error:
        raise Failed(error)
    return result  # type: ignore[no-any-return]


def _answer(sender: Connection, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
    try:
        sender.send((None, function(*args)))
    except Exception as error:
        sender.send((" ".join(f"{type(error).__name__}: {error}".split())[:200], None))


def timed(function: Callable[..., T], *args: Any) -> tuple[float, T]:
    """The CPU seconds of a call, and its result. The clock is this thread's, as numpy's idle threads spin."""
    gc.collect()
    start = time.thread_time()
    result = function(*args)
    return time.thread_time() - start, result


def peak_memory(function: Callable[..., object], *args: Any) -> int:
    """The most bytes of Python memory that a call holds."""
    tracemalloc.start()
    try:
        function(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def print_header(*titles: str) -> None:
    print_rows([titles, ["---"] * len(titles)])


def print_rows(rows: Iterable[Sequence[object]]) -> None:
    for row in rows:
        cells = ["".join(c if c.isprintable() else "?" for c in str(cell)).replace("|", r"\|") for cell in row]
        print(f"| {' | '.join(cells)} |", flush=True)
