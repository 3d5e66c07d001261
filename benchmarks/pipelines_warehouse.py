"""For `pipelines`: the DuckDB warehouse of a network of car chargers, its dbt project, and the trials made on it."""

import json
import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

import duckdb
import numpy as np
import polars as pl

START, HISTORY_DAYS = datetime(2026, 2, 2), 60  # a Monday
STATIONS, DRIVERS, SESSIONS_A_DAY = 50, 3000, 500
WEEK = (0.95, 0.9, 0.95, 1, 1.25, 1.1, 0.7)
LOAD_HOUR, BUILD_HOUR = 3, 4
DATABASE = "chargers.duckdb"

# Each raw table as it stands at `now`, from the files that `generate` writes.
SOURCES = {
    "raw_stations": "select * from 'stations.parquet'",
    "raw_sessions": """
select session_id, station_id, driver_id, started_at, minutes, energy_wh, plan, cents_per_kwh, is_test,
  if(settled_at <= getvariable('now'), outcome, 'open') as status,
  loaded_at,
  if(settled_at <= getvariable('now'), settled_at, loaded_at) as updated_at
from 'sessions.parquet' where loaded_at <= getvariable('now')""",
    "raw_payments": "select * from 'payments.parquet' where loaded_at <= getvariable('now')",
}

# In the order of the build: how each model is materialized, and its SQL.
MODELS = {
    "stg_sessions": (
        "view",
        """
select session_id, station_id, driver_id, started_at, minutes, plan, status,
  round(energy_wh / 1000, 2) as kwh,
  cents_per_kwh / 100 as price
from {{ source('raw', 'raw_sessions') }}
where not is_test""",
    ),
    "stg_payments": (
        "view",
        """
with renamed as (
  select payment_id, session_id, paid_at, method,
    kind = 'refund' as is_refund,
    amount_cents / 100 as amount,
    fee_cents / 100 as fee
  from {{ source('raw', 'raw_payments') }}
)
select * from renamed""",
    ),
    "fct_sessions": (
        "table",
        """
select s.session_id, s.station_id, s.driver_id, s.started_at, s.minutes, s.plan, s.status, s.kwh, s.price,
  round(s.kwh * s.price, 2) as cost,
  coalesce(st.region, 'roaming') as region
from {{ ref('stg_sessions') }} s
left join {{ source('raw', 'raw_stations') }} st on st.station_id = s.station_id""",
    ),
    "fct_payments": (
        "incremental",
        """
select p.payment_id, p.session_id, p.paid_at, p.method, p.is_refund, p.amount, p.fee, s.plan,
  round(p.amount / 1.19, 2) as net,
  round(p.amount - round(p.amount / 1.19, 2), 2) as vat
from {{ ref('stg_payments') }} p
join {{ ref('stg_sessions') }} s on s.session_id = p.session_id
{% if is_incremental() %}
where p.paid_at >= (select max(paid_at)::date - 4 from {{ this }})
{% endif %}""",
    ),
    "daily_usage": (
        "table",
        """
select started_at::date as day, region,
  count(*) as sessions,
  count(distinct driver_id) as drivers,
  round(sum(kwh), 2) as kwh,
  round(avg(minutes), 1) as mean_minutes
from {{ ref('fct_sessions') }}
group by 1, 2""",
    ),
    "daily_revenue": (
        "table",
        """
select paid_at::date as day,
  count(*) as payments,
  round(sum(if(is_refund, -net, net)), 2) as revenue,
  round(sum(fee), 2) as fees
from {{ ref('fct_payments') }}
group by 1""",
    ),
}
INCREMENTAL_KEY = "payment_id"
PARENT = re.compile(r"\{\{ (?:ref\(|source\('raw', )'(\w+)'\) }}")
INCREMENTAL_BRANCH = re.compile(r"\{% if is_incremental\(\) %}(.*)\{% endif %}", re.DOTALL)


@dataclass(frozen=True)
class Trial:
    table: str  # the one at fault
    edits: dict[str, str] = field(default_factory=dict)  # to its SQL: old text and new
    after_load: str = ""  # a statement that spoils its rows
    is_skipped: bool = False
    is_harmless: bool = False


