"""Runs the examples in the README and the docs, and compares what they print."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from shapeutils.cli import main
from tests.extras import skip_if_it_lacks_an_extra

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.MULTILINE | re.DOTALL)
SEPARATOR = "--- end of block ---\n"


def blocks(page, language):
    return [(code, shown) for kind, code, shown in BLOCK.findall(page.read_text("utf-8")) if kind == language]


def pages_with(*languages):
    return [pytest.param(page, id=page.name) for page in PAGES if any(blocks(page, kind) for kind in languages)]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def run_python_examples(page, monkeypatch):
    examples = blocks(page, "python")
    script = "".join(f"{code}print({SEPARATOR!r}, end='')\n" for code, _ in examples)
    Path("page.py").write_text(script, "utf-8")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    result = subprocess.run([sys.executable, "-X", "utf8", "page.py"], capture_output=True, encoding="utf-8")
    skip_if_it_lacks_an_extra(result.stderr)
    assert result.returncode == 0, result.stderr
    for (_, shown), printed in zip(examples, result.stdout.split(SEPARATOR)):
        assert not shown or printed == shown


@pytest.mark.parametrize("page", pages_with("python", "console"))
def test_examples(page, folder, monkeypatch, capsys):
    run_python_examples(page, monkeypatch)  # first, since a command may read a model that they save
    for code, _ in blocks(page, "console"):
        for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", code, re.MULTILINE):
            program, *arguments = shlex.split(command)
            assert program == "shapeutils"
            main(arguments)
            captured = capsys.readouterr()
            skip_if_it_lacks_an_extra(captured.err)
            assert (captured.out + captured.err).strip() == shown.strip()


@pytest.mark.download
def test_the_session_on_a_published_model(folder, monkeypatch):
    ((session, _),) = blocks(ROOT / "README.md", "shellsession")
    commands = re.findall(r"^\$ (.*)\n", session, re.MULTILINE)
    script = "\n".join([f'shapeutils() {{ {shlex.quote(sys.executable)} -m shapeutils "$@"; }}', *commands])
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    result = subprocess.run(["bash", "-ec", script], capture_output=True, encoding="utf-8")
    assert result.stdout == re.sub(r"^\$ .*\n", "", session, flags=re.MULTILINE), result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
