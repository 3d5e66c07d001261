"""Turns the profiles of a table into signals: one column of numbers for each thing that can change."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import Flags, Floats, Ints
from ebbline_baselines.periods import HOURS_A_DAY
from ebbline_baselines.watch.terms import FLAWS, ColumnProfile, ColumnScale, Signal, TableProfile, Value

K = TypeVar("K")
KINDS = ("flaw", "value", "hours", "level", "shape", "in segment")
OF_MIX = ("value", "commonest", "level")


class Signals(NamedTuple):
    """What each signal is. Each array has an entry for each."""

    names: list[Signal]
    near: Ints  # two rows, with the places of its neighbours or else its own
    whole: Ints  # the place of the same signal over all rows
    family: Ints  # one number for the signals of a column and kind, which share what is learned of their dispersion
    kind: Ints  # its place in `KINDS`
    column: Ints
    is_level: Flags
    is_size: Flags
    is_flaw: Flags
    is_value: Flags
    is_hours: Flags
    is_format: Flags  # a text's length or pattern
    in_segment: Flags
    single_hours: dict[int, int]  # their places
    scales: dict[str, ColumnScale]


class SignalCounts(NamedTuple):
    """The signals in one period. A signal's value is its amount over its base."""

    amount: Floats  # rows, or for a level its value times its rows
    base: Floats  # the rows that it is measured on; 0 where it was not
    has_appeared: Flags  # in this period or an earlier one. Until then, nothing may depend on it
    unkept: Floats  # for a value: the share of its column's rows so far whose values were not kept
    is_spare: Flags  # it is learned but not judged: a size, while its column's values are kept and say it better
    rows: float  # that were counted
    volume: float  # that there were


class SignalSeries(NamedTuple):
    """One signal in every period. Its arrays are as in `SignalCounts`."""

    signal: Signal
    amount: Floats
    base: Floats
    listed: Floats | Flags | None = None  # not 0 in the periods whose profiles give rise to it; None where all do
    near: tuple[Signal | None, Signal | None] = (None, None)  # it may drift to what is usual for these
    unkept: Floats | None = None
    is_spare: Flags | None = None


def signals_of(profiles: Sequence[TableProfile]) -> tuple[Signals, list[SignalCounts]]:
    """Return all the signals of these periods, and their counts in each."""
    rows = np.array([profile["rows"] for profile in profiles], float)
    one_in = np.array([profile.get("one_in", 1) for profile in profiles])
    scales = {name: column["scale"] for profile in profiles for name, column in profile["columns"].items()}
    every = [*_of_rows(profiles, rows), *_of_hours(profiles, rows), *_in_segments(profiles)]
    for name in scales:
        every += _of_column(name, [profile["columns"].get(name) for profile in profiles], rows, one_in > 1)

    zeros, ones = np.zeros(len(rows)), np.ones(len(rows))
    amount = np.stack([series.amount for series in every], axis=1)
    base = np.stack([series.base for series in every], axis=1)
    listed = np.stack([ones if series.listed is None else series.listed for series in every], axis=1)
    unkept = np.stack([zeros if series.unkept is None else series.unkept for series in every], axis=1)
    has_appeared = np.logical_or.accumulate(listed.astype(bool))
    is_spare = np.stack([zeros > 0 if series.is_spare is None else series.is_spare for series in every], axis=1)
    counts = map(SignalCounts, amount, base, has_appeared, unkept, is_spare, rows, rows * one_in)
    return _describe(every, scales), list(counts)


