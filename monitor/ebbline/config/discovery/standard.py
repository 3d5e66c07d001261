"""The `standard` template: the keys and checks that a table's own data supports."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from statistics import median
from typing import cast

from ebbline.checks.metrics.past.by_key import find_key
from ebbline.checks.metrics.profiling.naming import is_versions
from ebbline.checks.metrics.queries import may_be_key, summarize
from ebbline.common.instants import DAY
from ebbline.common.personal import is_private
from ebbline.common.settings.values import parse_duration, write_duration
from ebbline.common.words import name_key
from ebbline.config.discovered import Inference, Keys, may_be_listed
from ebbline.config.discovery.rhythm import longest_gap, period_of
from ebbline.config.discovery.statistics import (
    MOST_VALUES,
    ColumnStatistics,
    filled_in_later,
    gather_statistics,
)
from ebbline.config.discovery.timing import Timing, find_timing
from ebbline.sources.engines.listing import CatalogueEntry, TableName
from ebbline.sources.table import Table
from ebbline_baselines.periods import Grain

MOST_OF_A_KIND = 6  # checks
SUMMARY_ROWS = 20  # the most that a period of a summary table has
RARE_ROWS, RARE_SHARE = 5, 0.002  # A value under both is very rare.
LEARNS_FROM = 14  # periods with rows
EDITION = 1  # Raise it when datasets that have the template should get something new, which `revised` gives them.
Checks = Iterator[tuple[str, Keys]]


@dataclass
class StandardTemplate:
    timing: Timing
    rows: int
    checks: dict[str, Keys]
    notes: list[str]  # on what cannot be read

    @property
    def keys(self) -> Keys:
        return self.timing.keys | {"checks": self.checks}


def standard_for(
    table: Table,
    now: datetime,
    listed: CatalogueEntry | None,
    watched: Mapping[TableName, str],
    tested: Collection[str] = (),
    keeps_ended: bool = False,
) -> StandardTemplate:
    """Infer a table's template. `watched` has each table's dataset, and `tested` names dbt's tests of it."""
    timing = find_timing(table, now, keeps_ended)
    stats = gather_statistics(table, timing, now)
    later = list(filled_in_later(stats, timing, now))
    checks = dict(_table_checks(stats, timing, listed))
    checks |= _total_checks(stats, timing)
    rules = [
        *_key_check(stats, timing, listed),
        *_column_checks(stats, timing, later),
        *_reference_checks(listed, watched),
    ]
    checks |= {name: check for name, check in rules if _test_name(check) not in tested}
    flaws = [note for column in table.columns if (note := column.ambiguity or column.first_flaw)]
    notes = timing.passed_over + [flaw for flaw in flaws if not any(flaw in note for note in timing.passed_over)]
    notes += _overlap_notes(stats)
    return StandardTemplate(timing, timing.rows or stats.rows, checks, notes)


def revised(decided: Inference, standard: StandardTemplate) -> Inference:
    """Bring a template of an earlier edition up to date. The rules on values stay, since today's rows may be bad."""
    keys, reasons = dict(decided.keys), dict(decided.reasons)
    checks = dict(cast(dict[str, Keys], keys.get("checks", {})))
    is_timed_alike = all(keys.get(key) == standard.keys.get(key) for key in ("time", "period"))
    names = ["everything", "history"] if is_timed_alike else []
    # Late updates were taken for a late load, which can only have made the wait too long.
    due, was_due = (parse_duration(each.get("due_after", 0)) for each in (standard.keys, keys))
    if is_timed_alike and due < standard.timing.period.nominal / 2 <= was_due and "guess" not in reasons["due_after"]:
        keys["due_after"], reasons["due_after"] = write_duration(due), standard.timing.reasons.get("due_after", "")
        names.append("fresh")
    checks |= {name: standard.checks[name] for name in names if name in checks and name in standard.checks}
    return decided._replace(keys=keys | {"checks": checks}, reasons=reasons, edition=EDITION)


