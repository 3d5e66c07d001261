"""The main flows as a team deploys them: PostgreSQL, Celery, and a TLS proxy with a path prefix."""

import pytest

from ebbline.store.context import wall_clock
from tests.app.test_web import PAGES
from tests.service.test_processes import healthy
from tests.support.browser import Browser
from tests.support.proxy import tls_proxy
from tests.support.servers import eventually, free_port, require
from tests.support.world import pushed


@pytest.mark.parametrize("world", ["postgres"], indirect=True)
@pytest.mark.slow
def test_an_alert_is_followed_and_answered_behind_a_proxy(world, chromium, monkeypatch):
    monkeypatch.setenv("EBBLINE_BROKER_URL", require("redis"))
    monkeypatch.setenv("EBBLINE_API_TOKEN", "shared-token")
    with tls_proxy(world.folder, port := free_port(), "/tools/ebbline") as (address, strays):
        datasets = {"orders": pushed(consumers=["finance", "fraud"])}
        world.configure(datasets, public_url=address, service={"tick": "200ms"})
        world.now = wall_clock()
        world.push("orders", 0)
        for command in (["scheduler"], ["worker", "--concurrency", 1], ["serve", "--port", port]):
            world.spawn(*command)
        eventually(lambda: healthy(port) and world.told())
        browser = Browser(chromium, address)
        browser.open(world.receiver.bodies()[0]["data"]["url"].removeprefix(address))
        browser.submit("token", "shared-token")
        browser.press("Acknowledge")
        eventually(lambda: world.told() == ["opened", "acknowledged"])
        browser.submit("reason", "Reloading.")
        for button in ("End now", "Real", "History", "orders", "Reports", "orders.rows"):
            browser.press(button)
        assert [(each.verdict, each.status) for each in world.incidents()] == [("real", "acknowledged")] * 2
        for page in (*PAGES, "/incidents/1", "/nowhere"):
            browser.open(page)
            links = chromium.execute_script(
                "return [...document.links].map((a) => a.href).concat([...document.forms].map((f) => f.action))"
            )
            assert all(link.startswith(f"{address}/") for link in links), page
        browser.press("Sign out")
        assert (chromium.current_url, strays) == (f"{address}/signin", [])


def test_a_proxy_may_also_leave_the_prefix_on(world, client):
    world.configure({"a": pushed(), "b": pushed()}, public_url="https://tools.example/data/")
    world.run()
    pages = ("/data", "/data/datasets", "/datasets", "/data/static/style.css", "/data/incidents/1")
    assert {client.get(page).status_code for page in pages} == {200}
    onward = client.get("/data/api/v1/incidents?limit=1").links["next"]["url"]
    assert (onward.startswith("/data/api/v1/"), len(client.get(onward).json())) == (True, 1)
    assert client.get("/data/api/v1/incidents/9").json()["detail"].startswith("no incident 9")
