import csv
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from ebbline.service.scheduler import Scheduler
from tests.support.golden import assert_golden
from tests.support.servers import free_port
from tests.support.web import Page, serving
from tests.support.world import cli, pushed

DIPS = {
    8400: "false-alarm",
    8100: "false-alarm",
    5000: "real",
    7900: "false-alarm",
    4000: "false-alarm",
    12_000: "expected",
    3000: None,
}


def check(**changes):
    return {
        "orders": pushed(checks={"rows": {"type": "volume", "severity": "critical", "min_effect": "10%", **changes}})
    }


def report(world, name, *flags):
    return cli("report", name, "--as-of", world.now.isoformat(), *flags)


def text_before(marker, outcome):
    return " ".join(outcome.out.split()).partition(marker)[0].strip()


@pytest.fixture
def judged(world):
    world.configure(check())
    world.push("orders", *[10_000] * 35)
    world.run()
    for value, verdict in DIPS.items():
        world.later("3d")
        world.push("orders", 10_000, 10_000, value)
        world.run()
        world.verdict(world.incidents()[-1].id, verdict)
    return world


def test_precision_counts_only_verdicts_and_the_advice_is_replayed_against_them(judged):
    noise = report(judged, "noise", "--json").json
    (row,) = noise["checks"]
    counts = {"incidents": 7, "verdicts": 6, "real": 1, "false_alarm": 4, "expected": 1, "flaps": 6}
    assert {key: row[key] for key in counts} == counts
    precision = row["precision"], row["precision_low"], row["precision_high"]
    assert precision == pytest.approx((1 / 6, 0.0301, 0.5635), abs=1e-4)
    assert noise["owners"][0]["precision"] == noise["versions"][0]["precision"] == row["precision"]
    (advice,) = noise["recommendations"]
    assert (advice["dropped"], advice["kept"], advice["real"]) == (3, 1, 1)
    assert_golden(__file__, "advice", advice["summary"])
    budget = report(judged, "budget", "--json").json
    assert (
        budget["observed_false_pages_per_week"],
        budget["pages_without_verdict"],
        budget["recommendations"][0]["pages_dropped"],
    ) == (4 * 7 / 22, 1, 3)

    original = Path("ebbline.yml").read_text()
    for effect, dropped, kept in ((advice["change"].split()[1], 3, 1), ("65%", 4, 0), ("5%", 0, 1)):
        Path("edited.yml").write_text(original.replace("10%", effect))
        (previewed,) = cli("preview", "edited.yml", "--json").json["checks"]
        assert (previewed["dropped"], previewed["kept"], previewed["failing_before"]) == (dropped, kept, 7)
    assert Path("ebbline.yml").read_text() == original


def test_advice_for_a_row_check_raises_its_allowance(world):
    world.configure({"t": {"file": "t.parquet", "checks": {"c": {"type": "not_null", "column": "x"}}}})
    for nulls, verdict in ((2, "false-alarm"), (4, "false-alarm"), (300, "real")):
        for count in (nulls, 0):
            world.write("t.parquet", x=[None] * count + [1] * (1000 - count))
            world.next_day()
        world.verdict(world.incidents()[-1].id, verdict)
    assert report(world, "noise", "--json").json["recommendations"][0]["change"] == "allow: 0.4%"


def test_rules_widened_again_and_again_or_never_reviewed_are_listed(world):
    for effect in ("10%", "20%", "30%"):
        world.configure(check(min_effect=effect))
        world.next_day(orders=1)
    assert "widened 2 times" in report(world, "noise", "--json").json["review"][0]["why"]
    world.later("181d")
    assert "Overdue" in report(world, "noise", "--json").json["review"][0]["why"]