TODAY = "getvariable('now')::date"
# All were fixed before Ebbline first ran on this warehouse. One that it misses stays as it is.
TRIALS = {
    # Bad deploys. Roaming sessions, 4% of all, have no station, and a refunded session has two payments.
    "join-drops-rows": Trial("fct_sessions", {"left join": "join"}),
    "join-fans-out": Trial(
        "fct_sessions",
        {
            "as region": "as region, p.method",
            "= s.station_id": "= s.station_id\nleft join {{ ref('stg_payments') }} p on p.session_id = s.session_id",
        },
    ),
    "refunds-not-subtracted": Trial("daily_revenue", {"-net": "0"}),
    "narrower-filter": Trial("stg_sessions", {"not is_test": "not is_test and minutes >= 15"}),
    "swapped-columns": Trial("fct_payments", {"as net,": "as vat,", "2), 2) as vat": "2), 2) as net"}),
    "fee-in-cents": Trial("stg_payments", {"fee_cents / 100": "fee_cents / 1"}),
    "whole-kwh": Trial("stg_sessions", {"round(energy_wh / 1000, 2)": "round(energy_wh / 1000)"}),
    "wrong-vat-rate": Trial("fct_payments", {"1.19": "1.16"}),
    "shifted-day": Trial("daily_usage", {"started_at::date": "(started_at - interval 5 hour)::date"}),
    "lost-distinct": Trial("daily_usage", {"distinct driver_id": "driver_id"}),
    # Faults in the data, with no change of SQL.
    "lost-hours": Trial(
        "raw_payments",
        after_load=f"delete from raw_payments where paid_at::date = {TODAY} - 1 and hour(paid_at) between 14 and 16",
    ),
    "repeated-batch": Trial(
        "raw_payments",
        after_load=f"insert into raw_payments from raw_payments where paid_at >= {TODAY} - interval 3 hour",
    ),
    "rewritten-old-day": Trial(
        "raw_sessions",
        after_load=f"update raw_sessions set energy_wh = energy_wh * 0.9 where started_at::date = {TODAY} - 30",
    ),
    "updates-stop": Trial(
        "raw_sessions",
        after_load=f"update raw_sessions set status = 'open', updated_at = loaded_at where updated_at >= {TODAY}",
    ),
    "orphan-keys": Trial(
        "raw_sessions",
        after_load="update raw_sessions set station_id = station_id + 900"
        f" where started_at::date = {TODAY} - 1 and session_id % 20 = 0",
    ),
    "lost-stations": Trial("raw_stations", after_load="delete from raw_stations where station_id in (7, 31)"),
    "skipped-build": Trial("fct_sessions", is_skipped=True),
    # Changes that should tell nobody.
    "reformatted": Trial(
        "fct_payments", {"select p.": "-- A row for each payment.\nSELECT\n  p.", ", p.": ",\n  p."}, is_harmless=True
    ),
    "added-column": Trial("fct_sessions", {"as region": "as region, st.power_kw"}, is_harmless=True),
    "renamed-cte": Trial("stg_payments", {"renamed": "payments"}, is_harmless=True),
}
HEALTHY = Trial("")


def generate(feed: Path, seed: int, days: int) -> None:
    """Write everything that will happen, each row with the time at which it reaches the warehouse."""
    draw = np.random.default_rng(seed)

    def pick(count: int, shares: dict) -> np.ndarray:
        return draw.choice(list(shares), count, p=list(shares.values()))

    def moment(day: np.ndarray, hour: np.ndarray | int) -> np.ndarray:
        return np.datetime64(START, "us") + ((day * 24 + hour) * 3600).astype("timedelta64[s]")

    stations = {
        "station_id": np.arange(1, STATIONS + 1),
        "name": [f"Station {number}" for number in range(1, STATIONS + 1)],
        "region": pick(STATIONS, {"north": 0.3, "south": 0.3, "east": 0.2, "west": 0.2}),
        "power_kw": pick(STATIONS, {22: 0.5, 50: 0.3, 150: 0.2}),
    }

    level = SESSIONS_A_DAY * np.resize(WEEK, days) * 1.001 ** np.arange(days) * draw.lognormal(0, 0.05, days)
    day = np.repeat(np.arange(days), draw.poisson(level))
    count, is_weekend = len(day), day % 7 >= 5
    is_commute = ~is_weekend & (draw.random(count) < 0.3)
    hour = np.where(is_commute, draw.normal(8, 1.5, count), draw.normal(16 - 2 * is_weekend, 4, count)) % 24
    hour = hour[np.lexsort((hour, day))]
    popularity = draw.lognormal(0, 0.4, STATIONS)
    station = draw.choice(STATIONS, count, p=popularity / popularity.sum())
    driver = draw.integers(0, DRIVERS, count)
    plan = pick(DRIVERS, {"member": 0.55, "guest": 0.3, "fleet": 0.15})[driver]
    price = np.select([plan == "member", plan == "guest"], [45, 59], 39)
    kwh = draw.gamma(4, 6, count) * (1 + 0.15 * is_weekend) * draw.lognormal(0, 0.02, days)[day]
    # A charger that is offline sends its sessions a night or two late, and billing settles them in the nights after.
    night = day + 1 + pick(count, {0: 0.92, 1: 0.06, 2: 0.02})
    sessions = {
        "session_id": np.arange(count) + 100_000,
        "station_id": pl.Series(station + 1).scatter(np.flatnonzero(draw.random(count) < 0.04), None),
        "driver_id": driver + 1,
        "started_at": moment(day, hour),
        "minutes": (5 + 60 * kwh / stations["power_kw"][station] * draw.uniform(1.1, 1.8, count)).astype(int),
        "energy_wh": (1000 * kwh).astype(int),
        "plan": plan,
        "cents_per_kwh": price,
        "is_test": draw.random(count) < 0.015,
        "outcome": pick(count, {"settled": 0.97, "disputed": 0.03}),
        "loaded_at": moment(night, LOAD_HOUR),
        "settled_at": moment(night + pick(count, {1: 0.7, 2: 0.3}), LOAD_HOUR),
    }

    # A session is charged as it starts, and a few are refunded days later. No payment comes before its session.
    charged = np.flatnonzero(~sessions["is_test"])
    refunded = charged[draw.random(len(charged)) < 0.03]
    session, is_refund = np.r_[charged, refunded], np.arange(len(charged) + len(refunded)) >= len(charged)
    paid_day = day[session] + is_refund * draw.integers(1, 6, len(session))
    cents = (kwh * price).round().astype(int)[session]
    payments = {
        "session_id": sessions["session_id"][session],
        "paid_at": moment(paid_day, np.where(is_refund, draw.uniform(9, 17, len(session)), hour[session])),
        "kind": np.where(is_refund, "refund", "charge"),
        "method": pick(count, {"card": 0.6, "app": 0.3, "invoice": 0.1})[session],
        "amount_cents": cents,
        "fee_cents": np.where(is_refund, 0, 10 + (0.015 * cents).round().astype(int)),
        "loaded_at": moment(np.maximum(paid_day + 1, night[session]), LOAD_HOUR),
    }
    pl.DataFrame(stations).write_parquet(feed / "stations.parquet")
    pl.DataFrame(sessions).write_parquet(feed / "sessions.parquet")
    in_order = pl.DataFrame(payments).sort("paid_at", "session_id")
    in_order.with_row_index("payment_id", 500_000).write_parquet(feed / "payments.parquet")


