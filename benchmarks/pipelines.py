"""Tries bad deploys, faults in the data and harmless changes on a generated warehouse, with `init`'s config."""

import argparse
import json
import os
import random
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

import yaml

from benchmarks import pipelines_warehouse as warehouse
from benchmarks.pipelines_warehouse import HEALTHY, TRIALS, Trial
from benchmarks.rig import EBBLINE, Receiver

FIRST_MORNINGS, TRIAL_MORNINGS = 10, 4
RUN_AFTER_BUILD = timedelta(hours=3)


@dataclass(frozen=True)
class Alert:
    """Two are the same if they are of the same checks, since a trial may alter a false alert's numbers."""

    checks: frozenset[tuple[str, str]]
    origin: str = field(compare=False)
    changed: frozenset[str] = field(compare=False)
    text: str = field(compare=False)

    @classmethod
    def read(cls, data: dict) -> "Alert":
        return cls(
            checks=frozenset((incident["dataset"], incident["check"]) for incident in data["incidents"]),
            origin=(data["origin"] or data)["dataset"],
            changed=frozenset(change["dataset"] for change in data["changes"] or ()),
            text=data["summary"],
        )


class Project:
    """The warehouse, and Ebbline's config and store, in one folder that can be put back as it was."""

    def __init__(self, scratch: Path, receiver: Receiver, has_manifest: bool) -> None:
        self.feed, self.folder, self.saved = scratch, scratch / "project", scratch / "saved"
        self.receiver, self.has_manifest = receiver, has_manifest
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("EBBLINE_")}
        self.environment["XDG_STATE_HOME"] = str(scratch)  # where Ebbline keeps a copy of the webhook's address
        self.folder.mkdir()

    def ebbline(self, *arguments: str) -> None:
        done = subprocess.run(
            [EBBLINE, *arguments], cwd=self.folder, env=self.environment, capture_output=True, text=True
        )
        if done.returncode not in (0, 2):
            raise RuntimeError(done.stderr)

    def init(self) -> None:
        self.ebbline("init", "." if self.has_manifest else f"duckdb:///{warehouse.DATABASE}")
        path = self.folder / "ebbline.yml"
        config = yaml.safe_load(path.read_text())
        config["channels"] = {"hook": {"type": "webhook", "url": self.receiver.url}}
        config["owners"] = {owner: {"warn": ["hook"]} for owner in config["owners"]}
        path.write_text(yaml.safe_dump(config))

    def play(self, morning: int, trial: Trial) -> list[Alert]:
        """Build the warehouse and run Ebbline. Return the alerts that were opened or raised."""
        now = warehouse.built_at(morning)
        warehouse.build(self.folder, self.feed, now, trial)
        if self.has_manifest:
            warehouse.write_project(self.folder, now, trial)
        if morning == 0:
            self.init()
        self.receiver.taken.clear()
        self.ebbline("run", "--as-of", f"{(now + RUN_AFTER_BUILD).isoformat()}Z")
        messages = {delivery: body["data"] for _, delivery, body in self.receiver.taken}
        return [Alert.read(data) for data in messages.values() if data["event"] in ("opened", "raised")]

    def play_on_a_copy(self, morning: int, trial: Trial) -> list[Alert]:
        # The copy takes the original's path, so that the trial is all that differs.
        shutil.copytree(self.folder, self.saved)
        alerts = self.play(morning, trial)
        shutil.rmtree(self.folder)
        self.saved.rename(self.folder)
        return alerts


# If a fault gives several alerts, a wrong one sends somebody to the wrong place. So all of them count.
def _has_right_origin(trial: Trial, alerts: list[Alert]) -> bool:
    return {alert.origin for alert in alerts} == {trial.table}


def _has_right_change(trial: Trial, alerts: list[Alert]) -> bool:
    return {model for alert in alerts for model in alert.changed} == ({trial.table} if trial.edits else set())


