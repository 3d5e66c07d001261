"""Turns the censuses of a table into signals: one column of numbers for each thing that can change."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from ebbline_baselines.arrays import Flags, Floats, Ints
from ebbline_baselines.watch.terms import ColumnProfile, ColumnScale, Signal, TableProfile, Value

K = TypeVar("K")
# Only their rise is a fault, and time alone does not make them normal.
FLAWS = frozenset({"null", "default", "unreadable", "padded", "negative", "repeats", "repeated", "copy"})
KINDS = 6  # flaws, values, hours, levels, shapes, and all of those within segments
WINDOWS = (1, 2, 3, 4, 5, 6, 8, 10, 12)  # hours
LEAST_FOR_LEVEL = 3  # rows
KEY_LIKE = 0.2  # a column whose values usually repeat less than this is followed for repeats


class SignalSeries(NamedTuple):
    signal: Signal
    amount: Floats  # rows, or for a level its value times its rows
    base: Floats  # the rows that it is measured on; 0 where it was not
    near: tuple[Signal | None, Signal | None] = (None, None)  # it may drift to what is usual for these
    strays: Floats | None = None  # for a value: the share of its column's earlier rows whose values were not kept


class Signals(NamedTuple):
    """Arrays have a column for each signal and, where they have two dimensions, a row for each period."""

    names: list[Signal]
    amount: Floats
    base: Floats
    strays: Floats
    near: Ints  # two rows
    whole: Ints  # the same signal over all rows, for one within a segment
    family: Ints  # signals of one column and kind, which lend each other their experience
    kind: Ints  # signals that draw on the same part of the allowance
    column: Ints
    is_level: Flags
    is_size: Flags
    is_flaw: Flags
    is_value: Flags
    is_within: Flags
    drifts: Flags  # it has neighbours
    single_hours: dict[int, int]  # their places
    rows: Floats  # that were counted
    volume: Floats  # that there were
    scales: dict[str, ColumnScale]


def signals_of(censuses: Sequence[TableProfile]) -> Signals:
    rows = np.array([census["rows"] for census in censuses], float)
    one_in = np.array([census.get("one_in", 1) for census in censuses])
    scales = {name: column["scale"] for census in censuses for name, column in census["columns"].items()}
    lines = [*_of_rows(censuses, rows), *_of_hours(censuses, rows), *_within_segments(censuses)]
    for name in scales:
        lines += _of_column(name, [census["columns"].get(name) for census in censuses], rows, one_in > 1)
    names = [line.signal for line in lines]
    places = {signal: place for place, signal in enumerate(names)}
    near = [[places.get(other or line.signal, place) for other in line.near] for place, line in enumerate(lines)]
    return Signals(
        names=names,
        amount=np.stack([line.amount for line in lines], axis=1),
        base=np.stack([line.base for line in lines], axis=1),
        strays=np.stack([0 * rows if line.strays is None else line.strays for line in lines], axis=1),
        near=np.array(near).T,
        whole=np.array([places.get(s._replace(segment=None), place) for place, s in enumerate(names)]),
        family=_numbered([(s.column, _kind(s), s.what if s.segment else "") for s in names]),
        kind=_numbered([_kind(signal) for signal in names]),
        column=_numbered([signal.column for signal in names]),
        is_size=np.array([signal.what == "size" for signal in names]),
        is_level=np.array([signal.what == "level" for signal in names]),
        is_flaw=np.array([signal.what in FLAWS for signal in names]),
        is_value=np.array([signal.what == "value" for signal in names]),
        is_within=np.array([bool(signal.segment) for signal in names]),
        drifts=np.array([any(line.near) for line in lines]),
        single_hours={s.hours[0]: place for s, place in places.items() if s.hours and s.hours[0] == s.hours[1]},
        rows=rows,
        volume=rows * one_in,
        scales=scales,
    )


def _kind(signal: Signal) -> str:
    if signal.segment:
        return "within"
    return "flaw" if signal.what in FLAWS else signal.what if signal.what in ("value", "hours", "level") else "shape"


def _numbered(keys: Sequence[object]) -> Ints:
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def _table(counts: Sequence[Mapping[K, float]]) -> dict[K, Floats]:
    found: dict[K, Floats] = defaultdict(lambda: np.zeros(len(counts)))
    for step, own in enumerate(counts):
        for key, count in own.items():
            found[key][step] = count
    return found


def _of_rows(censuses: Sequence[TableProfile], rows: Floats) -> Iterator[SignalSeries]:
    yield SignalSeries(Signal("repeated"), np.array([census["repeated"] for census in censuses], float), rows)
    counted = [{name: c for name, c in census["columns"].items() if c["scale"] != "lag"} for census in censuses]
    yield SignalSeries(Signal("copy"), rows * [False, *(a == b for a, b in pairwise(counted))], rows)


def _of_hours(censuses: Sequence[TableProfile], rows: Floats) -> Iterator[SignalSeries]:
    """A window may take on the share of the one an hour away, as it does when people's clocks change."""
    if not any(timed := ["hours" in census for census in censuses]):
        return
    until = np.cumsum([[0, *census.get("hours", [0] * 24)] for census in censuses], axis=1, dtype=float)
    for length in WINDOWS:
        for first in range(25 - length):
            earlier, own, later = (Signal("hours", hours=(at, at + length - 1)) for at in (first - 1, first, first + 1))
            yield SignalSeries(own, until[:, first + length] - until[:, first], rows * timed, (earlier, later))


