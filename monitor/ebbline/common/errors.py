"""The reason codes of results, and the errors whose message is written for the user."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Literal

# Programs read these codes in results, so none is ever renamed.
# fmt: off
ReasonCode = Literal[
    # pass
    "below_effect", "fresh", "level_changed", "own_date", "reviewed", "schema_matches", "schema_recorded",
    "within_band", "within_limits", "built", "inconclusive",
    # fail
    "above_band", "above_limit", "bad_rows", "bad_value", "below_band", "below_limit", "count_differs",
    "distribution_moved", "future_timestamp", "incomplete", "late", "missing_field", "missing_slices", "negative_lag",
    "publication_stale", "review_overdue", "schema_changed", "slice_vanished", "slow_leak", "stale", "sum_differs",
    "table_changed", "unexpected_zero", "restated", "build_failed", "test_failed", "entities_collapsed",
    "stopped_filling", "sql_changed",
    # unknown
    "ambiguous_value", "evaluation_died", "internal_error", "invalid_sql", "learning", "missing_column", "missing_file",
    "new_slice", "no_rows", "no_value", "non_finite", "not_judged", "not_measured", "pending", "period_open",
    "push_missing", "query_failed", "source_unreachable", "timeout", "too_many_differences", "too_many_keys",
    "too_many_slices", "unreadable_file", "unreadable_time", "wrong_type", "zero_baseline",
    "invalid_config", "missing_table", "not_run", "not_supported", "removed_files", "too_costly", "skipped",
    "unusual_day",
]
# fmt: on


class EbblineError(Exception):
    """The config, an input or a request cannot be used. The message says where and why."""


class NotFound(EbblineError):
    """A request names something that does not exist."""


class StoreUnavailable(EbblineError):
    """Ebbline's own database cannot be used."""


class Unmeasurable(EbblineError):
    """There is no evidence for a check. It becomes `unknown`, with this code as its reason."""

    def __init__(self, code: ReasonCode, message: str) -> None:
        super().__init__(message)
        self.code = code


class SourceDown(Unmeasurable):
    def __init__(self, source: str, cause: str) -> None:
        super().__init__("source_unreachable", f"The source {source} cannot be reached: {cause}.")
        self.source = source


def suggest(word: str, known: Iterable[str]) -> str:
    """Finish an error message with the nearest valid name, or with the valid names."""
    names = list(known)
    if nearest := get_close_matches(word, names, n=1, cutoff=0.55):
        return f"Did you mean {nearest[0]!r}?"
    if not names:
        return "There are none."
    return f"Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else '.'}"


def install_hint(extra: str) -> str:
    return f"Install Ebbline with the extra `{extra}`, as in `pip install '.[{extra}]'`"
