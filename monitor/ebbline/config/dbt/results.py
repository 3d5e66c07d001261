"""Reads what dbt reports in `run_results.json` and `sources.json`, as checks and their readings."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from ebbline.checks.types.dbt import ReportedOutcome
from ebbline.common import words
from ebbline.common.errors import EbblineError, ReasonCode
from ebbline.common.personal import without_values
from ebbline.config.artifacts import ArtifactModel, describe_error
from ebbline.config.dbt.manifest import Manifest, Node, OrEmpty, read_artifact
from ebbline.config.discovered import Keys
from ebbline_router.terms import State

BUILD, FRESHNESS = "dbt_build", "dbt_freshness"
# These commands write a success for every node, and run none.
ONLY_COMPILE = ("compile", "generate", "show", "parse", "list", "run-operation", "clone")


class Metadata(ArtifactModel):
    generated_at: datetime | None = None
    invocation_id: str | None = None


class NodeResult(ArtifactModel):
    unique_id: str
    status: str
    failures: int | None = None
    message: str | None = None
    compiled_code: str | None = None
    max_loaded_at_time_ago_in_s: float | None = None


class Artifact(ArtifactModel):
    metadata: OrEmpty[Metadata] = Metadata.model_construct()
    args: OrEmpty[Keys] = {}
    results: list[NodeResult]


class DbtReport(NamedTuple):
    """One of dbt's results, with its check. The order of the fields is part of a stored digest."""

    table: str  # the node that it is about
    node: str
    check: str
    definition: Keys
    outcome: ReportedOutcome
    value: Decimal | None
    at: datetime | None = None
    invocation: str | None = None  # so that the same outcome of another run is a new report
    query: str | None = None  # for a failing test's rows
    stopped_build: bool = False  # a failing test kept dbt from building the models downstream


def read_reports(folder: Path, manifest: Manifest, notes: list[str]) -> list[DbtReport]:
    """Read the results in dbt's target folder. A file that says nothing of the whole data is named in `notes`."""
    readers = {folder / "run_results.json": _run_reports, folder / "sources.json": _freshness_reports}
    paths = [path for path in readers if path.exists()]
    if not paths:
        raise EbblineError(f"{folder} has no run_results.json or sources.json. Run `dbt build` first.")
    reports = []
    for path in paths:
        try:
            artifact = Artifact.model_validate(read_artifact(path))
        except ValidationError as error:
            raise EbblineError(f"{path}: not dbt's results ({describe_error(error)})") from None
        command = artifact.args.get("which")
        if command in ONLY_COMPILE or artifact.args.get("empty"):
            notes.append(f"{path} is left out: that `dbt {command}` read no data.")
        elif artifact.args.get("sample"):
            notes.append(f"{path} is left out: that `dbt {command}` read only a sample of the rows.")
        else:
            at, invocation = artifact.metadata.generated_at, artifact.metadata.invocation_id
            at = at and at.replace(tzinfo=at.tzinfo or UTC)
            reports += [report._replace(at=at, invocation=invocation) for report in readers[path](artifact, manifest)]
    return reports


def _outcome(state: State, code: ReasonCode, message: str, warns: bool = False) -> ReportedOutcome:
    return ReportedOutcome(state=state, code=code, message=message, warns=warns)


def _cause(result: NodeResult) -> str:
    message = " ".join((result.message or result.status).split("\n  LINE ")[0].split())
    return without_values(message, result.compiled_code or "")[:400].rstrip(".")


def _definition(node: str, reason: str, critical: bool = True) -> Keys:
    return {"type": "dbt", "node": node, "severity": "critical" if critical else "warn", "reason": reason}


def _run_reports(artifact: Artifact, manifest: Manifest) -> Iterator[DbtReport]:
    has_skipped = any(each.status == "skipped" and each.unique_id in manifest.relations for each in artifact.results)
    for result in artifact.results:
        key = result.unique_id
        if key in manifest.relations and result.status != "no-op":
            definition = _definition(key, "A table that dbt has not built keeps its old rows.")
            yield DbtReport(key, key, BUILD, definition, _build_outcome(result), value=None)
        elif key in manifest.tests and (table := manifest.tested_by(key)):
            test = manifest.tests[key]
            reason = (test.description or "").strip() or "The dbt project tests this."
            failures = result.failures if result.status in ("pass", "fail", "warn") else None
            yield DbtReport(
                table=table,
                node=key,
                check=_test_name(key, manifest),
                definition=_definition(key, reason, critical=test.config.severity.lower() == "error"),
                outcome=_test_outcome(result),
                value=None if failures is None else Decimal(failures),
                query=(result.compiled_code or "").strip() if failures else None,
                stopped_build=has_skipped and result.status in ("fail", "error"),
            )


def _test_name(key: str, manifest: Manifest) -> str:
    """Name a test. Two that differ only in their arguments share a name, so the ends of their ids are added."""
    name = manifest.tests[key].name or key
    return f"{name}_{key.rpartition('.')[2]}" if manifest.test_names[name] > 1 else name


def _build_outcome(result: NodeResult) -> ReportedOutcome:
    if result.status == "success":
        return _outcome("pass", "built", "dbt built it.")
    if result.status == "skipped":
        return _outcome("unknown", "skipped", "dbt skipped it, as something upstream failed.")
    return _outcome("fail", "build_failed", f"dbt could not build it: {_cause(result)}.")


def _test_outcome(result: NodeResult) -> ReportedOutcome:
    rows = words.count(result.failures or 0, "failing row")
    match result.status:
        case "pass" | "success":
            return _outcome("pass", "within_limits", f"dbt's test passes, with {rows}.")
        case "fail" | "warn":
            return _outcome("fail", "test_failed", f"dbt's test finds {rows}.", warns=result.status == "warn")
        case "skipped":
            return _outcome("unknown", "not_run", "dbt skipped the test, as something upstream failed.")
    return _outcome("unknown", "query_failed", f"dbt could not run the test: {_cause(result)}.")


def _freshness_reports(artifact: Artifact, manifest: Manifest) -> Iterator[DbtReport]:
    results = {result.unique_id: result for result in artifact.results}
    for key, node in manifest.relations.items():
        if key in results or (node.has_freshness and (node.loaded_at_field or node.loaded_at_query)):
            definition = _definition(key, "The dbt project sets how old this source may be.")
            yield DbtReport(key, key, FRESHNESS, definition, *_freshness_outcome(node, results.get(key)))


def _freshness_outcome(node: Node, result: NodeResult | None) -> tuple[ReportedOutcome, Decimal | None]:
    """Return the outcome, and the source's age in seconds. dbt leaves out a source whose query failed."""
    if not result or result.max_loaded_at_time_ago_in_s is None:
        message = "dbt gave no freshness for it: its query failed, or it was not selected."
        return _outcome("unknown", "query_failed", message, warns=True), None
    age = round(result.max_loaded_at_time_ago_in_s)
    warns = result.status == "warn"
    limit = (not warns and node.freshness.error_after.duration) or node.freshness.warn_after.duration
    message = f"dbt finds its newest row {words.duration(timedelta(seconds=age))} old"
    message += f"; the limit is {limit}." if limit else "."
    if result.status == "pass":
        return _outcome("pass", "fresh", message), Decimal(age)
    return _outcome("fail", "stale", message, warns), Decimal(age)
