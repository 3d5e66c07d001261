"""Ties a store to its config, since a run closes the incidents of whatever its own config lacks."""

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

USUAL_FILE = "ebbline.yml"


class Identity(NamedTuple):
    home: str
    files: list[str]  # none for a config that was given as a dict
    names: list[str]  # of the datasets and `discover` entries that are written in it

    @classmethod
    def of(cls, config: Config) -> "Identity":
        files = sorted(Path(name).name for name in config.texts if name != FROM_MAPPING)
        written = [name for name, draft in config.expansion.drafts.items() if draft.is_written]
        return cls(str(config.home), files, sorted([*written, *config.discover]))

    def is_other_than(self, known: "Identity") -> bool:
        """A config may be edited, renamed, or deployed to another folder. Two that stand side by side are two."""
        share_names = bool(set(self.names) & set(known.names))
        if self.home != known.home or not (self.files or known.files):
            return not share_names
        if set(self.files) & set(known.files):
            return False
        return any(Path(known.home, name).exists() for name in known.files) or not share_names


def claim(store: Store, config: Config, now: datetime, by_force: bool = False) -> None:
    own = Identity.of(config)
    with store.read() as db:
        mark = t.timestamps.last(db, name=OWNER)
        known = Identity(*json.loads(mark.note)) if mark and mark.note else None
        if known == own:
            return
        known = known or _presumed(db, config, own)
        if known and own.is_other_than(known) and not by_force and t.snapshots.last_id(db):
            raise EbblineError(_refusal(known))
    with store.write() as db:
        stamp(db, OWNER, now, json.dumps(own))


def _presumed(db: Db, config: Config, own: Identity) -> Identity | None:
    """Where no owner is on record, it is the usual file, if this config does not have all that the store does."""
    judged = {each.dataset for each in t.dataset_states.find(db)}
    if (config.home / USUAL_FILE).exists() and not judged <= config.datasets.keys():
        return Identity(own.home, [USUAL_FILE], sorted(judged))
    return None


def _refusal(known: Identity) -> str:
    other = str(Path(known.home, known.files[0])) if known.files else "one given to `Monitor` as a dict"
    return (
        f"the store belongs to another config, {other}, and this one would close its incidents. "
        "Give this one its own store: put it in another folder, or set EBBLINE_DATABASE_URL, "
        "as in sqlite:///other.db. If it replaces the other, run `ebbline db adopt` with it."
    )
