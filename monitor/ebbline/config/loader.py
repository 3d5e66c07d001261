"""Finds, reads and validates the config, and words its errors with file and line."""

import json
import os
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ebbline.checks.registry import CHECK_TYPES
from ebbline.common.errors import EbblineError, suggest
from ebbline.common.secrets import scrub
from ebbline.common.settings.values import write_duration
from ebbline.config.discovered import DiscoveredState, Keys
from ebbline.config.document import Document, KeyPath
from ebbline.config.expansion import Expansion
from ebbline.config.model import Config, Dataset
from ebbline.config.references import Problem, problems
from ebbline.config.templates import Misfit, Stack
from ebbline.config.vocabulary import keys_at

MAX_BYTES = 20_000_000
MAX_ERRORS = 10
FROM_MAPPING = "config"  # in place of a file's name
SECTIONS = ("sources", "channels", "owners", "datasets", "templates", "discover")


def locate(given: Path | str | None = None) -> Path:
    return Path(given or os.environ.get("EBBLINE_CONFIG") or "ebbline.yml")


def read_texts(path: Path) -> dict[str, str]:
    if not path.exists():
        raise EbblineError(f"no config at {path}. Write one with `ebbline init SOURCE`, or name one with --config.")
    files = sorted([*path.glob("*.yml"), *path.glob("*.yaml")]) if path.is_dir() else [path]
    if not files:
        raise EbblineError(f"{path} holds no .yml or .yaml file")
    if sum(file.stat().st_size for file in files) > MAX_BYTES:
        raise EbblineError(f"{path}: the config is larger than the limit of {MAX_BYTES // 10**6} MB")
    texts = {}
    for file in files:
        try:
            texts[str(file)] = file.read_text(encoding="utf-8-sig")
        except (UnicodeDecodeError, OSError) as error:
            raise EbblineError(f"{file}: cannot be read as UTF-8 text: {error}") from None
    return texts


def home_of(path: Path) -> Path:
    return (path if path.is_dir() else path.parent).resolve()


def load(given: Path | str | None = None) -> Config:
    path = locate(given)
    return parse(read_texts(path), home_of(path))


def from_mapping(given: Mapping[str, object]) -> Config:
    """Relative paths start at the current folder."""
    return parse({FROM_MAPPING: json.dumps(_as_json(given), ensure_ascii=False, indent=1)}, Path.cwd())


