"""Give each pushed check its own series, shorten long slices, and keep news, findings and fitted states."""

import hashlib
import json
import re
from collections import defaultdict
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from alembic import op

from baselines.periods import Grain

revision = "0002"
down_revision = "0001"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
MOMENT = sa.DateTime(timezone=True)
ADDED: dict[str, dict[str, sa.types.TypeEngine[Any]]] = {
    "incidents": {
        "awaits_gate": sa.Boolean(),
        "acknowledged_results": sa.JSON(),
        "judged_results": sa.JSON(),
        "unrepaired": sa.JSON(),
        "news_at": MOMENT,
        "edit_needed": sa.Text(),
    },
    "occurrences": {
        "episode_id": ID,
        "fate": sa.Text(),
        "was_news": sa.Boolean(),
        "quote": sa.JSON(),
        "untaught": sa.JSON(),
    },
    "misses": {"withdrawn_by": sa.Text()},
    "metrics": {"revision": ID, "model": sa.JSON()},
    "observations": {"rows": ID},
    "jobs": {"claimed_at": MOMENT, "is_recheck": sa.Boolean()},
    "dataset_states": {"source_version": sa.Text(), "standing": sa.JSON()},
}
# By table: its key, its columns that must have a value, and those that may be null.
NEW_TABLES = {
    "found_tables": (
        "source place",
        "table spellings:json found_at:moment is_view:flag reads:json declared:json owners:json exposures:json "
        "tested:json",
        "rows:count indexed:json name found_by exists:flag",
    ),
    "inferences": (
        "dataset",
        "basis keys:json reasons:json first_at:moment decided_at:moment is_final:flag",
        "problem_code problem",
    ),
    "unlisted": ("entry", "code problem", ""),
    "reported": ("dataset check", "node definition:json", ""),
    "reports": ("dataset check", "digest at:moment", ""),
    "founders": ("dataset check", "packed:bytes", ""),
}
TYPES: dict[str, sa.types.TypeEngine[Any]] = {
    "": sa.Text(),
    "json": sa.JSON(),
    "moment": MOMENT,
    "flag": sa.Boolean(),
    "count": ID,
    "bytes": sa.LargeBinary(),
}
BREAKS = re.compile(r"[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")


def upgrade() -> None:
    _add_to_schema()
    db, found = op.get_bind(), sa.MetaData()
    found.reflect(db)
    tables = dict(found.tables)
    _shorten_slices(db, tables)
    _separate_pushed_series(db, tables)
    _note_what_stands(db, tables)
    _sum_up_periods(db, tables)


def _add_to_schema() -> None:
    for table, columns in ADDED.items():
        for name, kind in columns.items():
            op.add_column(table, sa.Column(name, kind))
    for table, (key, required, optional) in NEW_TABLES.items():
        listed = [(entry.partition(":"), entry in optional.split()) for entry in f"{key} {required} {optional}".split()]
        own = (sa.Column(name, TYPES[kind], nullable=nullable) for (name, _, kind), nullable in listed)
        op.create_table(table, *own, sa.PrimaryKeyConstraint(*key.split(), name=op.f(f"pk_{table}")))
    op.create_table(
        "episodes",
        sa.Column("id", ID, nullable=False),
        sa.Column("incident_id", ID, nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("verdict", "severity", "owner", "alert_group")),
        sa.Column("opened_at", MOMENT, nullable=False),
        sa.Column("routed_at", MOMENT),
        sa.Column("rule_version_id", ID),
        sa.ForeignKeyConstraint(["incident_id"], ["incidents.id"], name=op.f("fk_episodes_incident_id")),
        sa.ForeignKeyConstraint(["rule_version_id"], ["rule_versions.id"], name=op.f("fk_episodes_rule_version_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_episodes")),
    )
    op.create_index(op.f("ix_episodes_incident_id"), "episodes", ["incident_id"])
    op.create_table(
        "fits",
        sa.Column("series_id", ID, autoincrement=False, nullable=False),
        sa.Column("check", sa.Text(), nullable=False),
        *(sa.Column(name, ID, nullable=False) for name in ("since", "until")),
        sa.Column("basis", sa.Text(), nullable=False),
        sa.Column("packed", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["series_id"], ["series.id"], name=op.f("fk_fits_series_id")),
        sa.PrimaryKeyConstraint("series_id", "check", name=op.f("pk_fits")),
    )
    op.create_table(
        "period_results",
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("dataset", "check")),
        sa.Column("period_start", MOMENT, nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("result_id", ID, nullable=False),
        sa.Column("slices", sa.Integer(), nullable=False),
        sa.Column("failing", ID, nullable=False),
        sa.PrimaryKeyConstraint("dataset", "check", "period_start", name=op.f("pk_period_results")),
        sqlite_with_rowid=False,
    )
    short = sa.text("length(slice) BETWEEN 1 AND 600")
    by_slice = op.f("ix_results_rule_version_id_slice")
    op.create_index(by_slice, "results", ["rule_version_id", "slice"], sqlite_where=short, postgresql_where=short)
    op.create_index(op.f("ix_incidents_alert_group"), "incidents", ["alert_group"])
    op.create_table(
        "ended_sessions",
        sa.Column("id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("expires_at", MOMENT, nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_ended_sessions")),
    )


