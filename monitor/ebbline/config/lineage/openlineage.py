"""Reads OpenLineage events: which tables a job reads and writes, and how its runs end."""

import json
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from pydantic import AliasPath, ConfigDict, Field, PlainValidator, ValidationError

from ebbline.common.errors import EbblineError
from ebbline.config.artifacts import ArtifactModel, describe_error

JOB_PREFIX = "job:"  # A job is a node of the graph, so that the inputs and outputs of separate events meet.
FINAL_STATES = ("COMPLETE", "FAIL", "ABORT")


def _parse_time(text: object) -> datetime:
    at = datetime.fromisoformat(str(text))
    return at.replace(tzinfo=at.tzinfo or UTC)


class Named(ArtifactModel):
    """A job or a table."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    namespace: str
    name: str
    version: object = Field(None, validation_alias=AliasPath("facets", "version", "datasetVersion"))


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
    at: Annotated[datetime, PlainValidator(_parse_time)] = Field(alias="eventTime")

    @property
    def output_version(self) -> str | None:
        return next((str(table.version) for table in self.outputs or () if table.version is not None), None)


def parse_event(data: object) -> LineageEvent:
    kind = RunEvent if isinstance(data, dict) and "run" in data else LineageEvent
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        raise EbblineError(f"not an OpenLineage event: {describe_error(error)}") from None


def read_edges(path: Path) -> list[tuple[str, str]]:
    """Read a file that holds a list of events, or one on each line."""
    text = path.read_text(encoding="utf-8-sig").strip()
    events = json.loads(text) if text.startswith("[") else map(json.loads, filter(str.strip, text.splitlines()))
    return [edge for event in events for edge in LineageEvent.model_validate(event).edges()]


def table_names(nodes: Iterable[str]) -> dict[str, list[str]]:
    """Return the name of each table among the nodes, with its namespace and without."""
    return {node: [node, node.partition(" ")[2]] for node in nodes if not node.startswith(JOB_PREFIX)}
