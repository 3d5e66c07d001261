"""The config as a whole, and its datasets."""

import os
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, PrivateAttr, ValidationInfo, model_validator

from ebbline.channels.base import Channel
from ebbline.channels.registry import AnyChannel
from ebbline.checks.base import Check
from ebbline.checks.registry import AnyCheck
from ebbline.common.errors import NotFound, Unmeasurable, suggest
from ebbline.common.settings.dataset_spec import DatasetSpec, Source
from ebbline.common.settings.values import Model, Names, Text, Url, listed
from ebbline.common.words import digest, fold
from ebbline.config.consumers import Consumer
from ebbline.config.discovered import DiscoveredState, Keys
from ebbline.config.document import Document
from ebbline.config.expansion import Expansion
from ebbline.config.lineage.graph import Graph, LineageFiles, read_lineage
from ebbline.config.sections import Maintenance, Owner
from ebbline.config.selection import Discover
from ebbline.config.service import Access, Review, Service
from ebbline_router.terms import DEFAULT_CONSUMER

DATASET_KEYS = {"table", "query", "file", "delta", "iceberg", "time", "changed_at", "period"}
DATASET_KEYS |= {"timezone", "stored_timezone", "holidays", "dates"}


def _named(given: object) -> object:
    """Allow a list of names, and a name with nothing after it, in place of a mapping."""
    if isinstance(given, dict):
        return {name: {} if entry is None else entry for name, entry in given.items()}
    return {str(name): {} for name in listed(given)}


class Dataset(DatasetSpec):
    owner: Text | None = None
    consumers: Annotated[
        dict[Text, Consumer], BeforeValidator(_named, json_schema_input_type=list[str] | dict[str, Consumer | None])
    ] = Field(default_factory=lambda: {DEFAULT_CONSUMER: Consumer()}, min_length=1)
    checks: dict[Text, AnyCheck] = {}
    use: Names = ()  # templates, whose keys the loader has laid under the dataset's own

    @cached_property
    def measured_checks(self) -> dict[str, Check]:
        """Without those that another tool makes and reports."""
        return {name: check for name, check in self.checks.items() if not check.is_reported}

    @model_validator(mode="after")
    def _checks_fit(self) -> Self:
        hidden = set(map(fold, self.redact))
        for name, check in self.checks.items():
            if shown := [column for column in check.by if fold(column) in hidden]:
                raise ValueError(f"{shown[0]} is under `redact`, and the check {name} names its values through `by`")
            if check.renamed_from and not self.pushed:
                raise ValueError(
                    f"{name} has `renamed_from`, which only a pushed check needs: others keep their history"
                )
            if check.renamed_from in self.checks:
                raise ValueError(f"{name} is `renamed_from` {check.renamed_from}, which is still a check")
        return self

    def expected_columns(self) -> list[str]:
        return [*super().expected_columns(), *(name for check in self.checks.values() for name in check.metric.named)]

    @cached_property
    def metric_digests(self) -> dict[str, str]:
        """By check, a name for what is measured. A table that moves, or a limit that changes, keeps its history."""
        shape = (self.query, self.time, self.period, self.timezone, self.stored_timezone)
        found = {name: digest([shape, check.metric.identity()]) for name, check in self.checks.items()}
        if self.changed_at:
            found |= {n: digest([found[n], self.changed_at]) for n, c in self.checks.items() if c.metric.marks_rows}
        # Only its name says what a pushed value is.
        if self.pushed:
            return {name: digest([found[name], check.renamed_from or name]) for name, check in self.checks.items()}
        return found

    @cached_property
    def redacted(self) -> set[str]:
        """What one check keeps from view, none may name."""
        return {fold(name) for name in (*self.redact, *(n for c in self.checks.values() for n in c.metric.hidden))}

    @cached_property
    def spec_digest(self) -> str:
        return digest(self.model_dump(mode="json", include=set(DatasetSpec.model_fields)))

    @cached_property
    def rules_digest(self) -> str:
        setting = self.model_dump(mode="json", include=DATASET_KEYS | {"source", "consumers"})
        return digest([setting, {name: check.definition for name, check in self.measured_checks.items()}])


