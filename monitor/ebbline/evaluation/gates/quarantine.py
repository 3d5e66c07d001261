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
from ebbline.common.readings import exact
from ebbline.common.views import Json
from ebbline.config.consumers import Quarantine
from ebbline.config.model import Config
from ebbline.evaluation.gates.candidates import Candidate, freeze
from ebbline.sources.engines.dialect import all_of, count_if, only_if
from ebbline.sources.scanner import MAX_SLICES
from ebbline.sources.session import find_files
from ebbline.sources.table import Table

SHOWN_VALUES = 20


@dataclass(frozen=True)
class Split:
    table: Table
    window: str | None
    condition: str  # never null, so that every row is on one side

    @classmethod
    def of(cls, scope: Scope, window: str | None, checks: Iterable[Check]) -> "Split":
        table = scope.table
        faults = [
            all_of(table.condition(c.where), c.metric.bad_rows(scope, window)) for c in checks if c.metric.marks_rows
        ]
        return cls(
            table, window, f"CASE WHEN {' OR '.join(f'({fault})' for fault in faults) or '1 = 0'} THEN 1 ELSE 0 END"
        )

    def rows(self, bad: bool) -> str:
        return f"FROM {self.table.relation} WHERE {all_of(self.window, f'{self.condition} = {int(bad)}')}"

    def count(self, bad: bool) -> int:
        return int(self.table.engine.fetch(f"SELECT COUNT(*) {self.rows(bad)}")[0][0])

    def write(self, path: Path, bad: bool) -> None:
        """Bad rows keep a value that has the wrong type as it was written."""
        table = self.table
        quote = table.sql.quote
        cells = [
            f"{(bad and column.as_written) or quote(column.name)} AS {quote(column.name)}" for column in table.columns
        ]
        names = [column.name for column in table.columns]
        table.engine.write_parquet(f"SELECT {', '.join(cells)} {self.rows(bad)}", names, path)

    def publishable(self, config: Config, candidate: Candidate) -> Candidate:
        if candidate.frozen or not self.table.dataset.source:
            return freeze(
                config, self.table.name, "kept.parquet", partial(self.write, bad=False), self._origin(config, candidate)
            )
        return Candidate(f"query:SELECT * {self.rows(bad=False)}")

    def set_aside(self, config: Config) -> str:
        def write(draft: Path) -> None:
            self.write(draft, bad=True)
            draft.chmod(PRIVATE_FILE)  # only Ebbline reads it

        return freeze(config, self.table.name, "quarantined.parquet", write).location

    def _origin(self, config: Config, candidate: Candidate) -> Path | None:
        """The least open of the files that the rows are in."""
        pattern = self.table.dataset.file
        if candidate.frozen:
            return Path(candidate.location)
        files = find_files(pattern, config.home) if pattern and "://" not in pattern else []
        return min(files, key=lambda file: file.stat().st_mode & 0o077, default=None)


def _figures(rows: int, bad: int, *sums: Decimal | float | None) -> Json:
    figures: Json = {"input_rows": rows, "rows": bad, "kept_rows": rows - bad, "row_share": bad / rows if rows else 0}
    worth, bad_worth, size, bad_size = sums or (None,) * 4
    if size is not None:
        total, aside = exact(worth), exact(bad_worth or 0)
        figures |= {"input_value": f"{exact(size):f}", "value": f"{exact(bad_size or 0):f}"}
        figures["value_share"] = float(exact(bad_size or 0) / exact(size)) if size else 0.0
        if total and rows > bad:
            figures["mean_bias"] = float(((total - aside) / (rows - bad) - total / rows) / abs(total / rows))
    return figures


def measure_split(split: Split, limits: Quarantine) -> Json:
    """Shares of value count each row's size, so that a refund cannot cancel a sale."""
    table, bad = split.table, f"{split.condition} = 1"
    sums = ["COUNT(*)", count_if(bad)]
    if value := table.expression(limits.value):
        flaws = [sql for column in table.mentioned(value) for sql in table.unusable(column).values()]
        value = only_if(value, *(f"NOT ({flaw})" for flaw in flaws))
        sums += [f"SUM({only_if(part, only)})" for part in (value, f"ABS({value})") for only in (None, bad)]
    rows = f"FROM {table.relation} WHERE {all_of(split.window)}"
    figures = _figures(*table.engine.fetch(f"SELECT {', '.join(sums)} {rows}")[0])
    figures["by"] = {}
    for name in limits.by:
        groups = table.engine.fetch(
            f"SELECT {table.key(name)}, {', '.join(sums)} {rows} GROUP BY {table.key(name)}", MAX_SLICES
        )
        hit = sorted((group for group in groups if group[2]), key=lambda group: (-group[2] / group[1], str(group[0])))
        figures["by"][name] = [{"is": table.plain(name, key), **_figures(*rest)} for key, *rest in hit[:SHOWN_VALUES]]
    return figures


def beyond(figures: Json, limits: Quarantine) -> str | None:
    if not figures["rows"]:
        return "no row could be singled out"
    if figures["rows"] > limits.max_rows.of(figures["input_rows"]):
        return f"more than {limits.max_rows} of the rows"
    if limits.max_value and Decimal(figures.get("value", 0)) > limits.max_value.of(
        Decimal(figures.get("input_value", 0))
    ):
        return f"more than {limits.max_value} of the value"
    return None


def describe(figures: Json) -> str:
    text = (
        f"{figures['rows']:,} of {words.count(figures['input_rows'], 'row')} ({words.percent(figures['row_share'], 2)})"
    )
    if "value_share" in figures:
        text += f", {words.percent(figures['value_share'], 2)} of the value"
    if bias := figures.get("mean_bias"):
        text += f"; without them the mean is {words.percent(abs(bias), 2)} {'low' if bias < 0 else 'high'}"
    worst = [
        f"{name}={hit[0]['is']} loses {words.percent(hit[0]['row_share'], 2)}"
        for name, hit in figures["by"].items()
        if hit
    ]
    return text + (f"; {', '.join(worst)}" if worst else "")
