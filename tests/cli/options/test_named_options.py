"""`--size`, `--value` and `--trust-annotations`, and the warnings about an `--input` in their place."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shapeutils import ShapeError
from shapeutils.cli.options.spellings import SIZE, VALUE

NAMES = ["batch", "seq", "batch size", "past + seq", "x:0", "a=b"]


@pytest.mark.parametrize(
    "option",
    [
        "batch=1,seq=8",
        " batch = 1 , seq = 8, ",
        "batch:1 seq:8",
        "batch==1; seq==8\r\n",
        "'batch=1, seq=8'",
        "batch='1',seq=\"8\"",
        '{"batch": 1, "seq": 8}',
    ],
)
def test_spellings_of_sizes(option):
    assert SIZE.read([option], NAMES) == {"batch": 1, "seq": 8}


@pytest.mark.parametrize("name", NAMES)
def test_odd_names(name):
    assert SIZE.read([f"{name}=0"], NAMES) == VALUE.read([f"'{name}'=0"], NAMES) == {name: 0}
    assert SIZE.read([f"{name}=new name"], NAMES) == {name: "new name"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("true", True),
        ("False", False),
        ("'TRUE'", True),
        ("off", False),
        ("-1", -1),
        ("1e-3", 0.001),
        ("1,2,3", [1, 2, 3]),
        ("1 2 3", [1, 2, 3]),
        ("[1, 2]", [1, 2]),
        ('"[True]"', [True]),
        ("(1,)", [1]),
        ("[]", []),
        ("[[[1], [2]], [[3], [4]]]", [[[1], [2]], [[3], [4]]]),
    ],
)
def test_spellings_of_values(text, expected):
    assert repr(VALUE.read([f"x:0={text}, seq=2"], NAMES)) == repr({"x:0": expected, "seq": 2})


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--size=bacth=1", "no input dim named 'bacth'; did you mean 'batch'"),
        ("--size=batch=1, sqe = 2", "did you mean 'seq'"),
        ("--size=batch", "a size is missing, as in batch=1"),
        ("--size=1", "write DIM=SIZE"),
        ("--size=batch=-1", "is no size"),
        ("--size=seq=1,024", "is no size"),
        ("--size=seq=past+1", "--assume"),
        ("--size=seq=1,seq=2", "already has another size"),
        ("--size=pool=true", "that is an input: --input sets its shape, and --value its contents"),
        ("--value=batch=1", "that is a dim, which --size sets"),
        ("--input=batch=1", "that is a dim, which --size sets"),
        ("--input=pool=0.5", "--value gives an input its contents"),
        ("--value=pol=true", "did you mean 'pool'"),
        ("--value=pool=ture", "'ture' is no value"),
        ("--value=pool=2", "cannot hold 2"),
        ("--value=pool=1,0", "cannot hold a value of shape [2]"),
        ("--value=pool=1,,0", "an element is missing"),
        ("--value=pool=[1", "not closed"),
    ],
)
def test_mistakes_are_named(cli, option, message):
    status, out, err = cli("show", "branches.onnxtxt", option)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


@settings(max_examples=300)
@given(st.sampled_from([SIZE, VALUE]), st.lists(st.sampled_from([*NAMES, *"=:,; []()'\"{}-.019\n²", "true"])))
def test_any_text_gives_a_result_or_a_shape_error(flag, pieces):
    try:
        assert "seq" in flag.read(["seq=" + "".join(pieces)], NAMES)
    except ShapeError as error:
        assert "\n" not in str(error)


@pytest.mark.parametrize("command", [["show"], ["infer"], ["explain", "result"], ["diff", "branches.onnxtxt"]])
def test_each_command_takes_them(cli, command):
    options = "--size", "batch=2,past=p", "--value", "pool=[False]", "--trust-annotations"
    result = cli(command[0], "branches.onnxtxt", *command[1:], *options)
    assert (result.status, result.err) == (0, "")
    assert "float32[2, p + seq, 4]" in result.out and "unk_0" not in result.out


def test_check_runs_with_them(cli):
    result = cli("check", "branches.onnxtxt", "--size", "batch=2,past=0", "--value", "pool=no", "--runs", "1")
    assert (result.status, result.rows[-1]) == (0, "ok: 3 values in 1 run, 0 wrong, 0 vague")


def test_a_size_may_fix_a_name_from_input(cli):
    result = cli("show", "branches.onnxtxt", "--input", "cache=batch,n,4", "--size", "n=7")
    assert ("joined float32[batch, seq + 7, 4]" in result.rows, result.err) == (True, "")


def test_annotations_are_trusted_on_request(cli, write):
    model = write("(float[n] x, int64[2] to) => (float[2, 3] y) { y = Reshape (x, to) }")
    assert "float32[2, 3]" not in cli("show", model).out
    assert "y float32[2, 3] unverified" in " ".join(cli("show", model, "--trust-annotations").rows)
    assert "the file's annotations are true --trust-annotations" in cli("infer", model, "--trust-annotations").rows


SHARED = "(int64[b, s] ids, int64[b, s] mask, float[b] w, bool[1] cached, int64 rate, int64[2] to) => (float[b] y)"


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        (["--input=ids=1,s"], "changes 'b' in 'ids', but not in 'mask' and 1 other input; --size b=1 changes it"),
        (["--input=ids=b,n"], "changes 's' in 'ids', but not in 'mask'; --size s=n"),
        (["--input=cached=true"], "gives 'cached' the shape [true]; for its contents, write --value cached=true"),
        (["--input=cached=0"], "--value cached=0"),
        (["--input=rate=16000"], "--value rate=16000"),
        (["--input=to=2,3"], "--value to=2,3"),
        (["--input=ids=1,8 mask=1,8 w=1"], None),
        (["--input=ids=1,s", "--size=b=1"], None),
        (["--input=to=3", "--input=rate=[]"], None),
    ],
)
def test_an_input_that_may_be_a_mistake(cli, write, options, advice):
    status, _, err = cli("show", write(SHARED + "{ y = Neg (w) }"), *options)
    assert (status, err.count("\n")) == (0, bool(advice))
    assert advice is None or advice in err


@pytest.mark.parametrize(
    ("option", "meant"), [("--input=MASK=2", "mask"), ("--value=MASK=1", "mask"), ("--size=SEQ=2", "seq")]
)
def test_a_name_that_differs_only_in_case_is_the_nearest(cli, write, option, meant):
    """The other name has more letters in common with the mistaken one."""
    model = write("(float[SEQS] MASKS, float[seq] mask) => (float[?] y) { y = Concat <axis = 0> (MASKS, mask) }")
    status, _, err = cli("show", model, option)
    assert status == 2 and f"did you mean {meant!r}?" in err
