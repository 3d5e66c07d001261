"""Says what the gates have done about the incidents of one alert, here and downstream."""

import shlex
from collections.abc import Collection, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from ebbline.common import words
from ebbline.config.model import Config, Dataset
from ebbline.evaluation.gates import publications
from ebbline.evaluation.gates.candidates import TABLE
from ebbline.store import tables as t
from ebbline.store.gates import offers_and_publications
from ebbline.store.lists import FoldedIncident
from ebbline.store.record_table import Db
from ebbline.store.records import GateDecision, StoredResult
from ebbline_router.incidents import IncidentRecord
from ebbline_router.terms import DEFAULT_CONSUMER


class GateState(NamedTuple):
    """Where one consumer of one dataset stands."""

    dataset: str
    consumer: str
    offer: GateDecision | None  # the last
    text: str
    command: str  # that offers its gate the repaired data; empty if it needs none
    is_routine: bool  # It has no gate in use, and no fallback.

    @property
    def is_held(self) -> bool:
        return bool(self.offer and self.offer.decision == "hold")


def gate_states(
    db: Db,
    config: Config,
    members: Sequence[IncidentRecord],
    folded: Sequence[FoldedIncident],
    datasets: Collection[str],
    now: datetime,
) -> list[GateState]:
    """Return the consumers that these incidents still concern, those that are held first.

    `datasets` are the incidents' own and all below them. A consumer counts if one of its incidents is open in the
    alert or folded under it, or if its gate holds because of one.
    """
    offers, published = offers_and_publications(db, datasets)
    concerned = [(member.dataset, member.consumer) for member in members if not member.resolved_at]
    concerned += [(child.dataset, child.consumer) for child in folded if child.status != "resolved"]
    concerned += _held_for(db, members, [offer for offer in offers.values() if offer.decision == "hold"])
    states = [
        _state(config, name, consumer, offers.get((name, consumer)), published.get((name, consumer)), now)
        for name, consumer in dict.fromkeys(concerned)
        if name in config.datasets and consumer in config.datasets[name].consumers
    ]
    return sorted(states, key=lambda state: (not state.is_held, state.is_routine))


def held_consumers(states: Sequence[GateState]) -> str:
    """Name those that are held. A dataset's unnamed consumer goes by the dataset."""
    held = (state for state in states if state.is_held)
    names = (f"the readers of {each.dataset}" if each.consumer == DEFAULT_CONSUMER else each.consumer for each in held)
    return words.listing(dict.fromkeys(names), 3)


def _held_for(db: Db, members: Sequence[IncidentRecord], holds: Sequence[GateDecision]) -> list[tuple[str, str]]:
    """Return the holds that rest on a failure of these incidents, as when a gate counts what failed upstream."""
    ids = [number for hold in holds for number in hold.all_result_ids]
    results = t.results.find(db, id=ids, state=("fail", "unknown")) if ids else []
    blamed = {result.id for result in results if any(_is_failure_of(member, result) for member in members)}
    return [(hold.dataset, hold.consumer) for hold in holds if blamed.intersection(hold.all_result_ids)]


def _is_failure_of(incident: IncidentRecord, result: StoredResult) -> bool:
    if not incident.since <= result.period_start <= incident.latest:
        return False
    if incident.kind == "source":
        return result.reason_code == "source_unreachable"
    return (incident.dataset, incident.check, incident.consumer) == (result.dataset, result.check, result.consumer)


def _state(
    config: Config, name: str, consumer: str, offer: GateDecision | None, published: GateDecision | None, now: datetime
) -> GateState:
    dataset = config.datasets[name]
    command = _gate_command(dataset, offer) if offer and (offer.decision == "hold" or offer.quality != "good") else ""
    if offer and offer.decision == "hold":
        reads = "has nothing to read"
        if published:
            age, limit = publications.age_of(dataset, published, now), publications.max_age(dataset, consumer, True)
            reads = f"still reads {published.snapshot} ({words.duration(age)} old; stale from {words.duration(limit)})"
        text = f"{offer.snapshot} is held from {consumer}, who {reads}."
    elif published:
        state = publications.state_of(dataset, published, offer, now)
        how = "is read again, after a rollback, by" if published.response == "rollback" else "was published to"
        text = f"{published.snapshot} {how} {consumer} (quality: {state.quality}{', and stale' * state.stale})."
    elif consumer == DEFAULT_CONSUMER:
        text = f"Nothing of {name}: its readers get it as it is."
    else:
        text = f"Nothing from {consumer}, whose gate has never been offered {name}."
    if command:
        text += f" Once the data is repaired, run the pipeline's gate again, as in `{command}`."
    if fallback := dataset.consumers[consumer].fallback:
        text += f" Fallback: {fallback}"
    return GateState(name, consumer, offer, text, command, not (offer or fallback))


def override_command(hold: GateDecision) -> str:
    return _command("override", hold, "--snapshot", hold.snapshot, "--reason", "TEXT")


def _gate_command(dataset: Dataset, offer: GateDecision) -> str:
    """Return the command that offers the same period again, from the same kind of place."""
    flags = ["--period", offer.period] if dataset.timed else []
    if offer.location.startswith(TABLE):
        flags += ["--table", offer.location.removeprefix(TABLE)]
    elif Path(offer.location).is_absolute():  # A frozen copy.
        flags += ["--file", "REPAIRED_FILE"]
    return _command("gate", offer, *flags, "--snapshot", "NEW_ID")


def _command(verb: str, offer: GateDecision, *flags: str) -> str:
    consumer = [] if offer.consumer == DEFAULT_CONSUMER else ["--consumer", offer.consumer]
    return shlex.join(["ebbline", verb, offer.dataset, *consumer, *flags])
