"""Removes the values of a dataset's redacted columns from all that the store holds of it."""

import json
import re
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import cast

import sqlalchemy as sa

from ebbline.checks.base import Definition
from ebbline.checks.metrics.ranks import by_rank
from ebbline.common.personal import REDACTED, cells_in, is_redacted, personal_values_in
from ebbline.common.words import fold
from ebbline.store import tables as t
from ebbline.store.table import Condition, Db, condition
from ebbline_baselines.watch.terms import TableProfile

JsonValue = object
CHUNK = 2_000
LONG_ENOUGH = 6  # characters. A shorter value is masked only where it is quoted, as it may be part of other words
_LISTED = re.compile(r"`([^`]+)` \(\d[\d,]*\)")  # as `valid` names its bad values
_SEGMENT = re.compile(r"`([^`]+?) = ([^`]+)`")


def clear_columns(db: Db, dataset: str, columns: Collection[str], written: Collection[Definition]) -> int:
    """Return the number of rows that changed. `columns` are folded names, and `written` the config's own checks."""
    versions = t.rule_versions.find(db, dataset=dataset)
    outdated = [each.id for each in versions if each.definition not in written]
    places, values = list(_places(dataset, outdated)), Values(columns)
    on_them = {each.id for each in versions if values.is_redacted(each.definition.get("column"))}
    mixes = {each.metric_id for each in versions if each.id in on_them and each.definition["type"] == "distribution"}
    # First learn the values from wherever they stand with their column's name, then mask them wherever they stand.
    for table, fields, where in places:
        for row in _rows(db, table, where):
            for field in fields:
                values.collect(row[field])
            if table is t.results.sql:
                values.collect(json.loads(row["slice"] or "{}"))
                values.collect_from_result(row, is_on_column=row["rule_version_id"] in on_them)
    series = sa.select(t.series.c.id).join(t.metrics.sql).where(t.metrics.c.dataset == dataset)
    own = t.observations.c.shape.is_not(None) & t.observations.c.series_id.in_(series)
    for row in _rows(db, t.observations.sql, own):
        values.collect_from_census(row["shape"])
    slices: dict[sa.Table, Condition] = {
        t.series.sql: t.series.c.id.in_(series),
        t.results.sql: t.results.c.rule_version_id.in_([each.id for each in versions]),
        t.pushes.sql: t.pushes.c.dataset == dataset,
    }
    # A logged query may have been cut in the middle of a value.
    changed = t.scans.delete(db, dataset=dataset)
    changed += sum(_rewrite(db, table, fields, where, values.masked) for table, fields, where in places)
    changed += sum(_rewrite(db, table, ["slice"], where, values.masked) for table, where in slices.items())
    changed += _rewrite(db, t.observations.sql, ["shape"], own, values.without_in_census)
    of_mixes = own & t.observations.c.series_id.in_(series.where(t.metrics.c.id.in_(mixes)))
    return changed + _rewrite(db, t.observations.sql, ["shape"], of_mixes, _ranked)


def _places(dataset: str, outdated_versions: list[int]) -> Iterator[tuple[sa.Table, list[str], Condition]]:
    """Each table that may quote a cell, its fields that may, and its rows of this dataset."""
    incidents = sa.select(t.incidents.c.id).filter_by(dataset=dataset)
    alerts = sa.select(t.members.c.alert_id).where(t.members.c.incident_id.in_(incidents))
    versions = sa.select(t.rule_versions.c.id).filter_by(dataset=dataset)
    yield t.results.sql, ["message", "details", "evidence"], t.results.c.rule_version_id.in_(versions)
    yield t.incidents.sql, ["message", "details", "opened_with", "edit_needed"], t.incidents.c.dataset == dataset
    yield t.occurrences.sql, ["quote", "points", "untaught", "damage"], t.occurrences.c.incident_id.in_(incidents)
    yield t.notes.sql, ["text"], t.notes.c.incident_id.in_(incidents)
    yield t.deliveries.sql, ["message"], t.deliveries.c.alert_id.in_(alerts)
    yield t.decisions.sql, ["notes", "quarantine"], t.decisions.c.dataset == dataset
    yield t.rule_versions.sql, ["definition"], condition(t.rule_versions.c.id, outdated_versions)
    yield t.rules.sql, ["advice"], t.rules.c.dataset == dataset
    yield t.inferences.sql, ["keys", "problem"], t.inferences.c.dataset == dataset


def _rows(db: Db, table: sa.Table, where: Condition) -> Iterator[sa.RowMapping]:
    keys = list(table.primary_key)
    listed, after = table.select().where(where).order_by(*keys).limit(CHUNK), cast(Condition, sa.true())
    while rows := db.execute(listed.where(after)).mappings().all():
        yield from rows
        after = sa.tuple_(*keys) > tuple(rows[-1][key.name] for key in keys)


def _rewrite(
    db: Db, table: sa.Table, fields: list[str], where: Condition, change: Callable[[JsonValue], JsonValue]
) -> int:
    changed = 0
    for row in _rows(db, table, where):
        if new := {field: after for field in fields if (after := change(row[field])) != row[field]}:
            db.execute(table.update().filter_by(**{key.name: row[key.name] for key in table.primary_key}).values(new))
            changed += 1
    return changed


