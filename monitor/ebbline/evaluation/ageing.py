"""What a learned check knows of how its periods age."""

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Self, TypedDict, cast

from ebbline.common.readings import Details
from ebbline_baselines.ageing.maturity import Maturity, maturity_of
from ebbline_baselines.parameters import DRIFTS_IN
from ebbline_baselines.watch.terms import SignalSubject, Youth

Drift = tuple[str, str, str]  # a signal's subject, and which of its signals moved in which direction


class Doubt(TypedDict):
    """What youth may explain, while it is not known how the periods age."""

    columns: list[str]
    most_rows: float
    is_late: bool  # a column of times shows that rows do come or change late


@dataclass
class Ageing:
    looks: list[list[int]] = field(default_factory=list)  # the newest period at each, and the first that it read
    doubt: Doubt | None = None  # It is kept only if it has spared a period from failing.
    shares: dict[str, list[list[float]]] = field(default_factory=dict)  # of the final value, by slice and age
    drifts: list[list[Drift]] = field(default_factory=list)  # of a profile, at each of the last looks
    known_late: list[SignalSubject] = field(default_factory=list)  # whatever those looks show

    @classmethod
    def from_memory(cls, memory: Details | None) -> Self:
        ageing = cls()
        vars(ageing).update(json.loads(json.dumps(memory or {})))
        return ageing

    def as_memory(self) -> Details:
        return cast(Details, json.loads(json.dumps(vars(self))))

    @property
    def youth(self) -> Youth | None:
        return Youth(frozenset(self.doubt["columns"]), self.doubt["most_rows"]) if self.doubt else None

    def maturities(self, name: str) -> dict[int, Maturity]:
        """Return, by age, how far a slice's value usually is from its final one, where it is not final."""
        by_age = enumerate(map(maturity_of, self.shares.get(name, ())))
        return {age: maturity for age, maturity in by_age if maturity}

    def late_subjects(self) -> set[SignalSubject]:
        """Return what in a profile depends on age. A drift that goes up one day and down the next does not count."""
        net = Counter[tuple[str, str, str]]()
        for column, flaw, move in (drift for look in self.drifts for drift in look):
            signal, _, direction = move.rpartition(" ")
            # The signals of a column's values have one name, and some rise as others fall.
            net[column, flaw, signal] += 1 if direction == "up" else 0 if signal.startswith("value") else -1
        steady = {
            (column, flaw) for (column, flaw, _), looks in net.items() if abs(looks) > DRIFTS_IN * len(self.drifts)
        }
        return steady | {(column, flaw) for column, flaw in self.known_late}
