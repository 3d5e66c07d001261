"""The config's JSON Schema, and the keys it allows at each place."""

from functools import cache
from typing import Any

from ebbline.config.model import Config


@cache
def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Config.model_json_schema()}


def keys_at(location: tuple[str | int, ...]) -> list[str]:
    """The keys allowed at one of pydantic's error locations, in which a union's tag is a step."""
    nodes = _alternatives(json_schema())
    for step in location:
        nodes = [found for node in nodes for found in _alternatives(_child(node, step))]
    return list(dict.fromkeys(key for node in nodes for key in node.get("properties", ())))


def _child(node: dict[str, Any], step: str | int) -> Any:
    if "discriminator" in node:
        return {"$ref": node["discriminator"]["mapping"][step]}
    return node.get("properties", {}).get(step) or node.get("items") or node.get("additionalProperties")


def _alternatives(node: Any) -> list[dict[str, Any]]:
    if not isinstance(node, dict):
        return []
    if "$ref" in node:
        return [json_schema()["$defs"][node["$ref"].rpartition("/")[2]]]
    return [found for option in node["anyOf"] for found in _alternatives(option)] if "anyOf" in node else [node]