class Config(Model):
    sources: dict[Text, Source] = {}
    channels: dict[Text, AnyChannel] = {}
    owners: Annotated[dict[Text, Owner], BeforeValidator(_named, json_schema_input_type=dict[str, Owner | None])] = {}
    datasets: dict[Text, Dataset] = {}
    templates: dict[Text, Keys] = {}
    discover: dict[Text, Discover] = {}
    lineage: LineageFiles = LineageFiles.model_construct()
    maintenance: tuple[Maintenance, ...] = ()
    public_url: Url | None = None
    snapshots: Text = ".ebbline/snapshots"
    service: Service = Service.model_construct()
    access: Access = Access.model_construct()
    review: Review = Review.model_construct()
    _home: Path = PrivateAttr()
    _texts: dict[str, str] = PrivateAttr()
    _documents: list[Document] = PrivateAttr()
    _expansion: Expansion = PrivateAttr()

    @model_validator(mode="after")
    def _keep_origin(self, info: ValidationInfo) -> Self:
        self._home = (info.context or {}).get("home", Path.cwd())
        self._texts = (info.context or {}).get("texts", {})
        self._documents = (info.context or {}).get("documents", [])
        self._expansion = (info.context or {}).get("expansion") or Expansion({}, DiscoveredState())
        return self

    @property
    def documents(self) -> list[Document]:
        return self._documents

    @property
    def expansion(self) -> Expansion:
        return self._expansion

    @cached_property
    def obstacles(self) -> dict[str, Unmeasurable]:
        """By dataset, why it cannot be measured."""
        return {name: draft.obstacle for name, draft in self.expansion.drafts.items() if draft.obstacle}

    @cached_property
    def explores(self) -> bool:
        """Whether it leaves anything to be found in the sources."""
        return bool(self.discover) or any(draft.given for draft in self.expansion.drafts.values())

    @property
    def texts(self) -> dict[str, str]:
        return self._texts

    @property
    def home(self) -> Path:
        """The folder at which relative paths start."""
        return self._home

    @property
    def snapshots_folder(self) -> Path:
        """A deployment keeps its config read-only, so it may move the default."""
        moved = "snapshots" not in self.model_fields_set and os.environ.get("EBBLINE_SNAPSHOTS")
        return self.home / (moved or self.snapshots)

    @cached_property
    def graph(self) -> Graph:
        graph = read_lineage(self.lineage, self.home, self.datasets, self.owners)
        for name, parents in self.expansion.parents().items() if self.explores else ():
            found = self.expansion.drafts[name].found
            assert found
            graph.add_parents(name, parents)
            graph.exposures[name].update(found.exposures)
            for owner in (owner for owner in found.owners if owner in self.owners):
                graph.owners.setdefault(name, owner)
        return graph

    def dataset(self, name: str) -> Dataset:
        if name not in self.datasets:
            raise NotFound(f"no dataset named {name!r}. {suggest(name, self.datasets)}")
        return self.datasets[name]

    def consumer(self, dataset: str, name: str) -> Consumer:
        if name not in (consumers := self.dataset(dataset).consumers):
            raise NotFound(f"{dataset} has no consumer named {name!r}. {suggest(name, consumers)}")
        return consumers[name]

    def check(self, dataset: str, name: str) -> Check:
        if name not in (checks := self.dataset(dataset).checks):
            raise NotFound(f"{dataset} has no check named {name!r}. {suggest(name, checks)}")
        return checks[name]

    def check_named(self, title: str) -> tuple[str, str]:
        """The dataset and check of a title such as `orders.rows`. Either may have a dot of its own."""
        known = {f"{name}.{key}": (name, key) for name, own in self.datasets.items() for key in own.measured_checks}
        if title not in known:
            raise NotFound(f"no check named {title!r}; write DATASET.CHECK. {suggest(title, known)}")
        return known[title]

    def channel(self, name: str) -> Channel:
        if name not in self.channels:
            raise NotFound(f"no channel named {name!r}. {suggest(name, self.channels)}")
        return self.channels[name]

    def maintenance_of(self, dataset: str, now: datetime) -> str | None:
        windows = (window for window in self.maintenance if window.covers(dataset, now))
        return next((f"In a maintenance window set by {w.author}: {w.reason}" for w in windows), None)

    def owner_of(self, dataset: str, check: str | None = None) -> str:
        spec = self.datasets[dataset]
        own = spec.checks[check].owner if check in spec.checks else None
        return own or spec.owner or self.graph.owners.get(dataset, "")