def test_coverage_names_the_blind_spots(world):
    world.write_counts("t.parquet", [2, 1, 3] * 10)
    checks = {"rows": {"type": "volume"}, "fresh": {"type": "freshness", "column": "loaded_at", "max_age": "1d"}}
    world.configure({"raw": {"file": "t.parquet", "time": "at", "checks": checks}, "mart": pushed(upstream="raw")})
    world.run()
    assert cli("missed", "mart", "--note", "Refunds were doubled in May.").code == 0
    found = report(world, "coverage", "--json").json
    raw = next(row for row in found["datasets"] if row["dataset"] == "raw")
    assert raw["lacks"] == ["completeness", "uniqueness", "validity", "reconciliation"]
    assert "a transform is wrong" in raw["cannot_see"]
    assert {row["kind"] for row in found["weak_spots"] if row["dataset"] == "raw"} == {
        "unguarded_input",
        "load_time",
        "single_maximum",
        "can_hardly_fire",
    }
    assert found["misses"][0]["note"] == "Refunds were doubled in May."


def test_exports_keep_text_as_text(world):
    world.configure({"=1+1<script>": pushed()})
    world.run()
    assert report(world, "noise", "--csv").out.splitlines()[1].startswith("'=1+1<script>,rows,team,1,0")
    assert report(world, "noise", "--html", "noise.html").code == 0
    page = Path("noise.html").read_text()
    assert "=1+1&lt;script&gt;" in page
    assert not any(outside in page for outside in ("<script", "<link", "http"))


def test_the_digest_goes_out_once_a_week(world):
    world.configure({"orders": pushed("info")}, review={"digest_to": "boss"}, service={"tick": "1d"})
    for _ in range(9):
        Scheduler().tick(world.context)
        world.settle()
        world.later("1d")
    assert [body["type"] for body in world.receiver.bodies()] == ["report.weekly"]


def test_one_event_for_two_consumers_is_one_piece_of_evidence_and_one_page(world):
    world.configure({"orders": pushed(consumers=["finance", "fraud"])})
    for value in (45, 100, 44):
        world.next_day(orders=value)
    assert cli("verdict", 1, 2, "false-alarm").code == 0
    noise = report(world, "noise", "--json").json
    assert [noise["total"][key] for key in ("verdicts", "events", "precision_high")] == [2, 1, 0.7935]
    assert noise["recommendations"] == []
    cli("verdict", 3, 4, "false-alarm")
    budget = report(world, "budget", "--json").json
    assert (budget["pages"], budget["recommendations"][0]["pages_dropped"]) == (2, 2)
    (advice,) = budget["recommendations"]
    assert (advice["change"], advice["dropped"]) == ("min: 43, warn: {min: 44}", 2)


def test_each_owner_who_is_paged_counts_against_the_budget(world):
    limit = {"type": "metric", "min": 1, "severity": "critical"}
    owners = {"team": {"critical": ["pager", "chat"]}, "other": {"critical": ["boss"]}}
    world.configure({"orders": pushed(checks={"a": limit, "b": limit | {"owner": "other"}})}, owners=owners)
    world.run()
    assert report(world, "budget", "--json").json["pages"] == 2
    world.later("60d")
    assert "Nothing was judged" in report(world, "budget").out


def test_a_preview_says_what_an_edit_would_cost(world):
    world.configure({"orders": pushed(checks={"rows": {"type": "metric", "min": 50, "severity": "critical"}})})
    for value in (40, 10, 100):
        world.next_day(orders=value)
    world.verdict(1, "real")
    edits = [
        ('"min": 50', '"min": 30'),
        ('"min": 50', '"min": 5'),
        ('"severity": "critical"', '"severity": "warn"'),
        ('"severity": "critical"', '"severity": "info"'),
        ('"critical": ["pager"], "warn": ["chat"]', ""),
    ]
    headlines = []
    for old, new in edits:
        Path("edited.yml").write_text(Path("ebbline.yml").read_text().replace(old, new))
        headlines += [f"{old} -> {new or 'nothing'}", text_before("Nothing was changed", cli("preview", "edited.yml"))]
    assert_golden(__file__, "preview_headlines", "\n".join(headlines))


