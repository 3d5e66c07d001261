"""The main flows as a team deploys them: PostgreSQL, Redis, a worker for each queue, and a TLS proxy with a prefix."""

import json
from datetime import timedelta
from urllib.parse import urlencode

import pytest
from slack_sdk.signature import SignatureVerifier

from ebbline.store.context import wall_clock
from tests.app.test_web import PAGES
from tests.channels.test_channels import channels
from tests.service.test_processes import HTTP, healthy
from tests.support.browser import Browser
from tests.support.proxy import tls_proxy
from tests.support.receivers import mail_server
from tests.support.servers import eventually, free_port, require
from tests.support.web import Page
from tests.support.world import cli, pushed

on_postgres = pytest.mark.parametrize("world", ["postgres"], indirect=True)


def deploy(world, monkeypatch, port):
    """Start the service's four processes, and return the scheduler."""
    monkeypatch.setenv("EBBLINE_BROKER_URL", require("redis"))
    for queue in ("evaluate", "deliver"):
        world.spawn("worker", "--queue", queue, "--concurrency", 1)
    world.spawn("serve", "--port", port)
    scheduler = world.spawn("scheduler")
    eventually(lambda: healthy(port))
    return scheduler


def heard(world, inbox):
    """What each of the four channels has been told, in a word for each message."""
    cards = (body["attachments"][0]["content"]["body"][0]["inlines"][0] for body in world.receiver.bodies("/teams"))
    return {
        "slack": [post["text"].split()[0] for post in world.receiver.bodies("/slack/chat.postMessage")],
        "duty": [body["event_action"] for body in world.receiver.bodies("/v2")],
        "teams": [title["text"].split()[0] for title in cards],
        "mail": [message["Subject"].split()[0] for message in inbox],
    }


def click_in_slack(world, port, action):
    buttons = world.receiver.bodies("/slack/chat.postMessage")[0]["blocks"][-1]["elements"]
    click = {"type": "block_actions", "user": {"id": "U1"}, "actions": [b for b in buttons if b["action_id"] == action]}
    body, stamp = urlencode({"payload": json.dumps(click)}), str(int(wall_clock().timestamp()))
    signature = SignatureVerifier("signing-secret").generate_signature(timestamp=stamp, body=body)
    headers = {"x-slack-request-timestamp": stamp, "x-slack-signature": signature}
    return HTTP.post(f"http://127.0.0.1:{port}/slack/actions", content=body, headers=headers)


def told(*titles, duty):
    return {name: list(titles) for name in ("slack", "teams", "mail")} | {"duty": duty.split()}


@on_postgres
@pytest.mark.slow
def test_an_alert_is_answered_behind_a_proxy_and_every_channel_follows(world, chromium, monkeypatch):
    monkeypatch.setenv("EBBLINE_API_TOKEN", "shared-token")
    with (
        tls_proxy(world.folder, port := free_port(), "/tools/ebbline") as (address, strays),
        mail_server() as (mail, inbox),
    ):
        routes = {name: channels(world)[name] for name in ("slack", "duty", "teams")} | {"mail": mail}
        routes["slack"] |= {"signing_secret": "signing-secret"}
        datasets = {"orders": pushed(consumers=["finance", "fraud"])}
        world.configure(
            datasets, {"critical": list(routes)}, channels=routes, public_url=address, service={"tick": "200ms"}
        )
        world.now = wall_clock()
        world.push("orders", 0)
        deploy(world, monkeypatch, port)
        eventually(lambda: heard(world, inbox) == told("[CRITICAL]", duty="trigger"))

        browser = Browser(chromium, address)
        browser.open(inbox[0].get_content().split()[-1].removeprefix(address))
        browser.submit("token", "shared-token")
        cookie = chromium.get_cookie("ebbline_session")
        assert (cookie["secure"], cookie["httpOnly"], cookie["sameSite"]) == (True, True, "Lax")
        assert "shared-token" not in cookie["value"]

        browser.submit("reason", "Reloading.")
        browser.press("End now")
        eventually(lambda: heard(world, inbox) == told("[CRITICAL]", "[CRITICAL]", duty="trigger trigger"))
        assert click_in_slack(world, port, "ack").is_success
        eventually(lambda: {each.acknowledged_by for each in world.incidents()} == {"slack:U1"})
        browser.press("Acknowledge")
        eventually(lambda: heard(world, inbox)["duty"].count("acknowledge") == 2)  # It has an alert for each page.
        eventually(lambda: "*Acknowledged by*" in str(world.receiver.bodies("/slack/chat.update")))
        for button in ("Real", "History", "orders", "Reports", "orders.rows"):
            browser.press(button)
        assert [(each.verdict, each.status) for each in world.incidents()] == [("real", "acknowledged")] * 2

        world.now = wall_clock()
        world.push("orders", 100)
        duty = "trigger trigger acknowledge acknowledge resolve resolve"
        eventually(lambda: heard(world, inbox) == told("[CRITICAL]", "[CRITICAL]", "[RESOLVED]", duty=duty))
        for page in (*PAGES, "/incidents/1", "/nowhere"):
            browser.open(page)
            links = chromium.execute_script(
                "return [...document.links].map((a) => a.href).concat([...document.forms].map((f) => f.action))"
            )
            assert all(link.startswith(f"{address}/") for link in links), page
        browser.press("Sign out")
        assert (chromium.current_url, strays) == (f"{address}/signin", [])
        signed_out = HTTP.get(f"http://127.0.0.1:{port}/", headers={"cookie": f"ebbline_session={cookie['value']}"})
        assert signed_out.status_code == 303


