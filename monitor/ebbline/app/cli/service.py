"""The commands that run the service and look after its store and channels."""

import os
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ebbline.app.cli.options import ConfigPath, in_zone, open_context, time_option
from ebbline.app.cli.terminal import progress, say
from ebbline.app.cli.views import print_dispatch
from ebbline.common import words
from ebbline.common.errors import EbblineError

if TYPE_CHECKING:
    from ebbline.service.config_versions import Publisher
    from ebbline.store.connection import Store

app = typer.Typer()
db = typer.Typer(help="Look after the store.", no_args_is_help=True)
channel = typer.Typer(help="Try a channel, or see to its dead messages.", no_args_is_help=True)
app.add_typer(db, name="db")
app.add_typer(channel, name="channel")


def _store(config: Path | None) -> "Store":
    """Return the store without loading the config, which may be one that is refused."""
    from ebbline.config import loader
    from ebbline.store.connection import Store, store_url

    path = loader.locate(config)
    if not os.environ.get("EBBLINE_DATABASE_URL"):
        loader.read_texts(path)  # the store lies beside the config, so there must be one
    return Store(store_url(loader.home_of(path)))


def _publisher(config: Path | None) -> "Publisher":
    from ebbline.config import loader
    from ebbline.service.config_versions import Publisher
    from ebbline.service.workers.logs import log_as_json
    from ebbline.store.context import claim_store, wall_clock

    log_as_json()
    store = _store(config).ready()
    try:
        loaded = loader.load(config)
    except EbblineError:
        pass  # The service itself refuses a config that cannot be loaded, and then runs the last good one.
    else:
        claim_store(store, loaded, wall_clock())
    return Publisher(loader.locate(config), store)


def _required_broker() -> str:
    from ebbline.store.context import broker_url

    if not (url := broker_url()):
        raise EbblineError(
            "set EBBLINE_BROKER_URL, such as redis://localhost:6379/0. With no broker, use `ebbline serve`."
        )
    return url


@app.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8080,
    host: Annotated[str, typer.Option(help="Any but loopback needs a token or a trusted proxy.")] = "127.0.0.1",
    as_of: Annotated[datetime | None, time_option("Only show the pages as of this time, and do no work.")] = None,
    config: ConfigPath = None,
) -> None:
    """Serve the pages and the API. With no broker set, also schedule and do the work."""
    from ebbline.app.web.server import serve as run_server

    publisher = _publisher(config)
    run_server(publisher, host, port, as_of and in_zone(as_of, publisher.current()))


@app.command()
def worker(
    queue: Annotated[Literal["evaluate", "deliver"] | None, typer.Option(help="Default: both.")] = None,
    concurrency: Annotated[
        int, typer.Option(min=1, help="Evaluations at once, or on the deliver queue alone, channels.")
    ] = 2,
    config: ConfigPath = None,
) -> None:
    """Run a Celery worker."""
    from ebbline.config import loader
    from ebbline.service.workers.worker import run_worker

    _required_broker()
    run_worker(loader.locate(config), queue, concurrency)


@app.command()
def scheduler(config: ConfigPath = None) -> None:
    """Publish the config, find the work that is due, and wake the workers."""
    from ebbline.service.workers.loop import ServiceLoop

    broker = _required_broker()
    ServiceLoop(_publisher(config), broker).run_until_signalled()


@db.command()
def upgrade(config: ConfigPath = None) -> None:
    """Create the store's tables, or migrate them."""
    store = _store(config)
    store.upgrade()
    say(f"The store is at revision {store.revision()}.")


@db.command()
def copy(target: Annotated[str, typer.Argument(help="The URL of an empty store.")], config: ConfigPath = None) -> None:
    """Copy the store: to back it up, to restore it, or to move from SQLite to PostgreSQL."""
    from ebbline.store.connection import Store, copy_store, store_url

    with progress("Copying"):
        rows = copy_store(_store(config).ready(), Store(store_url(Path.cwd(), target)))
    say(f"Copied {words.count(rows, 'row')}.")


@db.command()
def adopt(config: ConfigPath = None) -> None:
    """Give the store to this config, in place of the one that it belongs to."""
    from ebbline.config import loader
    from ebbline.store.context import claim_store, wall_clock

    claim_store(_store(config).ready(), loader.load(config), wall_clock(), by_force=True)
    say("The store belongs to this config now. Its next run closes the incidents of the datasets that it lacks.")


@db.command()
def prune(config: ConfigPath = None) -> None:
    """Remove what is past retention. The service does this once a day."""
    from ebbline.service.retention import prune as remove_old

    context = open_context(config)
    removed = remove_old(context.store, context.config, context.clock())
    counts = (f"{name.replace('_', ' ')}: {count:,}" for name, count in removed.items())
    say(f"Removed {', '.join(counts) or 'nothing'}.")


@channel.command()
def test(name: str, config: ConfigPath = None) -> None:
    """Send a test message now. On PagerDuty it opens an alert and resolves it."""
    from ebbline.alerting.alerts.delivery import send_test
    from ebbline.config import loader

    send_test(loader.load(config), name)
    say(f"{name} accepted the test message.")


@channel.command()
def retry(name: str, config: ConfigPath = None) -> None:
    """Send a mended channel's dead messages again."""
    from ebbline.alerting.alerts.dispatch import dispatch
    from ebbline.store.alerts import revive
    from ebbline.store.locks import ALERTS

    context = open_context(config)
    with context.store.write(ALERTS) as store:
        started = context.clock()
        revived = revive(store, name, started)
    if not revived:
        context.config.channel(name)  # which refuses a name that is not known
    say(f"Queued {words.count(revived, 'message')} again.")
    print_dispatch(dispatch(context, started, started), context.config)


@channel.command()
def dismiss(name: str, config: ConfigPath = None) -> None:
    """Stop showing a channel's dead messages. They stay on record as never sent."""
    from ebbline.store import alerts, locks

    with open_context(config).store.write(locks.ALERTS) as store:
        say(f"Dismissed {words.count(alerts.dismiss(store, name), 'message')}.")
