"""What a learned check knows of how its periods age."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from pydantic import TypeAdapter

from ebbline.common.readings import Details
from ebbline_baselines.ageing.maturity import Maturity, maturity_of
from ebbline_baselines.parameters import DRIFTS_IN, LEARNS_AGES_FOR
from ebbline_baselines.watch.terms import Drift, SignalSubject, Youth


class Look(NamedTuple):
    """The first run after a period had closed."""

    newest: int
    first: int  # the oldest period that it read


class Doubt(NamedTuple):
    """What youth may explain, while it is not known how the periods age."""

    youth: Youth
    spared: list[int] = []  # the periods that would have failed without it


@dataclass
class Ageing:
    looks: list[Look] = field(default_factory=list)
    doubt: Doubt | None = None  # It is kept only if it has spared a period.
    has_passed: bool = False  # Until a new period has, a failure that mends itself may be youth, and no repair.
    shares: dict[str, list[list[float]]] = field(default_factory=dict)  # of the final value, by slice and age
    drifts: list[list[tuple[Drift, int]]] = field(default_factory=list)  # at each look, with their oldest ages
    known_late: list[SignalSubject] = field(default_factory=list)  # at any age, whatever those looks show

    def maturities(self, name: str) -> dict[int, Maturity]:
        """Return, by age, how far a slice's value usually is from its final one, where it is not final."""
        by_age = enumerate(map(maturity_of, self.shares.get(name, ())))
        return {age: maturity for age, maturity in by_age if maturity}

    def late_subjects(self, age: int = 0) -> set[SignalSubject]:
        """Return what in a profile has yet to settle at this age. A drift that goes up and down does not count."""
        net = Counter[tuple[str, str, str]]()
        oldest = Counter[SignalSubject]()
        for (column, flaw, signal, rises), until in (each for look in self.drifts for each in look):
            # Some of a column's values rise as others fall.
            net[column, flaw, signal] += 1 if rises else 0 if signal.startswith("value") else -1
            oldest[column, flaw] = max(oldest[column, flaw], until)
        steady = {
            (column, flaw) for (column, flaw, _), looks in net.items() if abs(looks) > DRIFTS_IN * len(self.drifts)
        }
        # The last of the filling is little, and only a week of looks shows where it ends.
        is_early = len(self.drifts) < LEARNS_AGES_FOR
        return {subject for subject in steady if is_early or oldest[subject] >= age} | {*self.known_late}

    def as_memory(self) -> Details:
        return dict(_adapter().dump_python(self, mode="json"))


def read_ageing(memory: Details | None) -> Ageing:
    return _adapter().validate_python(memory) if memory else Ageing()


@cache
def _adapter() -> TypeAdapter[Ageing]:
    return TypeAdapter(Ageing)
