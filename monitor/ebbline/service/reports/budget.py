"""The alarm budget: false pages a week, expected and observed."""

from datetime import datetime, timedelta

from ebbline.common import words
from ebbline.common.instants import DAY
from ebbline.config.model import Config
from ebbline.service.reports.report import Report
from ebbline.service.reports.review import recommendations
from ebbline.store import tables as t
from ebbline.store.record_table import Between, Db
from ebbline.store.summaries import first_judged, verdicts_on_pages

WEEK, WEEKS = timedelta(weeks=1), 4
# False alarms for each judgement of a learned check: on steady simulated series, and on real ones (docs/benchmarks.md).
STEADY_RATE, REAL_RATE = 0.000065, 0.0039
HEALTHY_PAGING_CHECKS = 40


def _days_watched(db: Db, now: datetime) -> int:
    """Return the days that the store covers. Under a week counts as a week, or a first day would be a trend."""
    first = first_judged(db) or now
    last = min(newest.evaluated_at, now) if (newest := t.newest_results.last(db, "evaluated_at")) else now
    days = max(round((now - first) / DAY), (last - first).days + 1)  # a daily run counts for its whole day
    return min(max(days, 7), 7 * WEEKS)


def budget_report(db: Db, config: Config, now: datetime, until: datetime | None = None) -> Report:
    slices = {(result.dataset, result.check): result.slices for result in t.newest_results.find(db, slices=Between(2))}
    # For each check that may page, the learned judgements that it makes in a week.
    judgements = [
        check.learns * slices.get((name, key), 1) * (WEEK / dataset.period.nominal)
        for name, dataset in config.datasets.items()
        for key, check in dataset.checks.items()
        if check.may_page
    ]
    low, high = (sum(judgements) * rate for rate in (STEADY_RATE, REAL_RATE))
    since = now - WEEKS * WEEK
    pages = verdicts_on_pages(db, Between(since, until))
    unreviewed = pages.count(set())
    days = _days_watched(db, now)
    budget = config.review.false_pages_per_week
    observed = pages.count({"false-alarm"}) * 7 / days
    figures = {
        "budget_per_week": budget,
        "observed_false_pages_per_week": observed,
        "days": days,
        "expected_false_pages_per_week": round(high, 4),
        "expected_if_steady_per_week": round(low, 4),
        "pages": len(pages),
        "pages_without_verdict": unreviewed,
        "checks_that_may_page": len(judgements),
    }
    headline = (
        f"{'Over' if observed > budget else 'Within'} the budget for false pages: "
        f"{words.about(observed)} a week over {days} days, against {budget:g}. "
        f"Of {words.count(len(pages), 'page')}, {unreviewed} had no verdict and may be false too."
    )
    if not pages and not t.newest_results.last(db, evaluated_at=Between(since)):
        headline = f"Nothing was judged in the last {WEEKS} weeks, so nothing can be set against the budget."
    summary = [
        headline,
        "Expected from the learned checks that may page: "
        f"about {high:.2g} a week on series like real ones, {low:.2g} on steady ones.",
        f"{words.count(len(judgements), 'check')} may page. "
        f"About {HEALTHY_PAGING_CHECKS} is what one on-call rota can keep healthy.",
    ]
    return Report("Alarm budget", summary, [recommendations(db, config)], figures, figures_in_csv=True)
