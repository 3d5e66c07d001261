"""What a diff finds, in the form that `--json` prints."""

from typing import Literal, NotRequired, TypedDict

from ebbline.common.readings import Cause

Shown = str | int | float | bool | None  # a cell
DiffStatus = Literal["same", "different", "not_built", "new", "removed", "failed"]


class RowCounts(TypedDict):
    base: int
    head: int
    added: int
    removed: int
    changed: int


class BothSides(TypedDict):
    base: Shown
    head: Shown


class ColumnChange(TypedDict):
    name: str
    change: Literal["added", "removed", "retyped", "values"]
    changed: int | None  # rows; None where they are not matched by a key
    sum: NotRequired[BothSides]
    type: NotRequired[BothSides]


class PeriodCounts(TypedDict):
    period: str
    added: int
    removed: int
    changed: int


class ExampleRow(TypedDict):
    change: Literal["added", "removed", "changed"]
    key: dict[str, Shown]
    base: dict[str, Shown] | None  # of a changed row, only the columns that differ
    head: dict[str, Shown] | None


class FailingCheck(TypedDict):
    check: str
    severity: str
    message: str


class TableDiff(TypedDict):
    dataset: str
    status: DiffStatus
    sql_changed: bool | None  # None unless manifests are compared
    key: list[str]
    repeated_keys: BothSides | None
    rows: RowCounts | None  # None where nothing could be compared
    columns: list[ColumnChange]
    ignored: list[str]  # the columns whose values were not compared
    totals: dict[str, BothSides]  # of every column whose total differs
    causes: list[Cause]
    periods: list[PeriodCounts]
    reaches: list[str]
    exposures: list[str]
    fails: list[FailingCheck] | None  # None where the base's checks were not tried
    notes: list[str]
    examples: NotRequired[list[ExampleRow]]


class DiffReport(TypedDict):
    same: bool
    tables: list[TableDiff]
    notes: list[str]


def blank_diff(name: str, status: DiffStatus, *notes: str) -> TableDiff:
    return TableDiff(
        dataset=name, status=status, sql_changed=None, key=[], repeated_keys=None, rows=None, columns=[], totals={},
        ignored=[], causes=[], periods=[], reaches=[], exposures=[], fails=None, notes=list(notes),
    )  # fmt: skip


def columns_at_stake(diff: TableDiff) -> list[str] | None:
    """Return the columns whose readers would notice, or None if the rows differ, and so all."""
    if not diff["rows"] or diff["rows"]["added"] or diff["rows"]["removed"]:
        return None
    return [column["name"] for column in diff["columns"] if column["change"] != "added"]
