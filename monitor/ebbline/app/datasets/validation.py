"""Tries a config against its sources without scanning them."""

from dataclasses import dataclass
from datetime import datetime

from ebbline.common.errors import Unmeasurable
from ebbline.config.model import Config, Dataset
from ebbline.config.references import warnings
from ebbline.evaluation.model import Evaluation, MeasuredCheck
from ebbline.evaluation.scanning import scan
from ebbline.evaluation.scheduled.periods import choose_spans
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
    checks = [MeasuredCheck(key, check, "") for key, check in dataset.measured_checks.items()]
    evaluation = Evaluation(name, dataset, now, dataset.newest_period(now), tuple(dataset.consumers), checks)
    choose_spans(evaluation)
    scan(evaluation, session, checks, table)
    outcome.problems.extend(f"{name}.{measured.name}: {measured.error}" for measured in checks if measured.error)
    outcome.queries[name] = [cost.sql for cost in session.costs]
