"""Reads a field of a struct, or of JSON, as a column of its own."""

from collections.abc import Sequence
from dataclasses import replace

from ebbline.common.errors import Unmeasurable
from ebbline.sources.engines.base import Engine
from ebbline.sources.engines.columns import WRONG_TYPE, Column

NUMBER = r"-?(0|[1-9][0-9]{0,27})([.][0-9]+)?"
SAMPLE = 200


def member_of(engine: Engine, relation: str, parent: Column, path: Sequence[str]) -> Column | None:
    sql, name = engine.sql, ".".join([parent.name, *path])
    if parent.type.form == "struct":
        stored = sql.clause("member", parent.stored, sql.quote(path[0]))
        try:
            (found,) = engine.describe(f"(SELECT {stored} AS member FROM {relation}) AS members", None)
        except Unmeasurable as error:
            if error.code != "query_failed":
                raise
            return None
        own = engine.column(f"{parent.name}.{path[0]}", found.native, None, stored)
        return member_of(engine, relation, own, path[1:]) if path[1:] else own
    if parent.type.form != "json" and parent.kind != "string":
        return None
    steps = (f".{step}" if step.isidentifier() else sql.clause("json_key", step.replace('"', '\\"')) for step in path)
    text = sql("json_member", parent.value, sql.literal((sql.json_root + "".join(steps)).removeprefix(".")))
    # JSON has no schema, so the field's type is that of most of its first values.
    is_number = sql("matches", "member", sql.literal(NUMBER))
    first = engine.limited(f"SELECT {text} AS member FROM {relation} WHERE {text} IS NOT NULL", SAMPLE)
    ((values, numbers),) = engine.peek(
        f"SELECT COUNT(*), COUNT(CASE WHEN {is_number} THEN 1 END) FROM ({first}) AS firsts"
    )
    if not values and parent.type.form != "json":
        return None
    if numbers <= values / 2:
        return replace(engine.column(name, "text", None, text), kind="string")
    fits = sql("matches", text, sql.literal(NUMBER))
    number = engine.column(name, "decimal", None, f"(CASE WHEN {fits} THEN {sql('decimal', text)} END)")
    return replace(number, flaw=f"CASE WHEN NOT {fits} THEN {WRONG_TYPE} ELSE 0 END", as_written=text)
