"""The Python calls that need a config and a store."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self, get_args

from ebbline.alerting.alerts.dispatch import dispatch
from ebbline.alerting.incidents import responses, silences
from ebbline.alerting.incidents.listing import Incident, list_incidents
from ebbline.alerting.incidents.responses import login_name
from ebbline.app.datasets.changes import list_changes
from ebbline.app.datasets.lineage import lineage_of
from ebbline.app.datasets.pushes import Push, store_pushes
from ebbline.app.datasets.trust import Trust, trust_of
from ebbline.app.incidents.story import explain_incident
from ebbline.common.errors import EbblineError, suggest
from ebbline.common.projections import Json
from ebbline.common.settings.values import parse_duration
from ebbline.config import loader
from ebbline.evaluation.gates.deciding import Decision
from ebbline.evaluation.gates.publications import Publication, read_publication
from ebbline.evaluation.results import Result
from ebbline.evaluation.why import causes_in, why
from ebbline.service import runs
from ebbline.store.context import Context, wall_clock
from ebbline_router.terms import Verdict

if TYPE_CHECKING:
    import polars as pl

    from ebbline.evaluation.diff.report import DiffReport


def _zoned(as_of: datetime | str | None) -> datetime | None:
    try:
        moment = datetime.fromisoformat(str(as_of)) if as_of else None
    except ValueError:
        raise EbblineError(f"as_of is {as_of!r}, and not a time such as 2026-03-01T06:00Z") from None
    if moment and not moment.tzinfo:
        raise EbblineError("as_of needs a time zone, as in 2026-03-01T06:00Z")
    return moment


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

    def run(
        self, datasets: Sequence[str] = (), *, as_of: datetime | str | None = None, consumer: str | None = None
    ) -> list[Result]:
        """Judge what has closed, deliver what is due, and return the newest period's results."""
        names = [datasets] if isinstance(datasets, str) else datasets
        results = runs.run(self._context, names, _zoned(as_of)).results
        if consumer and results and all(result.consumer != consumer for result in results):
            self._context.config.consumer(results[0].dataset, consumer)  # A misspelt name must not pass for no failure.
        config = self._context.config
        return [
            each
            for each in results
            if not consumer or config.datasets[each.dataset].counts_for(consumer, each.consumer)
        ]

    def trust(self, dataset: str, *, consumer: str | None = None, as_of: datetime | str | None = None) -> Trust:
        """Say whether a dataset can be trusted, by one consumer or by all. Nothing is measured."""
        context = self._context.refresh()
        with context.store.read() as db:
            return trust_of(db, context.config, dataset, consumer, _zoned(as_of) or context.clock())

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
        as_of: datetime | str | None = None,
    ) -> Decision:
        """Judge a candidate. A hold is a decision; only a refusal raises."""
        path = None if file is None else Path(file)
        offer = runs.Offer(snapshot, path, table, frame, _label(period) if period else None)
        return runs.gate(self._context, dataset, consumer, offer, _zoned(as_of), login_name())[0]

    def why(
        self,
        dataset: str,
        check: str | None = None,
        *,
        period: str | date | None = None,
        as_of: datetime | str | None = None,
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
        as_of: datetime | str | None = None,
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

    def incidents(self, *, all: bool = False, dataset: str | None = None) -> "pl.DataFrame":
        """Return the open incidents, or with `all` the resolved ones too, the gravest first."""
        from ebbline.app.datasets.frames import incident_frame

        if dataset:
            self._context.refresh().config.dataset(dataset)  # This raises for a name that is not known.
        return incident_frame([each for each in list_incidents(self._context, all) if dataset in (None, each.dataset)])

    def explain(self, incident: int) -> Json:
        """Return what `ebbline explain --json` prints of an incident."""
        with self._context.refresh().store.read() as db:
            return explain_incident(db, self._context, incident)

    def lineage(self, dataset: str, column: str | None = None) -> Json:
        """Return what a dataset or one of its columns is made from, and what it reaches."""
        return lineage_of(self._context.refresh(), dataset, column)

    def changes(self, dataset: str | None = None, *, limit: int = 50) -> list[Json]:
        """Return the changes of SQL and of columns, and the recorded deploys, the newest first."""
        return list_changes(self._context.refresh(), dataset, limit).rows

    def ack(self, incident: int, *, note: str | None = None, author: str | None = None) -> list[Incident]:
        """Acknowledge an incident and those folded under it, and return them."""
        covered = responses.with_folded(self._context, [incident])
        return self._told(responses.acknowledge(self._context, covered, author or login_name(), note))

    def verdict(
        self, incident: int, verdict: Verdict, *, note: str | None = None, author: str | None = None
    ) -> list[Incident]:
        """Give a verdict on an incident and those folded under it, and return them."""
        if verdict not in get_args(Verdict):
            raise EbblineError(f"no verdict named {verdict!r}. {suggest(str(verdict), get_args(Verdict))}")
        covered = responses.with_folded(self._context, [incident])
        return self._told(responses.give_verdict(self._context, covered, verdict, author or login_name(), note))

    def _told(self, answered: list[Incident]) -> list[Incident]:
        now = self._context.clock()
        dispatch(self._context, now, now)
        return answered

    def silence(
        self,
        dataset: str,
        duration: str | timedelta,
        reason: str,
        *,
        check: str | None = None,
        author: str | None = None,
    ) -> Json:
        """Tell nobody of a dataset, or of one of its checks, for a time such as "2h"."""
        context = self._context.refresh()
        context.config.dataset(dataset)  # With no name, everything would be silenced.
        try:
            end = (start := context.clock()) + parse_duration(duration)
        except ValueError as error:
            raise EbblineError(str(error)) from None
        scope = silences.scope_of(context, dataset, check, None)
        return silences.add(context, [scope], start, end, author or login_name(), reason)[0]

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
