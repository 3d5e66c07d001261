"""Any other database that SQLAlchemy reaches. Its SQL is translated by sqlglot, and is untested."""

from functools import cache

import sqlalchemy as sa
import sqlglot
from sqlglot import exp

from ebbline.sources.engines.dialect import PIECES, Dialect, sqlglot_name
from ebbline.sources.engines.listing import CatalogueEntry
from ebbline.sources.engines.server import Server

_DAY = "CAST({x} AS DATE)"
# What sqlglot can say in most dialects, in place of DuckDB's own functions.
_PORTABLE = {
    "micros": f"(CAST(DATE_DIFF('day', CAST('1970-01-01' AS DATE), {_DAY}) AS BIGINT) * 86400 "
    f"+ DATE_DIFF('second', CAST({_DAY} AS TIMESTAMP), CAST({{x}} AS TIMESTAMP))) * 1000000",
    "divide": "CAST((({x}) - ({x}) % {y}) / {y} AS BIGINT)",
    "timestamp": "CAST({x} AS TIMESTAMP)",
    "matches": "REGEXP_MATCHES({x}, '^(' || {y} || ')$')",
    "shared": "",
    "member": "",
}
_UNTRANSLATED = {"json_key": "", "times": PIECES["times"], "finite": "", "hash": ""}


@cache
def translated_dialect(backend: str) -> Dialect:
    name = sqlglot_name(backend)
    pieces = dict(_UNTRANSLATED)
    for piece, sql in (PIECES | _PORTABLE).items():
        if sql and piece not in _UNTRANSLATED:
            translated = sqlglot.transpile(sql.format(x="arg_x", y="arg_y"), read="duckdb", write=name)[0]
            pieces[piece] = translated.replace("arg_x", "{x}").replace("arg_y", "{y}")
    return Dialect(name, pieces)


class GenericServer(Server):
    def _connect(self) -> None:
        self.sql = translated_dialect(self.address(self.url).get_backend_name())
        super()._connect()

    def limited(self, query: str, rows: int) -> str:
        return exp.maybe_parse(query, into=exp.Select, dialect=self.sql.name).limit(rows).sql(self.sql.name)

    def table_name(self, written: str) -> str:
        return written

    def listing(self) -> list[CatalogueEntry]:
        try:
            return self._in_time(self._inspected)
        except (sa.exc.SQLAlchemyError, NotImplementedError) as error:
            raise self.failure("query_failed", error) from None

    def _inspected(self) -> list[CatalogueEntry]:
        inspector = sa.inspect(self.connection)
        return [
            CatalogueEntry(schema, name, schema == inspector.default_schema_name, is_view)
            for schema in inspector.get_schema_names()
            for is_view, names in ((False, inspector.get_table_names), (True, inspector.get_view_names))
            for name in (names(schema) if schema.lower() != "information_schema" else ())
        ]
