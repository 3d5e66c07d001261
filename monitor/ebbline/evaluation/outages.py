"""Opens and closes the incidents of sources."""

from collections import defaultdict

from ebbline.common.errors import SourceDown
from ebbline.common.secrets import scrub
from ebbline.config.model import Config
from ebbline.evaluation.model import Evaluation
from ebbline.store import tables as t
from ebbline.store.incidents import save
from ebbline.store.locks import dataset_lock, take
from ebbline.store.table import Db
from ebbline_router.life import source_down
from ebbline_router.terms import SOURCE_PREFIX, Severity, highest


def track_outages(db: Db, config: Config, evaluation: Evaluation) -> None:
    severities: dict[tuple[str, str], list[Severity]] = defaultdict(list)
    messages, now = {}, evaluation.now
    for measured in evaluation.checks:
        if isinstance(error := measured.error, SourceDown):
            source, judgement = SOURCE_PREFIX + error.source, measured.outcomes[evaluation.newest, ""].judgement
            owner, messages[source] = config.owner_of(evaluation.name, measured.name), scrub(str(error))
            severities[source, owner] += [measured.check.severity_for(name, judgement) for name in evaluation.consumers]
    reached = {SOURCE_PREFIX + name for name in evaluation.reached if name}
    # Datasets share their source, so it is locked only while it is down.
    if not messages and not (reached and t.incidents.find(db, dataset=reached, resolved_at=None)):
        return
    take(db, *map(dataset_lock, sources := reached | messages.keys()))
    known = {(each.dataset, each.consumer): each for each in t.incidents.find(db, dataset=sources, resolved_at=None)}
    for incident in known.values():
        if incident.dataset in reached:
            save(db, incident, incident.closed(now, "recovered", "The source answers again."))
    for (source, owner), listed in severities.items():
        before, start = known.get((source, owner)), evaluation.dataset.starts(evaluation.newest)
        save(db, before, source_down(before, source, owner, highest(listed), messages[source], start, now))
