import re
import sys
from pathlib import Path

import pytest

from shapeutils.cli.output.terminal import Output

NAME = "[red]a[/]:smile:\x1b[2J\n\N{RIGHT-TO-LEFT OVERRIDE}"
SPELLED = r"[red]a[/]:smile:\x1b[2J\n\u202e"


def unstyled(text):
    return re.sub(r"\x1b\[[\d;]*m", "", text)


def rename(model):
    graph = model.graph
    graph.input[0].name = graph.node[0].input[0] = graph.node[0].name = graph.input[0].type.denotation = NAME
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = graph.node[1].op_type = NAME


@pytest.mark.parametrize("on_terminal", [False, True])
@pytest.mark.parametrize("argv", [["show", "--all"], ["infer"], ["explain", "t"], ["show", "--input", "zzz=1"]])
def test_names_reach_the_screen_as_text(cli, write, request, argv, on_terminal):
    if on_terminal:
        request.getfixturevalue("terminal")
        request.getfixturevalue("monkeypatch").setenv("COLUMNS", "300")
    model = write("(float[n] x) => (float[?] y) { t = Relu (x) y = custom.Op (t) }", edit=rename)
    _, out, err = cli(argv[0], model, *argv[1:])
    text = unstyled(out + err) if on_terminal else out + err
    assert SPELLED in text
    assert text.replace("\n", "").isprintable()


def test_a_name_that_is_no_utf_8(cli, write):
    path = Path(write("(float[n] cafe, bool b) => (float[n] y) { y = Relu (cafe) }"))
    path.write_bytes(path.read_bytes().replace(b"cafe", b"caf\xe9"))
    result = cli("show", path.name, "--all", "--input", "b=[]")
    assert result.status == 2
    assert "not UTF-8" in result.err


def test_a_terminal_gets_colour_and_loses_no_text(cli, write, terminal):
    out = cli("show", write(f"(float[n] {'x' * 90}) => (float[n] y) {{ y = Relu ({'x' * 90}) }}")).out
    assert out != unstyled(out)
    assert max(map(len, unstyled(out).splitlines())) <= 50
    assert out.count("x") == 90
    assert "\n\nOutputs\n" in unstyled(out)


def test_a_pipe_gets_whole_aligned_rows(cli, capsys):
    Output(sys.stdout).table("T", [("形状", "a" * 200), ("abc", "b"), ("c", "c")], limit=2)
    assert capsys.readouterr().out == f"T\n  形状  {'a' * 200}\n  abc   b\n  and 1 more (--all lists them)\n"
