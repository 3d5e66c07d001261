"""Finds, reads and validates the config, and words its errors with file and line."""

import os
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from monitor.checks.registry import CHECK_TYPES
from monitor.config.document import Document, Place
from monitor.config.model import Config
from monitor.config.references import problems
from monitor.config.vocabulary import keys_at
from monitor.errors import EbblineError, suggest
from monitor.secrets import scrub

MAX_BYTES = 20_000_000
MAX_ERRORS = 10
SECTIONS = ("sources", "channels", "owners", "datasets")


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


def unexpanded(texts: dict[str, str]) -> dict[str, Any]:
    return _merge([Document.parse(file, text, None) for file, text in texts.items()])


def parse(texts: dict[str, str], home: Path, variables: dict[str, str] | None = None) -> Config:
    documents = [Document.parse(file, text, variables or {}) for file, text in texts.items()]
    data = _merge(documents)
    try:
        config = Config.model_validate(data, context={"home": home, "texts": texts})
    except ValidationError as error:
        raise _report(documents, _explain_all(error.errors(), data)) from None
    if found := list(problems(config)):
        raise _report(documents, found)
    return config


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


def _explain_all(errors: list[ErrorDetails], data: Any) -> list[tuple[Place, str]]:
    explained = dict(_explain(error, data) for error in errors)
    # A misspelt key also leaves the right one missing. One message is enough.
    hinted = {(*place[:-1], cause) for place, cause in explained.items() if cause.startswith("unknown key")}
    return [
        (place, cause)
        for place, cause in explained.items()
        if not any(hint[:-1] == place[:-1] and str(hint[-1]).endswith(f"mean {place[-1]!r}?") for hint in hinted)
    ]


def _explain(error: ErrorDetails, data: Any) -> tuple[Place, str]:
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
            return tuple(place), f"the key 'type' is required, as in `type: {example}`"
        case "literal_error" | "enum":
            choices = [word.strip(" '") for word in context["expected"].replace(" or ", ",").split(",")]
            return tuple(place), f"{str(given)!r} is not allowed. {suggest(str(given), choices)}"
        case "model_type" | "dict_type" | "model_attributes_type":
            return tuple(place), "expected keys with values here"
    return tuple(place), error["msg"].removeprefix("Value error, ").replace("Input should", "should")


def _where(documents: list[Document], place: Place) -> str:
    for depth in range(len(place), 0, -1):
        for document in documents:
            if line := document.lines.get(place[:depth]):
                return f"{document.file}:{line}"
    return f"{documents[0].file}:1"


def _report(documents: list[Document], found: list[tuple[Place, str]]) -> EbblineError:
    lines = [
        f"{_where(documents, place)}: {'.'.join(map(str, place)) or 'config'}: {cause}"
        for place, cause in found[:MAX_ERRORS]
    ]
    if len(found) > MAX_ERRORS:
        lines.append(f"and {len(found) - MAX_ERRORS} more")
    return EbblineError(scrub("\n".join(lines)))
