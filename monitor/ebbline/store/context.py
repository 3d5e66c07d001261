"""The context that every operation is given: the config, the store and a clock."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from ebbline.common.errors import EbblineError
from ebbline.config import loader
from ebbline.config.model import Config
from ebbline.store import tables as t
from ebbline.store.connection import Store, store_url
from ebbline.store.discovered import read_discovered
from ebbline.store.ownership import claim_store
from ebbline.store.table import Db
from ebbline.store.timestamps import SCHEDULER

Clock = Callable[[], datetime]
MISSED_TICKS = 3


def wall_clock() -> datetime:
    return datetime.now(UTC)


def broker_url() -> str | None:
    return os.environ.get("EBBLINE_BROKER_URL") or None


@dataclass
class Context:
    config: Config
    store: Store
    clock: Clock = wall_clock
    broker: str | None = None
    sleep: Callable[[float], None] = time.sleep

    @classmethod
    def open(cls, config: Config, url: str | None = None, clock: Clock = wall_clock) -> "Context":
        """Open the config's store, and refuse one that belongs to another config."""
        store = Store(store_url(config.home, url), config.service.lease).ready()
        context = cls(config, store, clock, broker_url()).refresh()
        try:
            claim_store(store, context.config, clock())
        except EbblineError:
            store.close()
            raise
        return context

    def refresh(self) -> "Context":
        """Add to the config what any process has discovered since the last call."""
        with self.store.read() as db:
            self.config = loader.with_discovered(self.config, read_discovered(db))
        return self

    @property
    def max_tick_gap(self) -> timedelta:
        """The longest that a running scheduler may go without a tick."""
        return MISSED_TICKS * self.config.service.tick + timedelta(seconds=5)

    def service_is_running(self, db: Db) -> bool:
        tick = t.timestamps.last(db, name=SCHEDULER)
        return bool(tick and not tick.note and self.clock() - tick.at < self.max_tick_gap)
