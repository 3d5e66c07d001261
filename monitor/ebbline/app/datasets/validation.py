"""Tries a config against its sources without scanning them."""

from dataclasses import dataclass, field
from datetime import datetime

from ebbline.common.errors import Unmeasurable
from ebbline.config.model import Config
from ebbline.config.references import warnings
from ebbline.evaluation.model import Evaluation, Measured
from ebbline.evaluation.scanning import plan
from ebbline.evaluation.spans import spans_to_read
from ebbline.sources.session import Connections, SourceSession


@dataclass
class Validation:
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    queries: dict[str, list[str]] = field(default_factory=dict)


def validate(config: Config, now: datetime) -> Validation:
    found = Validation(warnings=list(warnings(config)))
    found.warnings += [
        f"The owner {name} has no channel, so nothing is sent to them."
        for name, owner in config.owners.items()
        if not owner.routes.channels["critical"]
    ]
    found.warnings += [
        f"The channel {name}: {said}" for name, each in config.channels.items() for said in each.warnings()
    ]
    shared = Connections()
    for name, dataset in config.datasets.items():
        if dataset.pushed:
            continue
        checks = [Measured(key, check, "") for key, check in dataset.measured_checks.items()]
        evaluation = Evaluation(name, dataset, now, dataset.newest_period(now), tuple(dataset.consumers), checks)
        with SourceSession(config, shared) as session:
            session.heads_only = True
            try:
                table = session.table(name)
                if dataset.time:
                    table.time()
                if dataset.changed_at:
                    table.time(dataset.changed_at)
            except Unmeasurable as error:
                (found.warnings if error.code == "pending" else found.problems).append(f"{name}: {error}")
                continue
            session.rehearse()
            scopes = plan(evaluation, session, table, spans_to_read(evaluation))
            for measured in checks:
                try:
                    if measured.error:
                        raise measured.error
                    measured.check.metric.measure(scopes[measured.name])
                except Unmeasurable as error:
                    found.problems.append(f"{name}.{measured.name}: {error}")
            found.queries[name] = [cost.sql for cost in session.costs]
    return found
