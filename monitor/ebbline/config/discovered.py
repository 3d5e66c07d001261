"""What Ebbline has found out for itself, and adds to what the user wrote. The store keeps it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from ebbline.common.errors import ReasonCode
from ebbline.common.personal import is_personal_value

Keys = dict[str, object]  # of a dataset or a check, as a config would have them
TableKey = tuple[str, str]  # a source and a place
RelationKind = Literal["formula", "order", "dependency", "grain", "tie", "reference"]
_MONTH = r"(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*"
_QUOTED_END = re.compile(r'["`]([^"`]+)["`]$')
_DATE = re.compile(
    rf"(?i)(\w+,? )?(\d{{1,4}}([-/. ])(\d\d?|{_MONTH})([-/., ]+)\d{{1,4}}|{_MONTH}[-. ]+\d\d?\w*,? \d{{2,4}}"
    rf"|(19|20)\d\d-?([01]\d(-?\d\d)?|[qw]\d\d?)|({_MONTH}|\d\d?)[-/ ](19|20)\d\d)([t, ]+\d\d?:.*)?"
)


class FoundTable(NamedTuple):
    """A table of a source's catalogue, or a node of a dbt project."""

    source: str
    place: str  # its schema and name in lower case, after its database if that is not the source's own
    table: str  # as a config would name it
    spellings: list[str]  # the ways to name it, in lower case
    found_at: datetime  # when it was first seen, or when it was found to be gone
    is_view: bool = False
    rows: int | None = None
    indexed: list[str] | None = None
    reads: list[str] = []  # the places of the tables that it is built from
    name: str | None = None  # of its dataset; once given, it stays
    found_by: str | None = None  # the entry under `discover` that watches it
    declared: Keys = {}  # by dbt
    owners: list[str] = []  # as dbt names them
    exposures: list[str] = []
    tested: list[str] = []  # the checks that dbt's tests already make
    exists: bool | None = True  # None for a model that has never been built

    @property
    def key(self) -> TableKey:
        return self.source, self.place

    @property
    def selectors(self) -> list[str]:
        """The spellings that patterns are matched with. A dot in its own name would pass for one after a schema."""
        return [*self.spellings, *map(self.undotted, self.spellings)]

    def undotted(self, name: str) -> str:
        """Return one of its names, with `_` for each dot in its own part."""
        quoted = _QUOTED_END.search(self.table)
        own = quoted[1].lower() if quoted else ""
        return name.removesuffix(own) + own.replace(".", "_") if name.endswith(own) else name


Tables = dict[TableKey, FoundTable]


class TableIndex:
    """A lookup of found tables by any name that a config may give them."""

    def __init__(self, tables: Iterable[FoundTable]) -> None:
        self._tables = {(table.source, name): table for table in tables for name in table.spellings}

    def find(self, source: object, table: object) -> FoundTable | None:
        return self._tables.get((str(source or ""), spelling(str(table or ""))))


class Inference(NamedTuple):
    """The `standard` template of one dataset."""

    dataset: str
    basis: str  # a digest of its table and of the keys that steer the inference
    keys: Keys
    reasons: dict[str, str]  # by key
    first_at: datetime
    decided_at: datetime
    is_final: bool  # otherwise the table was too young or too still to tell
    problem_code: ReasonCode | None = None
    problem: str | None = None
    edition: int | None = None  # of the template


class LearnedRelation(NamedTuple):
    """A check of something that has always held."""

    dataset: str
    check: str
    kind: RelationKind
    about: str
    definition: Keys
    bases: dict[str, str]  # of its dataset, and of the other if it has one. It applies while they stay
    found_at: datetime
    doubted_in: datetime | None = None  # the start of a period that broke it when it was found, until that is settled
    retired_from: datetime | None = None  # the start of the period whose failure was called the new normal


class Unlisted(NamedTuple):
    """An entry under `discover` that could not do its work."""

    entry: str
    code: ReasonCode
    problem: str


class Reported(NamedTuple):
    """A check that dbt makes. With no node, it is the check of a table's deploys."""

    dataset: str
    check: str
    node: str
    definition: Keys


class DiscoveredState(NamedTuple):
    tables: Sequence[FoundTable] = ()
    inferences: Mapping[str, Inference] = {}
    unlisted: Sequence[Unlisted] = ()
    reported: Sequence[Reported] = ()
    relations: Sequence[LearnedRelation] = ()

    def with_inferences(self, inferences: Iterable[Inference]) -> "DiscoveredState":
        return self._replace(inferences={**self.inferences, **{each.dataset: each for each in inferences}})


def spelling(table: str) -> str:
    """Return a name without its quotes and in lower case, so that it can be compared."""
    return table.translate(str.maketrans("", "", '"`[]')).lower()


def database_in(name: str) -> str:
    """Return what stands before a table's schema and name, if anything does."""
    return ".".join(name.split(".")[:-2])


def may_be_listed(values: Sequence[object]) -> bool:
    """Say whether a rule may allow only these values. Its messages would repeat personal ones, and dates move on."""
    are_dates = 2 * sum(bool(_DATE.fullmatch(str(value).strip())) for value in values) > len(values)
    return not are_dates and not any(map(is_personal_value, values))