def _of_column(
    name: str, columns: Sequence[ColumnProfile | None], rows: Floats, sampled: Flags
) -> Iterator[SignalSeries]:
    traits, base = _table([c["traits"] if c else {} for c in columns]), rows * [bool(c) for c in columns]
    filled = base - traits["null"] - traits["unreadable"]
    judged = np.array([bool(c and not c.get("versions")) for c in columns])
    named = np.array([bool(c and "values" in c) for c in columns]) & judged
    for trait, count in traits.items():
        if trait in ("null", "unreadable"):
            yield SignalSeries(Signal(trait, name), count, base)
        elif trait == "repeats":
            usual = np.cumsum(count) - count < KEY_LIKE * (np.cumsum(filled) - filled)
            # A sample parts most pairs, so it can only say that there are none.
            yield SignalSeries(Signal(trait, name), count, filled * usual * ~(sampled & (count > 0)))
        else:
            yield SignalSeries(
                Signal(trait, name), count, filled * (trait in FLAWS or judged & ~(named & (trait == "commonest")))
            )

    values = [{value: int(count) for value, count in c.get("values", ())} if c else {} for c in columns]
    unnamed = (filled - [sum(own.values()) for own in values]) * named
    strays = (np.cumsum(unnamed) - unnamed) / np.maximum(np.cumsum(filled * named) - filled * named, 1)
    for value, count in _table(values).items():
        yield SignalSeries(Signal("value", name, value), count, filled * named, strays=strays)

    if sizes := _table([{pair[0]: pair[1] for pair in c["sizes"]} if c else {} for c in columns]):
        sized = np.sum(list(sizes.values()), axis=0) * judged
        is_text = any(c and c["scale"] == "text" for c in columns)
        yield from _of_sizes(name, sizes, sized * ~named, is_text)  # where it has values, they say it better
        levels = np.array([c.get("level", 0) if c else 0 for c in columns])
        yield SignalSeries(
            Signal("level", name), levels * sized, sized * (sized >= LEAST_FOR_LEVEL) * ~(named & is_text)
        )


def _of_sizes(name: str, sizes: dict[int, Floats], sized: Floats, is_text: bool) -> Iterator[SignalSeries]:
    """The share from each size up. Counters grow, so a text may get a size longer, and a number move a size."""
    above = np.zeros(len(sized))
    steps = sorted({size + step for size in sizes for step in (-1, 0, 1, 2)}, reverse=True)
    for size in steps:
        above = above + sizes.get(size, 0)
        larger = None if is_text else Signal("size", name, size + 1)
        yield SignalSeries(Signal("size", name, size), above, sized, (Signal("size", name, size - 1), larger))


def _within_segments(censuses: Sequence[TableProfile]) -> Iterator[SignalSeries]:
    sizes: list[dict[tuple[str, Value], float]] = []
    found: list[dict[tuple[str, str, tuple[str, Value]], float]] = []
    for census in censuses:
        sizes.append({})
        found.append({})
        for name, own in census["segments"].items():
            segments = [(name, value) for value in own["values"]]
            sizes[-1] |= dict(zip(segments, own["rows"], strict=True))
            for what, columns in (("null", own["null"]), ("default", own["default"]), ("level", own["level"])):
                for column, numbers in columns.items():
                    pairs = zip(segments, numbers, strict=True)
                    # A level is moved off zero, which stands for one that was not measured.
                    found[-1] |= {(what, column, s): n + 0.5 * (what == "level") for s, n in pairs if n is not None}
    rows, counts = _table(sizes), dict(_table(found))
    present = _table([dict.fromkeys(census["columns"], 1) for census in censuses])
    for (what, column, segment), count in counts.items():
        signal, base = Signal(what, column, segment=segment), rows[segment] * present[column]
        if what == "level":
            base = base - sum(counts.get((flaw, column, segment), 0) for flaw in ("null", "default"))
            yield SignalSeries(signal, (count - 0.5) / 100 * base, base * ((count != 0) & (base >= LEAST_FOR_LEVEL)))
        else:
            yield SignalSeries(signal, count, base)
