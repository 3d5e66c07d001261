"""The real servers that tests use. Each address can be set in the environment."""

import os
import shutil
import socket
import time
import uuid
from contextlib import contextmanager

import pytest
import sqlalchemy as sa

from ebbline.sources.engines.registry import engine_for

URLS = {
    "postgres": os.environ.get("EBBLINE_TEST_POSTGRES", "postgresql://postgres@127.0.0.1:5432/postgres"),
    "mysql": os.environ.get("EBBLINE_TEST_MYSQL", "mysql://root@127.0.0.1:3306/test"),
    "redis": os.environ.get("EBBLINE_TEST_REDIS", "redis://127.0.0.1:6379/0"),
}


def absent(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(what)


def require(kind):
    url = sa.make_url(URLS[kind])
    try:
        socket.create_connection((url.host, url.port), 2).close()
    except OSError:
        absent(f"no {kind} server at {url.host}:{url.port}; set EBBLINE_TEST_{kind.upper()}")
    return URLS[kind]


def require_program(name):
    return shutil.which(name) or absent(f"{name} is not installed")


@contextmanager
def scratch_database(kind, copy_of=None):
    url, name = require(kind), f"ebbline_test_{uuid.uuid4().hex[:12]}"
    engine = sa.create_engine(with_driver(url), isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    try:
        with engine.connect() as db:
            db.exec_driver_sql(
                f"CREATE DATABASE {name}" + (f" TEMPLATE {sa.make_url(copy_of).database}" if copy_of else "")
            )
    except sa.exc.DBAPIError as error:
        absent(f"cannot create a {kind} database ({error.orig}); set EBBLINE_TEST_{kind.upper()}")
    try:
        yield sa.make_url(url).set(database=name).render_as_string(hide_password=False)
    finally:
        with engine.connect() as db:
            db.exec_driver_sql(f"DROP DATABASE {name}{' WITH (FORCE)' if kind == 'postgres' else ''}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, seconds=90):
    """Wait for another process. The limit only ends a test that would hang."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return found


def with_driver(url):
    return engine_for(url).address(url)