def _test_name(check: Keys) -> str:
    """Name a check as `tested` would name the same test, as in `unique id`."""
    columns = check.get("columns") or [check["column"]]
    assert isinstance(columns, list)
    return f"{'values' if 'values' in check else check['type']} {name_key(' '.join(columns))}"


def _table_checks(stats: ColumnStatistics, timing: Timing, listed: CatalogueEntry | None) -> Checks:
    reason = "Any column or segment can break, and no rule names them all."
    yield "everything", {"type": "watch", "reason": reason}
    reason = "A load that is short, empty or doubled misleads whoever reads the table."
    least = {} if timing.time else {"min": max(stats.rows // 2, min(stats.rows, 1))}
    # A young file is judged at once. A table's template stays, and must still fit when it has days off.
    young = {"min": 1} if timing.time and timing.periods < LEARNS_FROM and stats.table.dataset.file else {}
    yield "rows", {"type": "volume", **least, **young, "reason": reason}
    if timing.days:
        due = parse_duration(timing.keys.get("due_after", 0))
        age = max(longest_gap(timing.days), timing.period.nominal) + timing.period.nominal + due
        age = max(age, 4 * DAY) if len(timing.days) < 7 and not stats.table.dataset.file else age
        reason = "Whoever reads the table takes old rows for current ones."
        yield "fresh", {"type": "freshness", "max_age": f"{-(-age // DAY)}d", "reason": reason}
    reason = "A column that is dropped or retyped breaks the queries that read it."
    yield "columns", {"type": "schema", "reason": reason}
    followed: Keys = {}
    if timing.days:  # A few stragglers come to any large table.
        usual = median(day.rows for day in timing.days.values())
        followed = {"allow_added": max(round(usual / 20), 2)} if usual > SUMMARY_ROWS else {}
    elif not timing.time and stats.rows:
        key = listed.keys[0] if listed and listed.keys else find_key(stats.table)
        followed = {"key": key} if key else {"allow": "10%"}
    yield "history", {"type": "restatement", **followed, "reason": "Reports on the past change with its rows."}


def _total_checks(stats: ColumnStatistics, timing: Timing) -> Checks:
    """Follow a summary table's numbers. It has the same few rows in each period, which is too few for `watch`."""
    sizes = Counter(day.rows for day in timing.days.values())
    if sizes.total() < LEARNS_FROM:
        return
    ((usual, periods),) = sizes.most_common(1)
    if usual <= SUMMARY_ROWS and periods >= 0.8 * sizes.total():
        figures = [c for c in stats.columns if c.name in stats.least and c.name != timing.time and not c.first_flaw]
        for column in figures[:MOST_OF_A_KIND]:
            sql = f"sum({stats.table.engine.config_spelling(column.name)})"
            reason = "Reports show this figure as it stands."
            yield f"total_{name_key(column.name)}", {"type": "metric", "sql": sql, "reason": reason}


def _overlap_notes(stats: ColumnStatistics) -> list[str]:
    """Warn if a pattern's files overlap. They are added together, though each export may reach far back."""
    table, rows = stats.table, stats.rows
    if not (set(table.dataset.file or "") & set("*?[") and stats.columns):
        return []
    listed = ", ".join(f"{table.key(column.name)} AS c{place}" for place, column in enumerate(stats.columns))
    (different,) = summarize(table, f"(SELECT DISTINCT {listed} FROM {table.relation}) AS d")
    note = f"{rows - different:,} rows are exact copies of others. If the files overlap, name only the newest."
    return [note] if rows - different > rows / 4 else []


def _scope(stats: ColumnStatistics, timing: Timing) -> Keys:
    """Check a whole table, but a file by period: its periods are exported one by one, and never mended."""
    return {"scope": "table"} if timing.time and not stats.table.dataset.file else {}


def _key_check(stats: ColumnStatistics, timing: Timing, listed: CatalogueEntry | None) -> Checks:
    rows = stats.rows
    candidates = [c.name for c in stats.columns if may_be_key(c) and stats.filled[c.name] == rows > 0]
    unique = [name for name in candidates if stats.distinct[name] == rows]
    key = listed.keys[0] if listed and listed.keys else unique[:1]
    scope = _scope(stats, timing) if key and timing.time not in key else {}
    if not key and timing.time and timing.periods >= 7 and timing.period is Grain.DAY:
        # A daily snapshot has each of the same things once a day.
        first, last = (period_of(Grain.DAY, day) for day in (min(timing.days), max(timing.days)))
        day = stats.table.time(timing.time).period(max(first, last - 400), last)
        recurring = (name for name in candidates if 1 < stats.distinct[name] <= 3 * rows / timing.periods)
        key = next(([name] for name in recurring if not stats.repeats(day, stats.table.key(name))), [])
    if key:
        reason = "A repeated key is counted twice in every sum and join."
        name = "_".join(name_key(name) for name in key if name != timing.time or len(key) == 1)
        yield f"one_row_per_{name}", {"type": "unique", "columns": key, **scope, "reason": reason}


def _column_checks(stats: ColumnStatistics, timing: Timing, later: list[str]) -> Checks:
    rows, filled = stats.rows, stats.filled
    columns = [column for column in stats.columns if rows and not column.first_flaw and column.name not in later]
    # A measurement goes missing now and then. Once `watch` can judge, it says when that is more than chance.
    measurements = {column.name for column in columns if column.floating and timing.periods >= LEARNS_FROM}
    needed = [column for column in columns if column.nullable is not False and column.name not in measurements]
    # The old rows of a larger table are left to `history`, which takes them in turn.
    is_small = rows * len(stats.columns) <= stats.table.engine.cells_a_run
    scope = _scope(stats, timing) if is_small and not timing.changed_at else {}

    def valid(name: str, reason: str, **rule: object) -> Keys:
        is_needed = filled[name] == rows and name not in measurements
        nullable = {} if is_needed and name not in required else {"nullable": True}
        return {"type": "valid", "column": name, **rule, **nullable, **scope, "reason": reason}

    required = [column.name for column in needed if filled[column.name] == rows][:MOST_OF_A_KIND]
    for name in required:
        reason = "It has always been filled, so its readers expect no null."
        yield f"has_{name_key(name)}", {"type": "not_null", "column": name, **scope, "reason": reason}
    amounts = {column.name: stats.least.get(column.name) for column in columns}
    positive = [name for name, least in amounts.items() if isinstance(least, int | float | Decimal) and least >= 0]
    for name in positive[:MOST_OF_A_KIND]:
        yield f"{name_key(name)}_not_negative", valid(name, "It has never been negative, and would lower a sum.", min=0)
    texts = [column.name for column in columns if column.kind == "string" and column.name != timing.time]
    categories = [name for name in texts if 0 < stats.distinct[name] <= min(MOST_VALUES, rows / 20)]
    for name in categories[:MOST_OF_A_KIND]:
        if is_private(name, stats.table.dataset.redacted):
            continue
        counts = stats.values(name)
        values = sorted(counts)
        # Where some values are very rare, others have yet to come (Good-Turing). `watch` tells of a common new one.
        is_complete = min(counts.values()) >= min(RARE_ROWS, rows * RARE_SHARE)
        if is_complete and not is_versions(name, values) and may_be_listed(values):
            reason = "A new value would drop out of reports that list the known ones."
            yield f"known_{name_key(name)}", valid(name, reason, values=values)


def _reference_checks(listed: CatalogueEntry | None, watched: Mapping[TableName, str]) -> Checks:
    """Check the declared foreign keys, since a load may run with constraints turned off."""
    for key in listed.foreign_keys if listed else ():
        if key.table in watched:
            columns: Keys = {"columns": key.columns, "against_columns": key.table_columns}
            if len(key.columns) == 1:
                columns = {"column": key.columns[0], "against_column": key.table_columns[0]}
            reason = "A row without its parent drops out of every join."
            check: Keys = {"type": "references", **columns, "against": watched[key.table], "reason": reason}
            yield f"{name_key('_'.join(key.columns))}_exists", check
