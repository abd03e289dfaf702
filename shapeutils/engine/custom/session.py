"""Where a call of the toolkit goes: to the rule that is running, or to the `SizeContext` that is open."""

from __future__ import annotations

import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial, wraps
from typing import ParamSpec, TypeVar

from shapeutils.symbolic import Condition, Size

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class Session(ABC):
    """Checks what a user hands to the toolkit, and gives it the facts to work with."""

    @abstractmethod
    def size(self, given: object) -> Size: ...

    def dim(self, given: object) -> Size:
        """A size that is the length of an axis."""
        return self.size(given)

    def condition(self, given: object) -> Condition:
        if not isinstance(given, Condition):
            raise TypeError(f"a condition comes from equal, unequal or at_least, and {given!r} is none")
        return given._replace(size=self.size(given.size))

    def perform(self, step: Callable[[], _Result]) -> _Result:
        """Makes one call of the toolkit."""
        return step()

    @contextmanager
    def activated(self, *, is_private: bool = False) -> Iterator[None]:
        """A task inherits its maker's context variables, and some threads do. A private session is hidden from them."""
        entry = _Entry(self, worker() if is_private else None)
        token = _entry.set(entry)
        try:
            yield
        finally:
            entry.session = None
            _entry.reset(token)


@dataclass
class _Entry:
    session: Session | None
    owner: object


_entry: ContextVar[_Entry | None] = ContextVar("shapeutils toolkit", default=None)


def worker() -> object:
    """The running asyncio task, or else the thread."""
    asyncio = sys.modules.get("asyncio")  # slow to import, and there is no task without it
    try:
        task = asyncio.current_task() if asyncio else None
    except (RuntimeError, AttributeError):  # no loop runs, or another thread is still importing asyncio
        task = None
    return task or threading.current_thread()


def active() -> Session | None:
    entry = _entry.get()
    return entry.session if entry and (entry.owner is None or entry.owner is worker()) else None


def running() -> Session:
    session = active()
    if session is None:
        raise RuntimeError(
            "the functions of shapeutils.rules work only inside a rule, or inside a `with SizeContext():` block"
            " that the same thread or asyncio task opened"
        )
    return session


def tool(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Marks a function that needs the facts of the running session."""

    @wraps(function)
    def call(*args: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
        return running().perform(partial(function, *args, **keywords))

    return call
