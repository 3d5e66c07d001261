"""Tells a key of a JSON column that was renamed from one that is merely missing."""

from collections.abc import Sequence

from ebbline_baselines import parameters as p
from ebbline_baselines.watch.terms import TableDetection, TableProfile, filled_rows


def new_keys(profiles: Sequence[TableProfile]) -> dict[str, float]:
    """Return the share of the last period's rows in each key that has lately been filled for the first time."""
    last, shares = profiles[-1], {}
    for name in (name for name in last["columns"] if "." in name and filled_rows(last, name)):
        is_filled = [bool(filled_rows(profile, name)) for profile in profiles if name in profile["columns"]]
        if not is_filled[0] and sum(is_filled) <= p.LEARNS_FOR:
            shares[name] = filled_rows(last, name) / last["rows"]
    return shares


def with_renames(detection: TableDetection, profiles: Sequence[TableProfile]) -> TableDetection:
    """Pair each key that has gone with a new one of the same column that is in about as many rows."""
    gone = [s for s in detection.shifts if s.leads and s.signal.what == "null" and "." in (s.signal.column or "")]
    if not gone or not (new := new_keys(profiles)):
        return detection
    renamed = {}
    for shift in gone:
        name = str(shift.signal.column)
        siblings = (other for other in new if other.partition(".")[0] == name.partition(".")[0])
        alike = [other for other in siblings if 1 / p.RENAMED_WITHIN < new[other] / shift.effect < p.RENAMED_WITHIN]
        if alike:
            renamed[shift] = min(alike, key=lambda other: len(set(other.lower()) ^ set(name.lower())))
            del new[renamed[shift]]
    shifts = [shift._replace(replaces=name) for shift, name in renamed.items()]
    shifts += [shift for shift in detection.shifts if shift not in renamed]
    return detection._replace(shifts=shifts, too_young=detection.too_young and not renamed)
