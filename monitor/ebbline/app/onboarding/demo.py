"""Runs the sample shop through ten days and a few faults, and tells the story."""

import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta
from importlib.resources import files
from pathlib import Path

from ebbline.alerting.alerts.dispatch import dispatch
from ebbline.alerting.incidents import misses, responses
from ebbline.alerting.incidents.listing import list_incidents
from ebbline.app.onboarding.shop import REVENUE, Shop
from ebbline.common.errors import EbblineError
from ebbline.config import loader
from ebbline.evaluation.gates.deciding import Decision
from ebbline.service import runs
from ebbline.service.reports.noise import noise_report
from ebbline.service.reports.report import Report
from ebbline.store.connection import Store, embedded_url
from ebbline.store.context import Context
from ebbline_router.terms import Verdict

HISTORY, WATCHED = 84, 10  # days
# The days of the story, counted back from the last one.
NEWSLETTERS = {9: 1.14, 7: 1.19, 5: 1.17}
BROKEN_TAG, REDELIVERY, REFUNDS, CENTS, DEPLOY = 3, 8, 4, 6, 2
FILES = ("ebbline.yml", "shop.db", "pager.log", "chat.log", ".ebbline")


class Heading(str):
    """A line of the story that starts a chapter."""


class Quoted(str):
    """A message that Ebbline sent, as the story quotes it."""


class Demo:
    def __init__(self, folder: Path, today: datetime) -> None:
        text = files("ebbline.app.onboarding").joinpath("shop.yml").read_text(encoding="utf-8")
        _clear(folder, text.splitlines()[0])
        (folder / "ebbline.yml").write_text(text, encoding="utf-8")
        self.folder = folder
        self.now = self.today = today
        self.last_day = (today - timedelta(hours=3)).astimezone(UTC).date() - timedelta(days=1)
        self.context = Context(
            loader.load(folder / "ebbline.yml"), Store(embedded_url(folder)).ready(), lambda: self.now
        )
        self.shop = Shop(folder / "shop.db")
        self.read_to = Counter[str]()  # in each log

    def story(self) -> Iterator[str | Report]:
        with closing(self.shop.db), closing(self.context.store):
            for back in range(HISTORY + WATCHED, WATCHED, -1):
                self.shop.trade(self.last_day - timedelta(days=back))
            yield Heading(f"A shop with {HISTORY} days of history")
            yield (
                "raw_orders feeds orders, which finance and a dashboard read through gates. "
                "Ebbline learns the weekly rhythm, then watches each morning."
            )
            for back in range(WATCHED, -1, -1):
                yield from self._day(back, self.last_day - timedelta(days=back))
            misses.report(self.context, "visits", "Bots were counted as visits in one campaign.", "owner")
            yield Heading("What the verdicts say about the rules")
            with self.context.store.read() as db:
                report = noise_report(db, self.context.config, self.now)
            yield Report(report.title, report.summary, report.tables[:2])

    def _day(self, back: int, day: date) -> Iterator[str]:
        visits = 0.35 if back == BROKEN_TAG else NEWSLETTERS.get(back, 1)
        refunds = 5 if back == REFUNDS else 0
        self.shop.trade(day, 1 if back else 0.2, refunds, visits, cents="NL" if back == CENTS else "")
        if back == DEPLOY:
            self.shop.deploy("sum(cast(amount AS INTEGER))")
        if back == REDELIVERY:
            self.shop.load(day, share=0.06, replace=False)
        self.now = min(datetime.combine(day + timedelta(days=1), time(6), UTC), self.today)
        finance = self._morning(f"load-{day}")
        if back <= 1:
            dashboard = self._gate("dashboard", f"load-{day}")
        page, chat = self._new_pages(), self._new_pages("chat.log")
        if back == REDELIVERY:
            yield Heading(f"{day:%A %d %B}: some orders are delivered twice")
            yield Quoted(page)
            self._respond("orders", "real")
            self.shop.load(day)
            finance = self._morning(f"reload-{day}")
            yield (
                "On-call acknowledges and reloads the day. The verdict is `real`. "
                f"Finance now reads {finance.published_snapshot}:"
            )
            yield Quoted(self._new_pages().splitlines()[0])
        elif back == CENTS:
            yield Heading(f"{day:%A %d %B}: one country sends cents, and no rule names that")
            yield Quoted(page)
            yield f"That is upstream of orders, so its gate holds. Finance still reads {finance.published_snapshot}."
            self._respond("raw_orders", "real")
        elif back == REFUNDS:
            yield Heading(f"{day:%A %d %B}: five refunds land among the orders")
            yield f"Finance gets the rest. {finance.notes[-1]}"
            self._respond("orders", "real")
        elif back == DEPLOY:
            yield Heading(f"{day:%A %d %B}: a deploy drops the cents, which no baseline would see")
            yield Quoted(chat)
            self._respond("revenue", "real")
            self.shop.deploy(REVENUE)
            yield "Ebbline ran the old and the new SQL on the same orders. The change is then taken back."
        elif back == BROKEN_TAG and self._respond("visits", "real"):
            yield Heading(f"{day:%A %d %B}: a broken tag loses most visits: verdict `real`")
        elif back in NEWSLETTERS and self._respond("visits", "false-alarm"):
            yield Heading(f"{day:%A %d %B}: a newsletter lifts visits: verdict `false-alarm`")
        elif not back:
            yield Heading(f"{day:%A %d %B}: the collector is down for most of the day")
            yield Quoted(page)
            yield (
                f"One page, at the cause. Finance is held, and still reads {finance.published_snapshot}; the dashboard "
                f"reads {dashboard.published_snapshot} with a {dashboard.quality}. This one is left open for you."
            )

    def _morning(self, snapshot: str) -> Decision:
        runs.run(self.context, ["raw_orders", "visits", "revenue"])
        return self._gate("finance", snapshot)

    def _gate(self, consumer: str, snapshot: str) -> Decision:
        return runs.gate(self.context, "orders", consumer, runs.Offer(snapshot), None, "demo")[0]

    def _respond(self, dataset: str, verdict: Verdict) -> bool:
        """Acknowledge the dataset's new incidents and give them a verdict. Tell whether there were any."""
        numbers = [each.id for each in list_incidents(self.context) if each.dataset == dataset and not each.verdict]
        self.now += timedelta(minutes=12)
        responses.acknowledge(self.context, numbers, "on-call")
        self.now += timedelta(minutes=25)
        responses.give_verdict(self.context, numbers, verdict, "owner")
        dispatch(self.context, self.now, self.now)
        return bool(numbers)

    def _new_pages(self, name: str = "pager.log") -> str:
        log = self.folder / name
        text = log.read_text(encoding="utf-8") if log.exists() else ""
        new = text[self.read_to[name] :]
        self.read_to[name] = len(text)
        messages = [message.partition("\n")[2].strip() for message in new.split("--- ")[1:]]
        return "\n\n".join([message for message in messages if not message.startswith("[RESOLVED]")] or messages)


def _clear(folder: Path, own_mark: str) -> None:
    """Remove an earlier demo, and never anything else."""
    config = folder / "ebbline.yml"
    present = [folder / name for name in FILES if (folder / name).exists()]
    if present and not (config.is_file() and config.read_bytes().startswith(own_mark.encode())):
        raise EbblineError(f"{present[0]} is in the way. Run the demo in an empty folder.")
    for path in present:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
