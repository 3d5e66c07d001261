"""Packs what the detector has learned of one series, and unpacks it."""

import json
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ebbline_baselines.arrays import Floats
from ebbline_baselines.cadences.search import Cadence
from ebbline_baselines.detector import SeriesDetector
from ebbline_baselines.terms import DetectorState


class ViewState(NamedTuple):
    """Of one view of a series."""

    numbers: Floats
    holidays: list[tuple[int, list[float]]]
    cadences: list[tuple[int, list[Cadence]]]


class SeriesState(NamedTuple):
    tally: list[float]
    views: dict[int, ViewState]


def remember(detector: SeriesDetector, columns: Sequence[int]) -> list[ViewState]:
    holidays = detector.occasions.last_time.items()
    return [
        ViewState(
            numbers,
            [(name, errors[:, column].tolist()) for name, errors in holidays if np.isfinite(errors[:, column]).any()],
            list(detector.cadences.kept.get(column, {}).items()),
        )
        for column, numbers in zip(columns, detector.export(np.array(columns)), strict=True)
    ]


def recall(detector: SeriesDetector, memories: dict[int, ViewState]) -> None:
    """By column."""
    detector.restore(np.array(list(memories)), np.stack([memory.numbers for memory in memories.values()]))
    for column, memory in memories.items():
        for name, errors in memory.holidays:
            detector.occasions.errors_of(name)[:, column] = errors
        if memory.cadences:
            detector.cadences.kept[column] = {time: [Cadence(*each) for each in own] for time, own in memory.cadences}


def pack(until: int, state: SeriesState) -> DetectorState:
    notes = [state.tally, [(view, memory.holidays, memory.cadences) for view, memory in state.views.items()]]
    numbers = b"".join(memory.numbers.astype("<f8").tobytes() for memory in state.views.values())
    return DetectorState(until, zlib.compress(json.dumps(notes).encode() + b"\n" + numbers, 1))


def unpack(fitted: DetectorState) -> SeriesState:
    notes, _, raw = zlib.decompress(fitted.packed).partition(b"\n")
    tally, views = json.loads(notes)
    numbers = np.frombuffer(raw, "<f8").reshape(len(views), -1)
    return SeriesState(tally, {view: ViewState(own, *rest) for (view, *rest), own in zip(views, numbers, strict=True)})