def _written(model: str, trial: Trial) -> str:
    sql = MODELS[model][1].strip()
    for old, new in trial.edits.items() if model == trial.table else ():
        assert old in sql, f"{model} has no {old!r}"
        sql = sql.replace(old, new)
    return sql


def _relation(table: str) -> str:
    return f'"chargers"."main"."{table}"'


def _compiled(model: str, trial: Trial, is_first: bool) -> str:
    sql = INCREMENTAL_BRANCH.sub("" if is_first else r"\1", _written(model, trial))
    return PARENT.sub(lambda found: _relation(found[1]), sql).replace("{{ this }}", _relation(model))


def build(folder: Path, feed: Path, now: datetime, trial: Trial) -> None:
    """One night's work: load the raw tables, and build each model as dbt would."""
    is_first = not (folder / DATABASE).exists()
    with duckdb.connect(folder / DATABASE) as db:
        db.execute(f"set variable now = timestamp '{now}'")
        db.execute("set file_search_path = ?", [str(feed)])
        for table, sql in SOURCES.items():
            db.execute(f"create or replace table {table} as {sql}")
        if trial.after_load:
            db.execute(trial.after_load)
        for model, (kind, _) in MODELS.items():
            if trial.is_skipped and model == trial.table:
                continue
            sql = _compiled(model, trial, is_first)
            if kind == "incremental" and not is_first:
                db.execute(f"create temp table batch as {sql}")
                db.execute(f"delete from {model} where {INCREMENTAL_KEY} in (select {INCREMENTAL_KEY} from batch)")
                db.execute(f"insert into {model} by name from batch")
            else:
                db.execute(f"create or replace {'view' if kind == 'view' else 'table'} {model} as {sql}")


def write_project(folder: Path, now: datetime, trial: Trial) -> None:
    """The dbt project, as a build leaves it. It has no tests and no `meta`, so it gives only lineage and SQL."""
    ids = {name: f"source.chargers.raw.{name}" for name in SOURCES} | {
        name: f"model.chargers.{name}" for name in MODELS
    }

    def node(name: str) -> dict[str, object]:
        return {
            "unique_id": ids[name],
            "resource_type": ids[name].split(".")[0],
            "package_name": "chargers",
            "name": name,
            "database": "chargers",
            "schema": "main",
            "relation_name": _relation(name),
        }

    def model(name: str) -> dict[str, object]:
        kind, written = MODELS[name][0], _written(name, trial)
        return node(name) | {
            "alias": name,
            "language": "sql",
            "original_file_path": f"models/{name}.sql",
            "config": {"materialized": kind, "unique_key": INCREMENTAL_KEY if kind == "incremental" else None},
            "depends_on": {"nodes": [ids[parent] for parent in PARENT.findall(written)]},
            "raw_code": written,
            "compiled_code": _compiled(name, trial, is_first=False),
        }

    files = {
        "dbt_project.yml": {"name": "chargers", "profile": "chargers"},
        "profiles.yml": {"chargers": {"target": "prod", "outputs": {"prod": {"type": "duckdb", "path": DATABASE}}}},
        "target/manifest.json": {
            "metadata": {"project_name": "chargers", "adapter_type": "duckdb", "generated_at": f"{now.isoformat()}Z"},
            "sources": {ids[name]: node(name) | {"source_name": "raw", "identifier": name} for name in SOURCES},
            "nodes": {ids[name]: model(name) for name in MODELS},
        },
    }
    (folder / "target").mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))


def built_at(morning: int) -> datetime:
    return START + timedelta(days=HISTORY_DAYS + morning, hours=BUILD_HOUR)