def _describe(every: Sequence[SignalSeries], scales: dict[str, ColumnScale]) -> Signals:
    names = [series.signal for series in every]
    places = {signal: place for place, signal in enumerate(names)}
    near = [[places.get(other or series.signal, place) for other in series.near] for place, series in enumerate(every)]
    return Signals(
        names=names,
        near=np.array(near).T,
        whole=np.array([places.get(signal._replace(segment=None), place) for place, signal in enumerate(names)]),
        family=_numbered([(signal.column, _kind(signal), signal.what if signal.segment else "") for signal in names]),
        kind=np.array([KINDS.index(_kind(signal)) for signal in names]),
        column=_numbered([signal.column for signal in names]),
        is_size=np.array([signal.what == "size" for signal in names]),
        is_level=np.array([signal.what == "level" for signal in names]),
        is_flaw=np.array([signal.what in FLAWS for signal in names]),
        is_value=np.array([signal.what == "value" for signal in names]),
        is_hours=np.array([signal.what == "hours" for signal in names]),
        is_format=np.array([scales.get(s.column or "") == "text" and s.what not in OF_MIX for s in names]),
        in_segment=np.array([bool(signal.segment) for signal in names]),
        single_hours={s.hours[0]: place for s, place in places.items() if s.hours and s.hours[0] == s.hours[1]},
        scales=scales,
    )


def _kind(signal: Signal) -> str:
    if signal.segment:
        return "in segment"
    if signal.what in FLAWS:
        return "flaw"
    return signal.what if signal.what in KINDS else "shape"


def _numbered(keys: Sequence[object]) -> Ints:
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def _by_key(periods: Sequence[Mapping[K, float]], missing: float = 0) -> dict[K, Floats]:
    """Return each key's count in every period. Any other key is missing in all."""
    counts: dict[K, Floats] = defaultdict(lambda: np.full(len(periods), missing, float))
    for step, period in enumerate(periods):
        for key, count in period.items():
            counts[key][step] = count
    return counts


def _of_rows(profiles: Sequence[TableProfile], rows: Floats) -> Iterator[SignalSeries]:
    """Yield the rows that repeat another, and those of a period that is a copy of the one before."""
    yield SignalSeries(Signal("repeated"), np.array([profile["repeated"] for profile in profiles], float), rows)
    columns = [{name: c for name, c in profile["columns"].items() if c["scale"] != "lag"} for profile in profiles]
    yield SignalSeries(Signal("copy"), rows * [False, *(before == now for before, now in pairwise(columns))], rows)


def _of_hours(profiles: Sequence[TableProfile], rows: Floats) -> Iterator[SignalSeries]:
    """Yield runs of hours. Each may take on the share of the one an hour away, as when people's clocks change."""
    if not any(has_hours := ["hours" in profile for profile in profiles]):
        return
    until = np.cumsum([[0, *profile.get("hours", [0] * HOURS_A_DAY)] for profile in profiles], axis=1, dtype=float)
    for length in p.HOUR_WINDOWS:
        for first in range(HOURS_A_DAY - length + 1):
            earlier, run, later = (Signal("hours", hours=(at, at + length - 1)) for at in (first - 1, first, first + 1))
            yield SignalSeries(run, until[:, first + length] - until[:, first], rows * has_hours, near=(earlier, later))


def _of_column(
    name: str, columns: Sequence[ColumnProfile | None], rows: Floats, is_sampled: Flags
) -> Iterator[SignalSeries]:
    traits = _by_key([column["traits"] if column else {} for column in columns])
    base = rows * [bool(column) for column in columns]
    filled = base - traits["null"] - traits["unreadable"]
    has_mix = np.array([bool(column and not column.get("versions")) for column in columns])
    has_values = np.array([bool(column and "values" in column) for column in columns]) & has_mix
    levels = np.array([column.get("level", 0) if column else 0 for column in columns])
    has_one_value = np.equal(traits.get("commonest", 0), filled - 1)  # The trait counts that value's repeats.
    for trait, count in traits.items():
        if trait in ("null", "unreadable"):
            yield SignalSeries(Signal(trait, name), count, base)
            continue
        if trait == "repeats":
            is_key_like = np.cumsum(count) - count < p.KEY_LIKE * (np.cumsum(filled) - filled)
            # A sample parts most pairs, so it can only say that there are none.
            is_followed = is_key_like & ~(is_sampled & (count > 0))
        elif trait == "fraction":  # One figure is whole now and then, and all the rows with it.
            is_followed = has_mix & ~_is_one_figure(has_one_value, levels)
        else:
            is_followed = (trait in FLAWS) | (has_mix & ~(has_values & (trait == "commonest")))
        yield SignalSeries(Signal(trait, name), count, filled * is_followed, listed=count)

    values = [{value: int(count) for value, count in c.get("values", ())} if c else {} for c in columns]
    not_kept = (filled - [sum(counts.values()) for counts in values]) * has_values
    unkept = np.cumsum(not_kept) / np.maximum(np.cumsum(filled * has_values), 1)
    for value, count in _by_key(values).items():
        yield SignalSeries(Signal("value", name, value), count, filled * has_values, listed=count, unkept=unkept)

    if sizes := _by_key([{pair[0]: pair[1] for pair in column["sizes"]} if column else {} for column in columns]):
        sized = np.sum(list(sizes.values()), axis=0) * has_mix
        is_text = any(column and column["scale"] == "text" for column in columns)
        yield from _of_sizes(name, sizes, sized, is_text, has_values)
        has_level = (sized >= p.LEAST_FOR_LEVEL) & ~(has_values & is_text)
        yield SignalSeries(Signal("level", name), levels * sized, sized * has_level)


