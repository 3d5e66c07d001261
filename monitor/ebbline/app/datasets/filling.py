"""Says how a dataset's periods usually fill with age, from what its checks have learned."""

import math
from typing import NamedTuple

from ebbline.checks.metrics.past.ledger import column_of, read_memory
from ebbline.config.model import Dataset
from ebbline.evaluation.ageing import read_ageing
from ebbline.store.memories import load_memories
from ebbline.store.record_table import Db
from ebbline_baselines.ageing.settling import always_changes

SHOWN_AGES = 8


class UsualFilling(NamedTuple):
    shares: dict[int, float]  # of a period's final rows, by its age, up to the first at which it has them all
    is_known: bool  # A period has been seen again after it closed.
    late_columns: dict[str, int]  # each with the age up to which it changes


def usual_filling(db: Db, name: str, dataset: Dataset) -> UsualFilling | None:
    """Return None if no check of the dataset follows that."""
    whole = {key: check.metric.kind for key, check in dataset.checks.items() if not (check.by or check.where)}
    followed = {
        key: kind
        for key, kind in whole.items()
        if kind == "past" or (kind == "row_count" and dataset.checks[key].learns)
    }
    if not (dataset.time and followed):
        return None
    shares: dict[int, float] = {}
    late_columns: dict[str, int] = {}
    is_known = False
    for key, memory in load_memories(db, name, {key: dataset.metric_digests[key] for key in followed}).items():
        if followed[key] == "row_count":
            ageing = read_ageing(memory)
            is_known = len(ageing.looks) > 1
            young = {age: maturity.usual for age, maturity in ageing.maturities("").items()}
            shares = {age: young.get(age, 1.0) for age in range(max(young, default=-2) + 2)}
        elif past := read_memory(memory):
            for aspect, extent in past.ledger.usual_extents(taught=False).items():
                if (column := column_of(aspect)) and not always_changes(extent):
                    late_columns[column] = extent.age + 1
    if not (late_columns or "row_count" in followed.values()):
        return None
    step = math.ceil(len(shares) / SHOWN_AGES)
    shown = {age: share for age, share in shares.items() if age % step == 0 or age == len(shares) - 1}
    return UsualFilling(shown, is_known, late_columns)
