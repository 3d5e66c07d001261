"""Each channel, through its real client, against a loopback server."""

import base64
import hmac
import json
from base64 import b64encode
from datetime import timedelta
from itertools import pairwise

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from apprise.plugins import opsgenie

from ebbline.alerting.alerts.delivery import deliver
from ebbline.alerting.incidents import responses
from ebbline.alerting.incidents.responses import VERDICTS
from ebbline.channels.webhook import sign
from ebbline.common.errors import EbblineError
from ebbline.service.config_versions import publish
from tests.support.golden import assert_golden
from tests.support.receivers import mail_server
from tests.support.servers import free_port
from tests.support.world import cli, pushed

HOSTILE = "<!channel> <script>alert(1)</script> & =1+1"


def channels(world):
    url = world.receiver.url
    return {
        "slack": {"type": "slack", "token": "xoxb-secret-token", "channel": "C1", "base_url": f"{url}/slack"},
        "incoming": {"type": "slack_webhook", "url": f"{url}/incoming/secret-path"},
        "duty": {"type": "pagerduty", "routing_key": "k" * 32, "base_url": url},
        "signed": {"type": "webhook", "url": f"{url}/signed", "secret": "whsec_" + "MDAw" * 8},
        "teams": {"type": "teams", "url": f"{url}/teams?sig=secret-signature"},
        "tail": {"type": "apprise", "url": f"{url.replace('http', 'json')}/tail/secret-path"},
    }


def through(world, *names, datasets=None, value=0, **changes):
    specs = {name: spec | changes for name, spec in channels(world).items() if name in names}
    world.configure(datasets or {"orders": pushed()}, {"critical": list(names), "warn": list(names)}, channels=specs)
    if not datasets:
        world.push("orders", value)
        world.run()


def delivery_statuses():
    return {delivery["channel"]: delivery["status"] for delivery in cli("explain", 1, "--json").json["deliveries"]}


def test_slack_keeps_one_message_and_threads_the_recovery(world):
    through(world, "slack")
    world.next_day(orders=1)
    world.next_day(orders=100)
    calls = [
        (call.path.rpartition(".")[2], call.body.get("ts") or call.body.get("thread_ts"))
        for call in world.receiver.accepted
    ]
    assert calls == [("postMessage", None), ("update", "1.0"), ("update", "1.0"), ("postMessage", "1.0")]
    first = world.receiver.accepted[0]
    assert first.headers["authorization"] == "Bearer xoxb-secret-token"
    assert [button["action_id"] for button in first.body["blocks"][-1]["elements"]] == ["ack", *VERDICTS]


def test_two_hundred_hostile_slices_make_one_message_within_every_limit(world):
    through(
        world,
        *channels(world),
        datasets={"orders": pushed(checks={f"c{n}": {"type": "metric", "min": 1, "by": "shop"} for n in range(12)})},
    )
    for check in range(12):
        for shop in range(200 if check == 0 else 3):
            world.push("orders", 0, check=f"c{check}", shop=f"{HOSTILE * 5} {shop}")
    world.run()
    assert len(world.incidents()) == 12
    assert len(world.receiver.attempts) == len(world.receiver.accepted) == 6
    for body in world.receiver.bodies("/slack") + world.receiver.bodies("/incoming"):
        assert "<!" not in json.dumps(body)
        assert "&lt;!channel&gt;" in body["text"]
        assert all(block["text"]["verbatim"] for block in body["blocks"] if block["type"] == "section")


def test_a_hundred_alerts_are_paced_and_one_refusal_stops_no_other(world):
    through(world, "slack", datasets={f"d{n:03}": pushed() for n in range(100)})
    resume = [world.now]

    def limit(call):
        assert world.now >= resume[0], "Retry-After was not honoured"
        if len(world.receiver.attempts) % 20 == 0:
            resume[0] = world.now.replace(second=world.now.second + 3)
            return 429, {"ok": False, "error": "ratelimited"}, {"Retry-After": 3}
        return (200, {"ok": False, "error": "invalid_blocks"}, {}) if "d007" in call.body["text"] else None

    world.receiver.fault = limit
    world.run()
    assert len({body["text"] for body in world.receiver.bodies()}) == len(world.receiver.bodies()) == 99
    assert [row["status"] for row in cli("status", "--json").json["undelivered"]] == ["dead"]


