"""The alert is the unit of the pages, and every answer is safe to repeat."""

import pytest

from tests.app.test_web import PAGES
from tests.support.servers import free_port
from tests.support.world import cli, day, pushed

LIMIT = {"type": "metric", "min": 1, "severity": "critical"}
NAGGING = {"remind_every": "1h", "escalate": {"after": "30m", "to": ["boss"]}}
PEOPLE = {"tokens": {name: {"token": f"{name}-token", "rights": "respond"} for name in ("first", "second")}}


def family(world, **sections):
    """A parent with two checks and two consumers, and a child."""
    parent = pushed(checks={"rows": dict(LIMIT), "total": dict(LIMIT)}, consumers=["finance", "fraud"])
    world.configure({"orders": parent, "mart": pushed(upstream="orders")}, NAGGING, **sections)


def fail(world, parent=0, child=0):
    for check in ("rows", "total"):
        world.push("orders", parent, check=check)
    world.push("mart", child)
    world.run()


def sign_in(browser, token, path, name=""):
    browser.driver.delete_all_cookies()
    browser.open(path)
    browser.type("name", name)
    browser.submit("token", token)


def timeline(number, kind):
    return [event for event in cli("explain", number, "--json").json["timeline"] if event["kind"] == kind]


@pytest.mark.both_stores
def test_an_alerts_link_opens_all_of_it_and_one_click_stops_reminders_and_escalation(world, browser):
    family(world, public_url=browser.base)
    fail(world)
    (alert,) = world.receiver.bodies()
    browser.open(alert["data"]["url"].removeprefix(browser.base))
    for part in ("rows: The value is 0", "total", "for finance", "for fraud", "mart.rows", str(day(0)), "Next: Repair"):
        assert part in browser.text
    browser.press("Acknowledge")
    assert {each.status for each in world.incidents()} == {"acknowledged"}
    world.later("2h")
    world.tick()
    assert (world.told(), world.told("/boss")) == (["opened", "acknowledged"], [])
    browser.press("Real")
    assert [each.verdict for each in world.incidents()] == ["real"] * 5


def test_one_part_can_be_answered_by_choice(world, browser):
    family(world)
    fail(world)
    browser.open("/incidents/1")
    browser.press("This part alone", 2)
    browser.press("Acknowledge")
    browser.press("False alarm")
    assert sorted((each.status, each.verdict or "") for each in world.incidents())[:2] == [
        ("acknowledged", "false-alarm"),
        ("open", ""),
    ]
    browser.press("See the whole alert.")
    assert "partly acknowledged by" in browser.text


def test_a_part_that_came_after_the_page_was_read_is_not_answered_unseen(world, browser):
    family(world)
    world.push("orders", 0, check="rows")
    world.push("orders", 5, check="total")
    world.push("mart", 100)
    world.run()
    browser.open("/incidents/1")
    fail(world)
    browser.press("Acknowledge")
    assert {each.check for each in world.incidents() if each.status == "acknowledged"} == {"rows"}
    assert [each.status for each in world.incidents() if each.dataset == "mart"] == ["open"]


def test_a_child_that_outlasts_its_acknowledged_cause_pages_and_escalates(world, browser):
    family(world)
    fail(world)
    browser.open("/")
    browser.press("Acknowledge")
    world.later("1m")
    fail(world, parent=5)
    world.later("31m")
    world.tick()
    assert world.receiver.events("/boss") == [("alert.opened", "mart")]


def test_the_lists_have_one_card_for_each_cause(world, browser):
    family(world)
    fail(world)
    for page in ("/", "/verdicts"):
        browser.open(page)
        (card,) = browser.texts("article")
        assert all(part in card for part in ("orders: rows, total", "finance, fraud", "mart.rows"))


def test_another_owners_check_is_shown_and_left_to_them(world, browser):
    checks = {"rows": dict(LIMIT), "total": LIMIT | {"owner": "other"}}
    world.configure({"orders": pushed(checks=checks)}, owners={"other": {"critical": ["boss"]}})
    world.run()
    browser.open("/incidents/1")
    browser.press("Acknowledge")
    assert "answered by other" in browser.text
    assert [each.status for each in world.incidents()] == ["acknowledged", "open"]
    browser.open("/")
    assert browser.texts("article button") == ["Acknowledged for team", "Acknowledge for other"]


