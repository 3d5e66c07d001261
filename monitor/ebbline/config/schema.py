"""The config's JSON Schema, and the wording for values that do not fit it."""

from functools import cache

from pydantic_core import ErrorDetails

from ebbline.checks.registry import CHECK_TYPES
from ebbline.common.errors import suggest
from ebbline.common.projections import Json
from ebbline.config.document import KeyPath, Problem
from ebbline.config.model import Config


@cache
def json_schema() -> Json:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Config.model_json_schema()}


def explain_errors(errors: list[ErrorDetails], data: object) -> list[Problem]:
    """Turn pydantic's errors about `data` into at most one problem for each key."""
    causes = dict(_explain(error, _written_path(error, data)) for error in errors)
    # A misspelt key also leaves the right one missing. One message is enough.
    unknown = [(path[:-1], cause) for path, cause in causes.items() if cause.startswith("unknown key")]
    return [
        Problem(path, cause)
        for path, cause in causes.items()
        if not any(parent == path[:-1] and hint.endswith(f"mean {path[-1]!r}?") for parent, hint in unknown)
    ]


def _written_path(error: ErrorDetails, data: object) -> KeyPath:
    """Return an error's location without the steps that pydantic adds, such as the tag of a union."""
    path = []
    for depth, step in enumerate(error["loc"], 1):
        if (isinstance(data, dict) and step in data) or (isinstance(data, list) and isinstance(step, int)):
            path.append(step)
            data = data[step]  # type: ignore[index]
        elif error["type"] == "missing" and depth == len(error["loc"]):
            path.append(step)
    return tuple(path)


def _explain(error: ErrorDetails, path: KeyPath) -> Problem:
    context = error.get("ctx", {})
    match error["type"]:
        case "extra_forbidden":
            return Problem(path, f"unknown key {path[-1]!r}. {suggest(str(path[-1]), _keys_at(error['loc'][:-1]))}")
        case "missing":
            return Problem(path, f"the key {path[-1]!r} is required")
        case "union_tag_invalid":
            tags = [tag.strip(" '") for tag in context["expected_tags"].split(",")]
            return Problem((*path, "type"), f"unknown type {context['tag']!r}. {suggest(context['tag'], tags)}")
        case "union_tag_not_found":
            example = next(iter(CHECK_TYPES)) if "checks" in path else "webhook"
            hint = ". To change a standard check, give the dataset `use: [standard]`" if "checks" in path else ""
            return Problem(path, f"the key 'type' is required, as in `type: {example}`{hint}")
        case "literal_error" | "enum":
            value = str(error["input"])
            choices = [word.strip(" '") for word in context["expected"].replace(" or ", ",").split(",")]
            return Problem(path, f"{value!r} is not allowed. {suggest(value, choices)}")
        case "model_type" | "dict_type" | "model_attributes_type":
            return Problem(path, "expected keys with values here")
    return Problem(path, error["msg"].removeprefix("Value error, ").replace("Input should", "should"))


def _keys_at(location: KeyPath) -> list[str]:
    """Return the keys allowed at one of pydantic's error locations, in which a union's tag is a step."""
    nodes = _alternatives(json_schema())
    for step in location:
        nodes = [child for node in nodes for child in _alternatives(_child(node, step))]
    return list(dict.fromkeys(key for node in nodes for key in node.get("properties", ())))


def _child(node: Json, step: str | int) -> object:
    if "discriminator" in node:
        return {"$ref": node["discriminator"]["mapping"][step]}
    return node.get("properties", {}).get(step) or node.get("items") or node.get("additionalProperties")


def _alternatives(node: object) -> list[Json]:
    if not isinstance(node, dict):
        return []
    if "$ref" in node:
        return [json_schema()["$defs"][node["$ref"].rpartition("/")[2]]]
    return [each for option in node["anyOf"] for each in _alternatives(option)] if "anyOf" in node else [node]
