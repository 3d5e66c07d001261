"""Charts of a check's stored values."""

from collections.abc import Sequence

from ebbline.app.datasets.history import name_holidays, points_of
from ebbline.app.web.chart import Chart, chart, thinned
from ebbline.common.views import Json
from ebbline.config.model import Dataset
from ebbline.evaluation.versions import type_of
from ebbline.store.table import Db


def draw(
    db: Db, dataset: Dataset, versions: list[Json], slices: Sequence[str], first: int, last: int
) -> dict[str, Chart | None]:
    """By slice. The first of `versions` says which metric is drawn."""
    definition, lines = versions[0]["definition"], points_of(db, dataset, versions, slices, first, last)
    unit, shown = type_of(definition).unit_for(definition), {key: thinned(points) for key, points in lines.items()}
    name_holidays(dataset, *shown.values())
    return {key: chart(list(shown[key].values()), unit, len(points)) for key, points in lines.items()}
