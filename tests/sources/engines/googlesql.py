"""A loopback stand-in for BigQuery's API, which runs each query on the GoogleSQL reference engine."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from zetasql.api import CatalogBuilder, PreparedQuery
from zetasql.types import AnalyzerOptions, LanguageOptions, ProductMode, TypeKind, ZetaSQLBuiltinFunctionOptions

from tests.sources.engines.sites import Site

LEGACY = {"INT64": "INTEGER", "BOOL": "BOOLEAN", "DOUBLE": "FLOAT", "FLOAT64": "FLOAT", "STRUCT": "RECORD"}


def field(name, kind):
    own = kind.removeprefix("ARRAY<").partition("<")[0].rstrip(">")
    return {"name": name, "type": LEGACY.get(own, own), "mode": "REPEATED" if kind.startswith("ARRAY") else "NULLABLE"}


class Tables(Site):
    """Each table is a literal, put in front of every query that names it."""

    def store(self, name, types, rows):
        record = ", ".join(f"{self.quote(column)} {kind}" for column, kind in types.items())
        listed = ", ".join(f"({', '.join(row)})" if len(row) > 1 else f"STRUCT({row[0]})" for row in rows)
        self.tables[name] = types, f"SELECT * FROM UNNEST(ARRAY<STRUCT<{record}>>[{listed}])"


class StandIn(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        language = LanguageOptions.maximum_features()
        language.product_mode = ProductMode.PRODUCT_EXTERNAL
        self.options = AnalyzerOptions(language_options=language, default_timezone="UTC")
        functions = ZetaSQLBuiltinFunctionOptions(language_options=language)
        self.catalog, self.asked = CatalogBuilder("c").with_builtin_functions(functions).build(), []
        url = f"bigquery://project/shop?endpoint=http://127.0.0.1:{self.server_port}"
        self.site = Tables("bigquery", url, lambda sql: self.answer(sql)["rows"])
        self.site.tables, self.site.server = {}, self
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def with_tables(self, sql):
        used = [
            f"{name} AS ({rows})" for name, (_, rows) in self.site.tables.items() if re.search(rf"FROM `?{name}\b", sql)
        ]
        return f"WITH {', '.join(used)} {sql}" if used else sql

    def prepared(self, sql):
        built = PreparedQuery.builder().set_sql(self.with_tables(sql))
        return built.set_analyzer_options(self.options).set_catalog(self.catalog).prepare()

    def answer(self, sql):
        columns = self.prepared(f"SELECT * FROM ({sql})").columns
        kinds = [TypeKind(each.type.type_kind).name.removeprefix("TYPE_") for each in columns]
        names = [each.name or "$" for each in columns]
        rows = []
        if not sql.endswith("LIMIT 0"):
            # As text, which is how BigQuery's API gives every value.
            own = [f"c{place}" for place in range(len(kinds))]
            blank = ", ".join(f"NULL AS {name}" for name in own)
            cells = ", ".join(f"CAST({name} AS STRING)" for name in own)
            query = f"SELECT {cells} FROM (SELECT {blank} FROM UNNEST([]) UNION ALL ({sql}))"
            found = getattr(self.prepared(query).execute().content.table_data, "row", [])
            rows = [{"f": [{"v": cell.string_value} for cell in row.cell]} for row in found]
            rows.sort(key=lambda row: -int(row["f"][1]["v"])) if "ORDER BY 2 DESC" in sql else None
        fields = [field(f"{name}_{n}" if name.startswith("$") else name, kinds[n]) for n, name in enumerate(names)]
        return {"jobComplete": True, "schema": {"fields": fields}, "rows": rows, "totalRows": str(len(rows))}

    def described(self, name):
        reference = {"projectId": "project", "datasetId": "shop", "tableId": name}
        fields = [field(column, kind) for column, kind in self.site.tables[name][0].items()]
        return {"tableReference": reference, "type": "TABLE", "schema": {"fields": fields}}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, tables = self.path.partition("?")[0].split("/"), self.server.site.tables
        if path[-1] == "datasets":
            return self.reply(200, {"datasets": [{"datasetReference": {"projectId": "project", "datasetId": "shop"}}]})
        if path[-1] == "tables":
            return self.reply(200, {"tables": [self.server.described(name) for name in tables]})
        return (
            self.reply(200, self.server.described(path[-1]))
            if path[-1] in tables
            else self.refuse(404, "notFound", "Not found")
        )

    def do_POST(self):
        self.server.asked.append(asked := json.loads(self.rfile.read(int(self.headers["content-length"]))))
        if int(asked["maximumBytesBilled"]) < 1000:
            return self.refuse(400, "bytesBilledLimitExceeded", "Query exceeded limit for bytes billed")
        try:
            return self.reply(200, self.server.answer(asked["query"]))
        except Exception as error:
            return self.refuse(400, "invalidQuery", str(error))

    def refuse(self, status, reason, message):
        self.reply(status, {"error": {"code": status, "message": message, "errors": [{"reason": reason}]}})

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("content-length", str(len(text := json.dumps(body).encode())))
        self.end_headers()
        self.wfile.write(text)

    def log_message(self, *_):
        pass