def _as_json(value: object) -> object:
    if isinstance(value, Mapping):
        return {str(key): _as_json(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(entry) for entry in value]
    if isinstance(value, timedelta):
        return write_duration(value)
    return value if isinstance(value, str | int | float | None) else str(value)


def unexpanded(texts: dict[str, str]) -> dict[str, Any]:
    return _merge([Document.parse(file, text, None) for file, text in texts.items()])


def parse(texts: dict[str, str], home: Path, variables: dict[str, str] | None = None) -> Config:
    documents = [Document.parse(file, text, variables or {}) for file, text in texts.items()]
    return _build(texts, documents, home, DiscoveredState())


def with_findings(config: Config, findings: DiscoveredState) -> Config:
    if findings == config.expansion.findings:
        return config
    return _build(config.texts, config.documents, config.home, findings)


def _build(texts: dict[str, str], documents: list[Document], home: Path, findings: DiscoveredState) -> Config:
    written = _merge(documents)
    try:
        expansion = Expansion(written, findings)
        mistakes = [found for stack in expansion.samples() for found in _validated(stack, ())[1]]
    except Misfit as misfit:
        raise _report(documents, [(misfit.place, misfit.cause)]) from None
    datasets: dict[str, Dataset] = {}
    for name, draft in expansion.drafts.items():
        dataset, found = _validated(draft.stack, ("datasets", name))
        if found and not draft.is_written and draft.found:
            expansion.set_aside(name, _in_words(found[0]))
            dataset, found = _validated(draft.stack, ("datasets", name))
        datasets |= {name: dataset} if dataset else {}
        mistakes += found
    context = {"home": home, "texts": texts, "documents": documents, "expansion": expansion}
    try:
        config = Config.model_validate(written | {"datasets": datasets}, context=context)
    except ValidationError as error:
        mistakes += _explain_all(error.errors(), written)
    if not expansion.drafts and not expansion.entries:
        mistakes.append((("datasets",), "give `datasets`, or `discover`"))
    if mistakes:
        raise _report(documents, list(dict.fromkeys(mistakes)))
    return _checked(config, written, context)


def _checked(config: Config, written: Keys, context: Keys) -> Config:
    drafts, mistakes, misfits = config.expansion.drafts, [], {}
    for place, cause in problems(config):
        draft = drafts[str(place[1])] if place[0] == "datasets" else None
        if draft and not draft.is_written:
            misfits[str(place[1])] = _in_words((place, cause))
        elif not (draft and draft.obstacle and place[2:3] == ("checks",) and len(place) == 4):  # its time is not known
            mistakes.append(((draft and draft.stack.place_of(place[2:])) or place, cause))
    if mistakes:
        raise _report(config.documents, mistakes)
    datasets = dict(config.datasets)
    for name, cause in misfits.items():
        obstacle = drafts[name].obstacle
        config.expansion.set_aside(name, cause)
        drafts[name].obstacle = obstacle or drafts[name].obstacle
        datasets[name] = Dataset.model_validate(drafts[name].stack.dataset())
    return Config.model_validate(written | {"datasets": datasets}, context=context) if misfits else config


def _validated(stack: Stack, place: KeyPath) -> tuple[Dataset | None, list[Problem]]:
    keys = stack.dataset()
    try:
        return Dataset.model_validate(keys), []
    except ValidationError as error:
        errors: list[ErrorDetails] = [{**each, "loc": ("datasets", "", *each["loc"])} for each in error.errors()]
        found = [(at[2:], cause) for at, cause in _explain_all(errors, {"datasets": {"": keys}})]
        return None, [(stack.place_of(inner) or (*place, *inner), cause) for inner, cause in found]


def _in_words(problem: Problem) -> str:
    place, cause = problem
    return f"{'.'.join(map(str, place[2:] if place[:1] == ('datasets',) else place))}: {cause.rstrip('.')}".lstrip(": ")


def _merge(documents: list[Document]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for index, document in enumerate(documents):
        if not isinstance(document.data or {}, dict):
            raise EbblineError(f"{document.file}:1: the config must be a mapping with keys such as `datasets`")
        for key, value in (document.data or {}).items():
            by_name = key in SECTIONS and isinstance(value, dict)
            target = merged.setdefault(key, {}) if by_name else merged
            for place, entry in (((key, name), v) for name, v in value.items()) if by_name else [((key,), value)]:
                if value is None and key in SECTIONS:
                    continue
                if not isinstance(target, dict) or place[-1] in target:
                    first = _where(documents[:index], place)
                    raise EbblineError(f"{_where([document], place)}: {'.'.join(place)} is already set at {first}")
                target[place[-1]] = entry
    return merged


def _explain_all(errors: list[ErrorDetails], data: Any) -> list[tuple[KeyPath, str]]:
    explained = dict(_explain(error, data) for error in errors)
    # A misspelt key also leaves the right one missing. One message is enough.
    hinted = {(*place[:-1], cause) for place, cause in explained.items() if cause.startswith("unknown key")}
    return [
        (place, cause)
        for place, cause in explained.items()
        if not any(hint[:-1] == place[:-1] and str(hint[-1]).endswith(f"mean {place[-1]!r}?") for hint in hinted)
    ]


def _explain(error: ErrorDetails, data: Any) -> tuple[KeyPath, str]:
    place: list[str | int] = []
    for depth, step in enumerate(error["loc"]):
        if isinstance(data, dict) and step == data.get("type") and depth + 1 < len(error["loc"]) and step not in data:
            continue  # the tag of a union
        if (isinstance(data, dict) and step in data) or (isinstance(data, list) and isinstance(step, int)):
            place.append(step)
            data = data[step]  # type: ignore[index]
        elif error["type"] == "missing" and depth + 1 == len(error["loc"]):
            place.append(step)
    context, given = error.get("ctx", {}), error["input"]
    match error["type"]:
        case "extra_forbidden":
            return tuple(place), f"unknown key {place[-1]!r}. {suggest(str(place[-1]), keys_at(error['loc'][:-1]))}"
        case "missing":
            return tuple(place), f"the key {place[-1]!r} is required"
        case "union_tag_invalid":
            tags = [tag.strip(" '") for tag in context["expected_tags"].split(",")]
            return (*place, "type"), f"unknown type {context['tag']!r}. {suggest(context['tag'], tags)}"
        case "union_tag_not_found":
            example = next(iter(CHECK_TYPES)) if "checks" in place else "webhook"
            standard = ". To change a standard check, give the dataset `use: [standard]`" if "checks" in place else ""
            return tuple(place), f"the key 'type' is required, as in `type: {example}`{standard}"
        case "literal_error" | "enum":
            choices = [word.strip(" '") for word in context["expected"].replace(" or ", ",").split(",")]
            return tuple(place), f"{str(given)!r} is not allowed. {suggest(str(given), choices)}"
        case "model_type" | "dict_type" | "model_attributes_type":
            return tuple(place), "expected keys with values here"
    return tuple(place), error["msg"].removeprefix("Value error, ").replace("Input should", "should")


def _where(documents: list[Document], place: KeyPath) -> str:
    for depth in range(len(place), 0, -1):
        for document in documents:
            if line := document.lines.get(place[:depth]):
                return f"{document.file}:{line}"
    return f"{documents[0].file}:1"


def _report(documents: list[Document], found: list[tuple[KeyPath, str]]) -> EbblineError:
    lines = [
        f"{_where(documents, place)}: {'.'.join(map(str, place)) or 'config'}: {cause}"
        for place, cause in found[:MAX_ERRORS]
    ]
    if len(found) > MAX_ERRORS:
        lines.append(f"and {len(found) - MAX_ERRORS} more")
    return EbblineError(scrub("\n".join(lines)))
