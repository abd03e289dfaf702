"""Models of one node that is more or less wrong: in its ranks, dims, kinds, dtypes, contents, arity or attributes.

Most parts of a node are plausible, so that a rule gets past its first check and meets the odd one.
"""

from functools import cache
from math import inf, nan, prod

import onnx
from onnx import AttributeProto, TensorProto, helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

from shapeutils.onnx.read.signatures import KNOWN_OPSETS, signatures_of

FLOAT, DOUBLE, INT32, INT64, BOOL, STRING = (
    getattr(TensorProto, name) for name in ("FLOAT", "DOUBLE", "INT32", "INT64", "BOOL", "STRING")
)
DTYPES = (INT64, FLOAT, INT32, BOOL, DOUBLE, TensorProto.UINT8, TensorProto.INT8, TensorProto.FLOAT16, STRING)
DIMS = (1, 1, 2, 2, 3, 4, 6, "a", "a", "b")
INTS, ODD_INTS = (0, 0, 1, 1, 1, 2, 2, 3, -1), (0, -1, -2, -7, 4, 5, 9, 300, 2**31 - 1, 2**63 - 1, -(2**63))
FLOATS, ODD_FLOATS = (0.5, 1.0, 1.0, 2.0, 3.0), (0.0, -1.0, 0.3, 1e-30, 1e30, inf, -inf, nan)
WORDS = {
    "auto_pad": ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"),
    "direction": ("forward", "reverse", "bidirectional", "LEFT"),
    "equation": ("ij,jk->ik", "...i->i", "ii", "i,i", "...,...->...", "->", "i...j...", "ij->ii", "i->1"),
    "keep_aspect_ratio_policy": ("stretch", "not_larger", "not_smaller"),
    "mode": ("constant", "reflect", "edge", "wrap", "nearest", "linear", "DCR", "TF", "circular", "avg"),
    "reduction": ("none", "mean", "sum", "add"),
    "to": ("FLOAT", "INT64"),
}
DTYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype", "stash_type")


@cache
def _schemas():
    found = {}
    for schema in (*get_all_operator_schema(), *onnx.defs.get_all_schemas_with_history()):
        found[schema.domain, schema.name, schema.since_version] = schema
    return found


def _dtype(text):
    return TensorProto.DataType.Value(text[text.rindex("(") + 1 :].rstrip(")").split(",")[-1].strip().upper())