def test_blocks_that_slack_refuses_go_as_plain_text(world):
    world.receiver.fault = lambda call: (
        (200, {"ok": False, "error": "invalid_blocks"}, {}) if call.body["blocks"] else None
    )
    through(world, "slack")
    assert "Why it matters" in world.receiver.bodies()[0]["text"]


def test_a_slack_message_that_was_deleted_is_posted_anew(world):
    through(world, "slack")
    world.receiver.fault = lambda call: (
        (200, {"ok": False, "error": "message_not_found"}, {}) if "update" in call.path else None
    )
    world.next_day(orders=100)
    assert "thread_ts" not in (last := world.receiver.bodies()[-1])
    assert last["text"].startswith("[RESOLVED]")


def test_a_slack_post_whose_answer_was_lost_is_not_repeated(world):
    world.receiver.fault = lambda call: "drop" if len(world.receiver.attempts) == 1 else None
    through(world, "slack")
    assert len(world.receiver.bodies()) == 1
    assert delivery_statuses() == {"slack": "sent"}


def test_pagerduty_pages_again_on_a_new_key_when_it_turns_critical_and_resolves_both(world):
    through(world, "duty", value=70)
    world.next_day(orders=0)
    responses.acknowledge(world.context, [1], "on-call")
    world.settle()
    world.next_day(orders=100)
    by_key = {}
    for body in world.receiver.bodies():
        by_key.setdefault(body["dedup_key"], []).append(body.get("payload", {}).get("severity", body["event_action"]))
    assert list(by_key.values()) == [["warning", "acknowledge", "resolve"], ["critical", "acknowledge", "resolve"]]


def test_a_receiver_that_says_slow_down_and_names_no_time_is_left_alone_ever_longer(world):
    tried = []
    world.receiver.fault = lambda call: tried.append(world.now) or (429, "slow down", {})
    through(world, "duty", datasets={"orders": pushed()})
    world.push("orders", 0)
    world.judge("orders")
    for _ in range(95):
        world.later("1s")
        deliver(world.context)
    assert [(after - before).seconds for before, after in pairwise(tried)] == [1, 2, 4, 8, 16, 30, 30]


def test_a_webhook_is_signed_as_the_standard_says(world):
    assert sign("whsec_" + "MDAw" * 8, "msg_1", 1700000000, b"{}") == "v1,GyD6JYhOMw54HxxeJFT2MBccaZQKsuPluglVfnm25Bo="
    through(world, "signed")
    (call,) = world.receiver.accepted
    expected = sign("whsec_" + "MDAw" * 8, call.headers["webhook-id"], int(call.headers["webhook-timestamp"]), call.raw)
    assert call.headers["webhook-signature"] == expected


@pytest.mark.parametrize(("status", "left_as"), [(410, "dead"), (302, "dead"), (503, "pending")])
def test_a_failing_channel_is_shown_and_its_fallback_is_told(world, status, left_as):
    world.receiver.fault = lambda call: (
        (status, f"no {call.path}", {"location": "/chat"}) if call.path == "/signed" else None
    )
    through(world, "signed", fallback="boss")
    assert world.receiver.events("/") == [("alert.opened", "orders")]
    assert world.receiver.accepted[0].path == "/boss"
    assert [row["status"] for row in cli("status", "--json").json["undelivered"]] == [left_as]
    world.receiver.fault = lambda call: None
    assert cli("channel", "retry", "signed").code == 0
    assert world.receiver.events("/signed") == [("alert.opened", "orders")]
    world.next_day(orders=100)
    assert world.receiver.events("/boss")[-1][0] == world.receiver.events("/signed")[-1][0] == "alert.resolved"


def test_mail_is_plain_text_in_one_thread(world):
    with mail_server() as (mail, inbox):
        check = {"type": "metric", "min": 1, "by": "shop"}
        world.configure({"orders": pushed(checks={"rows": check})}, {"warn": ["mail"]}, channels={"mail": mail})
        for value in (0, 1):
            world.push("orders", value, shop=f"{HOSTILE}\nBcc: x@example.com")
            world.run()
    opened, resolved = inbox
    assert (opened.get_content_type(), opened["Bcc"], resolved["In-Reply-To"]) == (
        "text/plain",
        None,
        opened["Message-ID"],
    )
    assert HOSTILE in opened.get_content()


