"""Checks that the parts of a config fit together."""

from collections.abc import Iterable, Iterator
from datetime import date

from ebbline.checks.base import Check
from ebbline.common import words
from ebbline.common.errors import suggest
from ebbline.config.document import KeyPath
from ebbline.config.model import Config, Dataset
from ebbline.sources.engines.registry import is_untested

Problem = tuple[KeyPath, str]


def problems(config: Config) -> Iterator[Problem]:
    for name, channel in config.channels.items():
        others = [other for other in config.channels if other != name]
        yield from _among(("channels", name, "fallback"), [channel.fallback], "other channel", others)
    for name, owner in config.owners.items():
        routes = {
            "critical": owner.critical,
            "warn": owner.warn,
            "escalate": owner.escalate.to if owner.escalate else (),
        }
        for key, channels in routes.items():
            yield from _among(("owners", name, key), channels, "channel", config.channels)
    yield from _among(("service", "notify"), config.service.notify, "channel", config.channels)
    yield from _among(("review", "digest_to"), config.review.digest_to, "channel", config.channels)
    for name, entry in config.discover.items():
        yield from _among(("discover", name, "source"), [entry.source], "source", config.sources)
        if not (named := config.expansion.keys_of(name).get("owner")):
            yield ("discover", name), "it needs an `owner`, for the tables that have none"
        yield from _among(("discover", name, "owner"), [str(named)] if named else [], "owner", config.owners)
    yield from () if config.discover else unknown_datasets(config)
    for name, dataset in config.datasets.items():
        place = ("datasets", name)
        yield from _among((*place, "source"), [dataset.source], "source", config.sources)
        yield from _among((*place, "owner"), [dataset.owner], "owner", config.owners)
        for key, check in dataset.checks.items():
            if not config.owner_of(name, key):
                yield (*place, "checks", key), "every check needs an `owner`, on itself or on its dataset"
            yield from _check_problems((*place, "checks", key), check, dataset, config)
    if cycle := config.graph.lineage.cycle():
        yield ("datasets", cycle[0], "upstream"), f"the lineage has a cycle: {' -> '.join(cycle)}"


def unknown_datasets(config: Config) -> Iterator[Problem]:
    """With `discover` these are no errors, since a dataset of that name may yet be found."""
    for index, window in enumerate(config.maintenance):
        yield from _among(("maintenance", index, "datasets"), window.datasets, "dataset", config.datasets)
    for name, dataset in config.datasets.items():
        yield from _among(("datasets", name, "upstream"), dataset.upstream, "dataset", config.datasets)
        for key, check in dataset.checks.items():
            place = "datasets", name, "checks", key, "against"
            yield from _among(place, [check.metric.other_dataset], "dataset", config.datasets)


def source_warnings(config: Config) -> Iterator[str]:
    for name, source in config.sources.items():
        if is_untested(source.url.get_secret_value()):
            yield f"The source {name} is of an untested kind: its SQL is translated, and it is not kept read-only."


def _holiday_warnings(config: Config) -> Iterator[str]:
    for code in sorted({dataset.holidays for dataset in config.datasets.values() if dataset.holidays}):
        from ebbline_baselines.calendars import regional_holidays

        missing, regions = regional_holidays(code, date.today().year)
        if missing:
            yield (
                f"`holidays: {code}` counts {words.listing(missing)} as business days, which most regions do not. "
                f"A region would be more exact: {words.listing(regions, 4)}."
            )


def replacement_warnings(config: Config) -> Iterator[str]:
    for name, draft in config.expansion.drafts.items():
        is_discovered = draft.found and draft.found.found_by in config.discover
        if draft.is_written and is_discovered and "use" not in config.datasets[name].model_fields_set:
            yield (
                f"{name} takes the place of a discovered dataset, and has none of its standard checks. "
                "Keep them with `use: [standard]`, or write `use: []`."
            )


def warnings(config: Config) -> Iterator[str]:
    """What is allowed, and probably not meant."""
    yield from config.graph.warnings
    yield from (f"{'.'.join(map(str, place))}: {cause}" for place, cause in unknown_datasets(config))
    yield from source_warnings(config)
    yield from replacement_warnings(config)
    yield from _holiday_warnings(config)
    drafts = config.expansion.drafts
    changed = {key for draft in drafts.values() if not draft.obstacle for key in draft.stack.loose_ends}
    for key in sorted(changed - {key for dataset in config.datasets.values() for key in dataset.checks}):
        yield f"The check {key} has no `type`, and no dataset has a standard check of that name to change."
    named = {draft.found.owners[0] for draft in drafts.values() if draft.found and draft.found.owners}
    if strangers := sorted(named - config.owners.keys()):
        yield f"dbt names owners that the config lacks, so their models go to another: {words.listing(strangers)}."
    for name, dataset in config.datasets.items():
        against = {check.metric.other_dataset or name for check in dataset.checks.values()}
        for other in sorted({name} | against & config.datasets.keys()):
            window = config.datasets[other].restates_for
            if window and dataset.revisit * dataset.period.nominal < window:
                yield (
                    f"{name}: revisit is {words.count(dataset.revisit, dataset.period.noun)}, but {other} restates for "
                    f"{words.duration(window)}, so later restatements go unseen."
                )
        yield from (f"{name}.{key}: {line}" for key, check in dataset.checks.items() for line in check.warnings())
        if not dataset.checks and drafts[name].is_written:
            yield f"{name} has no checks."


def _check_problems(place: KeyPath, check: Check, dataset: Dataset, config: Config) -> Iterator[Problem]:
    yield from _among((*place, "owner"), [check.owner], "owner", config.owners)
    if isinstance(check.severity, dict):
        yield from _among((*place, "severity"), check.severity, "consumer", dataset.consumers)
    against = check.metric.other_dataset
    other = config.datasets.get(against or "")
    if dataset.pushed and not (check.takes_pushes or check.is_reported):
        yield (*place, "type"), "a pushed dataset has no rows, so it takes only `volume` and `metric` checks"
    elif other and other.pushed:
        yield (*place, "against"), f"{against} is pushed, so it has no rows to compare with"
    elif cause := check.problem_with(dataset, other):
        yield place, cause


def _among(place: KeyPath, names: Iterable[str | None], kind: str, known: Iterable[str]) -> Iterator[Problem]:
    for name in names:
        if name is not None and name not in known:
            yield place, f"no {kind} named {name!r}. {suggest(name, known)}"
