"""Tries a config against its sources without scanning them."""

from dataclasses import dataclass
from datetime import datetime

from ebbline.common.errors import Unmeasurable
from ebbline.config.model import Config, Dataset
from ebbline.config.references import warnings
from ebbline.evaluation.model import Evaluation, Measured
from ebbline.evaluation.scanning import plan
from ebbline.evaluation.spans import spans_to_read
from ebbline.sources.session import Connections, SourceSession


@dataclass(frozen=True)
class ConfigValidation:
    problems: list[str]
    warnings: list[str]
    queries: dict[str, list[str]]  # by dataset, those of a first run


def validate(config: Config, now: datetime) -> ConfigValidation:
    outcome = ConfigValidation(problems=[], warnings=list(warnings(config)), queries={})
    for name, owner in config.owners.items():
        if not owner.routes.channels["critical"]:
            outcome.warnings.append(f"The owner {name} has no channel, so nothing is sent to them.")
    for name, channel in config.channels.items():
        outcome.warnings.extend(f"The channel {name}: {warning}" for warning in channel.warnings())
    connections = Connections()
    for name, dataset in config.datasets.items():
        if not dataset.pushed:
            with SourceSession(config, connections) as session:
                _rehearse(session, name, dataset, now, outcome)
    return outcome


def _rehearse(session: SourceSession, name: str, dataset: Dataset, now: datetime, outcome: ConfigValidation) -> None:
    """Open a dataset and try each check's queries, adding what is found to `outcome`."""
    session.heads_only = True
    try:
        table = session.table(name)
        if dataset.time:
            table.time()
        if dataset.changed_at:
            table.time(dataset.changed_at)
    except Unmeasurable as error:
        (outcome.warnings if error.code == "pending" else outcome.problems).append(f"{name}: {error}")
        return
    session.rehearse()
    checks = [Measured(key, check, "") for key, check in dataset.measured_checks.items()]
    evaluation = Evaluation(name, dataset, now, dataset.newest_period(now), tuple(dataset.consumers), checks)
    scopes = plan(evaluation, session, table, spans_to_read(evaluation))
    for measured in checks:
        try:
            if measured.error:
                raise measured.error
            measured.check.metric.measure(scopes[measured.name])
        except Unmeasurable as error:
            outcome.problems.append(f"{name}.{measured.name}: {error}")
    outcome.queries[name] = [cost.sql for cost in session.costs]
