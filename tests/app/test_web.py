"""The API, who may use it, and Slack's buttons."""

import gzip
import json
import re
import threading
import time
from urllib.parse import urlencode

import pytest
from slack_sdk.signature import SignatureVerifier
from websockets.sync.server import serve

from ebbline.service.scheduler import Scheduler, send_heartbeat
from ebbline.service.workers.slack_sockets import SlackSockets
from tests.support.servers import eventually
from tests.support.web import serving
from tests.support.world import cli, day, noon, pushed

TOKENS = {"tokens": {rights: {"token": f"{rights}-token", "rights": rights} for rights in ("read", "respond", "admin")}}
PAGES = ("/", "/incidents", "/verdicts", "/datasets", "/dataset?name=orders", "/check?dataset=orders&name=rows")
PAGES += tuple(f"/reports/{name}" for name in ("noise", "budget", "coverage", "slo", "cost"))
PAGES += ("/search?q=o", "/search", "/lineage?dataset=orders")


@pytest.fixture
def client(world):
    with serving(world) as started:
        yield started


def failing(world, **sections):
    world.configure({"orders": pushed()}, **sections)
    world.push("orders", 0)
    world.run()


def bearer(rights):
    return {"authorization": f"Bearer {rights}-token"}


@pytest.mark.both_stores
def test_every_page_renders_empty_and_full_and_keeps_text_as_text(world, client):
    objective = {"default": {"objective": {"target": "99%", "within": "7h"}}}
    world.configure(
        {"orders": pushed(checks={"rows": {"type": "metric", "by": "shop", "min": 1}}, consumers=objective)}
    )
    assert [client.get(page).status_code for page in PAGES] == [200] * len(PAGES)
    world.push("orders", 5, 0, shop="<script>alert(1)</script>")
    world.gate("<img src=x>")
    world.run()
    for page in (*PAGES, "/incidents/1"):
        answer = client.get(page)
        assert (answer.status_code, "<script>" in answer.text, "<img src=x" in answer.text) == (200, False, False)
        assert not re.search(r'(src|href)="(https?:)?//', answer.text)
    assert "&lt;script&gt;" in client.get("/incidents/1").text
    assert [client.get(page).status_code for page in ("/incidents/99", "/dataset?name=x", "/?page=0")] == [
        404,
        404,
        422,
    ]


@pytest.mark.both_stores
def test_the_api_does_what_the_pages_do(world, client):
    world.configure({f"d{n}": pushed() for n in range(3)})
    assert client.post("/api/v1/pushes", json=[{"dataset": "d0", "period": str(day(0)), "value": "0.10"}]).json() == {
        "stored": 1
    }
    world.run()
    first = client.get("/api/v1/incidents?limit=2")
    assert (len(first.json()), first.headers["x-total-count"], len(client.get(first.links["next"]["url"]).json())) == (
        2,
        "3",
        1,
    )
    assert (
        client.post("/api/v1/incidents/1/verdict", json={"verdict": "real", "author": "owner"}).json()["verdict"]
        == "real"
    )
    assert client.post("/api/v1/incidents/1/verdict", json={"verdict": "maybe"}).status_code == 422
    assert client.delete("/api/v1/incidents/1/verdict").json()["verdict"] is None
    assert client.post("/api/v1/incidents/1/ack").json()["status"] == "acknowledged"
    assert all(event["author"] for event in client.get("/api/v1/incidents/1").json()["timeline"][-3:])
    assert (
        client.post("/api/v1/silences", json={"dataset": "d1", "duration": "1h", "reason": "Work."}).status_code == 201
    )
    assert client.delete("/api/v1/silences/1").status_code == 204
    assert client.get("/api/v1/results?dataset=d0").json()[0]["value_exact"] == "0.10"
    for path in (
        "silences",
        "datasets",
        "history?dataset=d0&check=rows",
        "reports/noise",
        "reports/coverage",
        "openapi.json",
    ):
        assert client.get(f"/api/v1/{path}").status_code == 200


