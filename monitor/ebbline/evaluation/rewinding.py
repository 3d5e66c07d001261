"""Takes back what `--as-of` judged ahead of the clock, so that the future does not hide the present."""

from collections.abc import Mapping
from datetime import datetime

from ebbline.config.model import Dataset
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.history import delete_values
from ebbline.store.incidents import save, with_past
from ebbline.store.locks import ALERTS, dataset_lock, take
from ebbline.store.table import Between, Db
from ebbline.store.timestamps import AHEAD, stamp
from ebbline_router.life import take_back


def keep_to_the_clock(context: Context, times: Mapping[str, datetime]) -> None:
    """Call before judging these datasets as of these times."""
    wall = context.clock()
    with context.store.read() as db:
        marked = {each.name for each in t.timestamps.find(db, name=[AHEAD + name for name in times])}
    for name, now in times.items():
        dataset = context.config.datasets[name]
        if (ahead := dataset.newest_period(now) > dataset.newest_period(wall)) != (AHEAD + name in marked):
            with context.store.write(dataset_lock(name)) as db:
                if ahead:
                    stamp(db, AHEAD + name, wall)
                elif since := t.timestamps.last(db, name=AHEAD + name):
                    _rewind(db, name, dataset, dataset.newest_period(since.at), wall)


def _rewind(db: Db, name: str, dataset: Dataset, last: int, wall: datetime) -> None:
    for incident in with_past(db, t.incidents.find(db, dataset=name)):
        save(db, incident, take_back(incident, last, dataset.starts(last), wall))
    delete_values(db, name, Between(last + 1))
    for metric in t.metrics.find(db, dataset=name, last_period=Between(last + 1)):
        first = metric.first_period if (metric.first_period or last) <= last else None
        t.metrics.change(
            db,
            metric,
            metric._replace(first_period=first, last_period=last, watched_from=min(metric.watched_from or last, last)),
        )
    for table in (t.newest_results, t.period_results, t.dataset_states, t.validations):
        table.delete(db, dataset=name, period_start=Between(dataset.starts(last + 1)))
    t.timestamps.delete(db, name=AHEAD + name)
    take(db, ALERTS)
    for alert in t.alerts.find(db, to_route=True, notified_at=Between(wall)):
        t.alerts.change(db, alert, alert._replace(notified_at=wall))
