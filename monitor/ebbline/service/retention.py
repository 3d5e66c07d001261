"""Removes what is past retention: rows of the store, and the files of old snapshots."""

import shutil
from collections import Counter
from datetime import datetime
from pathlib import Path

from ebbline.config.model import Config
from ebbline.evaluation.gates import publications
from ebbline.store import tables as t
from ebbline.store.connection import Store
from ebbline.store.gates import published_decisions
from ebbline.store.record_table import Between
from ebbline.store.retention import prune_rows


def prune(store: Store, config: Config, now: datetime) -> Counter[str]:
    removed = prune_rows(store, config, now)
    removed["snapshot files"] = _remove_files(store, config, now - config.service.retention)
    return +removed


def _remove_files(store: Store, config: Config, cutoff: datetime) -> int:
    """Remove old snapshots, except what is published, what a rollback would publish, and open quarantines."""
    with store.read() as db:
        published = published_decisions(db)
        previous = filter(None, (publications.previous(db, decision) for decision in published))
        recent = t.decisions.find(db, decided_at=Between(cutoff))
        locations = [decision.location for decision in (*published, *previous, *recent)]
        locations += [each.location for each in t.quarantines.find(db) if (each.closed_at or cutoff) >= cutoff]
    kept = {Path(location).parent.name for location in locations}
    frozen = config.snapshots_folder.glob("*/" + "[0-9a-f]" * 20)
    stale = [folder for folder in frozen if folder.name not in kept and folder.stat().st_mtime < cutoff.timestamp()]
    for folder in stale:
        shutil.rmtree(folder)
    return len(stale)
