"""Every dataset at a glance, by owner and schema."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import Literal, NamedTuple, get_args

from ebbline.app.datasets.cards import dataset_states
from ebbline.config.model import Config, Dataset
from ebbline.store.gates import last_offers
from ebbline.store.summaries import unrepaired_checks
from ebbline.store.table import Db

# The worst first. A dataset passes only if nothing of it is held or still bad.
DatasetHealth = Literal["fail", "held", "unknown", "unrepaired", "pass"]
STANDINGS: tuple[DatasetHealth, ...] = get_args(DatasetHealth)


class EstateEntry(NamedTuple):
    name: str
    standing: DatasetHealth
    owner: str
    schema: str


def schema_of(dataset: Dataset) -> str:
    if not dataset.source:
        return "pushed" if dataset.pushed else "files"
    schema = (dataset.table or "").rpartition(".")[0]
    return f"{dataset.source}: {schema}" if schema else dataset.source


def estate(db: Db, config: Config, now: datetime, names: Collection[str] = ()) -> list[EstateEntry]:
    """The worst first. With no names, of every dataset."""
    names = names or config.datasets.keys()
    holds = (each for each in last_offers(db, names) if each.decision == "hold")
    held = {each.dataset for each in holds if each.consumer in config.datasets[each.dataset].consumers}
    unrepaired = {
        name
        for name, check in unrepaired_checks(db)
        if name in config.datasets and check in config.datasets[name].checks
    }
    entries = []
    for name, state in dataset_states(db, config, now, names).items():
        applies = {state: True, "held": name in held, "unrepaired": name in unrepaired}
        standing = next(each for each in STANDINGS if applies.get(each))
        entries.append(EstateEntry(name, standing, config.owner_of(name), schema_of(config.datasets[name])))
    return sorted(entries, key=lambda entry: STANDINGS.index(entry.standing))


def by_owner_and_schema(entries: list[EstateEntry]) -> dict[str, dict[str, list[EstateEntry]]]:
    """Each in the order of its worst dataset."""
    found: dict[str, dict[str, list[EstateEntry]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        found[entry.owner][entry.schema].append(entry)
    return found
