"""The shape that every report has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from ebbline.common import words
from ebbline.common.views import Json

ReportRow = Json


class Window(NamedTuple):
    """When the incidents that count were opened."""

    since: datetime | None = None
    until: datetime | None = None


ALL_TIME = Window()


@dataclass(frozen=True)
class ReportTable:
    key: str  # in JSON
    title: str
    columns: dict[str, Callable[[ReportRow], str]]  # what people are shown; JSON and CSV have every field
    rows: list[ReportRow]
    empty: str
    shown: Callable[[ReportRow], object] = bool
    fields: Sequence[str] = ()  # of a report's first table: the header of its CSV

    def for_people(self) -> list[ReportRow]:
        return [row for row in self.rows if self.shown(row)]


@dataclass(frozen=True)
class Report:
    title: str
    summary: list[str]
    tables: list[ReportTable]
    figures: Json = field(default_factory=dict)
    figures_in_csv: bool = False  # as more columns


def plain(key: str) -> Callable[[ReportRow], str]:
    return lambda row: (
        "-" if row[key] in (None, []) else words.listing(row[key], 9) if isinstance(row[key], list) else str(row[key])
    )


def share(key: str) -> Callable[[ReportRow], str]:
    return lambda row: "-" if row[key] is None else words.percent(row[key])


def span(key: str) -> Callable[[ReportRow], str]:
    return lambda row: "-" if row[key] is None else words.duration(timedelta(seconds=round(row[key])))


def check_name(row: ReportRow) -> str:
    return f"{row['dataset']}.{row['check']}" if row["check"] else str(row["dataset"])
