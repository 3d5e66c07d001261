"""A `watch` check broken down by column: each one in a chosen period, beside what its detector expected."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from ebbline.app.datasets.replayed import replayed
from ebbline.app.datasets.signals import shifts_of
from ebbline.common import personal, words
from ebbline.config.model import Config
from ebbline.evaluation.detection.profiles import expect_table
from ebbline.evaluation.loading import load_history, load_memory, start_evaluation
from ebbline.sources.scanner import Span
from ebbline.store.record_table import Db
from ebbline.store.records import RuleVersion, StoredResult
from ebbline_baselines.watch.terms import Signal, TableProfile, filled_rows

PROFILED_PERIODS, SHOWN_VALUES = 56, 4
SIZE_FORMATS: dict[str, Callable[[float], str]] = {
    "text": lambda length: f"{words.about(length)} characters",
    "lag": lambda seconds: words.in_unit("seconds", round(seconds)),
}


class ColumnTrend(NamedTuple):
    points: list[float | None]  # oldest first
    now: str
    usual: str | None  # None if the detector had nothing to go by


class CommonValue(NamedTuple):
    value: str
    share: str  # of the rows that have a value, as in a message
    usual: str | None  # only if it has changed


class ColumnHistory(NamedTuple):
    name: str
    is_gone: bool
    is_segment: bool
    has_changed: bool
    nulls: ColumnTrend
    defaults: ColumnTrend
    typical: ColumnTrend | None  # a number's magnitude, or a text's length
    values: list[CommonValue]


def column_histories(db: Db, config: Config, version: RuleVersion, result: StoredResult) -> list[ColumnHistory]:
    """Return each column's past up to a result's period, or nothing if the check no longer keeps such profiles."""
    dataset = config.datasets[result.dataset]
    if result.check not in dataset.checks or dataset.checks[result.check].metric.kind != "profile":
        return []
    period = dataset.period_at(result.period_start)
    evaluation = start_evaluation(db, config, result.dataset, dataset.closes(period), period)
    (measured,) = evaluation.checks = [each for each in evaluation.checks if each.name == result.check]
    measured.span, measured.periods, history = Span(period, period), {period}, measured.history
    if history.metric_id != version.metric_id:
        return []
    load_memory(db, evaluation)
    load_history(db, evaluation, period, resumes_from_cache=False)
    if ("", period) not in history.profiles:
        return []

    shifted = {shift.signal: shift.expected for shift in shifts_of(result)}
    usual = replayed(lambda: expect_table(evaluation, measured), dataset, result.check, history, [""], measured.memory)
    profiles = [history.profiles[place] for place in sorted(history.profiles) if place[1] <= period][-PROFILED_PERIODS:]
    changed = {shift.signal.column for shift in shifts_of(result) if shift.leads and result.state != "pass"}
    table = _ProfiledTable(profiles, usual | shifted, shifted)
    names = dict.fromkeys(name for profile in reversed(profiles) for name in profile["columns"])
    return [table.history_of(name, name in changed, personal.is_redacted(name, dataset.redacted)) for name in names]


class _ProfiledTable(NamedTuple):
    profiles: list[TableProfile]  # oldest first
    usual: Mapping[Signal, float]
    shifted: Mapping[Signal, float]

    def history_of(self, name: str, has_changed: bool, is_redacted: bool) -> ColumnHistory:
        last = next(profile for profile in reversed(self.profiles) if name in profile["columns"])
        return ColumnHistory(
            name=name,
            is_gone=last is not self.profiles[-1],
            is_segment=name in last["segments"],
            has_changed=has_changed,
            nulls=self._share(name, "null", lambda profile: profile["rows"]),
            defaults=self._share(name, "default", lambda profile: filled_rows(profile, name)),
            typical=None if is_redacted else self._typical(name, last),
            values=[] if is_redacted else self._commonest(name, last),
        )

    def _share(self, name: str, trait: str, base: Callable[[TableProfile], int]) -> ColumnTrend:
        def share(profile: TableProfile) -> float | None:
            rows = name in profile["columns"] and base(profile)
            return profile["columns"][name]["traits"].get(trait, 0) / rows if rows else None

        points = list(map(share, self.profiles))
        return ColumnTrend(points, _percent(points[-1]) or "-", _percent(self.usual.get(Signal(trait, name))))

    def _typical(self, name: str, last: TableProfile) -> ColumnTrend | None:
        column, signal = last["columns"][name], Signal("level", name)
        # Where the values are named, they say more than a mean of their sizes does.
        if "level" not in column or ("values" in column and signal not in self.shifted):
            return None
        as_text = SIZE_FORMATS.get(column["scale"], words.about)
        levels = (
            profile["columns"][name].get("level") if name in profile["columns"] else None for profile in self.profiles
        )
        points = [None if level is None else 10**level for level in levels]
        negative = column["traits"].get("negative", 0) / max(filled_rows(last, name), 1)
        sign = "" if not negative else " (all negative)" if negative == 1 else f" ({_percent(negative)} negative)"
        now, usual = as_text(10 ** column["level"]), as_text(10 ** self.usual[signal]) if signal in self.usual else None
        return ColumnTrend(points, now + sign, None if usual == now else usual)

    def _commonest(self, name: str, last: TableProfile) -> list[CommonValue]:
        counts = {value: int(rows) for value, rows in last["columns"][name].get("values", ())}
        moved = {
            s.of: usual
            for s, usual in self.shifted.items()
            if (s.what, s.column) == ("value", name) and s.of is not None
        }
        shown = dict.fromkeys([*list(counts)[:SHOWN_VALUES], *list(moved)[:SHOWN_VALUES]])
        filled = max(filled_rows(last, name), 1)
        return [
            CommonValue(str(each), _percent(counts.get(each, 0) / filled) or "", _percent(moved.get(each)))
            for each in shown
        ]


def _percent(share: float | None) -> str | None:
    return None if share is None else words.percent(share if share >= 5e-6 else 0, 2)
