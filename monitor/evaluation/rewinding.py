"""Takes back what `--as-of` judged ahead of the clock, so that the future does not hide the present."""

from collections.abc import Mapping
from datetime import datetime

import sqlalchemy as sa

from monitor.config.model import Dataset
from monitor.context import Context
from monitor.store import tables as t
from monitor.store.connection import Db, among
from monitor.store.marks import AHEAD, read_marks, set_mark
from monitor.store.timeline import close


def keep_to_the_clock(context: Context, times: Mapping[str, datetime]) -> None:
    """Call before judging these datasets as of these times."""
    wall, datasets = context.clock(), context.config.datasets
    ahead = {
        name for name, now in times.items() if datasets[name].newest_period(now) > datasets[name].newest_period(wall)
    }
    with context.store.read() as db:
        marks = read_marks(db)
    if not (turning := [name for name in times if (name in ahead) != (AHEAD + name in marks)]):
        return
    with context.store.write() as db:
        marks = read_marks(db)
        for name in turning:
            if name in ahead:
                set_mark(db, AHEAD + name, wall)
            elif AHEAD + name in marks:
                _rewind(db, name, datasets[name], datasets[name].newest_period(marks[AHEAD + name].at), wall)


def _rewind(db: Db, name: str, dataset: Dataset, last: int, wall: datetime) -> None:
    start, own = dataset.starts(last), t.incidents.c.dataset == name
    # A gate may rightly have judged a period that is still open.
    early = own & (t.incidents.c.latest > start) & (~t.incidents.c.gated | (t.incidents.c.seen_at > wall))
    found = db.execute(t.incidents.select().where(early)).all()
    of_these = among(t.occurrences.c.incident_id, (row.id for row in found))
    db.execute(t.occurrences.delete().where(of_these, t.occurrences.c.period > last))
    db.execute(t.occurrences.update().where(of_these).values(fate="superseded"))
    db.execute(t.incidents.update().where(early).values(unrepaired=None))
    for row in found:
        if not row.resolved_at:
            close(db, row, wall, "judged_early")
    for column in t.incidents.c["owed_at", "routed_at"]:
        db.execute(t.incidents.update().where(own, column > wall).values({column: wall}))
    db.execute(t.alerts.update().where(t.alerts.c.to_route, t.alerts.c.notified_at > wall).values(notified_at=wall))

    lines = sa.select(t.series.c.id).join(t.metrics).where(t.metrics.c.dataset == name)
    db.execute(t.observations.delete().where(t.observations.c.series_id.in_(lines), t.observations.c.period > last))
    metrics = t.metrics.update().filter_by(dataset=name)
    db.execute(metrics.where(t.metrics.c.last_period > last).values(last_period=last))
    db.execute(metrics.where(t.metrics.c.first_period > last).values(first_period=None))
    for table in (t.standings, t.dataset_states, t.validations):
        db.execute(table.delete().where(table.c.dataset == name, table.c.period_start > start))
    db.execute(t.marks.delete().filter_by(name=AHEAD + name))