def _outcome(trial: Trial, alerts: list[Alert]) -> str:
    if trial.is_harmless:
        return "ALERTED" if alerts else "quiet"
    if not alerts:
        return "MISSED"
    words = "caught" if len(alerts) == 1 else f"caught by {len(alerts)} alerts"
    words += "" if _has_right_origin(trial, alerts) else ", WRONG ORIGIN"
    return words + ("" if _has_right_change(trial, alerts) else ", CHANGE NOT NAMED RIGHTLY")


def _show(line: str, alerts: list[Alert]) -> None:
    print(line, flush=True)
    for alert in alerts:
        changed = ", ".join(sorted(alert.changed)) or "nothing"
        print(f"    origin {alert.origin}, changed {changed}: {alert.text}", flush=True)


def _figures(found: dict[str, list[Alert]], false_alerts: int, mornings: int) -> dict[str, object]:
    faults = [name for name in found if not TRIALS[name].is_harmless]
    caught = [(TRIALS[name], found[name]) for name in faults if found[name]]
    table_days = mornings * (len(warehouse.SOURCES) + len(warehouse.MODELS))

    def ratio(count: int, total: int) -> float | None:
        return round(count / total, 2) if total else None

    return {
        "faults": len(faults),
        "caught": ratio(len(caught), len(faults)),
        "right_origin": ratio(sum(_has_right_origin(*each) for each in caught), len(caught)),
        "right_change": ratio(sum(_has_right_change(*each) for each in caught), len(caught)),
        "alerts_for_each_caught": ratio(sum(len(alerts) for _, alerts in caught), len(caught)),
        "harmless_changes": len(found) - len(faults),
        "harmless_that_alerted": sum(bool(alerts) for name, alerts in found.items() if name not in faults),
        "healthy_table_days": table_days,
        "false_alerts_per_100_table_days": ratio(100 * false_alerts, table_days),
    }


def measure(seed: int, has_manifest: bool, only: str | None = None, is_verbose: bool = False) -> dict[str, object]:
    # Every trial draws its morning, so that `only` plays one just as the whole run does.
    draw = random.Random(seed)
    drawn = {name: FIRST_MORNINGS + draw.randrange(TRIAL_MORNINGS) for name in TRIALS}
    due = {name: morning for name, morning in drawn.items() if only in (None, name)}
    mornings, found, false_alerts = max(due.values()) + 1, dict[str, list[Alert]](), 0
    with tempfile.TemporaryDirectory() as scratch, Receiver() as receiver:
        project = Project(Path(scratch), receiver, has_manifest)
        warehouse.generate(project.feed, seed, warehouse.HISTORY_DAYS + FIRST_MORNINGS + TRIAL_MORNINGS)
        for morning in range(mornings):
            day = f"{warehouse.built_at(morning):%a %Y-%m-%d}"
            tried = {name: project.play_on_a_copy(morning, TRIALS[name]) for name in due if due[name] == morning}
            if healthy := project.play(morning, HEALTHY):
                false_alerts += len(healthy)
                _show(f"{day}  {'a healthy morning':39}FALSE ALERT", healthy)
            for name, alerts in tried.items():
                found[name] = [alert for alert in alerts if alert not in healthy]
                outcome = _outcome(TRIALS[name], found[name])
                is_shown = is_verbose or outcome != "caught"
                _show(f"{day}  {name:24}{TRIALS[name].table:15}{outcome}", found[name] if is_shown else [])
        receiver.shutdown()
    return _figures(found, false_alerts, mornings)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--no-manifest", action="store_true", help="give Ebbline only the database")
    parser.add_argument("--only", choices=TRIALS, metavar="TRIAL", help=f"one of {', '.join(TRIALS)}")
    parser.add_argument("--verbose", action="store_true", help="also show the alerts that were right")
    given = parser.parse_args()
    print(json.dumps(measure(given.seed, not given.no_manifest, given.only, given.verbose), indent=1))
