"""Serves the application from a thread, on the test's own clock."""

import socket
import threading
from contextlib import contextmanager
from functools import cache

import httpx
import uvicorn
from bs4 import BeautifulSoup

from ebbline.app.web.app import create_app

_served = []  # the world that the application shows now


@cache
def _application(as_of):
    """Build the application once, since that takes longer than most tests."""
    return create_app(lambda: _served[-1].context, as_of=as_of)


class Page:
    """A page's words, for the tests that need no browser."""

    def __init__(self, client, address):
        self.client, self.soup = client, BeautifulSoup(client.get(address).raise_for_status().text, "html.parser")

    def texts(self, selector):
        return [" ".join(each.get_text().split()) for each in self.soup.select(selector)]

    def text(self, selector="main"):
        return " ".join(self.texts(selector))

    def follow(self, label, within="main"):
        link = next(each for each in self.soup.select(f"{within} a") if " ".join(each.get_text().split()) == label)
        return Page(self.client, link["href"])

    def readouts(self, figure=0):
        return [each.get_text() for each in self.soup.select("figure")[figure].select(".strips .readout")]

    def ticks(self, figure=0):
        return [each.get_text() for each in self.soup.select("figure")[figure].select("line.grid + text")]


@contextmanager
def serving(world, as_of=None):
    _served[:] = [world]
    listener = socket.create_server(("127.0.0.1", 0))
    settings = uvicorn.Config(_application(as_of), log_config=None, proxy_headers=False, lifespan="off", ws="none")
    server = uvicorn.Server(settings)
    threading.Thread(target=server.run, args=[[listener]], daemon=True).start()
    address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    try:
        # With no verification, the client loads no certificates, which is slow.
        with httpx.Client(base_url=address, timeout=30, trust_env=False, verify=False) as client:
            yield client
    finally:
        # It takes a fifth of a second to stop, and no test needs to wait for that.
        server.should_exit = server.force_exit = True
