"""Finds what an operator means: a custom rule, a function of the model, a built-in rule, or nothing."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from onnx import FunctionProto, NodeProto, defs

from shapeutils.engine.rules import Rule
from shapeutils.onnx.read.protos import text
from shapeutils.onnx.read.signatures import KNOWN_OPSETS, Signature, find_signature
from shapeutils.onnx.registry import CUSTOM, built_in_rule, canonical, contrib_rule

FunctionKey: TypeAlias = tuple[str, str, str]
"""A domain, a name and an overload."""
Functions: TypeAlias = Mapping[FunctionKey, FunctionProto]


def function_key(proto: FunctionProto | NodeProto) -> FunctionKey:
    """Of a function, or of the one that a node would call."""
    name = proto.op_type if isinstance(proto, NodeProto) else proto.name
    return canonical(proto.domain), name, getattr(proto, "overload", "")


class Definition(NamedTuple):
    """What an operator means under some opset imports."""

    rule: Rule | None
    signature: Signature | None = None
    function: FunctionProto | None = None
    missing: str = ""
    """Why there is neither a rule nor a function."""
    version: int = 1
    """The opset of its domain. Where that is not imported it is the newest, as in ONNX Runtime."""


def define(op: str, domain: str, overload: str, opsets: Mapping[str, int], functions: Functions) -> Definition:
    op, domain = text(op), canonical(text(domain))
    version = opsets.get(domain, KNOWN_OPSETS.get(domain, 1)) or 1
    signature = find_signature(domain, op, version)
    if CUSTOM.rules and (custom := CUSTOM.find(domain, op, version)):
        return Definition(custom, signature, version=version)
    # The runtime takes its own operator over a function of that name, unless the operator is deprecated.
    if (function := functions.get((domain, op, overload))) and (signature is None or signature.deprecated):
        return Definition(None, function=function)
    rule = signature and built_in_rule(domain, op, version)
    if not rule:
        contrib = contrib_rule(domain, op)
        return Definition(contrib, missing=f"there is no rule for it at opset {version}", version=version)
    if version > KNOWN_OPSETS[domain] and not _unchanged(op, domain, version):
        return Definition(
            None, missing=f"its opset {version} is newer than the rules, which know {KNOWN_OPSETS[domain]}"
        )
    return Definition(rule, signature, version=version)


def _unchanged(op: str, domain: str, version: int) -> bool:
    """Whether the installed onnx knows this newer opset, and shows that it leaves the operator alone."""
    newest = max([schema.since_version for schema in defs.get_all_schemas() if schema.domain == domain], default=0)
    return version <= newest and defs.get_schema(op, version, domain).since_version <= KNOWN_OPSETS[domain]
