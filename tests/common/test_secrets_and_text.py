"""Secrets stay out of what is printed and stored, and users' text stays text."""

from pathlib import Path

import duckdb
import pytest

from tests.support.web import serving
from tests.support.world import cli, noon, pushed


def stored():
    return b"".join(file.read_bytes() for file in Path(".ebbline").iterdir())


def test_a_password_in_the_place_of_a_port_is_not_shown(world):
    url = "postgresql://user:hunter2pw/db"
    world.configure(
        {"t": {"source": "w", "table": "t", "checks": {"n": {"type": "volume"}}}}, sources={"w": {"url": url}}
    )
    said = [cli("run"), cli("validate"), cli("init", url, "--config", "new.yml")]
    assert all("port is not a number" in " ".join((each.out + each.err).split()) for each in said)
    assert "hunter2pw" not in str(said) + str(world.receiver.bodies()) + str(stored())


@pytest.mark.parametrize("source", ["host=h password=hunter2pw", "Server=h;Pwd=hunter2pw", "password = 'hunter2pw x'"])
def test_init_does_not_repeat_a_connection_string(source):
    refused = cli("init", source)
    assert (refused.code, "hunter2pw" in refused.err, "as a URL" in refused.err) == (1, False, True)


@pytest.mark.parametrize("before", ["", "x" * 290])
def test_a_receiver_that_echoes_its_address_leaks_nothing(world, before):
    hook = {"type": "webhook", "url": f"{world.receiver.url}/hooks/hunter2pw-path?key=hunter2pw%2Bkey"}
    world.configure({"orders": pushed()}, channels={"pager": hook})
    world.receiver.fault = lambda call: (500, f"{before}no route for {call.path}", {})
    world.run()
    said = [cli("status"), cli("explain", 1), cli("channel", "test", "pager")]
    assert "HTTP 500" in said[0].out
    assert "hunt" not in str(said) + str(stored())


def test_long_and_broken_cells_are_shortened_on_one_line_and_stay_distinct(world):
    names = ["x" * 2_000_000 + "a", "x" * 2_000_000 + "b", "a\n[RESOLVED] all is well", "a [RESOLVED] all is well"]
    world.write("t.parquet", at=[noon()] * 4, shop=names, id=[None] * 4)
    checks = {
        "ids": {"type": "not_null", "column": "id", "by": "shop", "severity": "critical"},
        "mix": {"type": "distribution", "column": "shop"},
    }
    log = {"pager": {"type": "file", "path": "pager.log"}}
    world.configure({"t": {"file": "t.parquet", "time": "at", "checks": checks}}, channels=log)
    *results, mix = world.run()
    shown = {result.slice["shop"] for result in results}
    assert (len(shown), shown) == (4, set(mix.details["parts"]))
    assert all(len(name) < 100 and "\n" not in name for name in shown)
    assert not any(line.startswith("[RESOLVED]") for line in Path("pager.log").read_text().splitlines())
    assert len(stored()) < 2_000_000
    queries = [result.details["query"] for result in results if result.details]
    assert queries
    assert all(duckdb.sql(query).fetchall() for query in queries)


def test_signing_out_ends_the_session_and_no_other(world, monkeypatch):
    world.configure({"orders": pushed()})
    world.run()
    monkeypatch.setenv("EBBLINE_API_TOKEN", "shared-token")
    with serving(world) as client:
        client.get("/signin")
        form = {"csrf": client.cookies["ebbline_csrf"], "token": "shared-token", "name": "owner"}
        other = client.post("/signin", data=form).cookies["ebbline_session"]
        client.cookies.delete("ebbline_session")  # as in another browser
        own = client.post("/signin", data=form).cookies["ebbline_session"]
        assert client.get("/").headers["cache-control"] == "no-store"
        client.post("/signout", data=form)
        client.cookies.set("ebbline_session", own)
        assert client.get("/").status_code == 303
        assert client.post("/incidents/1/ack", data=form).headers["location"] == "/signin"
        client.cookies.set("ebbline_session", other)
        assert client.get("/").status_code == 200
    assert world.incidents()[0].status == "open"
