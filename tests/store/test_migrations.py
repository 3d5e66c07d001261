"""The migrations, and the stores that releases wrote: migrated in place, or copied to another."""

import hashlib
import json
import sqlite3
import sys
from contextlib import ExitStack, closing, nullcontext
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import ModuleType, SimpleNamespace

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

import ebbline
from ebbline.config import loader
from ebbline.store import indexes
from ebbline.store.connection import REVISION, Store, store_url
from ebbline.store.context import Context
from ebbline.store.upgrade import alembic_config
from tests.store.stores import shop_0002
from tests.support.servers import scratch_database
from tests.support.web import serving
from tests.support.world import ROOT, cli, pushed

FIXTURES = Path(__file__).with_name("stores")
RELEASES = sorted(path.stem for path in FIXTURES.glob("*.sql"))
UPKEEP = ("published_to_", "quarantine_for_")
RELEASED_MIGRATIONS = {
    "0001": "47e07b199f22c8882f686eee16632795f0186248481e5b5de49ed423b5b9e185",
    "0002": "6b897b3a864bb2b0ef9d5711084c19876add8a554fa157f3db33ed85776ed887",
}


def restore(release):
    """Put a release's config and store into the working folder, and return what its commands printed."""
    Path(".ebbline").mkdir()
    Path("ebbline.yml").write_text((FIXTURES / f"{release}.yml").read_text())
    with closing(sqlite3.connect(".ebbline/store.db")) as db:
        db.execute("PRAGMA synchronous = OFF")
        db.executescript((FIXTURES / f"{release}.sql").read_text())
    recorded = json.loads((FIXTURES / f"{release}.json").read_text())
    for words, output in recorded.items():
        if words.startswith("status"):  # A release showed these checks as passing, days after they were judged.
            output["results"] = [
                {"state": "unknown"} if each["check"].startswith(UPKEEP) else each for each in output["results"]
            ]
    return recorded


@pytest.mark.parametrize("revision", RELEASED_MIGRATIONS)
def test_a_released_migration_is_never_edited(revision):
    (script,) = (ROOT / "migrations" / "versions").glob(f"{revision}_*.py")
    assert hashlib.sha256(script.read_bytes()).hexdigest() == RELEASED_MIGRATIONS[revision]


@pytest.mark.parametrize("users_module", [ModuleType("baselines.periods"), None], ids=["imported", "not imported"])
def test_a_migration_leaves_the_name_baselines_periods_to_the_user(users_module, monkeypatch):
    if users_module:
        monkeypatch.setitem(sys.modules, "baselines.periods", users_module)
    restore("0001")
    with closing(Store(store_url(Path.cwd()))) as store:
        assert store.ready().revision() == REVISION
    assert sys.modules.get("baselines.periods") is users_module


@pytest.mark.both_stores
def test_the_migrations_build_the_declared_schema(world):
    with world.store.read() as db:
        assert compare_metadata(MigrationContext.configure(db, opts={"compare_type": True}), indexes.metadata) == []
    with alembic_config() as config:
        assert ScriptDirectory.from_config(config).get_current_head() == REVISION


def test_a_server_store_refuses_to_run_behind_and_no_store_runs_ahead(world, monkeypatch):
    world.configure({"orders": pushed()})
    with world.store.write() as db:
        db.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    assert "newer Ebbline" in cli("status").err
    with scratch_database("postgres") as url:
        monkeypatch.setenv("EBBLINE_DATABASE_URL", url)
        assert "ebbline db upgrade" in cli("status").err
        assert (cli("db", "upgrade").code, cli("status").code) == (0, 0)


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("target", ["sqlite", "postgres"])
def test_a_released_store_opens_whole_and_moves_to_another(release, target, monkeypatch):
    recorded = restore(release)

    def assert_whole():
        for words, expected in recorded.items():
            assert_within(expected, cli(*words.split(), "--json").json)

    assert_whole()
    with scratch_database("postgres") if target == "postgres" else nullcontext("sqlite:///backup.db") as url:
        assert (cli("db", "copy", url).code, cli("db", "copy", url).code) == (0, 1)
        monkeypatch.setenv("EBBLINE_DATABASE_URL", url)
        assert_whole()
        assert cli("run", "--as-of", "2025-06-20T06:00:00Z").code in (0, 2)
        assert len(cli("incidents", "--all", "--json").json) > len(recorded["incidents --all"])


def assert_within(expected, found):
    """A later release may add fields."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_within(value, found[key])
    elif isinstance(expected, list):
        for pair in zip(expected, found, strict=True):
            assert_within(*pair)
    else:
        assert found == expected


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
        recorded = restore(release)
        if request.param == "postgres":
            copy_at_its_own_revision(url := stack.enter_context(scratch_database("postgres")))
            monkeypatch.setenv("EBBLINE_DATABASE_URL", url)
        assert cli("db", "upgrade").code == 0
        return recorded

    with ExitStack() as stack:
        yield migrated


@pytest.mark.parametrize("release", RELEASES)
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
