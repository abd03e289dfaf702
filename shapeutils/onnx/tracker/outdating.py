"""Takes out of a file the shapes that a changed input has outdated, where inference would take its word for them."""

from __future__ import annotations

from functools import partial

from onnx import ModelProto, ValueInfoProto

from shapeutils.onnx.edit.journal import Journal
from shapeutils.onnx.inference import read_inputs
from shapeutils.onnx.read.declared import Annotations, annotations_of
from shapeutils.onnx.read.protos import read_type, write_type
from shapeutils.values.model import Tensor, to_type


def drop_outdated_shapes(model: ModelProto, journal: Journal, new: ValueInfoProto, labels: set[str] | None) -> None:
    """Before an input is declared anew. `labels` are those of the nodes concerned; None stands for all."""
    if labels is not None and not labels:
        return
    main = journal.lookup.main
    infos = [new if info.name == new.name else info for info in model.graph.input]
    start, _ = read_inputs(infos, (), 0, trust_annotations=labels is None)
    annotations = Annotations(model.graph, start, model.graph.input)
    read_again = partial(main.edited.update, main.entries)
    journal.undo.append(read_again)
    journal.before_annotating(model, undoable=True)
    for graph in main.walk():
        for info in annotations_of(graph.proto):
            writer, declared = graph.writers.get(info.name), read_type(info.type)
            is_concerned = writer and (labels is None or writer.node.label in labels)
            if not is_concerned or (current := annotations.current(declared, info.name)) == declared:
                continue
            if not isinstance(current, Tensor):
                info.ClearField("type")
                write_type(to_type(current), info.type, lambda dim: dim.name or str(dim))
            elif current.dims is None and (graph.owner or info.name not in graph.outputs):
                info.type.tensor_type.ClearField("shape")
            else:  # onnx.checker refuses an output of the model that has no rank
                for axis, dim in enumerate(info.type.tensor_type.shape.dim):
                    dim.ClearField("value")
                    if isinstance(size := current.dims[axis] if current.dims else None, int):
                        dim.dim_value = size
                    elif size is not None:
                        dim.dim_param = size.name or str(size)
    read_again()
