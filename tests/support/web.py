"""Serves the application from a thread, on the test's own clock."""

import socket
import threading
from contextlib import contextmanager

import httpx
import uvicorn

from monitor.web.app import create_app


@contextmanager
def serving(world, **options):
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(
        uvicorn.Config(create_app(lambda: world.context, **options), log_config=None, proxy_headers=False)
    )
    (thread := threading.Thread(target=server.run, args=[[listener]], daemon=True)).start()
    with httpx.Client(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=30, trust_env=False) as client:
        yield client
    server.should_exit = server.force_exit = True
    thread.join()
