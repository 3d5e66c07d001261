"""A small dbt-like project in DuckDB or PostgreSQL: models that are built each morning, and their manifest."""

import json
import re
import uuid

from tests.support.shop import Shop

REF = re.compile(r"\{\{ ref\('(\w+)'\) \}\}")
RAW = {
    "raw_orders": "SELECT id, placed_at, country, amount FROM life WHERE placed_at < {today}",
    "raw_rates": "SELECT * FROM (VALUES ('DE', 0.19), ('FR', 0.2), ('NL', 0.21)) AS rates (country, rate)",
}
MODELS = {
    "orders": """select o.id, o.placed_at, o.country,
  o.amount as net,
  o.amount * r.rate as tax
from {{ ref('raw_orders') }} o
left join {{ ref('raw_rates') }} r on r.country = o.country""",
    "daily": """select cast(placed_at as date) as day, count(*) as orders,
  sum(net) as revenue,
  sum(tax) as tax
from {{ ref('orders') }}
where placed_at < timestamp '{{ run_date }}'
group by 1""",
}
TIMES = {"raw_orders": "placed_at", "orders": "placed_at", "daily": "day"}


class Project:
    """Each table is a written dataset, with only the checks that a test gives it. `daily` belongs to finance."""

    def __init__(self, world, site, **checks):
        self.world, self.site, self.models = world, site, dict(MODELS)
        self.shop = Shop(world, site, rows=40, days=55)
        self.build()
        datasets = {
            name: {"source": "site", "table": name, "checks": {"columns": {"type": "schema"}} | checks.get(name, {})}
            | ({"time": TIMES[name]} if name in TIMES else {})
            for name in (*RAW, *MODELS)
        }
        datasets["daily"] |= {"owner": "finance", "consumers": ["closing", "dashboard"]}
        datasets["raw_rates"]["owner"] = "tax"
        owners = {name: {"critical": ["boss"], "warn": ["boss"]} for name in ("finance", "tax")}
        world.configure(datasets, sources=site.sources, owners=owners, lineage={"dbt": "manifest.json"})
        world.run()

    def edit(self, name, old, new):
        assert old in self.models[name]
        self.models[name] = self.models[name].replace(old, new)

    def compiled(self, written):
        dated = REF.sub(r"\1", written).replace("{{ run_date }}", str(self.world.now.date()))
        return dated.replace("{{ invocation_id }}", str(uuid.uuid4()))

    def build(self, **spoiling):
        """Build every table, each followed by its statement in `spoiling`, and write the manifest."""
        nodes, statements = {}, []
        for name, written in (RAW | self.models).items():
            compiled = self.compiled(written)
            statements += [f"DROP TABLE IF EXISTS {name}", f"CREATE TABLE {name} AS {compiled}\n", spoiling.get(name)]
            code = {"raw_code": written, "compiled_code": compiled} if name in self.models else {}
            parents = {"nodes": [f"model.shop.{parent}" for parent in REF.findall(written)]}
            nodes[f"model.shop.{name}"] = {"resource_type": "model", "name": name, "depends_on": parents, **code}
        self.site.run(self.shop.dated("; ".join(filter(None, statements))))
        exposure = {"name": "Board pack", "depends_on": {"nodes": ["model.shop.daily"]}}
        built_at = f"{self.world.now:%Y-%m-%d}T03:30:00Z"
        manifest = {"metadata": {"generated_at": built_at}, "nodes": nodes, "exposures": {"exposure.x": exposure}}
        (self.world.folder / "manifest.json").write_text(json.dumps(manifest))

    def morning(self, *names, **spoiling):
        """Build and run on the next day. Return the alerts that were opened or raised."""
        self.world.later("1d")
        self.build(**spoiling)
        return self.run(*names)

    def run(self, *names):
        before = len(self.world.said())
        self.world.run(*names)
        return [data for data in self.world.said()[before:] if data["event"] in ("opened", "raised")]

    def incident(self, dataset, check):
        return [each for each in self.world.incidents() if (each.dataset, each.check) == (dataset, check)][-1]
