"""A page says where its alert stands: open or closed, answered, silenced, and under which cause."""

import pytest

from ebbline.alerting.incidents import silences
from ebbline.common.settings.values import parse_duration
from tests.app.pages.test_alerts import fail, family
from tests.support.world import cli, day, pushed


def silence(world, length, reason="Reloading.", **scope):
    scope = scope or {"dataset": "orders"}
    end = world.now + parse_duration(length)
    return silences.add(world.context, [scope], world.now, end, "on-call", reason)[0]["id"]


def test_a_phones_first_screen_says_what_broke_whether_it_is_open_and_the_next_step(world, browser):
    def first_screen():
        browser.open("/incidents/1", width=375)
        shown = browser.all("#summary > :is(.row:first-child, .standing, .lead, .next)")
        assert max(each.rect["y"] + each.rect["height"] for each in shown) < 600
        return [" ".join(each.text.split()) for each in shown]

    world.configure({"orders": pushed()})
    world.next_day(orders=0)
    world.later("7m")
    world.ack(1)
    title, standing, broke, step = first_screen()
    assert (title, broke.startswith("The value is 0"), step.startswith("Next: Repair")) == (
        "✕ critical orders.rows",
        True,
        True,
    )
    assert standing == "Open since 2025-06-12 06:00 UTC. Acknowledged by on-call at 2025-06-12 06:07 UTC."

    world.later("1h")
    world.push("orders", 100)
    world.run()
    title, standing, broke, step = first_screen()
    assert (title, broke.startswith("The value is 0")) == ("closed, was critical orders.rows", True)
    assert standing.startswith("Closed at 2025-06-12 07:07 UTC: recovered. Acknowledged by on-call at")
    assert (standing, step) == (cli("explain", 1, "--json").json["standing"], "Next: Say whether this alert was right.")


def test_a_silence_set_on_a_page_that_has_just_closed_is_shown_and_can_be_ended(world, browser):
    world.configure({"orders": pushed()})
    world.next_day(orders=0)
    browser.open("/incidents/1")
    world.push("orders", 100)
    world.run()
    browser.type("length", "2 hours")
    browser.submit("reason", "Reloading.")
    assert "Silenced until 2025-06-12 08:00 UTC" in browser.texts(".standing")[0]
    browser.press("End now")
    assert silences.not_ended(world.context) == []


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90 Minutes", 5400), ("1 day 2 hrs", 93_600), ("1week", 604_800), ("5min", 300), ("20ms", 0.02)],
)
def test_a_duration_may_be_written_out(text, seconds):
    assert parse_duration(text).total_seconds() == seconds


def test_the_timeline_has_each_act_on_a_silence_and_names_that_silence(world, page):
    family(world)
    fail(world)
    numbers = [silence(world, "1h"), silence(world, "1h", "Backfill.")]
    world.later("5m")
    silence(world, "3h")
    for number in numbers:
        silences.end(world.context, [number], "owner")
    assert [entry.rpartition("UTC · ")[2] for entry in page("/incidents/1").texts("#timeline li")[-3:]] == [
        "on-callLengthened the silence by on-call until 2025-06-11 09:05 UTC: Reloading.",
        "ownerEnded the silence by on-call: Reloading.",
        "ownerEnded the silence by on-call: Backfill.",
    ]


def test_a_child_that_outlasts_its_cause_under_a_silence_stands_alone(world, page):
    family(world)
    fail(world)
    (child,) = (each.id for each in world.incidents() if each.dataset == "mart")
    assert "Start with its cause" in page(f"/incidents/{child}").text(".next")
    silence(world, "1d", dataset=None)
    world.settle()
    world.later("10m")
    fail(world, parent=5)
    assert "Start with its cause" not in page(f"/incidents/{child}").text(".next")
    world.later("2m")
    world.settle()
    alone = page(f"/incidents/{child}")
    assert ("Folded under" in alone.text("#summary"), alone.texts("#way .stop a strong")) == (False, ["mart"])
    assert [(each.cause, each.notice) for each in world.incidents(resolved_too=False)] == [(None, "silenced")]


@pytest.mark.both_stores
def test_a_past_alert_is_one_row_that_its_title_date_or_number_finds(world, page):
    checks = {name: {"type": "metric", "min": 1, "severity": "critical"} for name in ("rows", "total")}
    marts = {f"mart{n}": pushed(upstream="orders") for n in range(9)}
    world.configure({"orders": pushed(checks=checks), "other": pushed(), **marts})
    for orders, other in ((0, 100), (100, 100), (100, 0), (100, 100)):
        world.later("1d")
        for check in checks:
            world.push("orders", orders, check=check)
        for name in marts:
            world.push(name, orders)
        world.push("other", other)
        world.run()
    title = "orders: rows, total"
    assert page("/incidents").texts("td a") == ["other.rows", title]
    assert all(part in page("/incidents").texts("tr")[-1] for part in ("The value is 0", "9 more incidents downstream"))
    for typed in (title, "2025-06-12", "2025-06-12 06:00 UTC", "Incident 10", "%2310", "mart3"):
        assert page(f"/incidents?find={typed}").texts("td a") == [title], typed
    assert page("/search?q=Incident 10").texts("td a") == [title]
    assert page(f"/incidents?since={day(3)}&until=").texts("td a") == ["other.rows"]
    assert page(f"/incidents?since={day(2)}&until={day(2)}").texts("td a") == [title]
    assert len(page("/incidents?cause=1").texts("td a")) == 9


def test_a_runbook_has_its_code_and_its_links_and_stays_text(world, page):
    runbook = "Run `make <b>`, then see https://wiki.example/a?b=1&c=2 <script>"
    world.configure({"orders": pushed(checks={"rows": {"type": "metric", "min": 1, "runbook": runbook}})})
    world.next_day(orders=0)
    alert = page("/incidents/1")
    assert (alert.texts("#to-do code"), alert.soup.select("main script, main b:not(.legend b)")) == (["make <b>"], [])
    assert alert.soup.select_one("#to-do a")["href"] == "https://wiki.example/a?b=1&c=2"


def test_a_reader_is_told_why_there_are_no_buttons(world, client, page):
    world.configure({"orders": pushed()}, access={"tokens": {"guest": {"token": "guest-token", "rights": "read"}}})
    world.next_day(orders=0)
    client.headers["authorization"] = "Bearer guest-token"
    for address in ("/", "/verdicts", "/incidents/1"):
        assert (page(address).texts("main button"), "Your token may only read" in page(address).text()) == ([], True)
    assert client.get("/reports").headers["location"] == "/reports/noise"


def test_the_banners_name_every_dead_channel(world, page):
    hooks = {f"hook{n}": {"type": "webhook", "url": world.receiver.url} for n in range(5)}
    world.configure({"orders": pushed()}, {"critical": list(hooks)}, channels=hooks)
    world.receiver.fault = lambda call: (410, "gone", {})
    world.next_day(orders=0)
    assert all(name in page("/").text("[role=alert]") for name in hooks)
