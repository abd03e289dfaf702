"""How the name of a size is spelled, alone and inside a formula."""

import keyword
import re
from unicodedata import is_normalized

_PLACEHOLDERS = frozenset({"", "?", "*", "none", "unk", "unknown", "-1"})
_PLAIN = re.compile(r"[^\W\d][\w.:#@$]*( [\w.:#@$]+)*")


def is_placeholder(name: str) -> bool:
    """Whether a dim's name only says "unknown", so that two dims may share it and still differ."""
    return name.lower() in _PLACEHOLDERS


def is_plain(name: str) -> bool:
    """Whether a name, such as `batch size` or `x:0`, can stand alone unquoted: no formula looks like it."""
    return (name.isascii() and name.isidentifier()) or _PLAIN.fullmatch(name) is not None


def spell(name: str) -> str:
    """A name as it stands inside a formula."""
    # Python's parser would normalise an identifier such as "ﬁ" to another name.
    if name.isidentifier() and not keyword.iskeyword(name) and (name.isascii() or is_normalized("NFKC", name)):
        return name
    return repr(name)
