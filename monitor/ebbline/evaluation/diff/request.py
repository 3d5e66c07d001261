"""What a diff is asked to do."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING

from ebbline.common.settings.dataset_spec import ReadOptions
from ebbline.evaluation.diff.narrowing import Narrowing
from ebbline.sources.table import Table

if TYPE_CHECKING:
    from ebbline.config.model import Config, Dataset
    from ebbline.store.context import Context


@dataclass(frozen=True, kw_only=True)
class DiffRequest:
    base: str
    head: str
    now: datetime
    key: Sequence[str] = ()
    ignore: Sequence[str] = ()  # columns whose values are not compared
    narrowing: Narrowing = field(default_factory=Narrowing)
    examples: int = 0
    source: str | None = None  # in which both manifests' relations are
    read: ReadOptions | None = None
    as_of: datetime | None = None
    accepted_by: str | None = None
    config: "Config | None" = None
    context: "Context | None" = None  # where the config has a store
    progress: Callable[[int, int], None] = lambda done, total: None

    @property
    def redacted(self) -> Collection[str]:
        return self.config.redacted_anywhere if self.config else ()

    def steps(self, total: int) -> Callable[[], None]:
        done = iter(range(1, total + 1))
        return lambda: self.progress(next(done, total), total)


def declared_key(dataset: "Dataset | None", *tables: Table) -> Sequence[str]:
    """Return the columns that a check says are unique in the whole table, if both sides have them."""
    for check in dataset.checks.values() if dataset else ():
        keys = vars(check)
        is_plain = check.type == "unique" and not (check.where or check.by or keys["of"] or keys["up_to"] > 1)
        time = tables[0].dataset.time
        is_of_table = is_plain and (keys["scope"] == "table" or not time or time in keys["columns"])
        if is_of_table and all(table.find(column) for table in tables for column in check.metric.columns):
            return check.metric.columns
    return ()
