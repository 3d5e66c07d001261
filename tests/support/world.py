"""A folder with a config, a store, a receiver and a clock that the test moves."""

import contextlib
import io
import json
import os
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import polars as pl

from ebbline.alerting.alerts.delivery import deliver
from ebbline.alerting.alerts.routing import route
from ebbline.alerting.incidents import responses
from ebbline.alerting.incidents.listing import list_incidents
from ebbline.app.cli.main import invoke
from ebbline.app.datasets.pushes import Push, store_pushes
from ebbline.common.settings.values import parse_duration
from ebbline.config import loader
from ebbline.service import runs
from ebbline.service.scheduler import Scheduler
from ebbline.service.work import work
from ebbline.store import jobs
from ebbline.store.context import Context

ROOT = Path(__file__).parents[2]
EBBLINE = str(Path(sys.executable).with_name("ebbline"))
DAY = date(2025, 6, 10)  # a Tuesday, and the newest closed period when a test starts
MORNING = datetime(2025, 6, 11, 6, tzinfo=UTC)


def day(offset):
    return DAY + timedelta(days=offset)


def noon(offset=0):
    return datetime(2025, 6, 10, 12) + timedelta(days=offset)


def pushed(severity="critical", checks=None, **settings):
    """A dataset that passes at 100, warns at 70 and fails at 0."""
    limits = {"type": "metric", "min": 50, "warn": {"min": 80}, "severity": severity}
    return {"pushed": True, "checks": checks or {"rows": limits}, **settings}


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def cli(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        code = invoke([str(argument) for argument in arguments])
    return Outcome(code, out.getvalue(), err.getvalue())


class World:
    def __init__(self, folder, store, receiver):
        self.folder, self.store, self.receiver, self.now = folder, store, receiver, MORNING
        self.processes = []

    def configure(self, datasets, team=None, **sections):
        for dataset in datasets.values():
            dataset.setdefault("owner", "team")
            for check in dataset["checks"].values():
                check.setdefault("reason", "It matters.")
        hooks = {name: {"type": "webhook", "url": f"{self.receiver.url}/{name}"} for name in ("pager", "chat", "boss")}
        routes = {"critical": ["pager"], "warn": ["chat"]} | (team or {})
        sections["channels"] = hooks | sections.get("channels", {})
        sections["owners"] = {"team": routes} | sections.get("owners", {})
        (self.folder / "draft").write_text(json.dumps({"datasets": datasets, **sections}))
        (self.folder / "draft").replace(self.folder / "ebbline.yml")
        self.context = Context(
            loader.load(self.folder / "ebbline.yml"), self.store, lambda: self.now, sleep=self._sleep
        )

    def _sleep(self, seconds):
        self.now += timedelta(seconds=seconds)

    def later(self, span):
        self.now += parse_duration(span)

    def write(self, name, /, **columns):
        pl.DataFrame(columns).write_parquet(self.folder / name)
        return self.folder / name

    def write_counts(self, name, counts, last=0):
        """So many rows on each day, ending on the day `last`."""
        return self.write(
            name, at=[noon(last - back) for back, count in enumerate(reversed(counts)) for _ in range(count)]
        )

    def push(self, name, *values, check=None, back=0, **slices):
        """The last value is for the newest closed period."""
        dataset = self.context.config.datasets[name]
        last = dataset.newest_period(self.now) - back
        periods = (dataset.period.label(last - offset) for offset in range(len(values) - 1, -1, -1))
        store_pushes(
            self.context,
            [Push(name, check, p, value, slices) for p, value in zip(periods, values, strict=True)],
            "test",
        )

    def run(self, *names):
        return runs.run(self.context, names).results

    def result(self, *names):
        (only,) = self.run(*names)
        return only

    def next_day(self, **values):
        self.later("1d")
        for name, value in values.items():
            self.push(name, value)
        return self.run()

    def judge(self, name):
        """As a worker does: one dataset, routed as the service routes."""
        with self.store.write() as db:
            jobs.request(db, {name: None}, None, self.now)
        work(self.context, [name])
        self.settle()

    def settle(self):
        route(self.context)
        while deliver(self.context):
            route(self.context)

    def gate(self, snapshot, consumer="default", dataset="orders", as_of=None, **options):
        return runs.gate(self.context, dataset, consumer, runs.Offer(snapshot, **options), as_of, "test")[0]

    def incidents(self, resolved_too=True):
        return sorted(list_incidents(self.context, resolved_too), key=lambda incident: incident.id)

    def verdict(self, number, verdict):
        return responses.give_verdict(self.context, [number], verdict, "owner")[0]

    def ack(self, number):
        return responses.acknowledge(self.context, [number], "on-call")[0]

    def tick(self):
        """One beat of the service."""
        Scheduler().tick(self.context)
        while work(self.context):
            self.settle()
        self.settle()

    def told(self, path="/pager"):
        return [body["data"]["event"] for body in self.receiver.bodies(path)]

    def said(self, event=None):
        """The data of each message that was delivered on any channel, or of those of one event."""
        messages = (call.body["data"] for call in self.receiver.accepted)
        return [data for data in messages if event in (None, data["event"])]

    def stored_bytes(self):
        """All that the embedded store has on disk."""
        return b"".join(file.read_bytes() for file in (self.folder / ".ebbline").glob("store.db*"))

    def spawn(self, *arguments, **environment):
        log = (self.folder / f"process-{len(self.processes)}.log").open("w")
        command = [EBBLINE, *map(str, arguments)]
        with log:
            process = subprocess.Popen(
                command, stdout=log, stderr=log, env=os.environ | environment, start_new_session=True
            )
        self.processes.append(process)
        return process

    def close(self):
        for process in self.processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, 9)
            process.wait()
        self.store.close()