def test_a_digest_leads_to_its_own_incidents(world, browser):
    world.configure(
        {name: pushed("warn") for name in "ab"} | {"c": pushed()}, {"digest_every": "1h"}, public_url=browser.base
    )
    world.run()
    world.later("1h")
    world.settle()
    browser.open(world.receiver.bodies("/chat")[0]["data"]["url"].removeprefix(browser.base))
    assert sorted(browser.texts("td a")) == ["a.rows", "b.rows"]


def test_an_outage_says_what_its_alert_says_and_its_child_names_it(world, browser):
    rows = {"rows": {"type": "volume", "min": 1, "severity": "critical"}}
    orders = {"source": "db", "table": "orders", "time": "at", "checks": rows, "consumers": ["finance"]}
    world.configure(
        {"orders": orders, "mart": pushed(upstream="orders")},
        sources={"db": {"url": f"postgresql://nobody@127.0.0.1:{free_port()}/db"}},
    )
    world.run()
    (alert,), (outage, child) = world.receiver.bodies(), sorted(world.incidents(), key=lambda each: each.cause or 0)
    browser.open(f"/incidents/{outage.id}")
    for heading in ("Unchecked", "Affects", "To do", "Why it matters"):
        assert alert["data"]["facts"][heading].replace("`", "") in browser.text
    browser.open(f"/incidents/{child.id}")
    assert "Yes: an outage of the source db" in browser.text


def test_the_child_of_a_silenced_cause_says_so(world, browser):
    family(world)
    assert cli("silence", "orders", "--from", world.now.isoformat(), "--for", "1d", "--reason", "Work.").code == 0
    fail(world)
    (alert,) = world.receiver.bodies()
    assert "silenced" in alert["data"]["facts"]["Trouble upstream?"]
    browser.open(f"/incidents/{alert['data']['incidents'][0]['id']}")
    assert ("is silenced" in browser.text, "No upstream incident explains it" in browser.text) == (True, False)


@pytest.mark.both_stores
def test_a_silence_takes_any_length_states_its_reach_and_ends_where_it_was_set(world, browser):
    family(world)
    fail(world)
    browser.open("/incidents/1")
    assert "in later incidents too" in browser.text
    browser.type("length", "95m")
    browser.submit("reason", "Reloading.")
    world.settle()
    assert "silenced" in browser.texts(".tag")
    assert browser.text.count("until 2025-06-11 07:35 UTC") == 3  # by the title, beside the form, and in the timeline
    assert {each.notice for each in world.incidents()} == {"silenced"}
    browser.open("/")
    assert len(browser.all("article")) == 1
    browser.open("/incidents/1")
    browser.press("End now")
    browser.press("Ended")
    world.settle()
    assert (browser.text.count("Ended the silence by"), world.told()) == (1, ["opened", "raised"])
    assert {each.notice for each in world.incidents()} == {"routed", "folded"}


def test_a_slow_double_click_is_one_action_and_keeps_its_place(world, browser, client):
    world.configure({f"d{n:02}": pushed() for n in range(12)})
    world.run()
    browser.open("/verdicts")
    spot = browser.scroll_to(browser.control("Real", 7))
    for _ in range(2):
        browser.click_at(*spot)
        assert browser.centre_of(browser.control("Real", 7)) == pytest.approx(spot, abs=1)
    assert (sum(bool(each.verdict) for each in world.incidents()), len(timeline(5, "verdict"))) == (1, 1)

    client.get("/")
    for path, form in (
        ("/incidents/1/silence", {"length": "1h", "reason": "Work."}),
        ("/misses", {"dataset": "d00", "note": "Late."}),
    ):
        for _ in range(2):
            world.later("1s")
            assert client.post(path, data=form | {"csrf": client.cookies["ebbline_csrf"]}).status_code == 303
    for _ in range(2):
        cli("ack", 2, "--note", "Looking.")
        cli("verdict", 3, "real", "--note", "Confirmed.")
    assert (
        len(client.get("/api/v1/silences").json()) == len(client.get("/api/v1/reports/coverage").json()["misses"]) == 1
    )
    kinds = ((1, "silenced"), (2, "acknowledged"), (2, "note"), (3, "verdict"))
    assert [len(timeline(*each)) for each in kinds] == [1, 1, 0, 1]


def test_the_first_acknowledgement_stands_and_the_second_is_told(world, browser, client):
    family(world, access=PEOPLE)
    fail(world)
    sign_in(browser, "second-token", "/incidents/1")
    for number in range(1, 6):
        client.post(f"/api/v1/incidents/{number}/ack", headers={"authorization": "Bearer first-token"})
    browser.press("Acknowledge")
    assert browser.texts("form [role=status]") == ["first had already acknowledged it, and that stands."]
    assert {each.acknowledged_by for each in world.incidents()} == {"first"}
    assert "already acknowledged by first" in cli("ack", 1, "--author", "third").out