def _short(text: str) -> str:
    if len(text) <= 200 and not BREAKS.search(text):
        return text
    return f"{BREAKS.sub(' ', text[:60])}…{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:12]}"


def _short_slice(key: str) -> str:
    values = json.loads(key or "{}")
    short = {name: _short(value) if isinstance(value, str) else value for name, value in values.items()}
    return key if short == values else json.dumps(short, ensure_ascii=False)


def _shorten_slices(db: sa.Connection, tables: dict[str, sa.Table]) -> None:
    """Such slices and categories now go by a short name, under which they must find their history."""
    renamed = {}
    for table in (tables["series"], tables["pushes"]):
        for key in db.execute(sa.select(table.c.slice).distinct()).scalars().all():
            if (short := _short_slice(key)) != key:
                renamed[key] = short
                db.execute(table.update().filter_by(slice=key).values(slice=short))
    occurrences, observations = tables["occurrences"], tables["observations"]
    for row in db.execute(occurrences.select()).all() if renamed else ():
        points = {renamed.get(key, key): value for key, value in row.points.items()}
        own = occurrences.update().filter_by(incident_id=row.incident_id, snapshot_id=row.snapshot_id)
        db.execute(own.values(points=points))
    for row in db.execute(observations.select().where(observations.c.shape.is_not(None))).all():
        if row.shape and (parts := {_short(k): v for k, v in row.shape["parts"].items()}) != row.shape["parts"]:
            own = observations.update().filter_by(series_id=row.series_id, period=row.period)
            db.execute(own.values(shape=row.shape | {"parts": parts}))


def _separate_pushed_series(db: sa.Connection, tables: dict[str, sa.Table]) -> None:
    metrics, versions, states = tables["metrics"], tables["rule_versions"], tables["dataset_states"]
    settings: dict[int, dict[str, dict[str, str]]] = defaultdict(dict)  # by metric and check
    for version in db.execute(versions.select().where(versions.c.metric_id.is_not(None))).all():
        if not version.definition["dataset"].keys() & {"table", "query", "file"}:
            settings[version.metric_id][version.check] = version.definition["dataset"]
    renamed: dict[str, dict[str, str | None]] = defaultdict(dict)  # by dataset and old digest
    for number, checks in settings.items():
        metric = db.execute(metrics.select().filter_by(id=number)).one()
        digests = {name: hashlib.sha256(json.dumps([metric.digest, name]).encode()).hexdigest()[:16] for name in checks}
        if len(checks) == 1:
            renamed[metric.dataset][metric.digest] = digest = digests.popitem()[1]
            db.execute(metrics.update().filter_by(id=number).values(digest=digest))
            continue
        for name, setting in checks.items():
            _rebuild(db, tables, number, name, digests[name], setting)
        series = sa.select(tables["series"].c.id).filter_by(metric_id=number)
        db.execute(tables["observations"].delete().where(tables["observations"].c.series_id.in_(series)))
        db.execute(tables["series"].delete().filter_by(metric_id=number))
        db.execute(metrics.delete().filter_by(id=number))
        db.execute(states.update().filter_by(dataset=metric.dataset).values(rules=""))  # due to be judged again
        renamed[metric.dataset][metric.digest] = None
    snapshots = tables["snapshots"]
    for dataset, names in renamed.items():
        for row in db.execute(snapshots.select().filter_by(dataset=dataset)).all():
            if row.digests:
                kept = {new: value for old, value in row.digests.items() if (new := names.get(old, old))}
                db.execute(snapshots.update().filter_by(id=row.id).values(digests=kept))


