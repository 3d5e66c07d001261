"""Carries out a diff of two tables or two manifests, with whatever a config and a store can add."""

from dataclasses import replace
from pathlib import Path

from ebbline.common.errors import EbblineError, suggest
from ebbline.evaluation.diff.operands import DiffSources, read_operand, spec_of
from ebbline.evaluation.diff.report import DiffReport
from ebbline.evaluation.diff.request import DiffRequest, declared_key
from ebbline.evaluation.diff.tables import STEPS, diff_tables
from ebbline.sources.session import SourceSession

MANIFEST_MARK, MARK_WITHIN = b"dbt_schema_version", 4096  # bytes


def run_diff(request: DiffRequest) -> DiffReport:
    config = request.config
    sources = DiffSources(config.home, dict(config.sources)) if config else DiffSources(Path.cwd())
    if request.source and request.source not in sources.sources:
        raise EbblineError(f"no source named {request.source!r}. {suggest(request.source, sources.sources)}")
    are_manifests = list(map(_is_manifest, (request.base, request.head)))
    if any(are_manifests) and not all(are_manifests):
        other = (request.base, request.head)[are_manifests.index(False)]
        raise EbblineError(f"{other} is not a dbt manifest, and the other side is")
    if request.accepted_by and not (all(are_manifests) and request.context):
        raise EbblineError("to accept a change takes two manifests, and a config whose store has had a run")
    with SourceSession(sources) as session:
        if all(are_manifests):
            from ebbline.evaluation.diff.project import ProjectDiffer

            return ProjectDiffer(request, sources, session).report()
        return _diff_operands(request, session)


def _is_manifest(text: str) -> bool:
    path = Path(text)
    if path.suffix != ".json" or not path.is_file():
        return path.name == "manifest.json"
    with path.open("rb") as file:
        return path.name == "manifest.json" or MANIFEST_MARK in file.read(MARK_WITHIN)


def _diff_operands(request: DiffRequest, session: SourceSession) -> DiffReport:
    config = request.config
    operands = [read_operand(text, config) for text in (request.base, request.head)]
    name = operands[0].dataset or operands[1].dataset
    dataset = config.datasets[name] if config and name else None
    base, head = (
        session.open(text, spec_of(each.location, dataset, request.read))
        for text, each in zip((request.base, request.head), operands, strict=True)
    )
    for column in request.ignore:  # A misspelt name is refused.
        (base if base.find(column) else head).column(column)
    if not request.key:
        request = replace(request, key=declared_key(dataset, base, head))
    diff = diff_tables(name or operands[0].name, base, head, request, request.steps(STEPS))
    if name and request.context and diff["status"] == "different":
        from ebbline.evaluation.diff.watched import add_failing, add_reach

        add_reach(request.context, name, diff)
        add_failing(request, {name: (base, head)}, {name: diff})
    return DiffReport(same=diff["status"] == "same", tables=[diff], notes=[])
