import os
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

COMMANDS = [["show"], ["infer"], ["check"], ["explain", "result"]]
each_command = pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])


def on(model, command):
    return [command[0], model, *command[1:]]


@each_command
def test_a_missing_or_broken_file_gives_one_line_and_status_2(cli, command):
    Path("lfs.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    Path("empty").mkdir()
    for model, cause in (
        ("absent.onnx", "no such file"),
        ("lfs.onnx", "Git LFS"),
        ("empty", "is a folder"),
        ("-", "standard input is empty"),
    ):
        status, out, err = cli(*on(model, command))
        assert (status, out) == (2, "")
        assert re.fullmatch(f"shapeutils: .*{cause}.*\n", err)


@each_command
def test_standard_input_and_odd_paths_give_the_same_as_the_file(cli, command):
    data = Path("branches.onnxtxt").read_bytes()
    Path("mon modèle.ONNXTXT").write_bytes(data)
    expected = cli(*on("branches.onnxtxt", command))
    assert expected.status == 0
    assert cli(*on("-", command), stdin=data) == cli(*on("mon modèle.ONNXTXT", command)) == expected


@each_command
def test_every_command_takes_inputs_and_facts(cli, command):
    result = cli(*on("branches.onnxtxt", command), "--input", "cache:Nx3x4", "--input=tokens=N,s,4", "--assume", "s==2")
    assert result.status == 0
    assert "N" in result.out
    assert "batch" not in result.out


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["shwo"], "did you mean 'show'"),
        (["branches.onnxtxt"], "try `shapeutils show branches.onnxtxt`"),
        (["show"], "required: MODEL"),
        (["show", "branches.onnxtxt", "--jsn"], "--jsn"),
        (["show", "branches.onnxtxt", "--input", "token=1,2,4"], "did you mean 'tokens'"),
        (["show", "branches.onnxtxt", "--assume", "sqe > 1"], "sqe"),
        (["show", "branches.onnxtxt", "--assume", "seq >"], "cannot read the fact"),
        (["show", "branches.onnxtxt", "--assume", "seq > 4", "--assume", "seq < 2"], "contradicts"),
        (["explain", "branches.onnxtxt", "reslt"], "did you mean 'result'"),
        (["check", "branches.onnxtxt", "--runs", "0"], "not a whole number of 1 or more"),
        (["check", "branches.onnxtxt", "--rtol", "0.1"], "give the folder"),
        (["check", ".", "--atol", "nan"], "not a number of 0 or more"),
        (["check", ".", "--input", "x=1"], "for one model"),
        (["check", ".", "--size", "n=1"], "--size is for one model"),
        (["check", ".", "--feeds", "in.npz"], "--feeds is for one model"),
        (["show", "branches.onnxtxt", "--size", "batch=1", "seq=2"], "repeat the option for each name"),
        (["check", ".", "--assume", "n >"], "cannot read the fact"),
    ],
)
def test_bad_options_give_one_line_and_status_2(cli, argv, message):
    status, out, err = cli(*argv)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_help_and_version(cli):
    assert cli().status == 2
    assert re.match(r"shapeutils \d", cli("--version").out)
    for name, *_ in COMMANDS:
        assert name in cli("--help").out
        assert "--assume" in cli(name, "--help").out


def test_random_command_lines_end_in_a_status(cli):
    words = ["--input", "--assume", "--all", "--json", "--", "-", "", "\0", "\udcff", "result", "seq>1", "cache=1,2"]
    words += ["pool=[]", "tokens:?", "seq//0==1", "--allow-empty", "--constant-defaults", "tokens=" + "1," * 999]
    words += ["--size", "--value", "--size=batch=0", "--value=pool=1", "seq=past", "--input=cache=1,2,4"]
    rng, statuses = random.Random(0), set()
    for _ in range(300):
        command = rng.choice(["show", "infer", "explain"])
        statuses.add(cli(command, "branches.onnxtxt", *rng.choices(words, k=rng.randrange(4))).status)
    assert {0, 2} <= statuses <= {0, 1, 2}


def test_a_fault_of_ours_is_one_line_too(cli, monkeypatch, capsys):
    from shapeutils.cli import main
    from shapeutils.cli.commands import show

    monkeypatch.setattr(show, "run", lambda args, out: 1 // 0)
    assert main(["show", "m.onnx"]) == 2
    assert re.fullmatch(r"shapeutils: internal error, ZeroDivisionError.*\n", capsys.readouterr().err)


def test_a_missing_runtime_gives_the_install_line(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert cli("show", "branches.onnxtxt").status == 0
    for target in "branches.onnxtxt", ".":
        status, _, err = cli("check", target)
        assert status == 2
        assert "pip install onnxruntime" in err


@pytest.mark.skipif(sys.platform == "win32", reason="Windows reports a closed pipe differently")
def test_a_closed_pipe_is_no_error_message(write, tmp_path):
    nodes = "\n".join(f"y{i} = Relu (x)" for i in range(5000))
    model = tmp_path / write(f"(float[n] x) => (float[n] y0) {{ {nodes} }}")
    argv = [sys.executable, "-m", "shapeutils", "show", "--all", model]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"Inputs\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
@pytest.mark.parametrize(
    "command", [*COMMANDS, ["diff", "branches.onnxtxt"], ["fold"], ["show", "--json"]], ids=" ".join
)
def test_a_closed_stream_changes_no_status(cli, monkeypatch, stream, command):
    if "check" in command:
        pytest.importorskip("onnxruntime")
    monkeypatch.setattr(sys, stream, None)  # as Python starts after `>&-`
    assert cli(*on("branches.onnxtxt", command))[::2] == (0, "")
    assert cli(*on("absent.onnx", command))[:2] == (2, "")


def test_a_model_is_not_sent_to_a_closed_output(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdout", None)
    assert cli("infer", "branches.onnxtxt", "-o", "out.onnx").status == 0 and Path("out.onnx").exists()
    assert cli("infer", "branches.onnxtxt", "-o", "-")[::2] == (
        2,
        "shapeutils: -o - writes to standard output, which is closed\n",
    )


@pytest.mark.skipif(sys.platform == "win32", reason="Windows reports this differently")
def test_an_output_that_cannot_be_written_to_gives_one_line(cli):
    with open(os.devnull) as read_only:
        argv = [sys.executable, "-m", "shapeutils", "show", "branches.onnxtxt"]
        run = subprocess.run(argv, stdout=read_only, stderr=subprocess.PIPE)
    assert (run.returncode, run.stderr.count(b"\n"), b"internal" in run.stderr) == (2, 1, False)


def test_diff_reads_either_model_from_standard_input_but_not_both(cli):
    name = "branches.onnxtxt"
    data = Path(name).read_bytes()
    assert cli("diff", name, "-", stdin=data) == cli("diff", "-", name, stdin=data) == cli("diff", name, name)
    both = cli("diff", "-", "-", stdin=data)
    assert (both.status, "only one of the two models" in both.err) == (2, True)
