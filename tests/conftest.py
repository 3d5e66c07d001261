import os
import shutil
from contextlib import ExitStack

import psycopg
import pytest
from hypothesis import settings

from ebbline.common import secrets
from ebbline.store.connection import Store, store_url
from tests.sources.engines.sites import light_site
from tests.support.receivers import Receiver
from tests.support.servers import scratch_database
from tests.support.warehouse import Warehouse
from tests.support.world import World

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=15, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    for name in [name for name in os.environ if name.startswith("EBBLINE_") and "_TEST_" not in name]:
        monkeypatch.delenv(name)
    yield
    os.environ.pop("EBBLINE_CONFIG", None)
    secrets._known.clear()


@pytest.fixture
def receiver():
    yield (started := Receiver())
    started.close()


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    Store(store_url(folder, f"sqlite:///{folder}/store.db")).ready().close()
    return folder


@pytest.fixture(scope="session")
def empty_postgres_store(tmp_path_factory):
    with scratch_database("postgres") as url:
        (store := Store(store_url(tmp_path_factory.getbasetemp(), url))).upgrade()
        store.close()
        yield url


@pytest.fixture
def world(request, tmp_path, receiver, empty_store, monkeypatch):
    """On SQLite, or with the mark `both_stores` on PostgreSQL too."""
    with ExitStack() as stack:
        if getattr(request, "param", "sqlite") == "postgres":
            empty = request.getfixturevalue("empty_postgres_store")
            monkeypatch.setenv("EBBLINE_DATABASE_URL", stack.enter_context(scratch_database("postgres", empty)))
        else:
            shutil.copytree(empty_store, tmp_path / ".ebbline")
        store = Store(store_url(tmp_path))
        stack.callback((built := World(tmp_path, store, receiver)).close)
        yield built


@pytest.fixture
def warehouse(world):
    with scratch_database("postgres") as url, psycopg.connect(url, autocommit=True) as db:
        db.execute("CREATE SCHEMA shop; CREATE SCHEMA raw")
        yield Warehouse(world, url, db)


def pytest_generate_tests(metafunc):
    if both := metafunc.definition.get_closest_marker("both_stores"):
        stores = [pytest.param(name, marks=both.kwargs.get(name, ())) for name in ("sqlite", "postgres")]
        metafunc.parametrize("world", stores, indirect=True)


@pytest.fixture(params=["duckdb", "postgres"])
def database(request, tmp_path):
    with light_site(request.param, tmp_path) as site:
        yield site