class OddNode:
    def __init__(self, domain, op, random, oddness=None):
        self.random = random
        self.oddness = random.choice((0.02, 0.08, 0.25)) if oddness is None else oddness
        signatures = signatures_of(domain, op)
        self.signature = random.choice([*signatures, signatures[-1]])
        self.schema = _schemas().get((domain, op, self.signature.since))
        self.domain, self.op = domain, op
        self.shape = [random.choice(DIMS) for _ in range(random.choice((1, 2, 2, 3, 3, 4, 4)))]
        self.types = {}
        self.inputs, self.constants, self.nodes = [], [], []

    def is_odd(self):
        return self.random.random() < self.oddness

    def model(self):
        random, signature = self.random, self.signature
        inputs = [self.input(position) for position in range(self.count(*signature.inputs))]
        outputs = [f"y{position}" for position in range(self.count(*signature.outputs))]
        node = helper.make_node(self.op, inputs, outputs, domain=self.domain)
        for name, kind in signature.attributes.items():
            if not self.is_odd() if name in signature.required else random.random() < 0.5:
                node.attribute.append(self.attribute(name, kind, len(inputs), len(outputs)))
        declared = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph([*self.nodes, node], "odd", self.inputs, declared, self.constants)
        later = [other.since - 1 for other in signatures_of(self.domain, self.op) if other.since > signature.since]
        last = min([*later, KNOWN_OPSETS[self.domain]])
        opsets = {"": 21, self.domain: random.choice((signature.since, last, min(max(21, signature.since), last)))}
        imports = [helper.make_opsetid(*entry) for entry in opsets.items()]
        return helper.make_model(graph, opset_imports=imports, ir_version=10)

    def count(self, least, most):
        most = min(most, least + 12) if most < 100 else least + 3
        return max(self.random.randint(least, most) + (self.is_odd() and self.random.choice((-1, 0, 0, 1))), 0)

    def int(self):
        return self.random.choice(ODD_INTS if self.is_odd() else INTS)

    def float(self):
        return self.random.choice(ODD_FLOATS if self.is_odd() else FLOATS)

    def length(self):
        rank = len(self.shape)
        spatial = max(rank - 2, 1)
        return self.random.choice((0, 5, 7) if self.is_odd() else (1, 1, 2, rank, rank, 2 * rank, spatial, 2 * spatial))

    def dims(self, is_small):
        random = self.random
        if self.is_odd():
            return [random.choice((*DIMS, 0, 0)) for _ in range(random.choice((0, 0, 1, 2, 3, 5)))]
        if random.random() < (0.8 if is_small else 0.15):
            return random.choice(([], [self.length()], [self.length()]))
        shape = self.shape[random.choice((0, 0, 0, 1, -1)) :]
        return [0 if self.is_odd() else dim if random.random() < 0.8 else random.choice(DIMS) for dim in shape]

    def parameter(self, position):
        """The type that the schema asks for, as text, and whether the input is optional."""
        if self.schema is None or not self.schema.inputs:
            return "tensor(float)", False
        parameter = self.schema.inputs[min(position, len(self.schema.inputs) - 1)]
        name = parameter.type_str if hasattr(parameter, "type_str") else parameter.typeStr
        allowed = {c.type_param_str: sorted(c.allowed_type_strs) for c in self.schema.type_constraints}.get(
            name, [name]
        )
        usual = [text for text in allowed if text.endswith(("(float)", "(int64)", "(float))"))]
        chosen = self.types.setdefault(name, self.random.choice(usual or allowed))
        return chosen, "Optional" in str(parameter.option)

    def input(self, position):
        random, name = self.random, f"x{position}"
        text, is_optional = self.parameter(position)
        if random.random() < (0.3 if is_optional else self.oddness / 3):
            return ""
        dtype = random.choice(DTYPES) if self.is_odd() else _dtype(text)
        kind = random.choice(("tensor", "seq", "optional", "map", "none")) if self.is_odd() else text.split("(")[0]
        dims = self.dims(is_small=position > 0 and dtype in (INT32, INT64))
        if kind == "tensor" and random.random() < (0.6 if position else 0.3):
            if dtype == INT64 and random.random() < 0.15:
                self.inputs.append(helper.make_tensor_value_info(f"{name}_of", FLOAT, self.dims(False)))
                self.nodes.append(helper.make_node("Shape", [f"{name}_of"], [name]))
            else:
                self.constants.append(self.tensor(name, dtype, dims))
            return name
        type_ = helper.make_tensor_type_proto(dtype, None if random.random() < 0.1 else dims)
        if kind == "seq" and random.random() < 0.5:
            items = [self.tensor(f"{name}_{i}", dtype, self.dims(False)) for i in range(random.randint(1, 3))]
            self.constants += items
            self.nodes.append(helper.make_node("SequenceConstruct", [item.name for item in items], [name]))
            return name
        wrap = {
            "seq": helper.make_sequence_type_proto,
            "optional": helper.make_optional_type_proto,
            "map": lambda inner: helper.make_map_type_proto(INT64, inner),
            "none": lambda _: onnx.TypeProto(),
        }
        self.inputs.append(helper.make_value_info(name, wrap[kind](type_) if kind in wrap else type_))
        return name

    def tensor(self, name, dtype, dims):
        dims = [2 if isinstance(dim, str) else dim for dim in dims]
        tensor, count = TensorProto(name=name, data_type=dtype, dims=dims), prod(dims)
        if dtype == INT64:
            tensor.int64_data.extend(self.int() for _ in range(count))
        elif dtype in (FLOAT, DOUBLE):
            (tensor.float_data if dtype == FLOAT else tensor.double_data).extend(self.float() for _ in range(count))
        elif dtype == STRING:
            tensor.string_data.extend([b"a"] * count)
        else:
            tensor.int32_data.extend(self.int() % (2 if dtype == BOOL else 5) for _ in range(count))
        return tensor

    def attribute(self, name, kind, inputs, outputs):
        random = self.random
        attribute = AttributeProto(name=name, type=kind)
        if kind == AttributeProto.INT:
            attribute.i = random.choice(DTYPES) if name in DTYPE_ATTRIBUTES and not self.is_odd() else self.int()
        elif kind == AttributeProto.FLOAT:
            attribute.f = self.float()
        elif kind == AttributeProto.STRING:
            attribute.s = random.choice(("", "odd") if self.is_odd() else WORDS.get(name, ("",))).encode()
        elif kind == AttributeProto.INTS:
            length = self.length()
            attribute.ints.extend(
                random.sample(range(length), length) if name == "perm" and not self.is_odd() else self.ints(length)
            )
        elif kind == AttributeProto.FLOATS:
            attribute.floats.extend(self.float() for _ in range(self.length()))
        elif kind == AttributeProto.STRINGS:
            attribute.strings.extend([b"a"] * self.length())
        elif kind == AttributeProto.TENSOR:
            attribute.t.CopyFrom(self.tensor("", random.choice(DTYPES), self.dims(True) if self.is_odd() else [1]))
        elif kind == AttributeProto.TYPE_PROTO and not self.is_odd():
            attribute.tp.CopyFrom(helper.make_tensor_type_proto(FLOAT, self.shape))
        elif kind == AttributeProto.GRAPH:
            attribute.g.CopyFrom(self.body(name, 0 if self.op == "If" else inputs, outputs + (self.op == "Loop")))
        return attribute

    def ints(self, length):
        return [self.int() for _ in range(length)] if self.random.random() < 0.5 else [self.int()] * length

    def body(self, name, inputs, outputs):
        """A graph that hands on its last inputs, or constants."""
        taken = [f"{name}_in{i}" for i in range(self.count(inputs, inputs))]
        given = [f"{name}_out{i}" for i in range(self.count(outputs, outputs))]
        sources = taken[-len(given) :] if given else []
        constants = [self.tensor(f"{name}_c{i}", FLOAT, self.dims(False)) for i in range(len(given) - len(sources))]
        sources += [tensor.name for tensor in constants]
        nodes = [helper.make_node("Identity", [a], [b]) for a, b in zip(sources, given)]
        ends = ([onnx.ValueInfoProto(name=value) for value in values] for values in (taken, given))
        return helper.make_graph(nodes, name, *ends, constants)
