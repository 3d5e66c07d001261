"""`backtest`, which needs no config and no store."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from monitor.cli import options
from monitor.cli.options import AsJson
from monitor.cli.terminal import print_json, progress, say
from monitor.views import Json
from router import words

SHOWN_SERIES = 10
app = typer.Typer()


def _column(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Columns")


@app.command()
def backtest(
    file: Annotated[Path, typer.Argument(help="Columns: timestamp, value, and optionally series and country.")],
    output: Annotated[Path | None, typer.Option(help="Write a CSV row for each input row.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Write a chart (.png, .svg or .pdf).")] = None,
    min_effect: Annotated[
        list[str] | None, typer.Option(help="Such as 30% or 500; twice for both. Default: 15%.")
    ] = None,
    direction: Annotated[Literal["both", "down", "up"], typer.Option(help="Which changes fail.")] = "both",
    period: Annotated[
        Literal["hour", "day", "week", "month"] | None, typer.Option(help="Default: from the timestamps.")
    ] = None,
    holidays: Annotated[str | None, typer.Option(help="A country code, for series that have none.")] = None,
    timezone: Annotated[str | None, typer.Option(help="Where days begin. Default: times as written.")] = None,
    as_json: AsJson = False,
    timestamp_column: Annotated[str, _column("The time of each value.")] = "timestamp",
    value_column: Annotated[str, _column("The metric.")] = "value",
    series_column: Annotated[str | None, _column("Default: series, if there is one.")] = None,
    country_column: Annotated[str | None, _column("Default: country, if there is one.")] = None,
    delimiter: options.Delimiter = None,
    decimal: options.DecimalMark = None,
    date_format: options.DateFormat = None,
    header_row: options.HeaderRow = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
) -> None:
    """Replay metric series through the detector, and see what it would catch."""
    from monitor.backtest import reading, replaying, summary

    try:
        settings = replaying.Settings.of(period, holidays, timezone, min_effect or [], direction)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    columns = reading.Columns(timestamp_column, value_column, series_column, country_column)
    with progress("Replaying"):
        given = reading.read_file(
            file, columns, options.read_options(delimiter, decimal, date_format, header_row, sheet, encoding), timezone
        )
        judged = replaying.replay(given, settings)
        if output:
            options.refuse_overwrite(output, file)
            summary.write_csv(judged, output)
        found = summary.summarise(judged, given.wall) if as_json or plot or not output else []
        if plot:
            from monitor.backtest.plot import plot as draw

            draw(judged, given.wall, [entry["series"] for entry in found], plot)
    if as_json:
        return print_json({"series": found})
    for entry in [] if output else found[:SHOWN_SERIES]:
        _print_series(entry)
    alarms, wrote = (judged["state"] == "fail").sum(), " and ".join(str(path) for path in (output, plot) if path)
    said = f"{words.count(int(alarms), 'alarm')} in {words.count(len(judged), 'period')}."
    if len(found) > SHOWN_SERIES and not output:
        said += (
            f" {SHOWN_SERIES} of {len(found):,} series are shown; "
            f"{sum(e['can_hardly_fire'] for e in found):,} can hardly fire."
        )
    return say(said + (f" Wrote {wrote}." if wrote else ""), bold=True)


def _print_series(entry: Json) -> None:
    say(
        f"{entry['series']}: {words.count(entry['alarms'], 'alarm')} in "
        f"{words.count(entry['periods'], 'period')}, {entry['unknown']:,} unknown",
        bold=True,
    )
    for alarm in entry["latest_alarms"]:
        cause = alarm["reason_code"].replace("_", " ")
        say(
            f"{alarm['timestamp']}  {words.number(alarm['value'])}, "
            f"expected about {words.about(alarm['expected'])} ({cause})",
            indent="  ",
        )
    drops = [
        f"{day.title()} {'none' if drop >= 1 else f'{drop:.0%}'}"
        for day, drop in entry["smallest_drop"].items()
        if drop is not None
    ]
    if drops:
        say(f"Smallest drop it would catch:\n{', '.join(drops)}.", indent="  ")
    if entry["can_hardly_fire"]:
        say(
            "This check can hardly fire: the series is too small or too noisy. Try a longer period.",
            indent="  ",
            tone="warn",
        )
    say()
