"""The providers and the options with which onnxruntime loads a model that is checked."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from shapeutils.errors import ShapeError
from shapeutils.extras import import_extra

FATAL_ONLY = 4
_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
_BORROWING = threading.Lock()


class Setup(NamedTuple):
    """What a caller chooses of a session."""

    providers: Sequence[Any] | None = None
    session_options: Any = None
    as_given: bool = False
    """Whether the caller's options keep their optimiser and their memory settings."""

    def refuse_foreign_options(self) -> None:
        options = self.session_options
        if options is not None and not isinstance(options, import_extra("onnxruntime").SessionOptions):
            raise ShapeError(f"session_options must be an onnxruntime.SessionOptions, not {options!r:.60}")

    def usable_providers(self) -> list[Any]:
        if not self.providers:
            return ["CPUExecutionProvider"]
        chosen = [self.providers] if isinstance(self.providers, str) else list(self.providers)
        available = import_extra("onnxruntime").get_available_providers()
        for name in [provider if isinstance(provider, str) else provider[0] for provider in chosen]:
            if name not in available:  # onnxruntime would go on with another, which is not the check asked for
                raise ShapeError(f"onnxruntime has no provider {name!r}; it has {', '.join(available)}")
        return chosen

    @contextmanager
    def options(self, folder: Path | None) -> Iterator[Any]:
        """The options for loading a model whose external data lies in `folder`.

        A `SessionOptions` cannot be copied, so the caller's are changed for the time of the loading, and put back.
        """
        ort, options = import_extra("onnxruntime"), self.session_options
        self.refuse_foreign_options()
        # The copy that is checked must not end up in the caller's files.
        settings = {"log_severity_level": FATAL_ONLY, "optimized_model_filepath": "", "enable_profiling": False}
        if options is None or not self.as_given:
            settings["graph_optimization_level"] = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
            # Buffers would be shared between values whose dims have equal names, be those names true or not.
            settings |= {"enable_mem_reuse": False, "enable_mem_pattern": False, "enable_cpu_mem_arena": False}
        with ExitStack() as restore:
            if options is None:
                options = ort.SessionOptions()
                options.intra_op_num_threads = options.inter_op_num_threads = 1
            else:
                restore.enter_context(_BORROWING)
            for name, value in settings.items():
                restore.callback(setattr, options, name, getattr(options, name))
                setattr(options, name, value)
            if folder is not None and options is self.session_options:
                restore.callback(options.add_session_config_entry, _DATA_FOLDER, _data_folder(options))
            if folder is not None:
                options.add_session_config_entry(_DATA_FOLDER, str(folder))
            yield options


def _data_folder(options: Any) -> str:
    """An entry cannot be removed, but an empty one counts as absent."""
    with suppress(RuntimeError):
        return str(options.get_session_config_entry(_DATA_FOLDER))
    return ""
