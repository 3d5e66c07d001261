"""`why` shows where a period changed. `explain` shows why an incident paged, or a gate decided as it did."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ebbline.app.cli import views
from ebbline.app.cli.options import AsJson, AsOf, ConfigPath, dataset_files, open_context, refuse_overwrite, time_or_now
from ebbline.app.cli.terminal import print_code, print_json, print_table, say
from ebbline.common import words
from ebbline.common.projections import Json
from ebbline_router.message import as_label, one_line

if TYPE_CHECKING:
    from ebbline.store.context import Context

SHOWN_RESULTS = 60
SAME_OPENING = 40  # a message that shares this many first characters with a cause only repeats it
app = typer.Typer()


@app.command()
def why(
    dataset: str,
    check: Annotated[str | None, typer.Argument(help="Default: all.")] = None,
    period: Annotated[str | None, typer.Option(help="Such as 2026-03-01. Default: the newest that has closed.")] = None,
    as_of: AsOf = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Show where in the rows a period's change sits, whether or not it failed."""
    from ebbline.app.datasets.why import why_as_data
    from ebbline.evaluation.why import why

    context = open_context(config)
    now = time_or_now(as_of, context, [dataset])
    if as_json:
        print_json(why_as_data(context, dataset, check, period, now))
        return
    label, answers = why(context, dataset, check, period, now)
    notable = [a for a in answers if check or a.state != "pass" or any(cause["message"] for cause in a.causes)]
    if not notable:
        say(f"Nothing stands out in {dataset} on {label}.")
    for answer in notable:
        name = f"{dataset}.{answer.check}{views.slice_suffix(answer.slice)}"
        say(f"{answer.state.upper():<7} {name} on {label}", tone=answer.state, bold=True)
        if not any(cause["message"].startswith(answer.message[:SAME_OPENING]) for cause in answer.causes):
            say(answer.message, indent="  ")
        views.print_causes(answer.causes)


@app.command()
def explain(
    number: Annotated[
        str, typer.Argument(metavar="ID", help="An incident, such as 12, or a gate's decision, such as gate-7.")
    ],
    rows: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write an incident's failing rows, as .csv or .parquet.")
    ] = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Show why an incident did or did not page, or replay a gate's decision."""
    from ebbline.app.incidents.story import explain_incident
    from ebbline.evaluation.gates.explanation import explain_decision

    if not (digits := number.removeprefix("gate-")).isdecimal():
        raise typer.BadParameter(f"{number!r} is not an id, such as 12 or gate-7")
    is_decision = digits != number
    if rows and is_decision:
        raise typer.BadParameter("--rows takes an incident. `ebbline incidents` lists those of a gate too")
    context = open_context(config)
    if rows:
        _write_rows(context, int(digits), rows, as_json)
        return
    with context.store.read() as db:
        explanation = explain_decision(db, int(digits)) if is_decision else explain_incident(db, context, int(digits))
    if as_json:
        print_json(explanation)
    elif is_decision:
        _print_decision(explanation)
    else:
        _print_incident(explanation)


def _write_rows(context: "Context", number: int, path: Path, as_json: bool) -> None:
    from ebbline.app.datasets.failing_rows import write_failing_rows

    refuse_overwrite(path, *dataset_files(context.config))
    written = write_failing_rows(context, number, path)
    if as_json:
        print_json({"file": str(path), **written._asdict()})
    elif written.has_more:
        say(f"Wrote {words.count(written.rows, 'row')} to {path}. The incident has more, which are left out.")
    else:
        gone = "" if written.rows else " The source no longer has any that fail."
        say(f"Wrote {words.count(written.rows, 'row')} to {path}.{gone}")


def _print_incident(incident: Json) -> None:
    say("Incident {id}: {title}, {severity}, {status}".format(**incident), bold=True)
    say(f"{incident['message']}\n{incident['standing']} {incident['told']} {incident['silence'] or ''}")
    say(f"Next: {incident['next']}\n", hanging="  ")
    for heading, text in incident["facts"].items():
        say(f"{as_label(heading)} {text}", hanging="  ")
    if incident["folded"]:
        names = ["{dataset}.{check} ({id})".format(**child) for child in incident["folded"]]
        say(f"Folded under it: {words.listing(names, 10)}", hanging="  ")
    for change in (change for change in incident["changes"] if change["diff"]):
        say(f"\nThe change to the SQL of {change['dataset']}:", bold=True)
        print_code(change["diff"])
    _print_details(incident["details"])

    say("\nTimeline (UTC)", bold=True)
    for event in incident["timeline"]:
        author = f" ({event['author']})" if event["author"] else ""
        say(f"{event['at']:%Y-%m-%d %H:%M}  {event['text']}{author}", hanging=" " * 18)

    rows = []
    for delivery in incident["deliveries"]:
        outcome = delivery["error"] or (words.moment(delivery["sent_at"]) if delivery["sent_at"] else "")
        rows.append([delivery["channel"], delivery["event"], delivery["status"], str(delivery["attempts"]), outcome])
    if rows:
        say("\nDeliveries", bold=True)
        print_table(["Channel", "Event", "Status", "Tries", "When, or why not"], rows)


def _print_details(details: Json) -> None:
    if any(cause["message"] for cause in details.get("causes", ())):
        say("\nWhere it is:", bold=True)
        views.print_causes(details["causes"])
    if query := details.get("query"):
        say("\nThe bad rows:", bold=True)
        print_code(query)
    for row in details.get("rows", ()):
        say(one_line(", ".join(f"{name}={value}" for name, value in row.items())), indent="  ", hanging="    ")


def _print_decision(decision: Json) -> None:
    say("{id}: {decision} {snapshot} of {dataset} ({period}) for {consumer}".format(**decision), bold=True)
    when = words.moment(decision["decided_at"])
    say(f"Decided by {decision['author']} at {when}; response {decision['response']}, quality {decision['quality']}.")
    say(f"Replayed under the rule versions of that time: {decision['replayed_decision']}.")
    for note in decision["notes"]:
        say(note)
    results = sorted(decision["results"], key=lambda result: result["state"] == "pass")[:SHOWN_RESULTS]
    rows = [[r["check"], str(r["rule_version"]), r["state"], r["severity"], r["message"]] for r in results]
    print_table(["Check", "Version", "State", "Severity", "Evidence"], rows)
