"""The Python calls that need a config and a store."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self

from ebbline.alerting.incidents.listing import list_incidents
from ebbline.alerting.incidents.responses import login_name
from ebbline.app.datasets.pushes import Push, store_pushes
from ebbline.common.errors import EbblineError
from ebbline.common.projections import Json
from ebbline.config import loader
from ebbline.evaluation.gates.deciding import Decision
from ebbline.evaluation.gates.publications import Publication, read_publication
from ebbline.evaluation.results import Result
from ebbline.evaluation.why import causes_in, why
from ebbline.service import runs
from ebbline.store.context import Context, wall_clock

if TYPE_CHECKING:
    import polars as pl

    from ebbline.evaluation.diff.report import DiffReport


def _zoned(as_of: datetime | None) -> datetime | None:
    if as_of and not as_of.tzinfo:
        raise EbblineError("as_of needs a time zone")
    return as_of


def _label(period: str | date) -> str:
    return period if isinstance(period, str) else period.isoformat()


class Monitor:
    """A config and its store. Both are found as the command line finds them, unless given. The config may be a dict."""

    def __init__(
        self,
        config: str | PathLike[str] | Mapping[str, object] | None = None,
        *,
        database_url: str | None = None,
        clock: Callable[[], datetime] = wall_clock,
    ) -> None:
        if isinstance(config, Mapping):
            loaded = loader.from_mapping(config)
        else:
            loaded = loader.load(Path(config) if config else None)
        self._context = Context.open(loaded, database_url, clock)

    def run(self, datasets: Sequence[str] = (), *, as_of: datetime | None = None) -> list[Result]:
        """Judge what has closed, deliver what is due, and return the newest period's results."""
        return runs.run(self._context, [datasets] if isinstance(datasets, str) else datasets, _zoned(as_of)).results

    def gate(
        self,
        dataset: str,
        *,
        snapshot: str,
        consumer: str = "default",
        file: str | PathLike[str] | None = None,
        table: str | None = None,
        frame: "pl.DataFrame | None" = None,
        period: str | date | None = None,
        as_of: datetime | None = None,
    ) -> Decision:
        """Judge a candidate. A hold is a decision; only a refusal raises."""
        path = None if file is None else Path(file)
        offer = runs.Offer(snapshot, path, table, frame, _label(period) if period else None)
        return runs.gate(self._context, dataset, consumer, offer, _zoned(as_of), login_name())[0]

    def why(
        self, dataset: str, check: str | None = None, *, period: str | date | None = None, as_of: datetime | None = None
    ) -> list[Json]:
        """Return the causes of a period's change, those of failing checks first. Nothing is stored or sent."""
        now = _zoned(as_of) or self._context.clock()
        return causes_in(why(self._context, dataset, check, _label(period) if period else None, now)[1])

    def diff(
        self,
        base: str | PathLike[str],
        head: str | PathLike[str],
        *,
        key: str | Sequence[str] = (),
        ignore: str | Sequence[str] = (),
        where: str | None = None,
        period: str | date | None = None,
        time: str | None = None,
        source: str | None = None,
        examples: int = 0,
        accept: bool = False,
        as_of: datetime | None = None,
    ) -> "DiffReport":
        """Compare two files, tables or dbt manifests, and return what `ebbline diff --json` prints."""
        from ebbline.evaluation.diff.narrowing import Narrowing
        from ebbline.evaluation.diff.request import DiffRequest
        from ebbline.evaluation.diff.running import run_diff

        context = self._context.refresh()
        request = DiffRequest(
            base=str(base),
            head=str(head),
            now=context.clock(),
            key=[key] if isinstance(key, str) else key,
            ignore=[ignore] if isinstance(ignore, str) else ignore,
            narrowing=Narrowing(where, _label(period) if period else None, time),
            examples=examples,
            source=source,
            as_of=_zoned(as_of),
            accepted_by=login_name() if accept else None,
            config=context.config,
            context=context,
        )
        return run_diff(request)

    def incidents(self, *, all: bool = False) -> "pl.DataFrame":
        """Return the open incidents, or with `all` the resolved ones too, the gravest first."""
        from ebbline.app.datasets.frames import incident_frame

        return incident_frame(list_incidents(self._context, all))

    def history(self, dataset: str, check: str) -> "pl.DataFrame":
        """Return a check's value in each period and slice, with its band and state where it was judged."""
        from ebbline.app.datasets.frames import history_frame

        config = self._context.refresh().config
        config.check(dataset, check)
        with self._context.store.read() as db:
            return history_frame(db, dataset, config.datasets[dataset], check)

    def published(self, dataset: str, *, consumer: str = "default") -> Publication:
        """Return what a consumer should read now. Raise if there is nothing, or if its file has changed."""
        publication = read_publication(self._context, dataset, consumer, self._context.clock())
        if publication.intact is False:
            raise EbblineError(f"{publication.location} is no longer what was checked")
        return publication

    def push(
        self,
        dataset: str,
        check: str,
        period: str | date,
        value: float | Decimal,
        *,
        slice: Mapping[str, object] | None = None,
    ) -> None:
        """Store a value that was measured elsewhere, for the next run to judge."""
        store_pushes(self._context, [Push(dataset, check, _label(period), value, slice or {})], login_name())

    def close(self) -> None:
        self._context.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
