"""The options that several commands share."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from zoneinfo import ZoneInfo

import typer

from ebbline.common.errors import EbblineError

if TYPE_CHECKING:
    from ebbline.common.settings.reading import ReadOptions
    from ebbline.store.context import Context


def parse_time(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a time; write one such as 2026-03-02T06:00:00Z") from None
    if not 1971 <= moment.year <= 9000:
        raise typer.BadParameter(f"{text!r} is not between 1971 and 9000")
    return moment


def parse_span(text: str) -> timedelta:
    from ebbline.common.settings.values import parse_duration

    try:
        return parse_duration(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def filled(text: str) -> str:
    if not text.strip():
        raise typer.BadParameter("must not be empty")
    return text


def time_option(text: str, *flags: str) -> Any:
    return typer.Option(*flags, parser=parse_time, metavar="TIMESTAMP", help=text)


def span_option(text: str, *flags: str) -> Any:
    return typer.Option(*flags, parser=parse_span, metavar="DURATION", help=text)


def _reading(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Reading the file")


ConfigPath = Annotated[
    Path | None, typer.Option("--config", help="A file or a folder. Default: EBBLINE_CONFIG, or ebbline.yml.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON alone.")]
AsOf = Annotated[datetime | None, time_option("The evaluation time. Default: now.")]
Author = Annotated[str | None, typer.Option(help="Default: the login name.")]
NoteOption = Annotated[str | None, typer.Option(help="Kept on the record.")]
ReasonOption = Annotated[str, typer.Option("--reason", "--note", callback=filled, help="Kept on the record.")]
ConsumerOption = Annotated[str, typer.Option(help="Who reads the dataset.")]
Delimiter = Annotated[str | None, _reading("The character between fields.")]
DecimalMark = Annotated[str | None, _reading("The decimal mark: . or ,")]
DateFormat = Annotated[str | None, _reading("Such as %d/%m/%Y.")]
HeaderRow = Annotated[int | None, _reading("The header's line.")]
Sheet = Annotated[str | None, _reading("A workbook's sheet.")]
Encoding = Annotated[str | None, _reading("Default: utf-8.")]


def open_context(config: Path | None) -> "Context":
    from ebbline.config import loader
    from ebbline.store.context import Context

    return Context.open(loader.load(config))


def in_zone(moment: datetime | None, context: "Context", names: list[str] | None = None) -> datetime | None:
    """A time with no zone is read in the datasets' own, where they share one."""
    if moment is None or moment.tzinfo:
        return moment
    config = context.config
    zones = {config.datasets[name].zone for name in names or config.datasets if name in config.datasets}
    zones = zones or {ZoneInfo(str(config.expansion.keys_of(name).get("timezone", "UTC"))) for name in config.discover}
    return moment.replace(tzinfo=zones.pop() if len(zones) == 1 else UTC)


def author_of(given: str | None) -> str:
    from ebbline.alerting.incidents.responses import login_name

    return given or login_name()


def read_options(*values: Any) -> "ReadOptions":
    """Take delimiter, decimal, date_format, header_row, sheet and encoding."""
    from pydantic import ValidationError

    from ebbline.common.settings.reading import ReadOptions

    given = {
        key: "\t" if value in ("\\t", "tab") else value
        for key, value in zip(ReadOptions.model_fields, values, strict=True)
    }
    try:
        return ReadOptions.model_validate({key: value for key, value in given.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        raise typer.BadParameter(first["msg"], param_hint=f"--{first['loc'][0]}".replace("_", "-")) from None


def files_of(context: "Context") -> list[Path]:
    return [context.config.home / each.file for each in context.config.datasets.values() if each.file]


def refuse_overwrite(target: Path, *sources: Path) -> None:
    if target.exists() and any(source.exists() and target.samefile(source) for source in sources):
        raise EbblineError(f"{target} is the input. Name another file to write.")
