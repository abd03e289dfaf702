"""Clocks, fresh processes and tables."""

from __future__ import annotations

import argparse
import gc
import multiprocessing
import time
import tracemalloc
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

MB = 10**6


class Failed(Exception):
    """A process raised, crashed or hung."""


class Summary(NamedTuple):
    """One tool on several models. A figure is None if no model gives it."""

    models: int
    failed: int
    seconds: float
    ratio: float | None
    cold_ratio: float | None
    median_ratio: float | None
    run: int
    exact: float | None
    wrong: int


class Worker:
    """Calls functions in another interpreter, which is replaced if it crashes or hangs.

    It is spawned, since a fork would bill a call for its copy-on-write page faults.
    """

    def __init__(self) -> None:
        self._running: tuple[BaseProcess, Connection] | None = None

    def call(self, function: Callable[..., T], *args: Any, timeout: float = 600) -> T:
        if self._running is None:
            context = multiprocessing.get_context("spawn")
            ours, theirs = context.Pipe()
            self._running = context.Process(target=_serve, args=(theirs,)), ours
            self._running[0].start()
            theirs.close()
        connection = self._running[1]
        try:
            connection.send((function, args))
            if not connection.poll(timeout):
                self.close()
                raise Failed(f"no answer in {timeout:g} s")
            error, result = connection.recv()
        except (EOFError, ConnectionError):
            self.close()
            raise Failed("the process crashed") from None
        if error:
            raise Failed(error)
        return result  # type: ignore[no-any-return]

    def close(self) -> None:
        if self._running is not None:
            (process, connection), self._running = self._running, None
            process.kill()
            process.join()
            connection.close()


def _serve(connection: Connection) -> None:
    with suppress(EOFError):
        while True:
            function, args = connection.recv()
            try:
                connection.send((None, function(*args)))
            except Exception as error:
                connection.send((" ".join(f"{type(error).__name__}: {error}".split())[:200], None))


def isolated(function: Callable[..., T], *args: Any, timeout: float = 600) -> T:
    """`function(*args)` in a new interpreter."""
    with closing(Worker()) as worker:
        return worker.call(function, *args, timeout=timeout)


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
