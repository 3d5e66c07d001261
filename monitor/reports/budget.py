"""The estate's alarm budget: false pages a week, expected and observed."""

from datetime import datetime, timedelta

import sqlalchemy as sa

from monitor import words
from monitor.config.model import Config
from monitor.reports.report import Report
from monitor.reports.review import recommendations
from monitor.store.connection import Db
from monitor.store.tables import incidents, standings

WEEK, WEEKS = timedelta(weeks=1), 4
# False alarms for each judgement of a learned check: on steady simulated series, and on real ones (docs/benchmarks.md).
STEADY_RATE, REAL_RATE = 0.000065, 0.0039
HEALTHY_PAGING_CHECKS = 40


def budget_report(db: Db, config: Config, now: datetime) -> Report:
    sliced = sa.select(standings.c.dataset, standings.c.check, standings.c.slices).where(standings.c.slices > 1)
    slices = {(name, key): count for name, key, count in db.execute(sliced)}
    paging, judgements = 0, 0.0
    for name, dataset in config.datasets.items():
        for key, check in dataset.checks.items():
            if check.may_page:
                paging += 1
                judgements += check.learns * slices.get((name, key), 1) * (WEEK / dataset.period.nominal)
    pages = sa.select(incidents.c.alert_group, incidents.c.verdict).filter_by(severity="critical", kind="check")
    sent = db.execute(pages.where(incidents.c.routed_at >= now - WEEKS * WEEK)).all()
    real, judged = (
        {group for group, verdict in sent if verdict in wanted}
        for wanted in (["real", "expected", "new-normal"], ["false-alarm"])
    )
    groups, false = {group for group, _ in sent}, judged - real
    budget, observed = config.review.false_pages_per_week, len(false) / WEEKS
    low, high = judgements * STEADY_RATE, judgements * REAL_RATE
    figures = {
        "budget_per_week": budget,
        "observed_false_pages_per_week": observed,
        "expected_false_pages_per_week": round(high, 4),
        "expected_if_steady_per_week": round(low, 4),
        "pages": len(groups),
        "pages_without_verdict": len(groups - real - judged),
        "checks_that_may_page": paging,
    }
    summary = [
        f"{'Over' if observed > budget else 'Within'} the budget of "
        f"{budget:g} false pages a week: {observed:g} a week were observed "
        f"over {WEEKS} weeks. Of {words.count(len(groups), 'page')}, "
        f"{figures['pages_without_verdict']} had no verdict and may be false too.",
        "Expected from the learned checks that may page: "
        f"about {high:.2g} a week on series like real ones, {low:.2g} on steady ones.",
        f"{words.count(paging, 'check')} may page. "
        f"About {HEALTHY_PAGING_CHECKS} is what one on-call rota can keep healthy.",
    ]
    return Report("Alarm budget", summary, [recommendations(db, config)], figures)
