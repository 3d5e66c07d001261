"""An open incident mutes only more of what its owner has been told. A failure beyond that is news."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

ABOUT_TWICE = 1.9  # under 2, so that a doubling counts although the baseline has moved a little
STILL_THE_SAME = 0.2  # of a value, for a verdict on it to stand


class Fault(NamedTuple):
    """How one slice is at fault."""

    slice: str
    side: str  # low, high, or what else sets one failure of the check apart from another
    value: float | None = None  # None where size says nothing, as with an age, which grows by itself
    mark: float = 0.0  # the expected value, or the limit that was crossed
    learned: bool = False  # the mark moves from one period to the next
    empty: bool = False
    failing: bool = True  # as against lacking evidence
    column: str | None = None  # where one result speaks of several


FaultsOf = Callable[[Iterable[int]], list[Fault]]  # looks stored results up by their ids


def unseen(seen: Iterable[Fault], faults: Iterable[Fault]) -> list[Fault]:
    by_slice = defaultdict(list)
    for fault in seen:
        by_slice[fault.slice].append(fault)
    return [
        fault
        for fault in faults
        if (fault.failing or fault.empty) and not any(_covers(known, fault) for known in by_slice[fault.slice])
    ]


def has_grown(seen: Iterable[Fault], faults: Iterable[Fault]) -> bool:
    """Whether a period's fault is worse by more than late rows would make it."""
    before = {(each.slice, each.side): each.value for each in seen if each.value is not None}
    return any(
        abs(fault.value - fault.mark) > abs(old - fault.mark)
        and not math.isclose(fault.value, old, rel_tol=STILL_THE_SAME)
        for fault in faults
        if fault.value is not None and (old := before.get((fault.slice, fault.side))) is not None
    )


def _covers(seen: Fault, fault: Fault) -> bool:
    if fault.empty:
        return seen.empty
    if seen.side != fault.side:
        return False
    if seen.value is None or fault.value is None:
        return True
    if seen.learned and fault.learned and seen.mark and fault.mark:
        # As shares, or the same fault would be news on each busier weekday.
        before, now, mark = seen.value / seen.mark, fault.value / fault.mark, 1.0
    else:
        before, now, mark = seen.value, fault.value, seen.mark
    # After a loss of 90%, no further loss can be twice as far from the mark.
    if 0 < ABOUT_TWICE * now <= before < mark / 2:
        return False
    return abs(now - mark) <= abs(before - mark) or abs(now - mark) < ABOUT_TWICE * abs(before - mark)
