"""The text of a formula, as a person would write it. Parsing it gives back the same normal form."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from shapeutils.symbolic import dim as normal
from shapeutils.symbolic import division
from shapeutils.symbolic.errors import FormulaTooLarge

_MAX_TERMS_TO_FACTOR = 16


def operation(kind: normal.Kind, args: tuple[normal.Size, ...]) -> str:
    if kind == "//":
        return f"{_dividend(args[0])}//{_factor(args[1], tight=True)}"
    if kind == "%":
        return f"{_dividend(args[0])} % {_factor(args[1], tight=True)}"
    texts = [normal.formula(arg) for arg in args]
    if kind == "broadcast":
        return "".join(f"broadcast({text}, " for text in texts[:-1]) + texts[-1] + ")" * (len(texts) - 1)
    return f"{kind}({', '.join(texts)})"


def polynomial(dim: normal.Dim) -> str:
    terms, const = normal.parts(dim)
    if len(terms) == 1 and terms[0][1] > 0 and const >= 0:
        return f"{_monomial(*terms[0])} + {const}" if const else _monomial(*terms[0])
    return min(_spellings(dim), key=len)


def _spellings(dim: normal.Dim) -> Iterator[str]:
    terms, const = normal.parts(dim)
    if len(terms) == 1 and const < 0 and (atom := normal.as_atom(dim - const)) and atom.divisor:
        n, c = atom.args
        if normal.parts(n)[1]:
            yield operation("//", (n + const * c, c))  # (h - 1)//2 for (h + 1)//2 - 1
            return
    yield _sum([(_monomial(m, k), k) for m, k in sorted(terms, key=lambda term: -len(term[0]))], const)
    if 1 < len(terms) <= _MAX_TERMS_TO_FACTOR:
        with suppress(FormulaTooLarge):
            yield from _remainders(dim)
            yield from _products(dim)


def _remainders(dim: normal.Dim) -> Iterator[str]:
    """n % c for n - c*(n//c)."""
    for (atom, *others), k in normal.parts(dim)[0]:
        if not others and (c := atom.divisor) and k % c == 0:
            n = atom.args[0]
            # c*(n//c) is also -(c - 1 - n) % c plus a polynomial, which reads better as a pad: -h % 4.
            for dividend, times in ((n, -k // c), (c - 1 - n, k // c)):
                terms, const = normal.parts(dim - times * (dividend % c))
                text = operation("%", (dividend, c))
                if len(terms) < len(normal.parts(dim)[0]) - 1 and not (text[0] == "-" and times < 0):
                    pieces = [(_monomial(monomial, j), j) for monomial, j in terms]
                    yield _sum([*pieces, (text if abs(times) == 1 else f"{abs(times)}*({text})", times)], const)


def _products(dim: normal.Dim) -> Iterator[str]:
    """batch*(past + seq), or (h - 2)*(w - 2)."""
    terms, _ = normal.parts(dim)
    if all(len(monomial) == 1 for monomial, _ in terms):
        return
    common = division.common_factor(dim)
    if common != 1:
        rest = division.exact_quotient(dim, common) or 0
        yield f"{_factor(common)}*{_factor(rest)}"
        return
    for atom in max(terms, key=lambda term: len(term[0]))[0]:
        factor, _ = normal.isolate(dim, atom)
        factor = division.exact_quotient(factor, division.common_factor(factor)) or 0
        if isinstance(factor, normal.Dim) and isinstance(other := division.exact_quotient(dim, factor), normal.Dim):
            yield f"{_factor(other)}*{_factor(factor)}"
            return


def _monomial(monomial: normal.Monomial, k: int) -> str:
    if abs(k) == 1 and len(monomial) == 1:
        return monomial[0].text
    factors = [f"({atom.text})" if atom.kind in ("//", "%") else atom.text for atom in monomial]
    return "*".join(factors if abs(k) == 1 else [str(abs(k)), *factors])


def _sum(pieces: list[tuple[str, int]], const: int) -> str:
    """Joins unsigned texts by their signs, a positive one first."""
    pieces = sorted(pieces, key=lambda piece: piece[1] < 0)
    if const:
        pieces.insert(0 if const > 0 > pieces[0][1] else len(pieces), (str(abs(const)), const))
    text, sign = pieces[0]
    if sign < 0:
        text = f"-({text})" if _loosest(text) == "/" else f"-{text}"
    return text + "".join(f" {'-' if sign < 0 else '+'} {piece}" for piece, sign in pieces[1:])


def _loosest(text: str) -> str:
    """The operator outside all brackets that binds least: "+" for a sum, "/" for a division, "*", or "" for none."""
    if text.isalnum() or text.isidentifier():
        return ""
    found, depth, quote, escaped = "", 0, "", False
    for position, char in enumerate(text):
        if quote:
            quote, escaped = ("" if char == quote and not escaped else quote), char == "\\" and not escaped
        elif char in "'\"":
            quote = char
        elif char in "()":
            depth += 1 if char == "(" else -1
        elif not depth:
            if char in "+-" and position:
                return "+"
            if char in "/%":
                found = "/"
            elif char in "*-":
                found = found or "*"
    return found


def _dividend(size: normal.Size) -> str:
    text = normal.formula(size)
    return f"({text})" if _loosest(text) in ("+", "/") else text


def _factor(size: normal.Size, tight: bool = False) -> str:
    text = normal.formula(size)
    return f"({text})" if _loosest(text) not in ("", "" if tight else "*") or text[0] == "-" else text
