"""The shape that every report has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from ebbline.common import words
from ebbline.common.projections import Json

ReportRow = Json
Cell = Callable[[ReportRow], str]  # words one column of a row


class Window(NamedTuple):
    """The time in which an incident must have opened to count."""

    since: datetime | None = None
    until: datetime | None = None


ALL_TIME = Window()


@dataclass(frozen=True)
class ReportTable:
    key: str  # in JSON
    title: str
    columns: dict[str, Cell]  # what people are shown; JSON and CSV have every field
    rows: list[ReportRow]
    empty: str = ""  # is shown in place of no rows; without it, an empty table is left out
    shown: Callable[[ReportRow], object] = bool  # picks the rows that people are shown
    fields: Sequence[str] = ()  # the header of its CSV. The first table that has these is the report's main one

    def for_people(self) -> list[ReportRow]:
        return [row for row in self.rows if self.shown(row)]


@dataclass(frozen=True)
class Report:
    title: str
    summary: list[str]
    tables: list[ReportTable]
    figures: Json = field(default_factory=dict)
    figures_in_csv: bool = False  # as more columns


def plain(key: str) -> Cell:
    def cell(row: ReportRow) -> str:
        if row[key] in (None, []):
            return "-"
        return words.listing(row[key], 9) if isinstance(row[key], list) else str(row[key])

    return cell


def plain_columns(*keys: str) -> dict[str, Cell]:
    """Return columns that show these fields as they are, each under its own name."""
    return {key.replace("_", " ").capitalize(): plain(key) for key in keys}


def share(key: str) -> Cell:
    return lambda row: "-" if row[key] is None else words.percent(row[key])


def check_name(row: ReportRow) -> str:
    return f"{row['dataset']}.{row['check']}" if row["check"] else str(row["dataset"])