def _rebuild(
    db: sa.Connection, tables: dict[str, sa.Table], mixed_id: int, check: str, digest: str, setting: dict[str, str]
) -> None:
    """Make one check's series from its own pushes, and point its rules and verdicts at them."""
    metrics, series, observations = tables["metrics"], tables["series"], tables["observations"]
    mixed = db.execute(metrics.select().filter_by(id=mixed_id)).one()
    own = {"dataset": mixed.dataset, "check": check}
    grain, zone = Grain(setting.get("period", "day")), ZoneInfo(setting.get("timezone", "UTC"))
    stored = sa.select(series.c.slice, observations.c.period, observations.c.held).join(observations)
    held = {(key, period): flag for key, period, flag in db.execute(stored.where(series.c.metric_id == mixed_id))}
    lines: dict[str, dict[int, float]] = defaultdict(dict)
    for push in db.execute(tables["pushes"].select().filter_by(**own)):
        start = push.period_start.replace(tzinfo=push.period_start.tzinfo or UTC)
        if (push.slice, period := grain.number(start.astimezone(zone))) in held:  # later ones are still to be read
            lines[push.slice][period] = float(push.value)
    first = min((min(values) for values in lines.values()), default=None)
    metric = metrics.insert().values(
        dataset=mixed.dataset, digest=digest, first_period=first, last_period=mixed.last_period
    )
    number = db.execute(metric.returning(metrics.c.id)).scalar_one()
    for key, values in lines.items():
        line = db.execute(series.insert().values(metric_id=number, slice=key).returning(series.c.id)).scalar_one()
        points = [{"series_id": line, "period": p, "value": value, "held": held[key, p]} for p, value in values.items()]
        db.execute(observations.insert(), points)
    db.execute(tables["rule_versions"].update().filter_by(**own, metric_id=mixed_id).values(metric_id=number))
    occurrences, incidents = tables["occurrences"], sa.select(tables["incidents"].c.id).filter_by(**own)
    of_check = occurrences.update().where(occurrences.c.incident_id.in_(incidents))
    db.execute(of_check.filter_by(metric_id=mixed_id).values(metric_id=number))


def _note_what_stands(db: sa.Connection, tables: dict[str, sa.Table]) -> None:
    """A word that was given before now is taken to cover the snapshot of which its incident speaks."""
    incidents, occurrences, snapshots = tables["incidents"], tables["occurrences"], tables["snapshots"]
    later = snapshots.alias()
    replaced = sa.select(snapshots.c.id).where(
        later.c.dataset == snapshots.c.dataset,
        later.c.period_start == snapshots.c.period_start,
        later.c.id > snapshots.c.id,
    )
    db.execute(occurrences.update().where(occurrences.c.snapshot_id.in_(replaced)).values(fate="superseded"))
    quoted = sa.select(incidents.c.id, incidents.c.status, incidents.c.verdict, occurrences.c.result_ids)
    quoted = quoted.select_from(incidents).join(occurrences).join(snapshots)
    for row in db.execute(quoted.where(snapshots.c.name == incidents.c.snapshot)).all():
        words = {"acknowledged_results": row.status == "acknowledged", "judged_results": bool(row.verdict)}
        if given := {name: row.result_ids for name, stands in words.items() if stands}:
            db.execute(incidents.update().filter_by(id=row.id).values(**given))


def _sum_up_periods(db: sa.Connection, tables: dict[str, sa.Table]) -> None:
    """A period's last word is that on its last snapshot, under the last rule version."""
    results, snapshots = tables["results"], tables["snapshots"]
    for dataset, check in db.execute(sa.select(*tables["rule_versions"].c["dataset", "check"]).distinct()).all():
        versions = sa.select(tables["rule_versions"].c.id).filter_by(dataset=dataset, check=check)
        listed = sa.select(
            snapshots.c.period_start, *results.c["snapshot_id", "rule_version_id", "slice", "state", "id"]
        )
        listed = listed.join_from(results, snapshots).where(results.c.rule_version_id.in_(versions))
        origins: dict[datetime, tuple[int, int]] = {}
        said: dict[datetime, dict[str, tuple[str, int]]] = {}
        for start, snapshot, version, key, state, number in db.execute(listed.order_by(results.c.id)):
            if origins.get(start) != (snapshot, version):
                origins[start], said[start] = (snapshot, version), {}
            said[start][key] = state, number
        rows = []
        for start, slices in said.items():
            state, number = max(slices.values(), key=lambda each: ("pass", "unknown", "fail").index(each[0]))
            counts = {"slices": len(slices), "failing": sum(each[0] == "fail" for each in slices.values())}
            rows.append(
                {"dataset": dataset, "check": check, "period_start": start, "state": state, "result_id": number}
                | counts
            )
        if rows:
            db.execute(tables["period_results"].insert(), rows)