def test_decisions_and_publications_can_be_read(world, client):
    world.configure({"orders": {"file": "t.parquet", "time": "at", "checks": {"rows": {"type": "volume", "min": 1}}}})
    world.gate("s1", file=world.write("c.parquet", at=[noon()]))
    (decision,) = client.get("/api/v1/decisions?dataset=orders").json()
    assert client.get(f"/api/v1/decisions/{decision['id']}").json()["replayed_decision"] == "publish"
    assert client.get("/api/v1/publications").json()[0]["snapshot"] == "s1"


def test_lineage_events_are_taken_as_real_clients_send_them(world, client):
    world.configure({"a": pushed(), "b": pushed()})
    a, b, twin = ({"namespace": space, "name": name} for space, name in (("db", "a"), ("db", "b"), ("lake", "b")))
    job = {"job": {"namespace": "etl", "name": "merge"}}
    packed = gzip.compress(json.dumps(job | {"inputs": [a, b], "outputs": [a, b]}).encode())
    assert client.post("/api/v1/lineage", content=packed, headers={"content-encoding": "gzip"}).status_code == 204
    for more in ({"facets": "x" * 2**21}, {"inputs": [b], "outputs": [twin]}):
        assert client.post("/api/v1/lineage", json=job | more).status_code == 204


def test_lineage_events_fold_alerts_and_tell_of_the_jobs(world, client):
    world.configure({"raw": pushed(), "mart": pushed()})

    def event(kind, job, **sides):
        tables = {side: [{"namespace": "db", "name": name}] for side, name in sides.items()}
        return {
            "eventType": kind,
            "eventTime": "2025-06-11T05:00:00Z",
            "run": {"runId": job},
            "job": {"namespace": "etl", "name": job},
            **tables,
        }

    events = [
        event("FAIL", "load", outputs="raw"),
        event("START", "load"),
        event("COMPLETE", "build", inputs="raw", outputs="mart"),
    ]
    assert client.post("/api/v1/lineage/batch", json=events).status_code == 204
    assert (
        "cycle"
        in client.post("/api/v1/lineage", json=event("START", "back", inputs="mart", outputs="raw")).json()["detail"]
    )
    assert client.post("/api/v1/lineage", json={"job": 1}).status_code == 422
    world.run()
    (alert,) = world.receiver.bodies()
    assert "etl/load: FAIL at 2025-06-11 05:00 UTC" in alert["data"]["facts"]["Jobs ran?"]


@pytest.mark.parametrize(
    ("rights", "statuses"),
    [("wrong", [401] * 3), ("read", [200, 403, 403]), ("respond", [200, 200, 403]), ("admin", [200] * 3)],
)
def test_a_token_has_its_rights_and_signs_with_its_own_name(world, client, rights, statuses):
    failing(world, access=TOKENS)
    client.headers.update(bearer(rights))
    answers = [
        client.get("/api/v1/incidents"),
        client.post("/api/v1/incidents/1/ack", json={"author": "other"}),
        client.post("/api/v1/pushes", json=[]),
    ]
    assert [answer.status_code for answer in answers] == statuses
    assert {event["author"] for event in cli("explain", 1, "--json").json["timeline"]} <= {None, rights}


def test_pages_need_a_sign_in_and_forms_need_their_token(world, client, monkeypatch):
    failing(world)
    monkeypatch.setenv("EBBLINE_API_TOKEN", "shared-token")
    assert client.get("/verdicts").headers["location"] == "/signin?back=%2Fverdicts"
    client.get("/signin")
    form = {"csrf": client.cookies["ebbline_csrf"], "name": "owner", "back": "//elsewhere.invalid"}
    assert client.post("/signin", data=form | {"token": "guess"}).status_code == 401
    assert client.post("/signin", data=form | {"token": "shared-token"}).headers["location"] == "/"
    assert client.get("/api/v1/incidents").status_code == 401
    assert client.post("/incidents/1/ack", data={"csrf": "other"}).status_code == 403
    assert (
        client.post("/incidents/1/ack", data=form, headers={"origin": "https://elsewhere.invalid"}).status_code == 403
    )
    assert client.post("/incidents/1/ack", data=form).status_code == 303
    assert "acknowledged by owner" in client.get("/").text
    monkeypatch.setenv("EBBLINE_API_TOKEN", "rotated-token")
    assert client.get("/").status_code == 303


