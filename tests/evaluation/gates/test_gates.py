"""What a gate publishes, holds and quarantines, and what people can do about it."""

import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest

import ebbline
from ebbline.alerting.incidents import responses, silences
from ebbline.common.errors import EbblineError
from ebbline.evaluation.gates import publications
from ebbline.evaluation.model import Evaluation
from ebbline.evaluation.recording import validate_period
from tests.support.world import cli, day, noon, pushed

VALID = {"type": "valid", "column": "amount", "min": 0, "severity": "critical"}


def configure(world, consumers=None, checks=None, **settings):
    dataset = {"file": "history.parquet", "time": "at", "consumers": consumers or ["default"], **settings}
    world.configure({"orders": dataset | {"checks": checks or {"amount": dict(VALID)}}})


def offer(world, snapshot, amounts, on=0, consumer="default"):
    return world.gate(
        snapshot,
        consumer,
        file=world.write("candidate.parquet", at=[noon(on)] * len(amounts), amount=amounts),
        period=str(day(on)),
    )


def is_held_as_failing(decision):
    """A gate also holds on `unknown`, which would not show that it saw the fault."""
    return (decision.decision, decision.quality) == ("hold", "failing")


def published(world, consumer="default"):
    return publications.read_publication(world.context, "orders", consumer, world.now)


@pytest.mark.both_stores
def test_one_bad_candidate_holds_finance_and_warns_the_dashboard(world):
    configure(
        world, ["finance", "dashboard"], {"amount": VALID | {"severity": {"finance": "critical", "dashboard": "warn"}}}
    )
    world.write("bad.parquet", at=[noon()], amount=[-1])
    flags = f"--snapshot s1 --file bad.parquet --period {day(0)} --as-of {world.now.isoformat()} --json".split()
    finance, dashboard = (cli("gate", "orders", "--consumer", name, *flags) for name in ("finance", "dashboard"))
    assert (finance.code, finance.json["decision"], finance.json["published_snapshot"]) == (2, "hold", None)
    assert finance.json["quality"] == "failing"
    assert (dashboard.code, dashboard.json["quality"], dashboard.json["published_snapshot"]) == (0, "warning", "s1")
    assert "s1 is held from finance" in world.receiver.bodies("/pager")[0]["data"]["facts"]["Held"]


def test_other_bytes_under_one_id_and_an_older_snapshot_are_refused(world):
    configure(world)
    offer(world, "s1", [1])
    offer(world, "s2", [2])
    assert offer(world, "s2", [2]).published
    for arguments, cause in ((("s2", [3]), "other contents"), (("s1", [1]), "older"), (("s0", [1], -1), "older")):
        with pytest.raises(EbblineError, match=cause):
            offer(world, *arguments)
    assert published(world).snapshot == "s2"
    assert cli("rollback", "orders", "--reason", "Wrong rates.").code == 0
    assert published(world).snapshot == "s1"
    assert cli("rollback", "orders", "--reason", "Again.").code == 1


def test_what_was_checked_is_what_is_read_even_after_the_file_is_overwritten(world):
    configure(world)
    offer(world, "s1", [1])
    offer(world, "s2", [-1])
    found = cli("published", "orders", "--json").json
    assert pl.read_parquet(found["location"])["amount"].to_list() == [1]
    assert (found["quality"], found["held_snapshot"], found["intact"]) == ("good", "s2", True)
    Path(found["location"]).write_bytes(b"tampered")
    assert cli("published", "orders").code == 1


def test_the_last_good_snapshot_ages_until_a_new_valid_one_is_published(world):
    configure(world, {"default": {"max_age": "30h", "fallback": "Use yesterday's."}})
    offer(world, "s1", [1])
    world.later("1d")
    offer(world, "s2", [-1], on=1)
    assert (published(world).age_seconds, published(world).stale) == (42 * 3600, True)
    assert [incident.check for incident in world.incidents()] == ["amount", "published_to_default"]
    assert "Fallback: Use yesterday's." in world.receiver.bodies()[0]["data"]["facts"]["Held"]
    world.write("history.parquet", at=[noon(1)], amount=[1])
    world.run()
    assert len(world.incidents(resolved_too=False)) == 2
    offer(world, "s3", [1], on=1)
    assert [incident.closed_as for incident in world.incidents()] == ["recovered"] * 2


