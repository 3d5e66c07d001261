"""The reason codes of results. Programs read them, so none is renamed."""

from typing import Literal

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
    # unknown
    "ambiguous_value", "evaluation_died", "internal_error", "invalid_sql", "learning", "missing_column", "missing_file",
    "new_slice", "no_rows", "no_value", "non_finite", "not_judged", "not_measured", "pending", "period_open",
    "push_missing", "query_failed", "source_unreachable", "timeout", "too_many_differences", "too_many_keys",
    "too_many_slices", "unreadable_file", "unreadable_time", "wrong_type", "zero_baseline",
    "invalid_config", "missing_table", "not_run", "not_supported", "removed_files", "too_costly", "skipped",
    "unusual_day",
]
# fmt: on
