"""A batch of datasets shares one connection to PostgreSQL, and each gets a new view of it."""

from contextlib import closing

import pytest

from ebbline.sources.engines.registry import engine_for
from tests.sources.engines.sites import light_site


@pytest.mark.parametrize("reads_rows", [False, True])
def test_the_next_dataset_sees_new_rows_with_the_same_guards_and_no_lock_is_kept(tmp_path, reads_rows):
    with (
        light_site("postgres", tmp_path) as site,
        closing(engine_for(site.url)("site", 7, site.url, tmp_path)) as engine,
    ):
        site.run("CREATE TABLE t AS SELECT 1 AS x")
        version = engine.version("t")
        if reads_rows:
            assert engine.fetch("SELECT x FROM t") == [(1,)]
        assert engine.start_over()
        site.run("SET lock_timeout = '2s'; ALTER TABLE t ADD y INT; UPDATE t SET x = 2")
        assert engine.version("t") != version
        settings = "current_setting('transaction_read_only'), current_setting('statement_timeout')"
        assert engine.fetch(f"SELECT x, {settings} FROM t") == [(2, "on", "7s")]
