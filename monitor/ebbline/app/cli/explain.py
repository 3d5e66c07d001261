"""`why` a period changed; and `explain`, of why an incident did or did not page, or a gate decided as it did."""

from typing import Annotated

import typer

from ebbline.app.cli.options import AsJson, AsOf, ConfigPath, in_zone, open_context
from ebbline.app.cli.terminal import print_json, print_table, say
from ebbline.common import words
from ebbline.common.views import Json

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
    from ebbline.app.cli.views import print_causes
    from ebbline.evaluation import why as asking

    context = open_context(config)
    label, answers = asking.why(context, dataset, check, period, in_zone(as_of, context, [dataset]) or context.clock())
    if as_json:
        return print_json({"dataset": dataset, "period": label, "causes": asking.causes_in(answers)})
    shown = [each for each in answers if check or each.state != "pass" or any(c["message"] for c in each.causes)]
    for answer in shown:
        name = "".join(f" {key}={value}" for key, value in (answer.slice or {}).items())
        say(f"{answer.state.upper():<7} {dataset}.{answer.check}{name} on {label}", tone=answer.state, bold=True)
        if not any(cause["message"].startswith(answer.message[:40]) for cause in answer.causes):
            say(answer.message, indent="  ")
        print_causes(answer.causes)
    return None if shown else say(f"Nothing stands out in {dataset} on {label}.")


@app.command()
def explain(
    number: Annotated[
        str, typer.Argument(metavar="ID", help="An incident, such as 12, or a gate's decision, such as gate-7.")
    ],
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Show why an incident did or did not page, or replay a gate's decision."""
    from ebbline.alerting.incidents.explanation import explain_incident
    from ebbline.evaluation.gates.explanation import explain_decision

    if not (digits := number.removeprefix("gate-")).isdecimal():
        raise typer.BadParameter(f"{number!r} is not an id, such as 12 or gate-7")
    context = open_context(config)
    with context.store.read() as db:
        if number.startswith("gate-"):
            found, show = explain_decision(db, int(digits)), _print_decision
        else:
            found, show = explain_incident(db, context, int(digits)), _print_incident
    print_json(found) if as_json else show(found)


def _print_incident(found: Json) -> None:
    from ebbline.app.cli.views import print_details

    say("Incident {id}: {title}, {severity}, {status}".format(**found), bold=True)
    say(f"{found['message']}\n{found['told']} {found['silence'] or ''}\n")
    for heading, text in found["facts"].items():
        say(f"{heading}: {text}".replace("?:", "?", 1), hanging="  ")
    if found["folded"]:
        say(
            "Folded under it: "
            + words.listing(("{dataset}.{check} ({id})".format(**child) for child in found["folded"]), 10),
            hanging="  ",
        )
    print_details(found["details"])
    say("\nTimeline (UTC)", bold=True)
    for event in found["timeline"]:
        say(
            f"{event['at']:%Y-%m-%d %H:%M}  {event['text']}" + (f" ({event['author']})" if event["author"] else ""),
            hanging=" " * 18,
        )
    if found["deliveries"]:
        say("\nDeliveries", bold=True)
        rows = [
            [
                d["channel"],
                d["event"],
                d["status"],
                str(d["attempts"]),
                d["error"] or (words.moment(d["sent_at"]) if d["sent_at"] else ""),
            ]
            for d in found["deliveries"]
        ]
        print_table(["Channel", "Event", "Status", "Tries", "When, or why not"], rows)


def _print_decision(found: Json) -> None:
    say("{id}: {decision} {snapshot} of {dataset} ({period}) for {consumer}".format(**found), bold=True)
    say(
        f"Decided by {found['author']} at {words.moment(found['decided_at'])}; "
        f"response {found['response']}, quality {found['quality']}."
    )
    say(f"Replayed under the rule versions of that time: {found['replayed_decision']}.")
    for line in found["notes"]:
        say(line)
    rows = [
        [result["check"], str(result["rule_version"]), result["state"], result["severity"], result["message"]]
        for result in found["results"]
    ]
    print_table(
        ["Check", "Version", "State", "Severity", "Evidence"], sorted(rows, key=lambda row: row[2] == "pass")[:60]
    )
