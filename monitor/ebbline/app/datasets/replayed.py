"""Keeps what a detector's replay gave. One can take a second, and every button loads its page again."""

from collections.abc import Callable, Sequence
from typing import TypeVar, cast

from ebbline.common.words import digest
from ebbline.config.model import Dataset
from ebbline.store.history import History

KEPT_REPLAYS = 50
Replayed = TypeVar("Replayed")
_kept: dict[str, object] = {}


def replayed(
    replay: Callable[[], Replayed], dataset: Dataset, check: str, history: History, slices: Sequence[str], *more: object
) -> Replayed:
    """Call `replay`, unless it was called for the same rules, values and verdicts, and the same `more`."""
    values = {key: sorted(history.values[key].items()) for key in slices}
    key = digest([dataset.rules_digest, check, values, sorted(history.feedback_labels().items()), more])
    if (outcome := _kept.get(key)) is None:
        if len(_kept) >= KEPT_REPLAYS:
            _kept.clear()
        outcome = _kept[key] = replay()
    return cast(Replayed, outcome)