def test_the_noise_report_shows_before_and_after_an_edit(judged):
    before = report(judged, "noise", "--json").json
    then = judged.now.isoformat()
    judged.configure(check(min_effect="90%"))
    judged.later("14d")
    judged.push("orders", *[10_000] * 14)
    judged.run()
    after = report(judged, "noise", "--json").json
    assert [(row["version"], row["incidents"]) for row in after["versions"]] == [(1, 7), (2, 0)]
    assert [row["incidents"] for row in after["weeks"]] == [0, 0, 1, 3, 2, 1]
    judged.next_day(orders=0)
    assert cli("report", "noise", "--as-of", then, "--json").json["total"] == before["total"]


def limited(**limits):
    return pushed(checks={"rows": {"type": "metric", "severity": "critical", **limits}})


def test_seven_false_pages_in_a_store_of_seven_days_are_seven_a_week(world):
    world.configure({"a": limited(min=1), "b": limited(min=1)}, review={"false_pages_per_week": 2})
    for today in range(7):
        world.next_day(a=today % 2, b=1 - today % 2)
        world.verdict(world.incidents()[-1].id, "false-alarm")
    assert_golden(__file__, "over_budget", text_before("Expected from", report(world, "budget")))
    (row, _) = csv.DictReader(report(world, "budget", "--csv").out.splitlines())
    assert (row["dataset"], row["observed_false_pages_per_week"], row["budget_per_week"]) == ("a", "7.0", "2.0")
    assert row["days"] == "7"


@pytest.mark.parametrize("name", ["noise", "budget", "coverage", "slo", "cost"])
def test_a_report_with_no_rows_still_has_its_header(world, name):
    world.configure({"orders": pushed()})
    text = report(world, name, "--csv").out
    assert text.startswith("dataset,")
    assert name != "budget" or next(csv.DictReader(text.splitlines()))["pages"] == "0"


@pytest.mark.parametrize("revisit", [0, 3])
def test_a_new_consumer_answers_only_for_the_periods_since_it_was_added(world, revisit):
    promise = {"objective": {"target": "99%", "within": "7h"}}
    world.configure({"orders": pushed(consumers={"finance": promise}, revisit=revisit)})
    for _ in range(19):
        world.next_day(orders=100)
    world.configure({"orders": pushed(consumers={"finance": promise, "fraud": promise}, revisit=revisit)})
    world.next_day(orders=100)
    rows = report(world, "slo", "--json").json["objectives"]
    assert [(row["state"], row["good"], row["expected"]) for row in rows] == [("met", 20, 20), ("met", 1, 1)]


def test_advice_raises_the_warning_and_the_limit_together(world):
    world.configure({"orders": limited(max=100, warn={"max": 80})})
    for value, verdict in ((85, "false-alarm"), (90, "false-alarm"), (110, "false-alarm"), (500, "real")):
        world.next_day(orders=value)
        world.verdict(world.incidents()[-1].id, verdict)
        world.next_day(orders=10)
    (advice,) = report(world, "noise", "--json").json["recommendations"]
    assert (advice["change"], advice["dropped"], advice["kept"]) == ("max: 120, warn: {max: 110}", 3, 1)


def test_noise_is_ranked_by_what_people_were_sent_not_by_consumers(world):
    world.configure({"shared": pushed(consumers=["a", "b", "c"]), "single": pushed()})
    for turn in range(4):
        world.next_day(shared=0 if turn < 2 else 100, single=0)
        world.next_day(shared=100, single=100)
    cli("verdict", *(each.id for each in world.incidents()), "false-alarm")
    ranked = report(world, "noise", "--json").json["checks"]
    assert [(row["dataset"], row["incidents"], row["events"]) for row in ranked] == [("single", 4, 4), ("shared", 6, 2)]


@pytest.mark.parametrize(
    ("rows", "said"),
    [(20_003, "twice as much"), (19_990, "twice as much"), (25_000, "2.5 times as much"), (19_000, "90% high")],
)
def test_a_doubling_is_called_twice_as_much(world, rows, said):
    world.configure(check())
    world.push("orders", *[10_000] * 35, rows)
    assert f": {said}." in world.result().message


