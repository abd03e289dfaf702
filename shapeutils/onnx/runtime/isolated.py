"""A session in a child process, so that a crash of onnxruntime is an error like any other.

A child takes half a second to start, so it is kept for the next session. It ends when its parent does.
"""

from __future__ import annotations

import atexit
import faulthandler
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from onnx import ModelProto

from shapeutils.checking.runs import MAX_SECONDS, RunError
from shapeutils.errors import ShapeError
from shapeutils.extras import import_extra
from shapeutils.onnx.runtime.session import LoadError, Session, with_real_locations
from shapeutils.onnx.runtime.setup import Setup

_CHILD = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as child; child.main()"
_idle: list[_Child] = []


class IsolatedSession:
    """Like `Session`, for a `with` block. The caller's `session_options` apply as they are, the optimiser too."""

    def __init__(self, model: ModelProto, folder: Path | None, session_options: Any = None) -> None:
        import_extra("onnxruntime")
        self._model = with_real_locations(model, folder)
        self._setup = Setup(session_options=session_options, as_given=True)
        self._setup.refuse_foreign_options()
        self._child: _Child | None = None
        self._load()

    def __enter__(self) -> IsolatedSession:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def run(self, names: Sequence[str], feeds: Mapping[str, Any]) -> dict[str, Any]:
        """The named outputs. Raises RunError if the run fails, crashes, or does not end."""
        if self._child is None or not self._child.is_alive:
            self._load()
        assert self._child is not None
        outputs: dict[str, Any] = self._child.call(RunError, "run", list(names), dict(feeds))
        return outputs

    def release(self) -> None:
        """Frees the weights. Another run loads them again."""
        if self._child is not None:
            self._child.retire()
        self._child = None

    def trade_processes(self, other: IsolatedSession) -> None:
        """Loads each of two models anew, in the process that the other had."""
        mine, theirs = self._child, other._child
        self._load(theirs)
        other._load(mine)

    def _load(self, child: _Child | None = None) -> None:
        self._child = child if child is not None and child.is_alive else _Child.available(self._setup)
        try:
            self._child.call(LoadError, "load", *self._model)
        except LoadError:
            self.release()
            raise


class _Child:
    def __init__(self, setup: Setup) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        if setup.session_options is None:
            self._start()
        else:
            self._fork(setup)
        self.is_alive = True
        self.call(ShapeError, "unload")

    @classmethod
    def available(cls, setup: Setup) -> _Child:
        with suppress(IndexError):
            while setup.session_options is None:
                child = _idle.pop()
                if child._process is not None and child._process.poll() is None:
                    return child
                child.end()
        return cls(setup)

    def _start(self) -> None:
        command, pipe = [sys.executable, "-c", _CHILD, *map(str, sys.path)], subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout

    def _fork(self, setup: Setup) -> None:
        """A `SessionOptions` can be neither pickled nor read in full, so only a copy of this process can have it."""
        if not hasattr(os, "fork"):
            raise ShapeError("session_options reach a child process only through fork, which this system lacks")
        (their_requests, requests), (replies, their_replies) = os.pipe(), os.pipe()
        self._pid = os.fork()
        if not self._pid:
            try:
                os.close(requests)
                _serve(os.fdopen(their_requests, "rb"), os.fdopen(their_replies, "wb"), setup)
            finally:
                os._exit(0)
        os.close(their_requests)
        os.close(their_replies)
        self._requests, self._replies = os.fdopen(requests, "wb"), os.fdopen(replies, "rb")

    def call(self, error: type[ShapeError], *request: Any) -> Any:
        """The child's answer. If that is a failure, or the child dies, it raises `error`."""
        try:
            data = pickle.dumps(request)
        except (TypeError, pickle.PicklingError) as cause:
            raise ShapeError(f"feeds must be arrays, or lists or dicts of them: {cause}") from None
        try:
            self._requests.write(data)
            self._requests.flush()
            failure, answer = pickle.load(self._replies)
        except (EOFError, OSError, pickle.UnpicklingError):
            status = self.end(kill=False)
            how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise error(f"onnxruntime crashed ({how})") from None
        except BaseException:  # as Ctrl-C, after which its next answer would be that to this request
            self.end()
            raise
        if failure:
            raise error(failure)
        return answer

    def retire(self) -> None:
        if self.is_alive and self._process is not None:
            with suppress(ShapeError):
                self.call(ShapeError, "unload")
                _idle.append(self)
        elif self.is_alive:
            self.end()

    def end(self, *, kill: bool = True) -> int:
        """Gives the exit status, which is negative for a signal."""
        self.is_alive = False
        for stream in self._requests, self._replies:
            with suppress(OSError):
                stream.close()
        if self._process is not None:
            if kill:
                self._process.kill()
            return self._process.wait()
        if kill:
            os.kill(self._pid, signal.SIGKILL)
        return os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])


@atexit.register
def _end_idle() -> None:
    while _idle:
        _idle.pop().end()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a kernel prints must not get among the replies
    _serve(sys.stdin.buffer, replies, Setup())


def _serve(requests: IO[bytes], replies: IO[bytes], setup: Setup) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    faulthandler.disable()
    session: Any = None
    while True:
        try:
            command, *arguments = pickle.load(requests)
        except EOFError:
            return
        try:
            outputs = session.run(*arguments, MAX_SECONDS) if command == "run" else None
            if command != "run":
                session = Session(ModelProto.FromString(arguments[0]), arguments[1], setup) if arguments else None
            reply = pickle.dumps(("", outputs))
        except Exception as error:  # also an output that cannot be pickled, or no memory for one
            reply = pickle.dumps((str(error) or type(error).__name__, None))
        replies.write(reply)
        replies.flush()
