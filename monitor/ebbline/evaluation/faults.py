"""Says where a stored result is at fault, on which side and how far, so that the router can recognise news."""

import json
from collections.abc import Iterable, Iterator
from typing import cast

from ebbline.checks.metrics.past.findings import Reach, Rewrite
from ebbline.checks.types.not_null import IN_COLUMN
from ebbline.evaluation.evidence import unpack
from ebbline.store import tables as t
from ebbline.store.record_table import Db
from ebbline.store.records import StoredResult
from ebbline_baselines.watch.terms import TableDetection
from ebbline_router.findings import Fault

WELL_OUT = 1.2  # a strength at which a signal does not come and go by chance
A_GOOD_PART = 0.2  # of the bad rows
EMPTY = ("no_rows", "slice_vanished", "push_missing")
GROWS_BY_ITSELF = ("stale", "publication_stale")


def read_faults(db: Db, ids: Iterable[int]) -> list[Fault]:
    return [fault for result in t.results.find(db, id=list(ids)) for fault in faults_in(result)]


def faults_in(result: StoredResult) -> list[Fault]:
    """Return a result's faults. In a check of a whole table, each signal that shifted is one."""
    code = result.reason_code
    if result.state != "fail" and code != "unusual_day":
        return [Fault(result.slice, code, empty=code in EMPTY, failing=False)]
    if isinstance(detection := unpack(result.evidence or {}), TableDetection):
        return list(_signal_faults(result.slice, detection))
    return [_value_fault(result), *_column_faults(result), *_past_faults(result)]


def _value_fault(result: StoredResult) -> Fault:
    code = result.reason_code
    if code == "schema_changed":
        # Only the message says what changed, so rewording it makes an open incident notify once more.
        # The stored rule cannot say it again, since redaction may have masked that.
        return Fault(result.slice, result.message)
    details = result.details or {}
    if code == "sql_changed":
        return Fault(result.slice, f"change {cast(list[int], details['outstanding'])[-1]}")
    learned = code != "distribution_moved" and "history" in details
    effect = details.get("effect")  # the check's own measure of how far it is out
    if isinstance(effect, int | float) and not learned:
        return Fault(result.slice, "high" if effect > 0 else "low", effect)
    if result.value_exact is None or code in GROWS_BY_ITSELF:
        return Fault(result.slice, code)
    value = float(result.value_exact)
    if result.upper is not None and value > result.upper:
        side, limit = "high", result.upper
    elif result.lower is not None and value < result.lower:
        side, limit = "low", result.lower
    else:
        return Fault(result.slice, code)
    mark = limit if result.expected is None else result.expected
    return Fault(result.slice, side, value, mark, learned, empty=side == "low" and value == 0)


def _column_faults(result: StoredResult) -> Iterator[Fault]:
    """Yield a fault for each column with many of the bad rows, since a check may fail as much as before in another."""
    for name, rows in (result.details or {}).items() if result.state == "fail" else ():
        if name.startswith(IN_COLUMN) and isinstance(rows, int) and rows >= A_GOOD_PART * (result.numerator or 0):
            yield Fault(result.slice, name)


def _past_faults(result: StoredResult) -> Iterator[Fault]:
    """Yield a fault for each column that was rewritten. Where periods are read in turn, more of them are no news."""
    details = result.details or {}
    reach = cast(Reach | None, details.get("covered"))
    is_in_turn = reach is not None and reach["key"] is None and reach["compared"] < reach["of"]
    for rewrite in cast(list[Rewrite], details.get("rewrites", ())):
        if rewrite["figure"] != "rows":
            yield Fault(result.slice, f"rewritten {rewrite['column']}", None if is_in_turn else rewrite["count"])
    if "stalls" in details:
        yield Fault(result.slice, "stopped_filling")


def _signal_faults(slice_key: str, detection: TableDetection) -> Iterator[Fault]:
    for place, shift in enumerate(detection.shifts):
        # A signal that only follows another is no news, and nor is a change in the world.
        failing = (place == 0 or (shift.leads and shift.strength > WELL_OUT)) and not detection.is_excused
        what, column, of, segment, _ = shift.signal
        # A size or a window of hours is one of many that say the same, so it goes by its column alone.
        side = json.dumps([what, column, of if what == "value" else None, segment, shift.value > shift.expected])
        yield Fault(slice_key, side, shift.value, shift.expected, failing=failing, column=column)
        if shift.factor:  # A column may change its unit twice, while the same share of its rows shows it.
            side = json.dumps(["factor", column, shift.factor > 1])
            yield Fault(slice_key, side, shift.factor, 1.0, learned=True, failing=failing, column=column)
