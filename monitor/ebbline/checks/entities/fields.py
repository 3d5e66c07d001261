"""The kinds of column that records are matched by, and the ways in which two values of each can agree."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypedDict

from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.words import digest

FieldKind = Literal["name", "address", "postcode", "phone", "email", "date", "text", "exact"]
SIGNALS = 2  # the independent agreements that a merge needs
LARGEST_ENTITY = 20  # records. A larger cluster is more often a chain of mistakes


class ComparisonLevel(NamedTuple):
    sql: str  # for DuckDB. A column has its cleaned {value}, its {words}, and the {numbers} in it
    among_matches: float  # how often two records of one entity agree so, until training knows better
    by_chance: float  # the same, for any two records
    is_signal: bool = True


_NUMBERS_FIT = "(list_has_all({numbers}_l, {numbers}_r) OR list_has_all({numbers}_r, {numbers}_l))"
_LIKENESS = "jaro_winkler_similarity({value}_l, {value}_r)"
_EDITS = "damerau_levenshtein({value}_l, {value}_r)"
_SHARED = "len(list_intersect({words}_l, {words}_r)) / least(len({words}_l), len({words}_r))"
_FEW = "least(3, 1 + least(length({value}_l), length({value}_r)) // 10)"
_MISTYPED = f"CASE WHEN {_LIKENESS} >= 0.8 THEN {_EDITS} <= {_FEW} ELSE FALSE END"  # counting edits is slow

_SAME = "{value}_l = {value}_r"
_FREE_TEXT = (
    ComparisonLevel(_SAME, 0.5, 1e-4),
    ComparisonLevel(f"{_NUMBERS_FIT} AND ({{words}}_l = {{words}}_r OR {_MISTYPED})", 0.2, 1e-4),
    ComparisonLevel(f"{_NUMBERS_FIT} AND {_SHARED} = 1", 0.12, 5e-4),
    ComparisonLevel(f"{_NUMBERS_FIT} AND ({_LIKENESS} >= 0.88 OR {_SHARED} > 0.5)", 0.08, 3e-3),
    ComparisonLevel(f"{_LIKENESS} >= 0.8 OR {_SHARED} >= 0.5", 0.06, 0.03, is_signal=False),
)
# Neighbours and colleagues have codes that are one character apart, so that is no signal.
_CODE = (ComparisonLevel(_SAME, 0.8, 1e-4), ComparisonLevel(f"{_EDITS} = 1", 0.08, 1e-3, is_signal=False))

# Each kind's levels, the closest first. Values that reach none of them disagree.
LEVELS: Mapping[FieldKind, tuple[ComparisonLevel, ...]] = {
    "name": _FREE_TEXT,
    "address": _FREE_TEXT,
    "text": _FREE_TEXT,
    "postcode": (ComparisonLevel(_SAME, 0.8, 3e-3), ComparisonLevel(f"{_EDITS} = 1", 0.1, 0.03, is_signal=False)),
    "phone": (_CODE[0], ComparisonLevel("right({value}_l, 7) = right({value}_r, 7)", 0.03, 1e-4), _CODE[1]),
    "email": (
        ComparisonLevel(_SAME, 0.7, 1e-4),
        ComparisonLevel(f"{_NUMBERS_FIT} AND {_EDITS} <= 1", 0.08, 1e-4),
        ComparisonLevel("split_part({value}_l, '@', 1) = split_part({value}_r, '@', 1)", 0.06, 1e-3, is_signal=False),
    ),
    "date": (
        ComparisonLevel(_SAME, 0.8, 1e-3),
        ComparisonLevel("{words}_l = {words}_r", 0.03, 1e-4),  # day and month have changed places
        ComparisonLevel(f"{_EDITS} = 1", 0.08, 5e-3, is_signal=False),
    ),
    "exact": (ComparisonLevel(_SAME, 0.9, 1e-3),),
}


class MatchField(NamedTuple):
    """A matched column. In SQL it goes by its place, so that no name of the user's is written there."""

    name: str
    kind: FieldKind
    place: int

    @property
    def value(self) -> str:
        return f"value{self.place}"

    @property
    def words(self) -> str:
        return f"words{self.place}"

    @property
    def numbers(self) -> str:
        return f"numbers{self.place}"

    @property
    def signal(self) -> str:
        """What it is evidence of. Fields that share this are not independent: a street implies its postcode."""
        if self.kind in ("text", "exact"):
            return self.value
        return "address" if self.kind == "postcode" else self.kind

    @property
    def levels(self) -> list[ComparisonLevel]:
        names = {"value": self.value, "words": self.words, "numbers": self.numbers}
        return [level._replace(sql=level.sql.format(**names)) for level in LEVELS[self.kind]]


def fields_of(match: Mapping[str, FieldKind]) -> tuple[MatchField, ...]:
    """Return the fields in an order that does not depend on how the config was written."""
    return tuple(MatchField(name, match[name], place) for place, name in enumerate(sorted(match)))


class RecordSelection(NamedTuple):
    """The rows and columns to fetch."""

    key: Sequence[str]
    fields: Sequence[MatchField]
    where: str | None
    by: tuple[str, ...]

    @property
    def keys(self) -> list[str]:
        """The frame's names for the key's columns."""
        return [f"key{place}" for place in range(len(self.key))]

    def among(self, dataset: DatasetSpec) -> str:
        """Return a digest that names the set of records. Their entities are counted afresh when it changes."""
        return digest([self.key, self.where, dataset.query])


class Odds(TypedDict):
    """For each level of a field, and last for disagreement, how often it is seen."""

    m: list[float]  # among matches
    u: list[float]  # among all other pairs


class MatchModel(TypedDict):
    records: int  # that it was trained on
    matches_a_record: float  # in place of the odds that two records match, which fall as a table grows
    odds: dict[str, Odds]  # by column