def _ranked(shape: JsonValue) -> JsonValue:
    """The mix of a redacted column is followed by the ranks of its values."""
    assert isinstance(shape, dict)
    return shape if "median" in shape["parts"] else shape | {"parts": by_rank(shape["parts"])}


class Values:
    """The values of some columns, as they are found in JSON and in sentences."""

    def __init__(self, columns: Collection[str]) -> None:
        self.columns, self.found = set(columns), set[str]()
        self._slices: dict[str, str] = {}
        self._pattern: re.Pattern[str] | None = None

    def is_redacted(self, name: object) -> bool:
        return isinstance(name, str) and is_redacted(name, self.columns)

    def collect(self, node: JsonValue) -> None:
        if isinstance(node, str):
            self.found |= {value for name, value in _SEGMENT.findall(node) if self.is_redacted(name)}
        elif isinstance(node, list):
            if (value := self._of_signal(node)) is not None:
                self.found.add(str(value))
            for each in node:
                self.collect(each)
        elif isinstance(node, dict):
            if self.is_redacted(node.get("column")):  # a check's list of valid values
                self.found |= set(map(str, node.get("values") or ()))
            for name, value in node.items():
                if self.is_redacted(name) and isinstance(value, str | int):  # a segment, or a row that is shown
                    self.found.add(str(value))
                self.collect(value)

    def _of_signal(self, node: list[JsonValue]) -> JsonValue:
        """`watch` stores a signal as `["value", column, value, segment, hours]`."""
        if len(node) == 5 and node[0] == "value" and self.is_redacted(node[1]):
            return node[2]
        return None

    def collect_from_census(self, shape: JsonValue) -> None:
        for name, column in cast(TableProfile, shape).get("columns", {}).items():
            if self.is_redacted(name):
                self.found |= {str(value) for value, _ in column.get("values", ())}

    def collect_from_result(self, result: sa.RowMapping, is_on_column: bool) -> None:
        message, details = str(result["message"]), cast(dict[str, dict[str, JsonValue]], result["details"] or {})
        self.found |= set(personal_values_in(message)) - set(
            map(str, json.loads(str(result["slice"]) or "{}").values())
        )
        if is_on_column:
            self.found |= set(_LISTED.findall(message)) | (set(details["parts"]) if "mix" in details else set())
        if result["state"] == "unknown" and (is_on_column or any(name in fold(message) for name in self.columns)):
            self.found |= {text for text in cells_in(message) if not self.is_redacted(text)}

    def masked(self, node: JsonValue) -> JsonValue:
        if isinstance(node, str):
            return self._masked_text(node)
        if isinstance(node, list):
            if self._of_signal(node) is not None:
                return [*node[:2], REDACTED, *node[3:]]
            if len(node) == 2 and self.is_redacted(node[0]) and str(node[1]) in self.found:  # a signal's segment
                return [node[0], REDACTED]
            return [self.masked(each) for each in node]
        if not isinstance(node, dict):
            return node
        masked = {
            self._masked_text(name): REDACTED
            if self.is_redacted(name) and isinstance(value, str | int)
            else self.masked(value)
            for name, value in node.items()
        }
        if self.is_redacted(node.get("column")) and node.get("values"):
            masked["values"] = [REDACTED]
        return masked

    def _masked_slice(self, key: str) -> str | None:
        """None for other text. Slices stay apart, since the store finds rows by them."""
        with suppress(ValueError):
            if isinstance(cells := json.loads(key), dict) and (hidden := list(filter(self.is_redacted, cells))):
                if str(cells[hidden[0]]).startswith(REDACTED):
                    return key
                masked = cells | dict.fromkeys(hidden, f"{REDACTED} {uuid.uuid4().hex[:8]}")
                return self._slices.setdefault(key, json.dumps(masked, ensure_ascii=False))
        return None

    def _masked_text(self, text: str) -> str:
        if text.startswith('{"') and (masked := self._masked_slice(text)):
            return masked
        if not self._pattern:
            spellings = {each for value in self.found - {REDACTED, ""} for each in (value, value.replace("'", "''"))}
            ordered = sorted(spellings, key=len, reverse=True)
            anywhere = [rf"(?<!\w){re.escape(each)}(?!\w)" for each in ordered if len(each) >= LONG_ENOUGH]
            short = [re.escape(each) for each in ordered if len(each) < LONG_ENOUGH]
            in_quotes = [rf"(?:(?<=[`'])|(?<= = )){each}(?=[`')])" for each in short]
            in_slices = [rf"(?<=\w=){each}(?=[\],:])" for each in short]
            self._pattern = re.compile("|".join([*anywhere, *in_quotes, *in_slices]) or "(?!)")
        return self._pattern.sub(REDACTED, text)

    def without_in_census(self, shape: JsonValue) -> JsonValue:
        assert isinstance(shape, dict)
        if "columns" not in shape:
            return shape
        columns = {
            name: {key: each for key, each in own.items() if key != "values" or not self.is_redacted(name)}
            for name, own in shape["columns"].items()
        }
        segments = {name: own for name, own in shape["segments"].items() if not self.is_redacted(name)}
        return shape | {"columns": columns, "segments": segments}
