"""`ebbline serve`: the web application and, with no broker set, the service behind it."""

import socket
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import datetime

import uvicorn
from fastapi import FastAPI

from ebbline.app.web.access import is_loopback, is_protected
from ebbline.app.web.app import create_app
from ebbline.app.web.templating import environment
from ebbline.common.errors import EbblineError
from ebbline.service.config_versions import Publisher
from ebbline.service.workers.loop import ServiceLoop
from ebbline.store.context import Context, broker_url, wall_clock
from ebbline_baselines.calendars import occasion

FOLLOW_SECONDS = 2


def serve(publisher: Publisher, host: str, port: int, as_of: datetime | None = None) -> None:
    """Serve until interrupted. With `as_of` the clock stands still, and no work is done."""
    service = None if broker_url() or as_of else ServiceLoop(publisher, None)
    followed = Context(publisher.current(), publisher.store, (lambda: as_of) if as_of else wall_clock)

    def context() -> Context:
        return service.context if service else followed

    def follow() -> None:
        nonlocal followed
        while True:
            time.sleep(FOLLOW_SECONDS)
            with suppress(EbblineError):
                followed = replace(followed, config=publisher.current())

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        if service:
            service.start()
        else:
            threading.Thread(target=follow, daemon=True).start()
        threading.Thread(target=_warm_up, args=[context()], daemon=True).start()
        yield
        if service:
            service.stop()

    if not is_loopback(host) and not is_protected(context().config):
        raise EbblineError(
            f"refusing to listen on {host} without authentication. Set EBBLINE_API_TOKEN, or `access` in the config."
        )
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise EbblineError(f"cannot listen on {host}:{port}: {error.strerror or error}") from None
    print(f"Ebbline is at http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}", flush=True)
    app = create_app(context, is_loopback(host), lifespan, as_of)
    # Forwarded addresses are ignored: a proxy is trusted by the address that it really connects from.
    with suppress(KeyboardInterrupt):
        uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, proxy_headers=False)).run([listener])


def _warm_up(context: Context) -> None:
    """Do now what would make the first view of a page slow."""
    import statsmodels.stats.proportion  # noqa: F401

    for name in environment().list_templates():
        environment().get_template(name)
    for dataset in context.config.datasets.values():
        occasion(dataset.calendar, dataset.period, dataset.period_at(wall_clock()))
