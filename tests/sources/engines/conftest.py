import os

import pytest

from tests.sources.engines.heavy import HEAVY
from tests.sources.engines.sites import light_site

LIGHT = ("parquet", "duckdb", "sqlite", "postgres", "mysql", "delta", "iceberg")


@pytest.fixture(scope="session", params=list(HEAVY) if os.environ.get("EBBLINE_TEST_ENGINES") else LIGHT)
def site(request, tmp_path_factory):
    """One for each engine, which its tests share. So each test gives its tables names of their own."""
    folder = tmp_path_factory.mktemp(request.param)
    with HEAVY[request.param](folder) if request.param in HEAVY else light_site(request.param, folder) as started:
        yield started
