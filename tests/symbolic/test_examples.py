import copy
import gc
import pickle

import pytest

from shapeutils import ShapeError, parse_dim
from shapeutils.symbolic import Facts, dim, parse_conditions, symbol


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("seq + past", "past + seq"),
        ("((((((h + 1)//2 + 1)//2) + 1)//2 + 1)//2 + 1)//2", "(h + 31)//32"),
        ("(h - 3)//2 + 1", "(h - 1)//2"),
        ("(h + -h % 4)//4", "(h + 3)//4"),
        ("h - 8*(h//8)", "h % 8"),
        ("-h % 4", "-h % 4"),
        ("min(a, a//2)", "a//2"),
        ("max(a + 1, 1)", "a + 1"),
        ("min(min(a, 5) + 1, 3)", "min(a + 1, 3)"),
        ("(b*p + b*s)*64//(8*b)", "8*p + 8*s"),
        ("batch*p + batch*s", "batch*(p + s)"),
        ("(h - 2)*(w - 2)", "(h - 2)*(w - 2)"),
        ("(h*w - 2*h - 2*w + 4)//(w - 2)", "h - 2"),
        ("broadcast(1, a)", "a"),
        ("broadcast(a + 2, b)", "a + 2"),
        ("broadcast(a, broadcast(a, b))", "broadcast(a, b)"),
        ("'past + 1' + 1", "'past + 1' + 1"),
        ("batch size", "batch size"),
        ("2*'batch size'", "2*'batch size'"),
    ],
)
def test_formulas_read_as_a_person_writes_them(text, expected):
    assert str(parse_dim(text)) == expected


def knowing(*texts):
    facts = Facts()
    for text in texts:
        for condition in parse_conditions(text):
            facts.learn(condition)
    return facts


@pytest.mark.parametrize(
    ("known", "text", "expected"),
    [
        (["total == past + seq"], "total - seq", "past"),
        (["h % 32 == 0"], "(h + 31)//32", "h//32"),
        (["h % 32 == 0"], "16*((h + 31)//32)", "h//2"),
        (["h % 2 == 0", "h % 3 == 0"], "h % 6", "0"),
        (["n == min(n, 512)"], "min(n, 600)", "n"),
        (["a <= b", "b <= c"], "min(a, c)", "a"),
        (["a*b >= 1"], "max(a, 1)", "a"),
        ([], "n - min(n, 3)", "max(n - 3, 0)"),
        ([], "h - h//2 - (h + 1)//2", "0"),
    ],
)
def test_facts_simplify(known, text, expected):
    assert str(knowing(*known).simplify(parse_dim(text))) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(h + 1)//32 >= 1", "h >= 31"),
        ("8*(h//8) == h", "h % 8 == 0"),
        ("min(n, 512) == n", "n <= 512"),
        ("past + seq - total == 0", "total == past + seq"),
    ],
)
def test_conditions_come_out_plain(text, expected):
    assert [str(part) for part in Facts().split(*parse_conditions(text))] == [expected]


def test_an_exact_quotient_is_multiplied_out_in_every_term():
    (condition,) = parse_conditions("n//d + k*(n//d) == 6")
    (plain,) = knowing("d >= 1", "n % d == 0").split(condition)
    assert [plain.holds({"n": n, "d": 2, "k": 2}) for n in (4, 12)] == [True, False]
    assert "//" not in str(plain)


def test_supposing_that_a_divisor_is_zero_is_no_error():
    assert str(knowing("d == 0").simplify(parse_dim("n//d + d"))) == "n//d"


def test_a_fork_keeps_what_it_learns():
    facts = knowing("a >= 1")
    facts.fork().learn(*parse_conditions("a == 4"))
    assert facts.simplify(symbol("a")) is symbol("a")


@pytest.mark.parametrize(
    "text", ["", "a +", "a/2", "f(a)", "__import__('os')", "a**9", "1.5", "a//0", "-" * 9999 + "a"]
)
def test_bad_formulas_are_refused(text):
    with pytest.raises(ShapeError, match="cannot read the formula"):
        parse_dim(text)


def test_copies_are_the_same_object():
    size = parse_dim("min(a//2, 'b c') + 1")
    assert pickle.loads(pickle.dumps(size)) is copy.deepcopy(size) is size


def test_the_intern_table_lets_go():
    gc.collect()
    dim._sweep()
    alive = len(dim._interned)
    for i in range(20_000):
        assert symbol(f"n{i}") // 2 != 0
    assert len(dim._interned) < 2 * alive + 5000


@pytest.mark.parametrize(("text", "least"), [("n//(n//3)", 3), ("(n + m)//((n + m)//2)", 2), ("n//(m//3)", 0)])
def test_a_size_holds_a_part_of_itself_several_times(text, least):
    assert Facts().low(parse_dim(text)) == least


@pytest.mark.parametrize("compare", [lambda n: n > 0, lambda n: n <= n + 1, lambda n: max(1, n)])
def test_an_ordering_of_a_dim_says_what_to_ask_instead(compare):
    with pytest.raises(TypeError, match="depends on the run: ask `proves`"):
        compare(parse_dim("n"))
