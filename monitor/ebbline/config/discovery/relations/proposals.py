"""A relation on its way to being a check, and the words in which a config writes one."""

from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

from sqlglot import Dialect

from ebbline.common.personal import is_personal_value, is_private
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.settings.values import Amount, write_duration
from ebbline.config.discovered import Keys, RelationKind
from ebbline.sources.table import Table

MOST_OF_KIND: dict[RelationKind, int] = {
    "formula": 6,
    "order": 3,
    "dependency": 2,
    "grain": 2,
    "tie": 4,
    "reference": 3,
}
LONGEST_VALUE = 40
SPARE = 2  # candidates of a kind beyond its limit, since some will not hold
EVIDENCE_KEYS = ("reason", "allow", "tolerance", "usual_rows")  # They depend on when a relation was found.


class ProposedRelation(NamedTuple):
    name: str  # of its check
    kind: RelationKind
    about: str  # what it pins down. A table has one relation about each thing
    keys: Keys
    is_broken: bool = False  # in the newest period, by a fault or by that period's youth

    @property
    def differs_when_young(self) -> bool:
        return self.is_broken or "fills_late" in self.keys or (self.kind == "reference" and "lateness" in self.keys)

    def with_keys(self, **keys: object) -> "ProposedRelation":
        return self._replace(keys=self.keys | keys)

    def proven(self, reason: str) -> "ProposedRelation":
        """Add the evidence. A missing table or a lack of rows is told by other checks."""
        return self.with_keys(on_unknown="info", reason=reason)


def rule_of(keys: Keys) -> Keys:
    return {key: value for key, value in keys.items() if key not in (*EVIDENCE_KEYS, "on_unknown")}


def sql_name(table: Table, column: str) -> str:
    """Write a column's name for a check's SQL, in quotes only where it needs them."""
    keywords = Dialect.get_or_raise(table.sql.name).tokenizer_class.KEYWORDS
    return table.sql.quote(column) if column.upper() in keywords else table.engine.config_spelling(column)


def value_as_sql(table: Table, name: str, value: object) -> str | None:
    """Write a value of a column's `key` for a check's SQL, unless it may be personal."""
    column, plain = table.column(name), table.plain(name, value)
    if column.kind == "boolean" and not column.as_written:
        return "TRUE" if plain else "FALSE"
    is_hidden = is_private(name, table.dataset.redacted) or is_personal_value(plain)
    return None if is_hidden or len(str(value)) > LONGEST_VALUE else table.literal(column, plain)


def has_floats(table: Table, column: str) -> bool:
    """Say whether a column's sums and products may be off in their last digits."""
    kind, native = table.column(column).kind, table.column(column).native.lower()
    is_decimal = any(word in native for word in ("decimal", "numeric", "number", "money"))
    return kind == "number" and not (is_decimal and table.sql.has_exact_decimals)


def revisited_for(dataset: DatasetSpec) -> str:
    """Return how long a period is surely read again after its end, whatever the lengths of the months."""
    length = timedelta(days=28 * dataset.period.months) or dataset.period.nominal
    return write_duration(dataset.revisit * length)


def written_number(value: Decimal) -> int | float:
    return int(value) if value == int(value) else float(value)


def written_share(share: Decimal) -> str:
    return str(Amount(share, is_share=True))