@pytest.mark.parametrize(("address", "status"), [("127.0.0.1", 200), ("10.0.0.0/8", 401)])
def test_a_user_header_counts_only_from_the_trusted_proxy(world, client, address, status):
    failing(world, access={"proxy": {"header": "X-User", "addresses": [address]}})
    assert client.get("/api/v1/incidents", headers={"x-user": "owner"}).status_code == status
    assert client.get("/api/v1/incidents").status_code == 401


def test_with_no_authentication_it_answers_only_this_machine(world, client):
    failing(world)
    assert client.get("/", headers={"host": "rebound.invalid"}).status_code == 403
    assert client.post("/api/v1/incidents/1/ack", headers={"sec-fetch-site": "cross-site"}).status_code == 403
    assert client.post("/api/v1/pushes", content=b" " * (2**20 + 1)).status_code == 413
    assert world.spawn("serve", "--host", "0.0.0.0", "--port", 0).wait(60) == 1


def test_health_and_the_heartbeat_stop_when_work_stops(world, client):
    world.configure({"orders": pushed()}, service={"heartbeat_url": f"{world.receiver.url}/beat"}, access=TOKENS)
    assert client.get("/healthz").json()["problems"] == ["no scheduler is ticking"]
    for wait, status in (("0", 200), ("3m", 503)):  # the scheduler ticks, but no worker takes the work
        world.later(wait)
        Scheduler().tick(world.context)
        send_heartbeat(world.context)
        assert (client.get("/healthz").status_code, len(world.receiver.bodies("/beat"))) == (status, 1)
    figures = client.get("/metrics").text
    assert 'ebbline_oldest_work_owed_seconds{queue="evaluate"} 180.0' in figures
    assert 'ebbline_checks{state="unknown"} 1.0' in figures


def click(world, action, **settings):
    slack = {
        "type": "slack",
        "token": "xoxb-token",
        "channel": "#data",
        "base_url": f"{world.receiver.url}/slack",
        **settings,
    }
    failing(world, channels={"pager": slack})
    button = next(b for b in world.receiver.bodies()[0]["blocks"][-1]["elements"] if b["action_id"] == action)
    return {"type": "block_actions", "user": {"id": "U1"}, "actions": [button]}


def test_a_signed_click_records_one_verdict_however_often_it_comes(world, client):
    body = urlencode({"payload": json.dumps(click(world, "false-alarm", signing_secret="signing-secret"))})

    def send(secret, age=0):
        stamp = str(int(time.time()) - age)
        signature = SignatureVerifier(secret).generate_signature(timestamp=stamp, body=body)
        return client.post(
            "/slack/actions", content=body, headers={"x-slack-request-timestamp": stamp, "x-slack-signature": signature}
        ).status_code

    assert [send("wrong-secret"), send("signing-secret", 400), send("signing-secret"), send("signing-secret")] == [
        401,
        401,
        200,
        200,
    ]
    events = eventually(
        lambda: [event for event in cli("explain", 1, "--json").json["timeline"] if event["kind"] == "verdict"]
    )
    assert [event["author"] for event in events] == ["slack:U1"]
    world.settle()
    assert "*Verdict* false-alarm" in json.dumps(world.receiver.bodies("/slack/chat.update"))


def test_a_click_over_socket_mode_is_stored_and_answered(world):
    payload, answers = click(world, "ack", app_token="xapp-token"), []

    def slack(connection):
        connection.send(json.dumps({"type": "interactive", "envelope_id": "e1", "payload": payload}))
        answers.append(json.loads(connection.recv()))

    with serve(slack, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        world.receiver.socket_url = f"ws://127.0.0.1:{server.socket.getsockname()[1]}/link?ticket=1"
        (sockets := SlackSockets(lambda: world.context)).keep_open()
        assert eventually(lambda: answers) == [{"envelope_id": "e1"}]
        sockets.close()
    assert eventually(lambda: world.incidents()[0].status == "acknowledged")
