"""A dataset's neighbours in the lineage, as they were in one period."""

from datetime import datetime
from typing import NamedTuple

from ebbline.store import tables as t
from ebbline.store.table import Db
from ebbline_router.lineage import Lineage


class Hop(NamedTuple):
    dataset: str
    side: str
    rows: int | None
    open_incidents: int


def hops(db: Db, lineage: Lineage, name: str, start: datetime, most: int) -> list[Hop]:
    above, below = lineage.ancestors(name)[:most][::-1], lineage.descendants(name)[:most]
    sides = dict.fromkeys(above, "upstream") | {name: "here"} | dict.fromkeys(below, "downstream")
    rows = {each.dataset: each.rows for each in t.snapshots.find(db, dataset=sides.keys(), period_start=start)}
    counts = t.incidents.count_by(db, "dataset", dataset=sides.keys(), resolved_at=None)
    return [Hop(hop, side, rows.get(hop), counts.get(hop, 0)) for hop, side in sides.items()]