def test_silences_acknowledgements_and_verdicts_open_no_gate_but_an_override_does(world):
    configure(world)
    offer(world, "s1", [-1])
    silences.add(world.context, [{}], world.now, world.now + timedelta(days=1), "ops", "Known.")
    responses.acknowledge(world.context, [1], "ops")
    world.verdict(1, "false-alarm")
    assert is_held_as_failing(offer(world, "s1", [-1]))
    assert cli("override", "orders", "--snapshot", "s1").code == 64
    assert (
        cli("override", "orders", "--snapshot", "s1", "--reason", "Audited by hand.", "--author", "controller").code
        == 0
    )
    assert (published(world).snapshot, published(world).quality) == ("s1", "overridden")
    assert (
        cli("explain", "gate-3", "--json").json.items()
        >= {"author": "controller", "reason": "Audited by hand.", "replayed_decision": "hold"}.items()
    )
    assert is_held_as_failing(offer(world, "s2", [-2]))


@pytest.mark.parametrize(
    ("response", "decision", "quality", "reads"),
    [
        ("block", "hold", "failing", "s2"),
        ("warn", "publish", "failing", "s3"),
        ("provisional", "publish", "provisional", "s3"),
        ("restore", "hold", "failing", "s1"),
    ],
)
def test_each_consumer_chooses_its_response(world, response, decision, quality, reads):
    configure(world, {"default": {"on_failure": response}})
    offer(world, "s1", [1], on=-1)
    offer(world, "s2", [1])
    bad = offer(world, "s3", [-1])
    assert (bad.decision, bad.quality, bad.published_snapshot) == (decision, quality, reads)
    assert ((revised := offer(world, "s4", [1])).published_snapshot, revised.quality) == ("s4", "good")


def test_a_missing_result_holds(world):
    configure(world, {"default": {"on_failure": "quarantine"}})
    Path("broken.parquet").write_text("not parquet")
    for file in (world.write("no_amount.parquet", at=[noon()]), Path("broken.parquet")):
        held = world.gate(file.stem, file=file)
        assert (held.decision, held.quality) == ("hold", "unknown")


def test_quarantine_accounts_for_every_row_and_shows_its_bias(world):
    limits = {"value": "amount", "by": "country"}
    consumers = {
        "lab": {"on_failure": "quarantine", "quarantine": limits},
        "finance": {"on_failure": "quarantine", "quarantine": limits | {"max_value": "1%"}},
    }
    configure(world, consumers, {"amount": VALID | {"max": 1000}})
    frame = pl.DataFrame(
        {"at": noon(), "amount": [1950] * 1000 + [450] * 99_000, "country": ["FR"] * 2000 + ["DE"] * 98_000}
    )
    with ebbline.Monitor(clock=lambda: world.now) as monitor:
        lab, finance = (
            monitor.gate("orders", consumer=name, snapshot="s1", frame=frame, period=day(0)) for name in consumers
        )
        assert (monitor.published("orders", consumer="lab").completeness, finance.decision) == (0.99, "hold")
    figures = lab.quarantine
    assert [round(figures[key], 3) for key in ("row_share", "value_share", "mean_bias")] == [0.01, 0.042, -0.032]
    assert [(entry["is"], entry["row_share"]) for entry in figures["by"]["country"]] == [("FR", 0.5)]
    (listed,) = cli("quarantine", "list", "--json").json
    assert pl.concat([pl.read_parquet(listed["location"]), pl.read_parquet(lab.location)]).equals(frame)


def test_quarantined_rows_are_replayed_or_discarded_before_their_deadline(world):
    consumers = {
        "default": {
            "on_failure": "quarantine",
            "max_age": "30d",
            "quarantine": {"max_rows": "90%", "review_within": "1d"},
        }
    }
    configure(world, consumers)
    Path("c.csv").write_text("at,amount\n" + "".join(f"{noon()},{amount}\n" for amount in (1, -1, -2, -50)))
    world.gate("s1", file=Path("c.csv"))
    world.later("25h")
    assert {result.check: result.state for result in world.run()}["quarantine_for_default"] == "fail"
    configure(world, consumers, {"amount": VALID | {"min": -10}})
    assert cli("quarantine", "replay", 1, "--output", "again.parquet", "--json").json == {
        "replayed": 2,
        "still_quarantined": 1,
    }
    assert pl.read_parquet("again.parquet")["amount"].to_list() == [-1, -2]
    assert cli("quarantine", "discard", 2, "--reason", "A test order.", "--json").json == {"discarded": 1}
    assert {result.check: result.state for result in world.run()}["quarantine_for_default"] == "pass"


