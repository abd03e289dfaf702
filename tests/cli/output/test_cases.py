import json


def choice(flag, result, then, otherwise):
    branches = [f"{name} = g () => (float[?] {result}_{name}) {{ {result}_{name} = {node} }}" for name, node in
                (("then_branch", then), ("else_branch", otherwise))]  # fmt: skip
    return f"{result} = If <{', '.join(branches)}> ({flag})"


def test_the_size_in_each_case(cli):
    assert json.loads(cli("show", "branches.onnxtxt", "--json").out)["cases"] == {
        "unk_0": [{"values": {"pool": True}, "is": 1}, {"values": {"pool": False}, "is": "past + seq"}]
    }
    assert "Cases" not in cli("show", "branches.onnxtxt", "--value", "pool=true").out


def test_only_the_switches_that_matter_are_named(cli, write):
    first = choice("a", "t", "Concat <axis = 0> (x, x)", "Neg (x)")
    second = choice("b", "y", "Concat <axis = 0> (t, x)", "Neg (t)")
    model = write(f"(float[n] x, bool idle, bool a, bool[1] b) => (float[?] y) {{ {first} {second} }}")
    assert [row.split(" ", 1)[1] for row in cli("show", model).rows[-4:]] == [
        "3*n with --value a=true --value b=true",
        "2*n with --value a=true --value b=false",
        "2*n with --value a=false --value b=true",
        "n with --value a=false --value b=false",
    ]


def test_a_case_that_stays_unknown_borrows_no_name(cli, write):
    model = write(f"(float[n] x, bool a) => (float[?] y) {{ {choice('a', 'y', 'Unique (x)', 'Neg (x)')} }}")
    assert [row.split(" ", 1)[1] for row in cli("show", model).rows[-2:]] == [
        "? with --value a=true",
        "n with --value a=false",
    ]


def test_a_rank_that_differs(cli, write):
    model = write(f"(float[n] x, bool a) => (float[?] y) {{ {choice('a', 'y', 'Flatten (x)', 'Neg (x)')} }}")
    assert cli("explain", model, "y").rows[-2:] == [
        "y float32[n, 1] with --value a=true",
        "y float32[n] with --value a=false",
    ]
