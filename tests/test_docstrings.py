"""The reference is made from docstrings, so every public name has one, and their examples must hold."""

import doctest
import importlib
import re
from pathlib import Path

import pytest

from tests.extras import skip_if_it_lacks_an_extra
from tests.test_public_api import MODULES, PINNED

ROOT = Path(__file__).parent.parent
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "shapeutils").rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]


def test_every_public_name_has_a_docstring():
    griffe = pytest.importorskip("griffe")  # mkdocstrings' reader, which sees the docstrings of fields too
    package = griffe.load("shapeutils", search_paths=[ROOT])
    lines = re.sub(r"\['(\w+)'\]$", r".\1", PINNED.read_text(), flags=re.MULTILINE)
    lines = re.sub(r"\.\w+ = \d+$", "", lines, flags=re.MULTILINE)  # an enum's docstring serves for its members
    names = re.findall(r"^shapeutils\.([\w.]+)", lines, re.MULTILINE)
    assert len(names) == len(lines.splitlines())
    assert [name for name in names if not package[name].docstring] == []


def test_the_reference_has_every_public_module():
    page = (ROOT / "docs" / "reference.md").read_text("utf-8")
    assert sorted(re.findall(r"^::: (\S+)", page, re.MULTILINE)) == sorted(MODULES)


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_examples(name, capsys):
    try:
        module = importlib.import_module(name)
    except ImportError as error:
        skip_if_it_lacks_an_extra(str(error))
        raise
    failed, attempted = doctest.testmod(module, verbose=False)
    report = capsys.readouterr().out
    skip_if_it_lacks_an_extra(report)
    assert attempted and not failed, report