@pytest.mark.parametrize("name", ["slack", "incoming", "duty", "signed", "teams", "tail"])
def test_a_channel_can_be_tried_and_its_error_holds_no_secret(world, name):
    through(world, name, value=100)
    assert cli("channel", "test", name).code == 0
    assert world.receiver.accepted
    echo = f"{world.receiver.url}/incoming/secret-path xoxb-secret-token"
    world.receiver.fault = lambda call: (403, {"ok": False, "error": echo}, {})
    refused = cli("channel", "test", name)
    assert (refused.code, "HTTP 403" in refused.err) == (1, True)
    assert {"slack": "secret-token", "incoming": "secret-path"}.get(name, "k" * 32) not in refused.err


def test_an_alert_stranded_on_a_removed_channel_goes_to_the_new_route(world):
    world.receiver.fault = lambda call: (503, "busy", {}) if call.path == "/signed" else None
    through(world, "signed")
    world.configure({"orders": pushed()})
    world.run()
    assert world.receiver.events() == [("alert.opened", "orders")]
    dismissed = cli("channel", "dismiss", "signed").out
    assert cli("status", "--json").json["undelivered"] == []
    assert_golden(__file__, "stranded", dismissed + cli("explain", 1, "--json").json["told"])


def test_mail_that_one_recipient_defers_reaches_each_once(world):
    class Inbox(list):
        deferrals = 2

        async def handle_RCPT(self, server, session, envelope, address, options):
            if address.startswith("full") and self.deferrals:
                self.deferrals -= 1
                return "452 Mailbox full"
            envelope.rcpt_tos.append(address)
            return "250 OK"

        async def handle_DATA(self, server, session, envelope):
            assert b"In-Reply-To" not in envelope.content
            self.extend(envelope.rcpt_tos)
            return "250 OK"

    (server := Controller(inbox := Inbox(), "127.0.0.1", port := free_port())).start()
    mail = {"type": "email", "host": "127.0.0.1", "port": port, "security": "none", "sender": "dq@example.com"}
    try:
        world.configure(
            {"orders": pushed()},
            channels={"pager": mail | {"to": ["Data team <team@example.com>", "full@example.com"]}},
        )
        world.push("orders", 0)
        world.judge("orders")
        assert delivery_statuses() == {"pager": "pending"}
        world.run()
    finally:
        server.stop()
    assert inbox == ["team@example.com", "full@example.com"]
    assert delivery_statuses() == {"pager": "sent"}


def test_teams_gets_a_card_of_plain_text_with_a_link(world):
    check = {"type": "metric", "min": 1, "by": "shop", "severity": "critical"}
    pager = channels(world)["teams"]
    world.configure(
        {"orders": pushed(checks={"rows": check})}, channels={"pager": pager}, public_url="https://dq.example"
    )
    world.push("orders", 0, shop="[a](https://example.com) **b** {{DATE(2020-01-01T00:00:00Z)}}")
    world.run()
    (call,) = world.receiver.accepted
    card = call.body["attachments"][0]["content"]
    assert ("authorization" in call.headers, card["version"]) == (False, "1.4")
    assert {block["type"] for block in card["body"]} == {"RichTextBlock"}
    assert "[a](https://example.com) **b**" in (title := card["body"][0]["inlines"][0]["text"])
    assert "{{" not in title
    assert card["actions"][0]["url"] == "https://dq.example/incidents/1"


def test_teams_is_never_sent_more_than_it_would_post(world):
    times = []
    world.receiver.fault = lambda call: times.append(world.now)
    through(world, "teams", datasets={f"d{n}": pushed() for n in range(30)})
    world.run()
    assert len(times) == 24
    world.later("5m")
    world.settle()
    assert (len(times), times[24] - times[0] >= timedelta(minutes=5)) == (30, True)


def test_a_webhook_sends_its_headers_and_keeps_them_secret(world):
    world.receiver.fault = lambda call: (401, f"bad {call.headers['authorization']} {call.headers['x-tenant']}", {})
    through(world, "signed", headers={"Authorization": "Bearer open-sesame", "X-Tenant": "tenant-77", "X-Version": 2})
    assert world.receiver.attempts[0].headers["x-version"] == "2"
    publish(world.context)
    stored = b"".join(file.read_bytes() for file in (world.folder / ".ebbline").glob("*.db*"))
    assert (b"HTTP 401" in stored, b"open-sesame" in stored, b"tenant-77" in stored) == (True, False, False)


@pytest.mark.parametrize(
    ("headers", "cause"),
    [({"a b": "c"}, "not the name"), ({"Webhook-Id": "c"}, "itself"), ({"X-Key": "a\nb"}, "one line of ASCII")],
)
def test_a_header_that_cannot_be_sent_is_refused_in_the_config(world, headers, cause):
    with pytest.raises(EbblineError, match=f"ebbline.yml:1: channels.signed.headers: .*{cause}"):
        through(world, "signed", headers=headers)


