"""Charts of a check's stored values."""

from collections.abc import Sequence

from monitor.config.model import Dataset
from monitor.datasets.history import name_holidays, points_of
from monitor.evaluation.versions import type_of
from monitor.store.table import Db
from monitor.views import Json
from monitor.web.chart import Chart, chart, thinned


def draw(
    db: Db, dataset: Dataset, versions: list[Json], slices: Sequence[str], first: int, last: int
) -> dict[str, Chart | None]:
    """By slice. The first of `versions` says which metric is drawn."""
    definition, charts = versions[0]["definition"], {}
    unit = type_of(definition).unit_for(definition)
    for key, points in points_of(db, dataset, versions, slices, first, last).items():
        name_holidays(dataset, shown := thinned(points))
        charts[key] = chart(list(shown.values()), unit, len(points))
    return charts
