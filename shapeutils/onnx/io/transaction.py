"""Writes several files so that either all of them appear or none does."""

from __future__ import annotations

import errno
import os
import shutil
import signal
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

_CHUNK = 2**22
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Transaction:
    """Adds files under new names, and ends with `commit`, the only step that may change an old file."""

    def __init__(self, undo: ExitStack, signals: list[int]) -> None:
        self._undo, self._signals = undo, signals

    def copy(self, source: Path, path: Path) -> None:
        """The copy has the owner and mode of `source`. Raises FileExistsError if another writer has taken the name."""
        for folder in reversed([folder for folder in path.parents if not folder.exists()]):
            folder.mkdir(exist_ok=True)
            self._undo.callback(_remove_if_empty, folder)
        with source.open("rb") as file:
            self._create(path, iter(partial(file.read, _CHUNK), b""), 0o600)
        _copy_access(source, path)

    def commit(self, path: Path, data: bytes, mode: int) -> None:
        """A file that is there keeps its owner and mode. A new one gets `mode`, less the umask."""
        scratch, is_new = path.with_name(f".{uuid.uuid4().hex}.tmp"), not path.exists()
        self._create(scratch, [data], mode if is_new else 0o600)
        if is_new or _copy_access(path, scratch):
            os.utime(scratch)
            scratch.replace(path)
        else:  # only root can give a file away, so the old one is overwritten, now that there is known to be room
            scratch.unlink()
            path.write_bytes(data)
        self._undo.pop_all()

    def _create(self, path: Path, chunks: Iterable[bytes], mode: int) -> None:
        with open(path, "xb", opener=partial(os.open, mode=mode)) as file:
            self._undo.callback(path.unlink, missing_ok=True)
            for chunk in chunks:
                self._stop_if_signalled()
                file.write(chunk)
            file.flush()
            os.fsync(file.fileno())
        self._stop_if_signalled()

    def _stop_if_signalled(self) -> None:
        if self._signals:
            raise InterruptedError(errno.EINTR, "a signal stopped it")


@contextmanager
def transaction() -> Iterator[Transaction]:
    """Removes the new files unless they are committed, also when a signal ends the process."""
    with _deferred_signals() as signals, ExitStack() as undo:
        yield Transaction(undo, signals)


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collects the signals that would stop the program, and raises them at the end. Its own handlers stay in place."""
    received: list[int] = []
    try:
        with ExitStack() as restore:
            for number in _STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ():
                if (handler := signal.getsignal(number)) in (signal.SIG_DFL, signal.default_int_handler):
                    restore.callback(signal.signal, number, handler)
                    signal.signal(number, lambda caught, _: received.append(caught))
            yield received
    finally:
        for number in received:
            signal.raise_signal(number)


def _copy_access(source: Path, path: Path) -> bool:
    """Gives `path` the owner, mode and access list of `source`, if allowed. Returns whether it has that owner."""
    wanted, made = source.stat(), path.stat()
    if (made.st_uid, made.st_gid) != (wanted.st_uid, wanted.st_gid):
        with suppress(OSError):
            os.chown(path, -1, wanted.st_gid)
            os.chown(path, wanted.st_uid, -1)
        made = path.stat()
    with suppress(PermissionError):  # a file system without modes
        if made.st_gid == wanted.st_gid:
            shutil.copystat(source, path)
        else:  # the members of another group may do only what everyone may
            path.chmod(wanted.st_mode & (0o707 | (wanted.st_mode & 0o007) << 3))
    return (made.st_uid, made.st_gid) == (wanted.st_uid, wanted.st_gid)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
