import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shapeutils import ShapeError
from shapeutils.cli.options.spellings import INPUT

NAMES = ["x", "x:0", "serving/in put:1", "a=b", "mask", "input_ids", "é[0]"]
fuzz = settings(max_examples=500)


def parsed(*options, names=NAMES):
    return INPUT.read(options, names)


@pytest.mark.parametrize(
    "option",
    [
        "x=1,3,224",
        "x:1,3,224",
        "x:1x3x224",
        "x=1X3X224",
        "x=1 \N{MULTIPLICATION SIGN} 3 \N{MULTIPLICATION SIGN} 224",
        " x = [1, 3, 224] ",
        "x=(1, 3, 224,)",
        "x[1,3,224]",
        "x:[1,3,224]",
        "x=[1 3 224]",
        "x=[1x3x224]",
        "'x=1,3,224'",
        "'x':1x3x224",
        'x="1,3,224"',
        "x=1,\N{NO-BREAK SPACE}3,224\r\n",
    ],
)
def test_spellings_of_one_shape(option):
    assert parsed(option) == {"x": [1, 3, 224]}


@pytest.mark.parametrize(
    ("dims", "expected"),
    [
        ("[batch, 3, ?, -1, None, *]", ["batch", 3, None, None, None, None]),
        ("-1x3x?", [None, 3, None]),
        ("0x3", [0, 3]),
        ("NxCxHxW", ["N", "C", "H", "W"]),
        ("batchx3xHx2", ["batch", 3, "H", 2]),
        ("1xseq", [1, "seq"]),
        ("max_len", ["max_len"]),
        ("x", ["x"]),
        ("[idx2]", ["idx2"]),
        ("1,max_len", [1, "max_len"]),
        ("[batch size, 'a,b']", ["batch size", "a,b"]),
        ("['past + 1', '3']", ["past + 1", 3]),
        ("[]", []),
        ("()", []),
        ("(3,)", [3]),
        ("7", [7]),
    ],
)
def test_dims(dims, expected):
    assert parsed(f"x={dims}") == {"x": expected}


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("rest", ["=2,3", ":2x3", "[2,3]", "=[2, 3]"])
def test_names_with_colons_slashes_and_brackets(name, rest):
    assert parsed(name + rest) == {name: [2, 3]}


@pytest.mark.parametrize("option", ["x:1x2,mask:3", "x=1,2 mask=3", "x[1,2],mask[3]", "x=1,2; mask=3"])
def test_several_inputs_in_one_option(option):
    assert parsed(option) == parsed("x=1,2", "mask=3") == {"x": [1, 2], "mask": [3]}


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("input_id=1,2", "no input named 'input_id'; did you mean 'input_ids'"),
        ("Mask:1x2", "did you mean 'mask'"),
        ("mask:0=1,2", "no input named 'mask:0'; did you mean 'mask'"),
        ("x=1,msk:2", "no input named 'msk'; did you mean 'mask'"),
        ("zzz=1", "there are 'x', 'x:0'"),
        ("1,3,224", "write NAME=DIMS"),
        ("x:0", "a shape is missing"),
        ("x=", "a scalar is"),
        ("x=1,,3", "a dim is empty"),
        ("x=1.5", "is no dim"),
        ("x=1*3*224", "is no dim"),
        ("x=1-8,3", "is no dim"),
        ("x=[1,3", "is no dim"),
        ("x=n + 1", "with --assume"),
        ("x=1xmax_len", "a letter or a separator"),
        ("x=batchx3", "a letter or a separator"),
        ("x=" + "9" * 5000, "too large"),
        ("x=1 x=2", "already has another shape"),
    ],
    ids=lambda text: text[:20],
)
def test_mistakes_are_named(option, message):
    with pytest.raises(ShapeError, match=f"^--input .*{message}"):
        parsed(option)


@fuzz
@given(st.sampled_from(["", "x=", "x:"]), st.lists(st.sampled_from([*NAMES, *"=:,; x[]()'\"?-*/%019\n\0²", "min"])))
def test_any_text_gives_shapes_or_a_shape_error(start, pieces):
    try:
        shapes = INPUT.read([start + "".join(pieces)], NAMES)
    except ShapeError as error:
        assert "\n" not in str(error)
    else:
        assert shapes and set(shapes) <= set(NAMES)
        assert all(dim is None or isinstance(dim, str) or dim >= 0 for shape in shapes.values() for dim in shape)


@fuzz
@given(st.text(min_size=1).filter(lambda name: name == name.strip()), st.lists(st.integers(0, 2**40), min_size=1))
def test_any_input_can_be_named(name, dims):
    assert parsed(f"{name}={dims}", names=[name]) == {name: dims}
