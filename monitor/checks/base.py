"""What every check has, and what a type of check must provide."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

from pydantic import Field

from monitor.checks.outcome import Judgement, Reading, Readings
from monitor.config.values import Model, Names, Severity, Text
from monitor.sources.scanner import Grouping, Groups, Key, Probe, Scanner, Span
from monitor.sources.table import Table

if TYPE_CHECKING:
    from monitor.config.model import Dataset
    from monitor.sources.catalogue import Catalogue

ROUTING_KEYS = {"reason", "owner", "severity", "on_unknown", "runbook", "recover_after"}


@dataclass
class Scope:
    """Where and when a check measures."""

    scanner: Scanner
    catalogue: "Catalogue"
    span: Span  # as far back as history is wanted
    recent: Span  # only the periods that may be judged, for measurements that cost a scan of their own
    now: datetime
    known_slices: set[str] = field(default_factory=set)

    @property
    def table(self) -> Table:
        return self.scanner.table

    def read(self, probe: Probe) -> Groups:
        return self.scanner.read(probe)

    def window(self, table: Table, period: int) -> str | None:
        """The condition for one period's rows, in this table or in the one it is compared with."""
        return (
            None
            if not table.dataset.time or (self.span.whole and table is self.table)
            else table.time().between(period, period)
        )


class Check(Model):
    type: str
    reason: Text
    owner: Text | None = None
    severity: Severity | dict[Text, Severity] = "warn"
    on_unknown: Severity | None = None
    where: Text | None = None
    by: Names = ()
    runbook: Text | None = None
    recover_after: int = Field(1, ge=1)

    family: ClassVar[str]
    limit_keys: ClassVar[frozenset[str]] = frozenset()  # changing one keeps the measured history
    describes_now: ClassVar[bool] = False  # about the table as it is, so judged for the newest period alone

    def probes(self, scope: Scope) -> list[Probe]:
        """The aggregates to compute in the scan that checks share."""
        return []

    def measure(self, scope: Scope) -> Readings:
        raise NotImplementedError

    def judge(self, reading: Reading, evidence: Any) -> Judgement:
        """Compare with the limits. `evidence` is what history says, for the checks that learn."""
        raise NotImplementedError

    def investigate(self, scope: Scope, key: Key) -> dict[str, Any]:
        """What helps to repair a failure, and costs too much to find for every pass."""
        return {}

    def misfit(self, dataset: "Dataset", against: "Dataset | None") -> str | None:
        """Why this check cannot apply to its dataset, if it cannot."""
        return None

    @property
    def learns(self) -> bool:
        return False

    @property
    def may_page(self) -> bool:
        return self.severity == "critical" or (isinstance(self.severity, dict) and "critical" in self.severity.values())

    def conclude(self, reading: Reading, evidence: Any = None) -> Judgement:
        if reading.gap:
            return Judgement("unknown", *reading.gap)
        judgement = self.judge(reading, evidence)
        if (
            judgement.state != "fail"
            and self.tighter
            and (second := self.tighter.judge(reading, evidence)).state == "fail"
        ):
            return replace(second, at_most_warn=True)
        return judgement

    @cached_property
    def tighter(self) -> Self | None:
        """This check under its `warn` limits."""
        if (warn := getattr(self, "warn", None)) is None:
            return None
        return self.changed(**{key: getattr(warn, key) for key in warn.model_fields_set}, warn=None)

    def changed(self, **values: Any) -> Self:
        """A copy with other values. `model_copy` would carry the cached properties along."""
        fields = {key: getattr(self, key) for key in type(self).model_fields} | values
        return cast(Self, self.model_construct(**fields))

    def severity_for(self, consumer: str, judgement: Judgement) -> Severity:
        severity = self.severity if isinstance(self.severity, str) else self.severity.get(consumer, "warn")
        if judgement.state == "unknown":
            severity = self.on_unknown or severity
        return "warn" if judgement.at_most_warn and severity == "critical" else severity

    @cached_property
    def definition(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)

    def measured_by(self) -> dict[str, Any]:
        """The keys that decide what is measured, as against how it is judged and who is told."""
        ignored = ROUTING_KEYS | self.limit_keys | {"warn"}
        return {key: value for key, value in self.definition.items() if key not in ignored}

    def named_columns(self) -> list[str]:
        column = getattr(self, "column", None)
        return [*self.by, *([column] if column else []), *(getattr(self, "columns", None) or ())]

    def grouping(self, scope: Scope) -> Grouping:
        for name in self.by:
            scope.table.column(name)
        return Grouping(scope.span, self.by)
