"""Ties a store to one config."""

import json
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from ebbline.common.errors import EbblineError
from ebbline.config.loader import FROM_MAPPING
from ebbline.config.model import Config
from ebbline.store import tables as t
from ebbline.store.connection import Store
from ebbline.store.table import Db
from ebbline.store.timestamps import OWNER, stamp

DEFAULT_CONFIG_FILE = "ebbline.yml"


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
