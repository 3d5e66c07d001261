"""Stores that a release wrote, migrated in place."""

import json
import sqlite3
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from alembic import command

import ebbline
from ebbline.config import loader
from ebbline.store.connection import Store, store_url
from ebbline.store.context import Context
from ebbline.store.upgrade import alembic_config
from tests.store.stores import shop_0002
from tests.store.test_store import FIXTURES, assert_within
from tests.support.servers import scratch_database
from tests.support.web import serving
from tests.support.world import cli


def copy_at_its_own_revision(url):
    source, target, found = Store(store_url(Path.cwd())), Store(store_url(Path.cwd(), url)), sa.MetaData()
    revision = source.revision()
    with source.read() as reading, target.write() as writing:
        with alembic_config() as config:
            config.attributes["connection"] = writing
            command.upgrade(config, revision)
        writing.exec_driver_sql("SET TIME ZONE 'UTC'; DELETE FROM alembic_version")
        found.reflect(reading)
        for table in found.sorted_tables:
            for column in table.columns:
                column.type = sa.JSON(none_as_null=True) if isinstance(column.type, sa.JSON) else column.type
            if rows := [dict(row) for row in reading.execute(table.select()).mappings()]:
                writing.execute(table.insert(), rows)
                if isinstance(rows[0].get("id"), int):
                    writing.exec_driver_sql(f"SELECT setval('{table.name}_id_seq', max(id)) FROM {table.name}")
    source.close()
    target.close()


@pytest.fixture(params=["sqlite", "postgres"])
def migrate(request, monkeypatch):
    def migrated(release):
        Path(".ebbline").mkdir()
        Path("ebbline.yml").write_text((FIXTURES / f"{release}.yml").read_text())
        with closing(sqlite3.connect(".ebbline/store.db")) as db:
            db.executescript((FIXTURES / f"{release}.sql").read_text())
        if request.param == "postgres":
            copy_at_its_own_revision(url := stack.enter_context(scratch_database("postgres")))
            monkeypatch.setenv("EBBLINE_DATABASE_URL", url)
        assert cli("db", "upgrade").code == 0
        return json.loads((FIXTURES / f"{release}.json").read_text())

    with ExitStack() as stack:
        yield migrated


@pytest.mark.parametrize("release", sorted(path.stem for path in FIXTURES.glob("*.sql")))
def test_a_released_store_says_the_same_after_its_migration(migrate, release):
    for words, expected in migrate(release).items():
        assert_within(expected, cli(*words.split(), "--json").json)


def test_a_migrated_store_has_the_periods_and_slices_of_its_past_on_the_pages(migrate):
    migrate("0001-mixed")
    store, now = Store(store_url(Path.cwd())), datetime(2025, 6, 12, 6, tzinfo=UTC)
    with closing(store), serving(SimpleNamespace(context=Context(loader.load(), store, lambda: now))) as client:
        assert 'class="cell fail"' in client.get("/dataset?name=visits").text
        assert "2 slices on 2025-06-11" in client.get("/check?dataset=visits&name=rows").text
        assert client.get("/incidents/1").status_code == 200


def test_mixed_pushed_series_are_separated_and_all_else_goes_on(migrate):
    before = migrate("0001-mixed")["status --as-of 2025-06-12T06:00:00Z"]["results"]
    assert [(result["value"], result["state"]) for result in before[:1]] == [(0, "pass")]
    now = datetime(2025, 6, 12, 6, tzinfo=UTC)
    with ebbline.Monitor(clock=lambda: now) as monitor:
        revenue, orders, visits, renamed = monitor.run()
        assert (revenue.state, revenue.expected) == ("fail", pytest.approx(50_200, rel=0.01))
        assert (orders.state, orders.expected) == ("pass", pytest.approx(804, rel=0.01))
        assert (visits.message, renamed.details["history"]) == (before[2]["message"], 29)
        statuses = []
        for rows in (1350, 100):
            monitor.push("visits", "rows", now.date(), rows, slice={"page": "home"})
            monitor.push("visits", "rows", now.date(), 500, slice={"page": "two\nlines"})
            now += timedelta(days=1)
            monitor.run("visits")
            statuses.append(cli("explain", 1, "--json").json["status"])
    assert statuses == ["acknowledged", "open"]


def test_a_store_with_watch_discovery_and_verdicts_goes_on_quietly_and_can_be_cleared(migrate):
    before = migrate("0002")["incidents --all"]
    shop_0002.build("shop.db", last_day=4)
    now = datetime(2025, 6, 15, 8, tzinfo=UTC)
    with ebbline.Monitor(clock=lambda: now) as monitor:
        results = {(each.dataset, each.check): each for each in monitor.run()}
    assert "`amount` is null in 25%" in results["orders", "everything"].message
    assert [cause["what"] for cause in results["orders", "everything"].causes] == ["null"]  # the new prices stand
    assert not any("@example" in result.message for result in results.values())
    after = cli("incidents", "--all", "--json").json
    assert [(each["id"], each["notice"], each["verdict"]) for each in after] == [
        (each["id"], each["notice"], each["verdict"]) for each in before
    ]
    assert not Path("alerts.log").exists() or "[WARN]" not in Path("alerts.log").read_text()

    Path("ebbline.yml").write_text(
        Path("ebbline.yml").read_text().replace("owner: data", "owner: data, redact: [customer_email]")
    )
    with ebbline.Monitor(clock=lambda: now) as monitor:
        monitor.run()
    assert cli("db", "copy", "sqlite:///copy.db").code == 0
    assert b"@example" not in b"".join(file.read_bytes() for file in Path().glob("copy.db*"))