@on_postgres
@pytest.mark.slow
def test_late_rows_after_a_new_normal_and_the_banners_of_a_service_in_trouble(world, warehouse, monkeypatch):
    # The day is taken from a zone in which it is about noon, so that no period closes during the test.
    hours = 12 - (now := wall_clock()).hour
    today = (now + timedelta(hours=hours)).date()

    def load(rows, first, last):
        days = f"generate_series(DATE '{today}' - {first}, DATE '{today}' - {last}, INTERVAL '1 day') day"
        warehouse.sql(f"INSERT INTO shop.orders SELECT day + INTERVAL '9 hour' FROM {days}, generate_series(1, {rows})")

    warehouse.sql("CREATE TABLE shop.orders (at TIMESTAMP)")
    load(1000, 42, 2)
    load(3000, 1, 1)
    checks = {"rows": {"type": "volume", "severity": "critical"}}
    orders = {
        "source": "warehouse",
        "table": "shop.orders",
        "time": "at",
        "timezone": f"Etc/GMT{-hours:+}",
        "checks": checks,
    }
    # Around the turn of the year, such a day only warns.
    warehouse.configure({"orders": orders}, team={"warn": ["pager"]}, service={"tick": "200ms"})
    scheduler = deploy(world, monkeypatch, port := free_port())
    base = f"http://127.0.0.1:{port}"
    eventually(lambda: world.told() == ["opened"])

    world.receiver.fault = lambda call: (410, "gone", {})
    assert HTTP.post(f"{base}/api/v1/incidents/1/verdict", json={"verdict": "new-normal"}).is_success
    eventually(lambda: "1 message to pager failed for good" in Page(HTTP, base).text("[role=alert]"))
    world.receiver.fault = lambda call: None
    cli("channel", "retry", "pager")
    eventually(lambda: world.told() == ["opened", "resolved"] and not Page(HTTP, base).texts("[role=alert]"))

    load(60, 1, 1)
    (result,) = cli("run", "--json").json["results"]
    assert (result["value"], result["state"]) == (3060, "pass")
    alert = Page(HTTP, f"{base}/incidents/1")
    assert "accepted as the new normal" in alert.text(".standing")
    assert ": 3,060 · pass" in alert.readouts()[-1]
    assert (len(world.incidents()), world.told()) == (1, ["opened", "resolved"])

    (world.folder / "ebbline.yml").write_text("datasets: [")
    eventually(lambda: "The config was refused" in Page(HTTP, f"{base}/datasets").text("[role=alert]"))
    scheduler.terminate()
    eventually(lambda: "no scheduler is ticking" in Page(HTTP, f"{base}/verdicts").text("[role=alert]"))


def test_a_proxy_may_also_leave_the_prefix_on(world, client):
    world.configure({"a": pushed(), "b": pushed()}, public_url="https://tools.example/data/")
    world.run()
    pages = ("/data", "/data/datasets", "/datasets", "/data/static/style.css", "/data/incidents/1")
    assert {client.get(page).status_code for page in pages} == {200}
    onward = client.get("/data/api/v1/incidents?limit=1").links["next"]["url"]
    assert (onward.startswith("/data/api/v1/"), len(client.get(onward).json())) == (True, 1)
    assert client.get("/data/api/v1/incidents/9").json()["detail"].startswith("no incident 9")
