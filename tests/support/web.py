"""Serves the application from a thread, on the test's own clock."""

import socket
import threading
from contextlib import contextmanager
from functools import cache

import httpx
import uvicorn

from ebbline.app.web.app import create_app

_served = []  # the world that the application shows now


@cache
def _application(as_of):
    """Build the application once, since that takes longer than most tests."""
    return create_app(lambda: _served[-1].context, as_of=as_of)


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