def _is_one_figure(has_one_value: Flags, levels: Floats) -> Flags:
    """Return the periods by which a column has mostly had one new value for all rows, as a day's exchange rate has."""
    is_new = has_one_value & (np.diff(levels, prepend=levels[0]) != 0)
    return np.cumsum(is_new) > np.arange(1, len(levels) + 1) / 2


def _of_sizes(
    name: str, sizes: dict[int, Floats], sized: Floats, is_text: bool, has_values: Flags
) -> Iterator[SignalSeries]:
    """Yield the share from each size up. Counters grow, so a text may get a size longer, and a number move a size."""
    zeros = above = np.zeros(len(sized))
    around = (-1, 0, 1, 2)  # Each size that is seen brings its neighbours, and theirs above.
    for size in sorted({size + step for size in sizes for step in around}, reverse=True):
        above = above + sizes.get(size, zeros)
        listed = sum((sizes.get(size - step, zeros) for step in around), zeros)
        near = (Signal("size", name, size - 1), None if is_text else Signal("size", name, size + 1))
        yield SignalSeries(Signal("size", name, size), above, sized, listed, near, is_spare=has_values)


def _segment_numbers(profile: TableProfile) -> dict[tuple[str, str, tuple[str, Value]], int]:
    """Return the numbers of a profile's segments, by what each is of, its column and its segment."""
    numbers = dict[tuple[str, str, tuple[str, Value]], int]()
    for name, by in profile["segments"].items():
        for what, columns in (("null", by["null"]), ("default", by["default"]), ("level", by["level"])):
            for column, listed in columns.items():
                pairs = zip(by["values"], listed, strict=True)
                numbers |= {(what, column, (name, value)): number for value, number in pairs if number is not None}
    return numbers


def _segment_rows(profile: TableProfile) -> dict[tuple[str, Value], int]:
    segments = profile["segments"].items()
    return {(name, value): rows for name, by in segments for value, rows in zip(by["values"], by["rows"], strict=True)}


def _in_segments(profiles: Sequence[TableProfile]) -> Iterator[SignalSeries]:
    """Yield each column's nulls, defaults and level within each segment."""
    rows = _by_key([_segment_rows(profile) for profile in profiles])
    has_column = _by_key([dict.fromkeys(profile["columns"], 1) for profile in profiles])
    stored = _by_key([_segment_numbers(profile) for profile in profiles], missing=np.nan)
    numbers = {key: np.where(np.isnan(values), 0, values) for key, values in stored.items()}
    for (what, column, segment), amount in numbers.items():
        listed = np.isfinite(stored[what, column, segment])
        base = rows[segment] * has_column[column]
        if what == "level":
            base = base - sum(numbers.get((flaw, column, segment), 0) for flaw in ("null", "default"))
            amount = amount / 100 * base  # It is stored in hundredths.
            base = base * listed * (base >= p.LEAST_FOR_LEVEL)
        yield SignalSeries(Signal(what, column, segment=segment), amount, base, listed)
