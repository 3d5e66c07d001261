"""Reads OpenLineage events: which tables a job reads and writes, and how its runs end."""

import json
from collections.abc import Iterable
from pathlib import Path

from pydantic import AliasPath, ConfigDict, Field, ValidationError

from ebbline.common.errors import EbblineError
from ebbline.config.artifacts import ArtifactModel, Moment, describe_error

JOB_PREFIX = "job:"  # A job is a node of the graph, so that the inputs and outputs of separate events meet.
FINAL_STATES = ("COMPLETE", "FAIL", "ABORT")


class Named(ArtifactModel):
    """A job or a table."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    namespace: str
    name: str
    version: object = Field(None, validation_alias=AliasPath("facets", "version", "datasetVersion"))
    query: object = Field(None, validation_alias=AliasPath("facets", "sql", "query"))
    dialect: object = Field(None, validation_alias=AliasPath("facets", "sql", "dialect"))


class LineageEvent(ArtifactModel):
    """An event of any kind. One without a job says nothing of lineage."""

    job: Named | None = None
    inputs: list[Named] | None = None
    outputs: list[Named] | None = None

    @property
    def job_node(self) -> str:
        return f"{JOB_PREFIX}{self.job.namespace}/{self.job.name}" if self.job else ""

    def edges(self) -> list[tuple[str, str]]:
        """Return each pair of an upstream node and a downstream one."""
        if not self.job:
            return []
        inputs = [(f"{table.namespace} {table.name}", self.job_node) for table in self.inputs or ()]
        outputs = [(self.job_node, f"{table.namespace} {table.name}") for table in self.outputs or ()]
        return list(dict.fromkeys(inputs + outputs))


class RunEvent(LineageEvent):
    """An event that also reports on one run of its job."""

    job: Named
    run_id: str | int = Field(validation_alias=AliasPath("run", "runId"))
    type: str | None = Field(None, alias="eventType")
    at: Moment = Field(alias="eventTime")

    @property
    def sql(self) -> str:
        return self.job.query if isinstance(self.job.query, str) else ""

    @property
    def output_version(self) -> str | None:
        return next((str(table.version) for table in self.outputs or () if table.version is not None), None)


def parse_event(data: object) -> LineageEvent:
    kind = RunEvent if isinstance(data, dict) and "run" in data else LineageEvent
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        raise EbblineError(f"not an OpenLineage event: {describe_error(error)}") from None


def read_events(path: Path) -> list[LineageEvent]:
    """Read a file that holds a list of events, or one on each line."""
    try:
        text = path.read_text(encoding="utf-8-sig").strip()
        events = json.loads(text) if text.startswith("[") else map(json.loads, filter(str.strip, text.splitlines()))
        return list(map(_as_much_as_it_says, events))
    except (OSError, json.JSONDecodeError, UnicodeError) as error:
        raise EbblineError(f"{path}: cannot be read: {error}") from None
    except ValidationError as error:
        raise EbblineError(f"{path}: not in the openlineage format ({describe_error(error)})") from None


def _as_much_as_it_says(data: object) -> LineageEvent:
    """Read an event of a file, whose edges count even if it says too little of its run."""
    try:
        return RunEvent.model_validate(data)
    except ValidationError:
        return LineageEvent.model_validate(data)


def table_names(nodes: Iterable[str]) -> dict[str, list[str]]:
    """Return the name of each table among the nodes, with its namespace and without."""
    return {node: [node, node.partition(" ")[2]] for node in nodes if not node.startswith(JOB_PREFIX)}


def last_with_sql(events: Iterable[LineageEvent]) -> list[RunEvent]:
    """Return each job's last event that has its SQL, unless that run failed or wrote several tables."""
    runs = sorted((event for event in events if isinstance(event, RunEvent) and event.sql), key=lambda event: event.at)
    usable = (event for event in runs if event.type not in ("FAIL", "ABORT") and len(event.outputs or ()) <= 1)
    return list({event.job_node: event for event in usable}.values())
