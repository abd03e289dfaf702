"""Replaces functions of another package, all or none, and puts them back."""

from __future__ import annotations

import functools
import importlib
import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from shapeutils.errors import ShapeError


class Patch(NamedTuple):
    owner: object
    name: str
    original: object
    replacement: object


class Unpatchable(Exception):
    """The package is not as expected. The text continues "shapeutils can patch only version V, and"."""


class Patches:
    """The patches stay while `install` is in force or an `installed` block is open, each as a holder of its own."""

    def __init__(self, plan: Callable[[], list[Patch]], supported: str, requirement: str) -> None:
        """`plan` checks everything and changes nothing. The two texts name the versions, for a reader and for pip."""
        self._plan, self._supported, self._requirement = plan, supported, requirement
        self._lock = threading.Lock()
        self._applied: list[Patch] = []
        self._holders: set[object] = set()

    @contextmanager
    def installed(self) -> Iterator[None]:
        token = object()
        self.install(token)
        try:
            yield
        finally:
            self.uninstall(token)

    def install(self, holder: object = None) -> None:
        with self._lock:
            if not self._holders:
                try:
                    self._applied = self._plan()
                except Unpatchable as error:
                    raise ShapeError(
                        f"shapeutils can patch only {self._supported}, and {error}: pip install '{self._requirement}'"
                    ) from error.__cause__
                for patch in self._applied:
                    setattr(patch.owner, patch.name, patch.replacement)
            self._holders.add(holder)

    def uninstall(self, holder: object = None) -> None:
        with self._lock:
            self._holders.discard(holder)
            while self._applied and not self._holders:
                patch = self._applied.pop()
                setattr(patch.owner, patch.name, patch.original)


def find(place: str) -> tuple[object, str, Any]:
    """The owner, name and value of the attribute at a place such as `package.module:Class.method`."""
    module, path = place.split(":")
    *classes, name = path.split(".")
    try:
        owner = functools.reduce(getattr, classes, importlib.import_module(module))
        return owner, name, vars(owner)[name]
    except (ImportError, AttributeError, KeyError) as error:
        raise Unpatchable(f"this one has no {module}.{path}") from error


def wrap(place: str, wrapper: Callable[..., Any]) -> Patch:
    """`wrapper` takes the function that it replaces, and then that function's own parameters."""
    owner, name, original = find(place)
    function = getattr(owner, name)
    expected = list(inspect.signature(wrapper).parameters)[1:]
    if not callable(function) or list(inspect.signature(function).parameters) != expected:
        raise Unpatchable(f"in this one {place.replace(':', '.')} is not a function of ({', '.join(expected)})")

    @functools.wraps(function)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        return wrapper(function, *args, **kwargs)

    return Patch(owner, name, original, staticmethod(replacement) if type(original) is staticmethod else replacement)
