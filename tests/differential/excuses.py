"""The cases that a check lets pass though they look like a fault. Each is counted, and may be only so frequent.

A check defines an excuse at the top of its module, and calls `granted` where it has made sure of the cause:

    UNSET = excuse("a kernel leaves elements unset", of="runs of the annotated model", share=0.01)

    if has_unset_elements(model) and UNSET.granted(tally):
        continue
"""

from math import ceil
from typing import NamedTuple


class Excuse(NamedTuple):
    """At most this `share` of the graphs whose tally has the entry `of` may need it."""

    cause: str
    of: str
    share: float

    @property
    def entry(self):
        return f"excused: {self.cause}"

    def granted(self, tally):
        """Counts one use. It is always true, so that it can end a condition."""
        tally[self.entry] += 1
        return True


EXCUSES = []


def excuse(cause, *, of, share):
    EXCUSES.append(Excuse(cause, of, share))
    return EXCUSES[-1]


def overused(graphs, excuses=EXCUSES):
    """A line for each excuse that is past its share. `graphs` has, for each entry, how many graphs' tallies hold it."""
    return [
        f"{each.cause}: {graphs[each.entry]} of the {graphs[each.of]} graphs with {each.of}, above {each.share:.1%}"
        for each in excuses
        if graphs[each.entry] > ceil(each.share * graphs[each.of])
    ]
