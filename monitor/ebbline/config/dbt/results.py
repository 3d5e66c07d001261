"""Reads what dbt reports in `run_results.json` and `sources.json`, as checks and their readings."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from ebbline.checks.types.dbt import ReportedOutcome
from ebbline.common import words
from ebbline.common.errors import EbblineError
from ebbline.common.personal import without_values
from ebbline.common.reasons import ReasonCode
from ebbline.config.dbt.manifest import DbtModel, Manifest, OrEmpty, mistake_in, read_artifact
from ebbline.config.discovered import Keys
from ebbline_router.terms import State

BUILD, FRESHNESS = "dbt_build", "dbt_freshness"
# These write a success for every node, and run none.
ONLY_COMPILE = ("compile", "generate", "show", "parse", "list", "run-operation", "clone")


class Metadata(DbtModel):
    generated_at: datetime | None = None
    invocation_id: str | None = None


class NodeResult(DbtModel):
    unique_id: str
    status: str
    failures: int | None = None
    message: str | None = None
    compiled_code: str | None = None
    max_loaded_at_time_ago_in_s: float | None = None


class Artifact(DbtModel):
    metadata: OrEmpty[Metadata] = Metadata.model_construct()
    args: OrEmpty[Keys] = {}
    results: list[NodeResult]


class DbtReport(NamedTuple):
    table: str  # the node that it is about
    node: str
    check: str
    definition: Keys
    said: ReportedOutcome
    value: Decimal | None
    at: datetime | None = None
    invocation: str | None = None  # so that the same outcome of another run is a new report
    query: str | None = None  # for a failing test's rows
    stopped_build: bool = False  # a failing test kept dbt from building the models downstream


def read_reports(folder: Path, manifest: Manifest, notes: list[str]) -> list[DbtReport]:
    readers = {folder / "run_results.json": _of_run, folder / "sources.json": _of_sources}
    if not any(path.exists() for path in readers):
        raise EbblineError(f"{folder} has no run_results.json or sources.json. Run `dbt build` first.")
    found = []
    for path in (path for path in readers if path.exists()):
        try:
            artifact = Artifact.model_validate(read_artifact(path))
        except ValidationError as error:
            raise EbblineError(f"{path}: not dbt's results ({mistake_in(error)})") from None
        if (command := artifact.args.get("which")) in ONLY_COMPILE or artifact.args.get("empty"):
            notes.append(f"{path} is left out: that `dbt {command}` read no data.")
            continue
        if artifact.args.get("sample"):
            notes.append(f"{path} is left out: that `dbt {command}` read only a sample of the rows.")
            continue
        at, invocation = artifact.metadata.generated_at, artifact.metadata.invocation_id
        at = at and (at if at.tzinfo else at.replace(tzinfo=UTC))
        found += [report._replace(at=at, invocation=invocation) for report in readers[path](artifact, manifest)]
    return found


def _said(state: State, code: ReasonCode, message: str, warns: bool = False) -> ReportedOutcome:
    return ReportedOutcome(state=state, code=code, message=message, warns=warns)


def _cause(outcome: NodeResult) -> str:
    said = " ".join((outcome.message or outcome.status).split("\n  LINE ")[0].split())
    return without_values(said, outcome.compiled_code or "")[:400].rstrip(".")


def _definition(node: str, reason: str, critical: bool = True) -> Keys:
    return {"type": "dbt", "node": node, "severity": "critical" if critical else "warn", "reason": reason}


def _of_run(artifact: Artifact, manifest: Manifest) -> Iterator[DbtReport]:
    has_skipped = any(each.status == "skipped" and each.unique_id in manifest.relations for each in artifact.results)
    for outcome in artifact.results:
        key = outcome.unique_id
        if key in manifest.relations and outcome.status != "no-op":
            definition = _definition(key, "A table that dbt has not built keeps its old rows.")
            yield DbtReport(key, key, BUILD, definition, _of_build(outcome), None)
        elif key in manifest.tests and (table := manifest.tested_by(key)):
            test = manifest.tests[key]
            reason = (test.description or "").strip() or "The dbt project tests this."
            definition = _definition(key, reason, test.config.severity.lower() == "error")
            counted = outcome.failures if outcome.status in ("pass", "fail", "warn") else None
            value = None if counted is None else Decimal(counted)
            query = (outcome.compiled_code or "").strip() if counted else None
            report = DbtReport(table, key, _test_name(key, manifest), definition, _of_test(outcome), value, query=query)
            yield report._replace(stopped_build=has_skipped and outcome.status in ("fail", "error"))


def _test_name(key: str, manifest: Manifest) -> str:
    """Two tests that differ only in their arguments share a name, and the end of their ids parts them."""
    name = manifest.tests[key].name or key
    return f"{name}_{key.rpartition('.')[2]}" if manifest.test_names[name] > 1 else name


def _of_build(outcome: NodeResult) -> ReportedOutcome:
    if outcome.status == "success":
        return _said("pass", "built", "dbt built it.")
    if outcome.status == "skipped":
        return _said("unknown", "skipped", "dbt skipped it, as something upstream failed.")
    return _said("fail", "build_failed", f"dbt could not build it: {_cause(outcome)}.")


def _of_test(outcome: NodeResult) -> ReportedOutcome:
    rows = words.count(outcome.failures or 0, "failing row")
    match outcome.status:
        case "pass" | "success":
            return _said("pass", "within_limits", f"dbt's test passes, with {rows}.")
        case "fail" | "warn":
            return _said("fail", "test_failed", f"dbt's test finds {rows}.", warns=outcome.status == "warn")
        case "skipped":
            return _said("unknown", "not_run", "dbt skipped the test, as something upstream failed.")
    return _said("unknown", "query_failed", f"dbt could not run the test: {_cause(outcome)}.")


def _of_sources(artifact: Artifact, manifest: Manifest) -> Iterator[DbtReport]:
    outcomes = {outcome.unique_id: outcome for outcome in artifact.results}
    for key, node in manifest.relations.items():
        if not (key in outcomes or (node.has_freshness and (node.loaded_at_field or node.loaded_at_query))):
            continue
        outcome, limits = outcomes.get(key), node.freshness
        definition = _definition(key, "The dbt project sets how old this source may be.")
        if not outcome or outcome.max_loaded_at_time_ago_in_s is None:
            # dbt leaves out a source whose query failed.
            message = "dbt gave no freshness for it: its query failed, or it was not selected."
            yield DbtReport(key, key, FRESHNESS, definition, _said("unknown", "query_failed", message, True), None)
            continue
        age, warns = round(outcome.max_loaded_at_time_ago_in_s), outcome.status == "warn"
        limit = (not warns and limits.error_after.duration) or limits.warn_after.duration
        message = f"dbt finds its newest row {words.duration(timedelta(seconds=age))} old"
        message += f"; the limit is {limit}." if limit else "."
        said = _said("pass", "fresh", message) if outcome.status == "pass" else _said("fail", "stale", message, warns)
        yield DbtReport(key, key, FRESHNESS, definition, said, Decimal(age))
