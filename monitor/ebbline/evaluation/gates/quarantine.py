"""Sets a candidate's bad rows aside, and measures what their absence does to the rest."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from pathlib import Path

from ebbline.checks.base import Check
from ebbline.checks.metrics.base import Scope
from ebbline.common import words
from ebbline.common.permissions import PRIVATE_FILE
from ebbline.common.projections import Json
from ebbline.common.readings import exact
from ebbline.config.model import Config
from ebbline.config.sections import Quarantine
from ebbline.evaluation.gates.candidates import Candidate, freeze, local_files
from ebbline.sources.engines.dialect import all_of, count_if, only_if
from ebbline.sources.scanner import MAX_SLICES
from ebbline.sources.table import Table

SHOWN_VALUES = 20


@dataclass(frozen=True)
class Split:
    """A table's rows, divided into the bad and the rest."""

    table: Table
    window: str | None
    is_bad: str  # SQL that gives 1 or 0 and never null, so that every row is on one side.

    @classmethod
    def of(cls, scope: Scope, window: str | None, checks: Iterable[Check]) -> "Split":
        faults = [
            f"({all_of(scope.table.condition(check.where), check.metric.bad_rows(scope, window))})"
            for check in checks
            if check.metric.kind == "bad_rows"
        ]
        return cls(scope.table, window, f"CASE WHEN {' OR '.join(faults) or '1 = 0'} THEN 1 ELSE 0 END")

    def count(self, bad: bool) -> int:
        return int(self.table.engine.fetch(f"SELECT COUNT(*) {self._from(bad)}")[0][0])

    def write(self, path: Path, bad: bool) -> None:
        """Write one side as Parquet. In the bad rows, a value of the wrong type stays as it was written."""
        quote = self.table.sql.quote
        columns = self.table.columns
        cells = [f"{(bad and column.as_written) or quote(column.name)} AS {quote(column.name)}" for column in columns]
        query = f"SELECT {', '.join(cells)} {self._from(bad)}"
        self.table.engine.write_parquet(query, [column.name for column in columns], path)

    def publishable(self, config: Config, candidate: Candidate) -> Candidate:
        """Return the good rows: as a query if they are in a source, and otherwise as a frozen file."""
        if self.table.dataset.source and not candidate.frozen:
            return Candidate(f"query:SELECT * {self._from(bad=False)}")
        files = [Path(candidate.location)] if candidate.frozen else local_files(config, self.table.dataset.file)
        most_private = min(files, key=lambda file: file.stat().st_mode & 0o077, default=None)
        return freeze(config, self.table.name, "kept.parquet", partial(self.write, bad=False), like=most_private)

    def set_aside(self, config: Config) -> str:
        """Freeze the bad rows in a file that only Ebbline can read, and return its path."""

        def write(draft: Path) -> None:
            self.write(draft, bad=True)
            draft.chmod(PRIVATE_FILE)

        return freeze(config, self.table.name, "quarantined.parquet", write).location

    def _from(self, bad: bool) -> str:
        return f"FROM {self.table.relation} WHERE {all_of(self.window, f'{self.is_bad} = {int(bad)}')}"


def measure_split(split: Split, limits: Quarantine) -> Json:
    """Measure the share of rows and of value that would be set aside, in all and by each column of `limits.by`."""
    table = split.table
    is_bad = f"{split.is_bad} = 1"
    sums = ["COUNT(*)", count_if(is_bad)]
    if value := table.expression(limits.value):
        flaws = [sql for column in table.mentioned(value) for sql in table.unusable(column).values()]
        value = only_if(value, *(f"NOT ({flaw})" for flaw in flaws))
        sums += [f"SUM({only_if(term, where)})" for term in (value, f"ABS({value})") for where in (None, is_bad)]
    totals = f"{', '.join(sums)} FROM {table.relation} WHERE {all_of(split.window)}"
    figures = _figures(*table.engine.fetch(f"SELECT {totals}")[0])
    figures["by"] = {}
    for name in limits.by:
        groups = table.engine.fetch(f"SELECT {table.key(name)}, {totals} GROUP BY {table.key(name)}", MAX_SLICES)
        affected = [(key, rows, bad, values) for key, rows, bad, *values in groups if bad]
        affected.sort(key=lambda group: (-group[2] / group[1], str(group[0])))  # The greatest share of bad rows first.
        figures["by"][name] = [
            {"is": table.plain(name, key), **_figures(rows, bad, *values)}
            for key, rows, bad, values in affected[:SHOWN_VALUES]
        ]
    return figures


def _figures(rows: int, bad: int, *value_sums: Decimal | float | None) -> Json:
    figures: Json = {"input_rows": rows, "rows": bad, "kept_rows": rows - bad, "row_share": bad / rows if rows else 0}
    if not value_sums or value_sums[2] is None:
        return figures
    total, bad_total, size, bad_size = (exact(0 if value is None else value) for value in value_sums)
    # A share of the value counts each row's absolute value, so that a refund cannot cancel a sale.
    figures |= {"input_value": f"{size:f}", "value": f"{bad_size or exact(0):f}"}
    figures["value_share"] = float(bad_size / size) if size else 0.0
    if total and rows > bad:
        mean = total / rows
        figures["mean_bias"] = float(((total - bad_total) / (rows - bad) - mean) / abs(mean))
    return figures


def exceeded_limit(figures: Json, limits: Quarantine) -> str | None:
    """Return why the bad rows may not be set aside, or None if they may."""
    if not figures["rows"]:
        return "no row could be singled out"
    if figures["rows"] > limits.max_rows.of(figures["input_rows"]):
        return f"more than {limits.max_rows} of the rows"
    input_value = Decimal(figures.get("input_value", 0))
    if limits.max_value and Decimal(figures.get("value", 0)) > limits.max_value.of(input_value):
        return f"more than {limits.max_value} of the value"
    return None


def describe(figures: Json) -> str:
    """Put the figures of `measure_split` into words."""

    def percent(share: float) -> str:
        return words.percent(share, 2)

    text = f"{figures['rows']:,} of {words.count(figures['input_rows'], 'row')} ({percent(figures['row_share'])})"
    if "value_share" in figures:
        text += f", {percent(figures['value_share'])} of the value"
    if bias := figures.get("mean_bias"):
        text += f"; without them the mean is {percent(abs(bias))} {'low' if bias < 0 else 'high'}"
    worst = {name: groups[0] for name, groups in figures["by"].items() if groups}
    losses = [f"{name}={group['is']} loses {percent(group['row_share'])}" for name, group in worst.items()]
    return text + (f"; {', '.join(losses)}" if losses else "")
