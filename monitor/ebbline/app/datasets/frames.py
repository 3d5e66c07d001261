"""Incidents and histories as polars frames, for notebooks."""

from collections.abc import Sequence
from datetime import UTC

import polars as pl

from ebbline.common.projections import Json, select_fields
from ebbline.config.model import Dataset
from ebbline.evaluation.results import as_number
from ebbline.store import tables as t
from ebbline.store.observations import load_outlines, load_values
from ebbline.store.record_table import Db

JUDGED_FIELDS = "expected lower upper state message"
MOMENT = pl.Datetime("us", "UTC")
INCIDENTS = pl.Schema(
    {"id": pl.Int64()}
    | dict.fromkeys(("dataset", "check", "consumer", "owner", "severity", "status", "state", "verdict"), pl.String())
    | {"cause": pl.Int64(), "snapshot": pl.String(), "message": pl.String(), "value": pl.Float64()}
    | {"expected": pl.Float64(), "opened_at": MOMENT, "resolved_at": MOMENT, "closed_as": pl.String()}
)
HISTORY = pl.Schema(
    {"period": pl.String(), "start": MOMENT, "slice": pl.String()}
    | dict.fromkeys(("value", "expected", "lower", "upper"), pl.Float64())
    | {"state": pl.String(), "message": pl.String(), "rule_version": pl.Int64()}
)


def incident_frame(incidents: Sequence[object]) -> pl.DataFrame:
    return pl.DataFrame([select_fields(incident, " ".join(INCIDENTS)) for incident in incidents], INCIDENTS)


def history_frame(db: Db, name: str, dataset: Dataset, check: str) -> pl.DataFrame:
    history = load_outlines(db, name)[dataset.metric_digests[check]]
    if not dataset.checks[check].may_lack_value:  # otherwise its series holds stand-ins
        load_values(db, [history], history.first or 0, history.last or 0)
    rows: dict[tuple[int, str], Json] = {}
    for key, values in history.values.items():
        rows |= {(period, key): {"value": value} for period, value in values.items()}
    versions = t.rule_versions.find(db, dataset=name, check=check, metric_id=history.metric_id)
    for result in t.results.find(db, rule_version_id=[version.id for version in versions]):
        judged = {"value": as_number(result.value_exact), "rule_version": result.version}
        rows[dataset.period_at(result.period_start), result.slice] = judged | select_fields(result, JUDGED_FIELDS)
    for (period, key), row in rows.items():
        row.update(period=dataset.period.label(period), start=dataset.starts(period).astimezone(UTC), slice=key or None)
    return pl.DataFrame([rows[place] for place in sorted(rows)], HISTORY)
