"""The context that every operation is given: the config, the store and a clock."""

import json
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from ebbline.common.errors import EbblineError
from ebbline.config import loader
from ebbline.config.loader import FROM_MAPPING
from ebbline.config.model import Config
from ebbline.store import tables as t
from ebbline.store.connection import Store, store_url
from ebbline.store.discovered import read_discovered
from ebbline.store.record_table import Db
from ebbline.store.timestamps import OWNER, SCHEDULER, stamp

DEFAULT_CONFIG_FILE = "ebbline.yml"
Clock = Callable[[], datetime]
MISSED_TICKS = 3


class ConfigIdentity(NamedTuple):
    """What tells one config from another. The store keeps its owner's, as a JSON list."""

    home: str
    files: list[str]  # Empty for a config that was given as a dict.
    names: list[str]  # Of the datasets and `discover` entries that are written in it.

    @classmethod
    def of(cls, config: Config) -> "ConfigIdentity":
        files = sorted(Path(name).name for name in config.texts if name != FROM_MAPPING)
        written = [name for name, draft in config.expansion.drafts.items() if draft.is_written]
        return cls(str(config.home), files, sorted([*written, *config.discover]))

    def is_successor_of(self, owner: "ConfigIdentity") -> bool:
        """Tell whether this is the owner after an edit, a rename or a move, and not a second config beside it."""
        shares_names = bool(set(self.names) & set(owner.names))
        if self.home != owner.home or not (self.files or owner.files):
            return shares_names
        if set(self.files) & set(owner.files):
            return True
        return shares_names and not any(Path(owner.home, name).exists() for name in owner.files)


def claim_store(store: Store, config: Config, now: datetime, by_force: bool = False) -> None:
    """Record the config as the store's owner. Raise if the store has results of another, unless `by_force` is set.

    A run closes the incidents of whatever its config lacks, so two configs cannot share a store.
    """
    identity = ConfigIdentity.of(config)
    with store.read() as db:
        mark = t.timestamps.last(db, name=OWNER)
        owner = ConfigIdentity(*json.loads(mark.note)) if mark and mark.note else None
        if owner == identity:
            return
        owner = owner or _presumed_owner(db, config)
        if owner and not identity.is_successor_of(owner) and not by_force and t.snapshots.last_id(db):
            raise EbblineError(_refusal(owner))
    with store.write() as db:
        stamp(db, OWNER, now, json.dumps(identity))


def _presumed_owner(db: Db, config: Config) -> ConfigIdentity | None:
    """Presume that the default file owns a store with no owner on record, if this config lacks some of its datasets."""
    judged = {state.dataset for state in t.dataset_states.find(db)}
    if (config.home / DEFAULT_CONFIG_FILE).exists() and not judged <= config.datasets.keys():
        return ConfigIdentity(str(config.home), [DEFAULT_CONFIG_FILE], sorted(judged))
    return None


def _refusal(owner: ConfigIdentity) -> str:
    other = str(Path(owner.home, owner.files[0])) if owner.files else "one given to `Monitor` as a dict"
    return (
        f"the store belongs to another config, {other}, and this one would close its incidents. "
        "Give this one its own store: put it in another folder, or set EBBLINE_DATABASE_URL, "
        "as in sqlite:///other.db. If it replaces the other, run `ebbline db adopt` with it."
    )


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
