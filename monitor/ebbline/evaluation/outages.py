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
    """Open an incident for each owner whose checks found a source down, and close those of sources that answered."""
    severities: dict[tuple[str, str], list[Severity]] = defaultdict(list)  # by source and owner
    messages = {}
    for measured in evaluation.checks:
        if isinstance(measured.error, SourceDown):
            source = SOURCE_PREFIX + measured.error.source
            messages[source] = scrub(str(measured.error))
            owner = config.owner_of(evaluation.name, measured.name)
            judgement = measured.outcomes[evaluation.newest, ""].judgement
            severities[source, owner] += [measured.check.severity_for(name, judgement) for name in evaluation.consumers]
    reached = {SOURCE_PREFIX + name for name in evaluation.reached if name}
    # Datasets share their source, so it is locked only while it is down.
    if not messages and not (reached and t.incidents.find(db, dataset=reached, resolved_at=None)):
        return

    sources = reached | messages.keys()
    take(db, *map(dataset_lock, sources))
    outages = {(i.dataset, i.consumer): i for i in t.incidents.find(db, dataset=sources, resolved_at=None)}
    for incident in outages.values():
        if incident.dataset in reached:
            save(db, incident, incident.closed(evaluation.now, "recovered", "The source answers again."))
    start = evaluation.dataset.starts(evaluation.newest)
    for (source, owner), listed in severities.items():
        before = outages.get((source, owner))
        save(db, before, source_down(before, source, owner, highest(listed), messages[source], start, evaluation.now))
