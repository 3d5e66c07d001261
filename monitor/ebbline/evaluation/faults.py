"""Says of stored results where they are at fault, on which side and how far, so that news can be told from them."""

import json
from collections.abc import Iterable, Iterator

from ebbline.checks.metrics.bad_rows import IN_COLUMN
from ebbline.evaluation.evidence import unpack
from ebbline.store import tables as t
from ebbline.store.records import StoredResult
from ebbline.store.table import Db
from ebbline_baselines.watch.terms import Shift, TableDetection
from ebbline_router.news import Fault

WELL_OUT = 1.2  # a strength at which a signal does not come and go by chance
A_GOOD_PART = 0.2  # of the bad rows
EMPTY = ("no_rows", "slice_vanished", "push_missing")
GROWS_BY_ITSELF = ("stale", "publication_stale")


def faults_in(result: StoredResult) -> list[Fault]:
    """Each signal of a whole table is a fault of its own. Those that only follow another are no news."""
    if not _has_shown_something(result) or not isinstance(survey := unpack(result.evidence or {}), TableDetection):
        return [_fault_of(result), *_of_columns(result)]
    return [fault for place, shift in enumerate(survey.shifts) for fault in _of_shift(result.slice, shift, not place)]


def _of_columns(result: StoredResult) -> Iterator[Fault]:
    """A check of several columns may fail as much as before, in another of them."""
    for name, rows in (result.details or {}).items() if result.state == "fail" else ():
        if name.startswith(IN_COLUMN) and isinstance(rows, int) and rows >= A_GOOD_PART * (result.numerator or 0):
            yield Fault(result.slice, name)


def _of_shift(name: str, shift: Shift, is_first: bool) -> Iterator[Fault]:
    failing, column = is_first or (shift.leads and shift.strength > WELL_OUT), shift.signal.column
    yield Fault(name, _side_of(shift), shift.value, shift.expected, failing=failing, column=column)
    if shift.factor:  # a column may change its unit twice, while the same share of its rows shows it
        side = json.dumps(["factor", column, shift.factor > 1])
        yield Fault(name, side, shift.factor, 1.0, learned=True, failing=failing, column=column)


def _has_shown_something(result: StoredResult) -> bool:
    return result.state == "fail" or result.reason_code == "unusual_day"


def _side_of(shift: Shift) -> str:
    """A size or a window of hours is one of many that say the same, so it goes by its column alone."""
    what, column, of, segment, _ = shift.signal
    return json.dumps([what, column, of if what == "value" else None, segment, shift.value > shift.expected])


def _fault_of(result: StoredResult) -> Fault:
    code, details = result.reason_code, result.details or {}
    value = None if result.value_exact is None else float(result.value_exact)
    if not _has_shown_something(result):
        return Fault(result.slice, code, empty=code in EMPTY, failing=False)
    if code == "schema_changed":
        return Fault(result.slice, result.message)
    learned = code != "distribution_moved" and "history" in details
    if (
        isinstance(effect := details.get("effect"), int | float) and not learned
    ):  # the check's own measure of how far it is out
        return Fault(result.slice, "high" if effect > 0 else "low", effect)
    if value is None or code in GROWS_BY_ITSELF:
        return Fault(result.slice, code)
    if result.upper is not None and value > result.upper:
        side, limit = "high", result.upper
    elif result.lower is not None and value < result.lower:
        side, limit = "low", result.lower
    else:
        return Fault(result.slice, code)
    mark = limit if result.expected is None else result.expected
    return Fault(result.slice, side, value, mark, learned, empty=side == "low" and value == 0)


def read_faults(db: Db, ids: Iterable[int]) -> list[Fault]:
    return [fault for result in t.results.find(db, id=list(ids)) for fault in faults_in(result)]