def test_a_wrong_entry_is_said_beside_its_form_and_what_was_typed_stays(world, browser):
    family(world)
    fail(world)
    browser.open("/incidents/1")
    browser.submit("reason", "   ")
    assert browser.texts("#silence [role=alert]") == ["A silence needs a reason."]
    browser.type("length", "a while")
    browser.submit("reason", "Reloading <b>.")
    assert "not a duration" in browser.texts("#silence [role=alert]")[0]
    assert browser.field("reason").get_attribute("value") == "Reloading <b>."
    browser.open("/dataset?name=orders")
    browser.submit("note", "  ")
    assert browser.texts("#miss [role=alert]") == ["Say what was wrong, and when."]
    browser.submit("note", "Refunds were doubled.")
    assert len(cli("report", "coverage", "--json").json["misses"]) == 1
    browser.press("Withdraw")
    assert cli("report", "coverage", "--json").json["misses"] == []
    for address in ("/incident/1", "/incidents/1)", "/reports/nose"):
        browser.open(address)
        assert ("There is no page at this address" in browser.text, bool(browser.all("nav"))) == (True, True)


def test_an_action_after_the_session_ended_says_that_it_was_not_recorded(world, browser):
    family(world, access=PEOPLE)
    fail(world)
    sign_in(browser, "first-token", "/incidents/1")
    browser.driver.delete_cookie("ebbline_session")
    browser.submit("reason", "Reloading.")
    assert "was not recorded" in browser.text
    browser.submit("token", "first-token")
    assert "was not recorded" in browser.texts("#silence [role=alert]")[0]
    browser.press("Silence")
    assert [event["author"] for event in timeline(1, "silenced")] == ["first"]


def test_a_name_given_with_the_shared_token_is_told_apart_from_a_named_token(world, browser, monkeypatch):
    monkeypatch.setenv("EBBLINE_API_TOKEN", "shared-token")
    family(world, access=PEOPLE)
    fail(world)
    sign_in(browser, "shared-token", "/", name="First")
    browser.press("Acknowledge")
    assert "acknowledged by First (shared token)" in browser.text


def test_a_dead_delivery_comes_first_on_every_page_with_how_to_resend(world, client):
    world.configure({"a": pushed("warn"), "orders": pushed()})
    world.receiver.fault = lambda call: (410 if call.path == "/pager" else 503, "no", {})
    for name in ("a", "orders"):
        world.judge(name)
    for page in (*PAGES, "/incidents/1", "/nowhere"):
        text = client.get(page).text
        assert 0 < text.find("ebbline channel retry pager") < text.find("to chat not delivered yet"), page


def test_slack_and_pagerduty_follow_a_new_normal_and_its_undo(world, browser):
    url = world.receiver.url
    channels = {
        "slack": {"type": "slack", "token": "xoxb-token", "channel": "C1", "base_url": f"{url}/slack"},
        "duty": {"type": "pagerduty", "routing_key": "k" * 32, "base_url": url},
    }
    orders = pushed(checks={"rows": {"type": "volume", "severity": "critical"}}, consumers=["finance", "fraud"])
    world.configure({"orders": orders}, {"critical": list(channels)}, channels=channels)
    world.push("orders", *[1000] * 35, 400)
    world.run()
    browser.open("/incidents/1")
    for button in ("New normal", "Undo"):
        browser.press(button)
        world.settle()
    events = [(body["event_action"], body["dedup_key"]) for body in world.receiver.bodies("/v2")]
    first, second = events[0][1], events[-1][1]
    assert (events, first != second) == ([("trigger", first), ("resolve", first), ("trigger", second)], True)
    posts = world.receiver.bodies("/slack/chat.postMessage")
    assert [(post["text"].split()[0], "thread_ts" in post) for post in posts] == [
        ("[CRITICAL]", False),
        ("[RESOLVED]", True),
        ("[CRITICAL]", False),
    ]
    assert "accepted as the new normal" in posts[1]["text"]
    edited = world.receiver.bodies("/slack/chat.update")[-1]
    assert "new-normal" not in str(edited["blocks"][:-1])
    assert edited["text"].startswith("[REOPENED] orders: rows is no longer accepted")
    world.next_day(orders=1000)
    browser.press("Real")
    world.settle()
    assert [edit["text"].split()[0] for edit in world.receiver.bodies("/slack/chat.update")[-2:]] == ["[RESOLVED]"] * 2
