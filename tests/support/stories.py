"""Plays a state machine's random stories, each in a fresh world."""

import os
import shutil

from hypothesis import HealthCheck, Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from ebbline.store.connection import Store, store_url
from tests.support.world import World


def play(machine, folder, receiver, empty_store, stories, steps):
    def story():
        shutil.rmtree(folder / ".ebbline", ignore_errors=True)
        shutil.copytree(empty_store, folder / ".ebbline")
        return machine(World(folder, Store(store_url(folder)), receiver))

    # Shrinking a story of whole runs takes longer than CI has.
    chosen = settings(
        max_examples=int(os.environ.get("EBBLINE_TEST_STORIES", stories)),
        stateful_step_count=steps,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
    )
    run_state_machine_as_test(story, settings=chosen)
