"""Prints for a terminal of 80 columns, with users' text kept as text."""

import dataclasses
import json
import re
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from ebbline.service.reports.report import Report

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
SHOWN_ROWS = 30  # of a report's table
COLOURS = {
    "fail": "red",
    "hold": "red",
    "critical": "red",
    "unknown": "magenta",
    "warn": "yellow",
    "pass": "green",
    "publish": "green",
}


def width() -> int:
    return min(shutil.get_terminal_size().columns, 110) if sys.stdout.isatty() else 80


def say(text: str = "", indent: str = "", hanging: str | None = None, tone: str = "", bold: bool = False) -> None:
    for line in _CONTROL.sub(" ", text).split("\n"):
        rest = indent if hanging is None else hanging
        wrapped = textwrap.fill(line, width(), initial_indent=indent, subsequent_indent=rest, break_on_hyphens=False)
        typer.secho(wrapped, fg=COLOURS.get(tone), bold=bold)


def command(text: str, indent: str = "  ") -> None:
    """Something to copy, and so never wrapped."""
    typer.echo(indent + _CONTROL.sub(" ", text))


def _plain(value: object) -> object:
    if dataclasses.is_dataclass(value):
        return vars(value)
    return value.isoformat() if isinstance(value, date) else str(value)


def print_json(data: object) -> None:
    typer.echo(json.dumps(data, default=_plain, allow_nan=False, indent=2 if sys.stdout.isatty() else None))


def print_table(headings: list[str], rows: list[list[str]]) -> None:
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for place, heading in enumerate(headings):
        longest_word = max(
            len(word) for text in (heading, *(row[place] for row in rows)) for word in text.split() or [""]
        )
        table.add_column(heading, overflow="fold", min_width=min(longest_word, 30))
    for row in rows:
        table.add_row(*(Text(_CONTROL.sub(" ", cell)) for cell in row))
    with (console := Console(width=width())).capture() as drawn:
        console.print(table)
    typer.echo("\n".join(line.rstrip() for line in drawn.get().splitlines()))


def print_report(report: "Report") -> None:
    for line in report.summary:
        say(line)
    for table in report.tables:
        if not (rows := table.for_people()) and not table.empty:
            continue
        say(f"\n{table.title}", bold=True)
        if rows:
            print_table(
                list(table.columns), [[show(row) for show in table.columns.values()] for row in rows[:SHOWN_ROWS]]
            )
        if not rows or len(rows) > SHOWN_ROWS:
            say(f"And {len(rows) - SHOWN_ROWS:,} more; --json has them all." if rows else table.empty)


@contextmanager
def progress(doing: str) -> Iterator[Callable[[int, int], None]]:
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TimeElapsedColumn

    with Progress(
        SpinnerColumn(), doing, BarColumn(), TimeElapsedColumn(), console=Console(stderr=True), transient=True
    ) as bar:
        task = bar.add_task(doing, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total if total > 1 else None)
