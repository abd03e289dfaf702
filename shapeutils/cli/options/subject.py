"""The model that a command works on, ONNX's or TensorFlow's, with the options of inference that the flags give."""

from __future__ import annotations

import os
import sys
from abc import ABC, abstractmethod
from argparse import Namespace
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnx import ModelProto

from shapeutils import analyze
from shapeutils.analysis.analysis import Analysis
from shapeutils.checking.observed import names_in
from shapeutils.checking.report import CheckReport
from shapeutils.cli.options.arguments import inference_options
from shapeutils.cli.options.assignments import Flag
from shapeutils.cli.options.mistakes import mistaken_inputs
from shapeutils.cli.options.spellings import INPUT, SIZE, VALUE, in_shape
from shapeutils.cli.output.terminal import warn
from shapeutils.errors import ModelError
from shapeutils.file_kinds import kind_of
from shapeutils.onnx.inference import read_inputs
from shapeutils.onnx.io.external import locations
from shapeutils.onnx.io.files import load_model
from shapeutils.onnx.io.formats import decode
from shapeutils.onnx.runtime.check import cross_check
from shapeutils.options import InputShapes
from shapeutils.types import ValueType
from shapeutils.values.model import to_type

if TYPE_CHECKING:
    from shapeutils.tensorflow.io.sources import Source


class Subject(ABC):
    def __init__(self, model: ModelProto, args: Namespace) -> None:
        self.model = model
        self.options = inference_options(args)
        if args.input or args.size or args.value:
            self.options |= self._named_options(args)

    @abstractmethod
    def analyze(self, **changed: Any) -> Analysis:
        """The analysis under the command's options, some of which may be `changed`."""

    @abstractmethod
    def cross_check(self, **options: Any) -> CheckReport: ...

    @abstractmethod
    def input_types(self, inputs: InputShapes | None = None) -> dict[str, ValueType]:
        """As the file declares them or `inputs` overrides them, with a name for each dim."""

    def _spellings(self, names: Iterable[str]) -> dict[str, str]:
        """The input that each way to write a name means."""
        return {name: name for name in names}

    def _named_options(self, args: Namespace) -> dict[str, Any]:
        declared = self.input_types()
        spellings = self._spellings(declared)

        def by_input(flag: Flag[Any], texts: list[str], types: Mapping[str, ValueType]) -> dict[str, Any]:
            advice = dict.fromkeys(names_in(*types.values()), "that is a dim, which --size sets")
            return {spellings[name]: item for name, item in flag.read(texts, spellings, advice).items()}

        inputs = by_input(INPUT, args.input, declared)
        types = self.input_types(inputs) if inputs else declared
        advice = dict.fromkeys(spellings, "that is an input: --input sets its shape, and --value its contents")
        sizes = SIZE.read(args.size, names_in(*types.values()), advice)
        values = {name: in_shape(item, types.get(name)) for name, item in by_input(VALUE, args.value, types).items()}
        for mistake in mistaken_inputs(declared, inputs, sizes):
            warn(mistake)
        return {"inputs": inputs, "sizes": sizes, "values": values}


class OnnxSubject(Subject):
    def __init__(self, args: Namespace) -> None:
        model, self.folder = (piped_model(), None) if args.model == "-" else load_model(args.model)
        # Only a path tells where external data is. A model with some is small, so reading it again costs little.
        needs_path = self.folder and Path(args.model).is_file() and locations(model)
        self.source: ModelProto | str = args.model if needs_path else model
        super().__init__(model, args)

    def analyze(self, **changed: Any) -> Analysis:
        return analyze(self.source, **self.options | changed)

    def cross_check(self, **options: Any) -> CheckReport:
        return cross_check(self.source, **options, **self.options)

    def input_types(self, inputs: InputShapes | None = None) -> dict[str, ValueType]:
        graph, are_constant = self.model.graph, self.options["constant_defaults"]
        stored = {tensor.name for tensor in (*graph.initializer, *[s.values for s in graph.sparse_initializer])}
        start, _ = read_inputs(
            graph.input, stored, self.model.ir_version, inputs=inputs, constant_defaults=are_constant
        )
        return {name: to_type(value) for name, value in start.inputs.items()}


class TensorFlowSubject(Subject):
    """Only this class imports TensorFlow. Its `model` is empty: these files have nothing like ONNX's denotations."""

    def __init__(self, args: Namespace) -> None:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        self._path = Path(args.model)
        self._loaded: dict[str, Source] = {}
        """By the input shapes, for which a Keras model is traced anew."""
        super().__init__(ModelProto(), args)

    def analyze(self, **changed: Any) -> Analysis:
        from shapeutils.tensorflow.inference import analyze_source
        from shapeutils.tensorflow.io.sources import load

        options = self.options | changed
        shapes = options.get("inputs") or None
        if repr(shapes) not in self._loaded:
            self._loaded[repr(shapes)] = load(self._path, shapes)
        return analyze_source(self._loaded[repr(shapes)], **options)

    def cross_check(self, **options: Any) -> CheckReport:
        from shapeutils.tensorflow import cross_check

        return cross_check(self._path, **options, **self.options)

    def input_types(self, inputs: InputShapes | None = None) -> dict[str, ValueType]:
        return self.analyze(inputs=inputs, sizes=None, values=None, assume=()).inputs

    def _spellings(self, names: Iterable[str]) -> dict[str, str]:
        own = {spelling: name for name in names for spelling in (name, name.removesuffix(":0"))}
        aliases = {key: name for source in self._loaded.values() for key, name in source.aliases.items() if name in own}
        return aliases | own


def is_tensorflow(model: str) -> bool:
    return model != "-" and kind_of(Path(model)) not in ("ONNX", None)


def open_subject(args: Namespace) -> Subject:
    return TensorFlowSubject(args) if is_tensorflow(args.model) else OnnxSubject(args)


def piped_model() -> ModelProto:
    if sys.stdin is None or sys.stdin.isatty():
        raise ModelError("- stands for standard input, but no model is piped in")
    return decode(sys.stdin.buffer.read(), "standard input")
