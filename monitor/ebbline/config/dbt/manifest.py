"""Reads dbt's manifest: its tables, their tests, and what feeds what."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import AliasChoices, AliasPath, BeforeValidator, Field, ValidationError

from ebbline.common.errors import EbblineError
from ebbline.common.projections import Json
from ebbline.common.words import digest
from ebbline.config.artifacts import ArtifactModel, ForgivingModel, Moment, describe_error
from ebbline.config.dbt.owners import owner_names
from ebbline.config.discovered import Keys
from ebbline_router.lineage import reachable

T = TypeVar("T")
OrEmpty = Annotated[T, BeforeValidator(lambda value: value or {})]  # dbt writes null at any level.
RELATIONS = ("model", "seed", "snapshot", "source")
TESTS = ("test", "unit_test")
OTHER_SECTIONS = ("exposures", "metrics", "semantic_models", "saved_queries", "functions", "groups")
# The keys of a node's config that can change its rows.
BUILD_SETTINGS = (
    "pre-hook", "post-hook", "sql_header", "column_types", "delimiter", "unique_key", "strategy", "check_cols",
    "updated_at", "hard_deletes", "incremental_strategy", "incremental_predicates", "merge_update_columns",
    "merge_exclude_columns",
)  # fmt: skip
ONLY_WHEN_COMPILED = "macro.dbt.py_script_postfix"  # which a Python model then depends on
UNITS = {"minute": "m", "hour": "h", "day": "d"}


class FreshnessLimit(ArtifactModel):
    count: float | None = None
    period: str | None = None

    @property
    def duration(self) -> str | None:
        unit = UNITS.get((self.period or "").lower())
        return f"{self.count:.15g}{unit}" if self.count is not None and unit else None


class SourceFreshness(ArtifactModel):
    warn_after: OrEmpty[FreshnessLimit] = FreshnessLimit.model_construct()
    error_after: OrEmpty[FreshnessLimit] = FreshnessLimit.model_construct()
    filter: str | None = None


class NodeConfig(ForgivingModel):
    meta: OrEmpty[Keys] = {}
    group: str | None = None
    materialized: str | None = None
    event_time: str | None = None
    severity: Annotated[str, BeforeValidator(lambda value: value or "error")] = "error"
    where: str | None = None


class GenericTest(ArtifactModel):
    name: str = ""
    arguments: OrEmpty[Keys] = Field({}, validation_alias=AliasChoices("kwargs"))


class Node(ForgivingModel):
    resource_type: str = "source"
    name: str = ""
    description: object = None
    relation_name: str | None = None
    database: str | None = None
    schema_name: str | None = Field(None, alias="schema")
    alias: str | None = None
    identifier: str | None = None
    config: OrEmpty[NodeConfig] = NodeConfig.model_construct()
    whole_config: object = Field(None, validation_alias=AliasPath("config"))
    meta: OrEmpty[Keys] = {}
    source_meta: OrEmpty[Keys] = {}
    group: str | None = None
    loaded_at_field: str | None = None
    loaded_at_query: str | None = None
    freshness: OrEmpty[SourceFreshness] = SourceFreshness.model_construct()
    test_metadata: OrEmpty[GenericTest] = GenericTest.model_construct()
    attached_node: str | None = None
    column_name: str | None = None
    checksum: object = Field(None, validation_alias=AliasPath("checksum", "checksum"))
    language: str | None = "sql"
    raw_code: str | None = Field(None, validation_alias=AliasChoices("raw_code", "raw_sql"))
    compiled_code: str | None = Field(None, validation_alias=AliasChoices("compiled_code", "compiled_sql"))
    macros: list[str] | None = Field(None, validation_alias=AliasPath("depends_on", "macros"))

    @property
    def all_meta(self) -> Keys:
        return self.source_meta | self.config.meta | self.meta

    @property
    def build_settings(self) -> Keys:
        whole = self.whole_config if isinstance(self.whole_config, dict) else {}
        return {key: whole[key] for key in BUILD_SETTINGS if whole.get(key)}

    @property
    def owners(self) -> list[str]:
        return owner_names([self.all_meta.get("owner"), self.all_meta.get("owners")])

    @property
    def table(self) -> str:
        return self.identifier or self.alias or self.name

    @property
    def has_freshness(self) -> bool:
        return bool(self.freshness.warn_after.duration or self.freshness.error_after.duration)

    @property
    def is_measured_by_dbt(self) -> bool:
        return self.has_freshness and bool(self.loaded_at_field or self.loaded_at_query)


class NamedNode(ForgivingModel):
    """What any entry of a manifest may have."""

    resource_type: str = "source"
    name: str = ""
    owner: object = None
    parents: list[str] | None = Field(None, validation_alias=AliasPath("depends_on", "nodes"))


class Macro(ForgivingModel):
    macro_sql: str | None = None
    calls: list[str] | None = Field(None, validation_alias=AliasPath("depends_on", "macros"))


class ManifestMetadata(ForgivingModel):
    project_name: str | None = None
    adapter_type: str | None = None
    generated_at: Moment | None = None


class Manifest:
    """A project's nodes by their ids. `relations` are those with rows, and `tables` leaves out the ephemeral ones."""

    def __init__(self, data: Json) -> None:
        nodes = {**data["nodes"], **(data.get("sources") or {}), **(data.get("unit_tests") or {})}
        others = {key: node for name in OTHER_SECTIONS for key, node in (data.get(name) or {}).items()}
        named = {key: NamedNode.model_validate(node) for key, node in (nodes | others).items()}
        kinds = {key: named[key].resource_type for key in nodes}
        self.relations = {key: Node.model_validate(nodes[key]) for key in nodes if kinds[key] in RELATIONS}
        self.tables = {key: node for key, node in self.relations.items() if node.config.materialized != "ephemeral"}
        self.tests = {key: Node.model_validate(nodes[key]) for key in nodes if kinds[key] in TESTS}
        self.test_names = Counter(test.name for test in self.tests.values())
        self.exposures = {key: named[key].name or key for key in data.get("exposures") or {}}
        self._group_owners = {named[key].name: owner_names(named[key].owner) for key in data.get("groups") or {}}
        parent_map = data.get("parent_map") or {}
        self.parents: dict[str, set[str]] = defaultdict(set)
        for key, node in named.items():
            self.parents[key].update(parent_map.get(key) or node.parents or ())
        metadata = ManifestMetadata.model_validate(data.get("metadata") or {})
        self.adapter, self.generated_at = metadata.adapter_type, metadata.generated_at
        packages = Counter(key.split(".")[1] for key in self.relations if "." in key)
        self.project = metadata.project_name or max(packages, key=packages.__getitem__, default="project")
        self.project_node = f"project.{self.project}"  # stands for a run as a whole
        self.node_ids = {*nodes, *others, *(data.get("macros") or {}), self.project_node}
        self._macros: Mapping[str, object] = data.get("macros") or {}
        self._macro_texts = cache(self._read_macros)
        self._digest = cache(lambda text: digest(text) if text else "")

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        """Read a manifest. Discovery, lineage and the SQL's versions all ask for it, so the last one is kept."""
        try:
            stat = path.stat()
            return _read_manifest(path, (stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size))
        except OSError:
            return _read_manifest(path, None)  # This raises, and names the cause.

    def basis_of(self, key: str) -> str:
        """Return a digest of the macros and the ephemeral models that are compiled into a model."""
        return self._digest(self.macros_of(key))

    def macros_of(self, key: str) -> str:
        """Return the text of those."""
        nodes = [self.relations[name] for name in (key, *self.inlined_in(key))]
        macros = self._macro_texts(
            frozenset(name for node in nodes for name in node.macros or ()) - {ONLY_WHEN_COMPILED}
        )
        return macros + "".join(node.raw_code or "" for node in nodes[1:])

    def inlined_in(self, key: str) -> list[str]:
        """Return the ephemeral models that are compiled into a model."""

        def inlined(node: str) -> list[str]:
            return [parent for parent in self.parents[node] if parent in self.relations and parent not in self.tables]

        return list(reachable(key, inlined))

    def group_of(self, node: Node) -> list[str]:
        """Return the name of a node's group, and then that of the group's owner."""
        group = node.group or node.config.group
        return [group, *self._group_owners.get(group, ())] if group else []

    def _read_macros(self, keys: frozenset[str]) -> str:
        def macro(name: str) -> Macro:
            return Macro.model_validate(self._macros.get(name) or {})

        called = reachable("", lambda name: macro(name).calls or () if name else keys)
        return "".join(macro(name).macro_sql or "" for name in sorted(called))

    def table_names(self) -> dict[str, list[str]]:
        """Return the name that each table has in the database."""
        return {key: [node.relation_name or key] for key, node in self.tables.items()}

    def node_names(self) -> dict[str, list[str]]:
        """Return both names of each relation: its id, and its name in the database."""
        return {key: [key, node.relation_name or key] for key, node in self.relations.items()}

    def tested_by(self, key: str) -> str | None:
        """Return the table that a test is about. Of several, it is the one furthest downstream."""
        test = self.tests[key]
        if test.attached_node:
            return test.attached_node
        parents = sorted(self.parents[key] & self.relations.keys())
        called = str(test.test_metadata.arguments.get("model")).replace('"', "'")
        named = [parent for parent in parents if f"'{self.relations[parent].name}')" in called]
        return max(named or parents, key=lambda node: len(reachable(node, self.parents.__getitem__)), default=None)


@lru_cache(maxsize=1)
def _read_manifest(path: Path, version: object) -> Manifest:
    try:
        return Manifest(read_artifact(path))
    except (KeyError, TypeError, AttributeError, ValidationError) as error:
        raise EbblineError(f"{path}: not a dbt manifest ({describe_error(error)})") from None


def read_artifact(path: Path) -> Json:
    try:
        return dict(json.loads(path.read_bytes()))
    except OSError as error:
        raise EbblineError(f"{path}: {error.strerror}. dbt writes it with `dbt parse` or `dbt build`.") from None
    except (ValueError, TypeError) as error:
        raise EbblineError(f"{path}: cannot be read as dbt's JSON: {error}") from None
