"""Concurrent gates, files that change, and kills."""

import itertools
import multiprocessing
import os
import random
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
import sqlalchemy as sa

from ebbline.common.errors import EbblineError
from ebbline.config import loader
from ebbline.evaluation.gates import deciding
from ebbline.service import runs
from ebbline.store import tables as t
from ebbline.store.context import Context
from tests.evaluation.gates.test_gates import configure, offer, published
from tests.support.world import MORNING, ROOT, day, noon


@pytest.mark.both_stores
def test_twenty_gates_at_once_never_publish_a_failing_or_older_snapshot(world):
    configure(world)
    world.context.sleep = lambda seconds: None

    def gate(back):
        file = world.write(f"{back}.parquet", at=[noon(-back)], amount=[-1 if back % 3 == 0 else 1])
        try:
            world.gate(f"s{back}", file=file, period=str(day(-back)))
        except EbblineError as error:
            assert "older" in str(error)

    with ThreadPoolExecutor(20) as pool:
        list(pool.map(gate, random.Random(1).sample(range(20), 20)))
    with world.store.read() as db:
        moves = [int(row.snapshot[1:]) for row in t.decisions.find(db, decision="publish")]
    assert moves == sorted(moves, reverse=True)
    assert all(back % 3 for back in moves)
    assert published(world).snapshot == "s1"


def test_a_file_that_changes_between_check_and_publication_is_caught(world, monkeypatch):
    configure(world)
    check = deciding.check_candidate

    def check_and_then_change(*arguments):
        checked = check(*arguments)
        world.write("candidate.parquet", at=[noon()], amount=[-1])
        return checked

    offer(world, "s1", [1])
    monkeypatch.setattr(deciding, "check_candidate", check_and_then_change)
    with pytest.raises(EbblineError, match="changed while it was being checked"):
        offer(world, "s2", [2])
    assert published(world).snapshot == "s1"


def gate_until_killed(environment, folder, step):
    os.environ.clear()
    os.environ.update(environment)
    context = Context.open(loader.load(folder / "ebbline.yml"), clock=lambda: MORNING)
    writes = itertools.count()

    def maybe_die(*arguments):
        if (len(arguments) == 1 or arguments[2].startswith(("INSERT", "UPDATE"))) and next(writes) == step:
            os.kill(os.getpid(), 9)

    for event in ("after_cursor_execute", "commit"):
        sa.event.listen(context.store.engine, event, maybe_die)
    runs.gate(context, "orders", "default", runs.Offer("new", folder / "new.parquet"), None, "test")


@pytest.mark.both_stores
@pytest.mark.slow
def test_a_kill_at_any_write_leaves_the_old_publication_or_the_new_one_whole(world, monkeypatch):
    configure(world)
    offer(world, "old", [1], on=-1)
    world.write("new.parquet", at=[noon()], amount=[2])
    # The fork server ignores pytest's path. If it cannot preload this module, each child spends seconds on imports.
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload([__name__, "ebbline.sources.engines.duck"])
    seen = []
    for step in itertools.count():
        child = processes.Process(target=gate_until_killed, args=(dict(os.environ), world.folder, step))
        child.start()
        child.join()
        found = published(world)
        assert found.intact
        assert pl.read_parquet(found.location)["amount"].item() == {"old": 1, "new": 2}[found.snapshot]
        seen.append(found.snapshot)
        assert child.exitcode in (0, -9)
        if found.snapshot == "new":
            break
    assert seen.count("old") > 5
