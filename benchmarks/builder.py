"""Writing graphs node by node."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto, helper, numpy_helper

OPSET = 17


class Builder:
    def __init__(self, numbers: Iterator[int] | None = None) -> None:
        self.graph = GraphProto(name="graph")
        self._numbers = numbers or count()

    def body(self) -> Builder:
        """The builder of a subgraph, whose names differ from this one's."""
        return Builder(self._numbers)

    def input(self, *dims: int | str, dtype: int = TensorProto.FLOAT, ranked: bool = True) -> str:
        name = f"input{next(self._numbers)}"
        self.graph.input.append(helper.make_tensor_value_info(name, dtype, dims if ranked else None))
        return name

    def weight(self, *dims: int) -> str:
        name = f"weight{next(self._numbers)}"
        self.graph.initializer.append(numpy_helper.from_array(np.full(dims, 0.01, np.float32), name))
        return name

    def __call__(self, op: str, *inputs: Any, **attributes: Any) -> str:
        """Adds a node and gives its output. An input that is no name gets a Constant node, as exporters do it."""
        names = [item if isinstance(item, str) else self._constant(item) for item in inputs]
        name = f"{op}{next(self._numbers)}"
        self.graph.node.append(helper.make_node(op, names, [f"{name}_output"], name, **attributes))
        return f"{name}_output"

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        dtype = {"f": np.float32, "i": np.int64}.get(array.dtype.kind, array.dtype)
        return self("Constant", value=numpy_helper.from_array(array.astype(dtype)))

    def size(self, x: str, axis: int) -> str:
        return self("Gather", self("Shape", x), axis)

    def shape(self, *sizes: int | str) -> str:
        return self("Concat", *[self("Unsqueeze", s, [0]) if isinstance(s, str) else [s] for s in sizes], axis=0)

    def finish(self, *outputs: str, dtypes: Sequence[int] = ()) -> GraphProto:
        for name, dtype in zip(outputs, dtypes or [TensorProto.FLOAT] * len(outputs)):
            self.graph.output.append(helper.make_tensor_value_info(name, dtype, None))
        return self.graph

    def model(self, *outputs: str) -> ModelProto:
        return helper.make_model(self.finish(*outputs), ir_version=8, opset_imports=[helper.make_opsetid("", OPSET)])