def test_a_secret_that_is_not_standard_keeps_its_signature_and_is_warned_of(world):
    through(world, "signed", secret="plain-secret")
    (call,) = world.receiver.accepted
    signed = f"{call.headers['webhook-id']}.{call.headers['webhook-timestamp']}.".encode() + call.raw
    assert (
        call.headers["webhook-signature"] == f"v1,{b64encode(hmac.digest(b'plain-secret', signed, 'sha256')).decode()}"
    )
    checked = cli("validate")
    assert (checked.code, "does not start with whsec_" in " ".join((checked.out + checked.err).split())) == (0, True)


@pytest.mark.parametrize(("status", "left_as"), [(403, "dead"), (503, "pending")])
def test_apprise_tries_once_and_the_outbox_owns_the_rest(world, status, left_as, caplog):
    world.receiver.fault = lambda call: (status, f"no {call.path}", {})
    url = channels(world)["tail"]["url"] + "?retry=3&optional=yes"
    through(world, "tail", datasets={"orders": pushed()}, url=url)
    world.push("orders", 0)
    world.judge("orders")
    (delivery,) = cli("explain", 1, "--json").json["deliveries"]
    assert (delivery["status"], len(world.receiver.attempts)) == (left_as, 1)
    assert f"HTTP {status}" in delivery["error"]
    assert "secret-path" not in delivery["error"] + caplog.text


def test_apprise_says_failure_then_success_and_rings_nobody_by_a_value(world):
    check = {"type": "metric", "min": 1, "by": "shop", "severity": "critical"}
    through(world, "tail", datasets={"orders": pushed(checks={"rows": check})})
    for value in (0, 1):
        world.push("orders", value, shop="@everyone")
        world.run()
    opened, resolved = world.receiver.bodies()
    assert (opened["type"], resolved["type"]) == ("failure", "success")
    assert ("Why it matters" in opened["message"], "@\u200beveryone" in opened["title"]) == (True, True)


def test_an_alert_that_apprise_opened_in_opsgenie_is_closed_there(world, monkeypatch):
    monkeypatch.setitem(opsgenie.OPSGENIE_API_LOOKUP, "us", f"{world.receiver.url}/v2/alerts")
    world.receiver.fault = lambda call: (202, {"requestId": "r1"}, {})
    through(world, "tail", url="opsgenie://dummy-key?region=us")
    world.next_day(orders=100)
    assert [call.path.partition("?")[0] for call in world.receiver.attempts] == ["/v2/alerts", "/v2/alerts/r1/close"]


def test_mail_signs_in_with_oauth_where_passwords_are_refused(world):
    class Inbox(list):
        async def auth_XOAUTH2(self, server, arguments):
            proof = base64.b64decode(arguments[1])
            return AuthResult(success=proof == b"user=dq@example.com\1auth=Bearer fresh-token\1\1", handled=False)

        async def handle_DATA(self, server, session, envelope):
            self.append(session.authenticated)
            return "250 OK"

    def refuse(*_):
        return AuthResult(success=False, handled=False, message="535 5.7.139 basic authentication is disabled")

    world.receiver.fault = lambda call: (200, {"access_token": "fresh-token"}, {})
    server = Controller(
        inbox := Inbox(), "127.0.0.1", port := free_port(), auth_require_tls=False, authenticator=refuse
    )
    mail = {
        "type": "email",
        "host": "127.0.0.1",
        "port": port,
        "security": "none",
        "sender": "dq@example.com",
        "to": "a@b.c",
    }
    oauth = {"token_url": f"{world.receiver.url}/token", "client_id": "ebbline", "client_secret": "not-a-secret"}
    channels = {"old": mail | {"username": "dq", "password": "not-a-password"}, "new": mail | {"oauth": oauth}}
    server.start()
    try:
        world.configure({"orders": pushed()}, {"critical": ["old", "new"]}, channels=channels)
        world.push("orders", 0)
        world.run()
    finally:
        server.stop()
    assert (inbox, delivery_statuses()) == ([True], {"old": "dead", "new": "sent"})
    assert "give the channel `oauth`" in cli("explain", 1, "--json").out
    publish(world.context)
    assert b"not-a-secret" not in world.stored_bytes()