def test_a_page_that_two_checks_sent_is_saved_by_neither_alone_and_followed_advice_is_not_denied(world):
    def configure(least):
        checks = {name: {"type": "metric", "min": least, "severity": "critical"} for name in ("rows", "total")}
        world.configure({"orders": pushed(checks=checks)})

    configure(100)
    for value in (90, 100, 90, 100):
        world.later("1d")
        for name in ("rows", "total"):
            world.push("orders", value, check=name)
        world.run()
    cli("verdict", 1, 2, 3, 4, "false-alarm")
    advice = report(world, "budget", "--json").json["recommendations"]
    assert [(row["pages_dropped"], row["pages_shared"]) for row in advice] == [(0, 2)] * 2
    configure(80)
    world.run()
    assert "No rule, as it stands, would repeat two of its false alarms." in report(world, "budget").out


def test_an_alert_that_reached_nobody_is_no_page(world):
    world.configure({"orders": pushed()})
    world.receiver.fault = lambda call: (410, "gone", {})
    world.next_day(orders=0)
    assert report(world, "budget", "--json").json["pages"] == 0
    world.receiver.fault = lambda call: None
    cli("channel", "retry", "pager")
    assert report(world, "budget", "--json").json["pages"] == 1


def test_the_coverage_page_lists_the_sources_itself_and_knows_what_watch_sees(world):
    with closing(sqlite3.connect("db.db")) as db:
        db.executescript("CREATE TABLE orders (at TEXT); CREATE TABLE forgotten (id INT)")
    orders = {"source": "db", "table": "orders", "time": "at", "checks": {"all": {"type": "watch"}}}
    down = {"url": f"postgresql://nobody@127.0.0.1:{free_port()}/db"}
    world.configure({"orders": orders}, sources={"db": {"url": "sqlite:///db.db"}, "down": down})
    cli("missed", "orders", "--note", "Refunds were doubled.")
    with serving(world) as client:
        page, served = Page(client, "/reports/coverage"), client.get("/api/v1/reports/coverage").json()
        whole = client.get("/reports/coverage?download=csv").text
    assert (page.texts("h2")[0], "forgotten" in page.text("#unwatched")) == ("Reported as missed", True)
    assert "The tables of down could not be listed" in page.text()
    printed = report(world, "coverage", "--json").json
    assert (served["unwatched"], served["datasets"]) == (printed["unwatched"], printed["datasets"])
    assert (printed["datasets"][0]["cannot_see"], "events delivered twice" in page.text()) == ([], False)

    assert all(part in whole for part in ("dataset,lacks", "Refunds were doubled.", "db,forgotten,table"))
    assert report(world, "coverage", "--csv").out.count("\n") == 2
    assert report(world, "coverage", "--csv", "--table", "unwatched").out == "source,table,kind\ndb,forgotten,table\n"
    assert "It has misses, unwatched" in report(world, "coverage", "--csv", "--table", "mises").err


def test_an_objective_is_shown_with_its_window_its_deadline_and_its_bad_periods(world):
    world.configure({"orders": pushed(consumers={"finance": {"objective": {"target": "99%", "within": "7h"}}})})
    for value in (100, 0, 100):
        world.next_day(orders=value)
    assert report(world, "slo", "--json").json["objectives"][0]["bad_periods"] == ["2025-06-12"]
    with serving(world) as client:
        row = Page(client, "/reports/slo").texts("td")
    assert (row[3], row[-1]) == ("99% within 7h of closing, over 30d", "2025-06-12")


def test_a_report_has_no_link_to_a_dataset_that_is_no_longer_watched(world):
    world.configure({"orders": pushed()})
    world.next_day(orders=0)
    world.configure({"other": pushed()})
    with serving(world) as client:
        page = Page(client, "/reports/noise")
    assert (page.texts("#checks td")[0], page.texts("td a")) == ("orders.rows (no longer watched)", [])