def test_rows_that_a_warning_quarantined_are_not_replayed_while_they_still_fail(world):
    consumers = {"default": {"on_failure": "quarantine", "quarantine": {"max_rows": "90%"}}}
    configure(world, consumers, {"amount": VALID | {"severity": "warn"}})
    assert offer(world, "s1", [1, -1, -50]).quarantine["rows"] == 2
    configure(world, consumers, {"amount": VALID | {"severity": "warn", "min": -10}})
    replayed = cli("quarantine", "replay", 1, "--output", "again.parquet", "--json").json
    assert replayed == {"replayed": 1, "still_quarantined": 1}
    assert pl.read_parquet("again.parquet")["amount"].to_list() == [-1]


def test_a_table_is_gated_in_its_source_and_the_decision_says_that_it_can_change(world):
    with closing(sqlite3.connect("w.db")) as db:
        db.executescript(
            "CREATE TABLE orders (amount INTEGER); "
            "CREATE TABLE staged AS SELECT * FROM orders; INSERT INTO staged VALUES (1), (-1)"
        )
        dataset = {
            "source": "w",
            "table": "orders",
            "checks": {"amount": dict(VALID)},
            "consumers": {"default": {"on_failure": "quarantine", "quarantine": {"max_rows": 1}}},
        }
        world.configure({"orders": dataset}, sources={"w": {"url": "sqlite:///w.db"}})
        decided = world.gate("s1", table="staged")
        assert "can change" in decided.notes[0]
        assert db.execute(decided.location.removeprefix("query:")).fetchall() == [(1,)]
        db.executescript("UPDATE staged SET amount = 5 WHERE amount = 1")
    with pytest.raises(EbblineError, match="other contents"):
        world.gate("s1", table="staged")


def test_a_held_candidate_is_not_learned_and_only_a_person_moves_the_level(world):
    world.write_counts("history.parquet", [100] * 28, last=-1)
    configure(world, ["finance", "dashboard"], {"rows": {"type": "volume", "severity": {"finance": "critical"}}})
    for on in range(10):
        assert offer(world, f"s{on}", [1] * 300, on, "dashboard").published
        held = offer(world, f"s{on}", [1] * 300, on, "finance")
        assert (held.decision, held.quality, held.results[0].details["history"]) == ("hold", "failing", 28)
        world.later("1d")
    world.verdict(next(incident.id for incident in world.incidents() if incident.consumer == "finance"), "new-normal")
    assert offer(world, "s10", [1] * 300, 10, "finance").published


def test_a_baseline_that_moved_by_itself_opens_no_gate(world):
    world.write_counts("history.parquet", [100] * 28)
    configure(world, checks={"rows": {"type": "volume", "severity": "critical"}})
    assert world.gate("s0").published
    world.write_counts("history.parquet", [100] * 28 + [170] * 12, last=12)
    world.later("12d")
    assert world.run()[0].state == "pass"
    assert is_held_as_failing(world.gate("s1"))


def test_explain_replays_a_decision_under_the_rules_of_its_time(world):
    configure(world)
    held = offer(world, "s1", [-1])
    assert is_held_as_failing(held)
    configure(world, checks={"amount": VALID | {"allow": 5}})
    assert offer(world, "s1", [-1]).published
    replayed = cli("explain", held.id, "--json").json
    assert (replayed["replayed_decision"], replayed["rules"]["amount"]["version"]) == ("hold", 1)
    assert "Replayed under the rule versions of that time: hold" in cli("explain", held.id).out


def test_an_objective_counts_absent_late_and_failing_periods_as_bad(world):
    objective = {"target": "99%", "within": "30m", "window": "1000h"}
    world.configure(
        {"orders": pushed(period="hour", history="1h", revisit=0, consumers={"default": {"objective": objective}})}
    )
    with world.store.write() as db:  # the first 997 hours, of which 12 were never validated
        dataset = world.context.config.datasets["orders"]
        for back in (*range(100), *range(112, 997)):
            period = dataset.newest_period(world.now) - back
            judged = Evaluation("orders", dataset, dataset.closes(period) + timedelta(minutes=30), period, ())
            validate_period(db, judged, "default", period, good=True, spoilt=False)
    for wait, value in (("91m", 100), ("30m", 0), ("1h", None)):
        world.later(wait)
        world.push("orders", *[value] * (value is not None))
        world.run()
    world.later("30m")
    (row,) = cli("report", "slo", "--as-of", world.now.isoformat(), "--json").json["objectives"]
    figures = {"expected": 1000, "attained": 0.985, "bad": 15, "budget": 10, "burn": 1.5, "state": "missed"}
    assert row.items() >= figures.items()
