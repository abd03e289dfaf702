"""Pins the public names and signatures: a program written against one release must work with the next.

`python -m tests.test_public_api` writes the list anew.
"""

import enum
import importlib
import inspect
import subprocess
import sys
from pathlib import Path

import shapeutils

MODULES = [
    "shapeutils",
    "shapeutils.onnx_ir",
    "shapeutils.onnxruntime",
    "shapeutils.passes",
    "shapeutils.rules",
    "shapeutils.testing",
    "shapeutils.testing.strategies",
    "shapeutils.tensorflow",
    "shapeutils.tf2onnx",
]
PINNED = Path(__file__).with_name("public_api.txt")
CONSTRUCTED = {"Editor", "MapType", "OptionalType", "SequenceType", "ShapeTracker", "TensorType"}
"""Users only ever get the other classes back, so their fields are pinned and their constructors are not."""


def signature(function):
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    return str(inspect.Signature([p for p in parameters if p.name != "self"]))


def describe(path, thing):
    if not inspect.isclass(thing):
        yield path + (signature(thing) if inspect.isfunction(thing) else "")
    elif issubclass(thing, Exception):
        yield f"{path} < {', '.join(base.__name__ for base in thing.__bases__)}"
    elif issubclass(thing, dict):  # typed keywords
        yield from (f"{path}[{name!r}]" for name in sorted(thing.__annotations__))
    elif issubclass(thing, enum.Enum):
        yield from (f"{path}.{member.name} = {member.value}" for member in thing)
    else:
        yield path + (signature(thing) if thing.__name__ in CONSTRUCTED else "")
        ours = [base for base in thing.__mro__ if base is thing or base.__module__.startswith("shapeutils")]
        for name in sorted({name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}):
            member = inspect.getattr_static(thing, name, None)
            if not name.startswith("_"):
                yield f"{path}.{name}" + (signature(member) if inspect.isfunction(member) else "")


def public_api():
    for name in MODULES:
        module = importlib.import_module(name)
        for member in sorted(module.__all__):
            yield from describe(f"{name}.{member}", getattr(module, member))


def test_names_and_signatures_are_as_pinned():
    assert list(public_api()) == PINNED.read_text().splitlines()


def test_the_pure_functions_load_neither_onnx_nor_numpy():
    script = """if True:
        import sys, shapeutils
        shapeutils.merge_shapes([1, None], [None, 2]), shapeutils.parse_dim("a//2")
        shapeutils.reconcile_branches([("a", [1], 1)], [("b", [2], 1)])
        print({"onnx", "numpy"} & set(sys.modules))"""
    root = Path(shapeutils.__file__).parent.parent
    assert subprocess.check_output([sys.executable, "-c", script], text=True, cwd=root) == "set()\n"


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in public_api()))
