"""Renders the templates, with every value escaped."""

from datetime import datetime, timedelta
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from monitor import words
from monitor.alerts.content import affected
from monitor.reports.report import Report
from monitor.store.timeline import title_of
from router.channels.slack_blocks import BUTTONS
from router.message import CLOSED_AS


def link(path: str, **query: Any) -> str:
    given = urlencode({key: value for key, value in query.items() if value not in (None, "")})
    return f"{path}?{given}" if given else path


def _ago(then: datetime, now: datetime) -> str:
    minutes = (now - then) // timedelta(minutes=1)
    return f"{words.duration(timedelta(minutes=minutes)).split()[0]} ago" if minutes > 0 else "just now"


def _code(text: str) -> Markup:
    """Ebbline's own sentences mark a command or a key with backticks."""
    parts = text.split("`") if text.count("`") % 2 == 0 else [text]
    return Markup().join(Markup("<code>%s</code>") % part if place % 2 else part for place, part in enumerate(parts))


@cache
def environment() -> Environment:
    loader = PackageLoader("monitor.web")
    built = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    built.filters |= {
        "moment": words.moment,
        "percent": words.percent,
        "listing": words.listing,
        "count": words.count,
        "affected": affected,
        "ago": _ago,
        "code": _code,
        "title_of": title_of,
        "duration": words.duration,
    }
    style = files("monitor.web").joinpath("static/style.css").read_text(encoding="utf-8")
    built.globals |= {"link": link, "VERDICTS": BUTTONS, "CLOSED_AS": CLOSED_AS, "STYLE": style}
    return built


def render(name: str, /, **values: Any) -> str:
    return environment().get_template(name).render(values)


def report_file(report: Report, now: datetime) -> str:
    """A report as one self-contained HTML file."""
    return render("report_file.html", report=report, now=now)
