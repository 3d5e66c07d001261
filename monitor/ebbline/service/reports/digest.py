"""The weekly digest: the reports' headlines, as one message."""

from datetime import datetime, timedelta

from ebbline.common import words
from ebbline.config.model import Config
from ebbline.service.reports.budget import budget_report
from ebbline.service.reports.coverage import coverage_report
from ebbline.service.reports.noise import noise_report
from ebbline.service.reports.report import Window, check_name
from ebbline.service.reports.slo import objectives
from ebbline.store.table import Db
from ebbline_router.message import Event, Message


def weekly_digest(db: Db, config: Config, now: datetime) -> Message:
    noise = noise_report(db, config, now, Window(now - timedelta(weeks=1)), whole=False)
    budget = budget_report(db, config, now)
    missed = [
        f"{row['dataset']}: {row['consumer']}"
        for row in objectives(db, config, list(config.datasets), now)
        if row["state"] == "missed"
    ]
    facts = {
        "Most incidents": words.listing(
            f"{check_name(row)} ({row['incidents']})"
            for row in sorted(noise.tables[0].rows, key=lambda row: -row["incidents"])
        ),
        "Alarm budget": budget.summary[0],
        "Recommended": " ".join(f"{check_name(row)}: {row['summary']}" for row in budget.tables[0].rows[:3]),
        "Objectives missed": words.listing(missed),
        "Coverage": coverage_report(db, config).summary[0],
    }
    url = config.public_url and f"{config.public_url.rstrip('/')}/reports/noise"
    said = {heading: text for heading, text in facts.items() if text}
    return Message(
        "",
        "report",
        Event.OPENED,
        now.isoformat(),
        "info",
        f"The week in Ebbline: {noise.summary[0]}",
        url=url,
        facts=said,
    )
