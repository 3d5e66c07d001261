"""Random lineages, orders of arrival, silences and delivery errors."""

import random
from datetime import timedelta

import pytest

from ebbline.alerting.incidents import silences
from tests.support.world import pushed


@pytest.mark.parametrize("seed", [*range(5), *(pytest.param(n, marks=pytest.mark.repeat) for n in range(5, 10))])
@pytest.mark.slow
def test_every_critical_failure_reaches_someone_and_every_page_gets_its_recovery(world, seed):
    draw, names = random.Random(seed), [f"d{n}" for n in range(6)]
    world.configure(
        {name: pushed(upstream=draw.sample(names[:n], draw.randint(0, min(n, 2)))) for n, name in enumerate(names)}
    )
    receiver, faults = world.receiver, random.Random(seed)

    def drain():
        receiver.fault = lambda call: None
        for _ in range(3):
            world.later("16m")
            world.settle()

    for _ in range(4):
        world.later("1d")
        receiver.fault = lambda call: faults.choice([None, None, (503, "", {}), (429, "", {"retry-after": 30}), "drop"])
        muted = draw.sample(names, draw.randint(0, 2))
        for name in muted:
            silences.add(world.context, [{"dataset": name}], world.now, world.now + timedelta(hours=3), "ops", "Work.")
        values = {name: draw.choice([0, 0, 70, 100]) for name in names}
        for name in draw.sample(names, len(names)):
            world.push(name, values[name])
            world.judge(name)
            world.later(f"{draw.choice([1, 30, 200])}s")
        for silent in (muted, []):
            drain()
            paged = {item["id"] for body in receiver.bodies("/pager") for item in body["data"]["incidents"]}
            unresolved = {incident.id: incident for incident in world.incidents(resolved_too=False)}
            critical = [incident for incident in unresolved.values() if incident.severity == "critical"]
            assert {incident.dataset for incident in critical} >= {name for name in names if values[name] == 0}
            for incident in critical:
                assert incident.dataset in silent or incident.id in paged or incident.cause in paged & unresolved.keys()
            world.later("3h")
    world.next_day(**dict.fromkeys(names, 100))
    drain()
    last_word = {body["data"]["alert"]: body["type"] for body in receiver.bodies()}
    assert set(last_word.values()) == {"alert.resolved"}
