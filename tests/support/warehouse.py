"""A PostgreSQL database for a world to discover."""


class Warehouse:
    def __init__(self, world, url, db):
        self.world, self.url, self.sql = world, url, db.execute

    def events(self, name, days=21, rows=48, columns=""):
        """Up to the end of the newest closed day."""
        self.sql(
            f"""CREATE TABLE {name} AS SELECT 90000 - n AS id, at AS created_at,
            (ARRAY['DE', 'FR', 'NL'])[1 + n % 3] AS country,
            10 + ABS(HASHTEXT(n::text)) % 90 AS amount {columns}
            FROM generate_series(0, {days * rows - 1}) n,
            LATERAL (SELECT TIMESTAMP '2025-06-11' - (n + 0.5) * INTERVAL '1 day' / {rows} AS at) t"""
        )

    def discover(self, datasets=None, templates=None, **entries):
        entries = entries or {"shop": {"tables": ["shop.*"]}}
        entries = {name: {"source": "warehouse", "owner": "team"} | keys for name, keys in entries.items()}
        self.configure(datasets or {}, discover=entries, templates=templates or {})

    def configure(self, datasets, **sections):
        self.world.configure(datasets, sources={"warehouse": {"url": self.url}}, **sections)

    def failing(self, *names):
        return {(r.dataset, r.check): r for r in self.world.run(*names) if r.state == "fail"}
