"""Ebbline as it is installed from its wheel, outside the checkout."""

import json
import os
import subprocess
import sys
import zipfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.support.world import ROOT, cli

USERS_SCRIPT = """
import json, sys
import baselines, ebbline, router

check = {"type": "metric", "min": 1, "reason": "It matters."}
config = {"owners": {"team": {}}, "datasets": {"feed": {"pushed": True, "owner": "team", "checks": {"rows": check}}}}
with ebbline.Monitor(config, database_url="sqlite:///store.db") as monitor:
    monitor.push("feed", "rows", "2025-06-10", 0)
    results = monitor.run(as_of=baselines.MORNING)

files = [module.__file__ for name, module in list(sys.modules.items()) if name.startswith("ebbline")]
modules = [sys.modules["baselines"].OWNER, sys.modules["router"].OWNER]
print(json.dumps({"states": [result.state for result in results], "files": files, "modules": modules}))
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The folder in which the wheel is unpacked, which is all that installing does to its modules."""
    folder = tmp_path_factory.mktemp("wheel")
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


def python(site, *arguments):
    environment = os.environ | {"PYTHONPATH": str(site)}
    finished = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def test_the_wheel_installs_only_names_that_start_with_ebbline(site):
    assert [path.name for path in site.iterdir() if not path.name.startswith("ebbline")] == []


def test_it_runs_from_a_script_named_monitor_beside_modules_named_baselines_and_router(site):
    Path("monitor.py").write_text(USERS_SCRIPT)
    Path("router.py").write_text("OWNER = 'user'")
    Path("baselines.py").write_text(
        "from datetime import UTC, datetime; OWNER = 'user'; MORNING = datetime(2025, 6, 11, 6, tzinfo=UTC)"
    )
    printed = json.loads(python(site, "monitor.py"))
    assert (printed["states"], printed["modules"]) == (["fail"], ["user", "user"])
    assert all(Path(file).is_relative_to(site) for file in printed["files"])


@pytest.mark.slow
def test_the_demo_runs(site):
    # The story ends today. At the turn of the year, its newsletters are `unknown` and lead to no recommendation.
    today = datetime(2026, 6, 10, 12, tzinfo=UTC)
    clock = f"import datetime; from ebbline.store import context; context.wall_clock = lambda: {today!r}"
    script = f"{clock}; from ebbline.app.cli import main; assert main.__file__.startswith({str(site)!r}); main.main()"
    story = " ".join(python(site, "-c", script, "demo").split())
    for part in ("[CRITICAL] raw_orders", "events delivered twice", "Quarantined", "min_effect"):
        assert part in story
    listed = cli("incidents", "--json").json
    assert sorted(incident["cause"] is None for incident in listed) == [False, False, True, True]
    (deploy,) = [each for each in cli("incidents", "--all", "--json").json if each["check"] == "deploy"]
    assert deploy["changes"][0]["kind"] == "sql"
    assert abs(today - datetime.fromisoformat(listed[0]["opened_at"])) < timedelta(days=2)
