"""Renders the templates, with every value escaped."""

import json
import shlex
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from jinja2.utils import urlize
from markupsafe import Markup

from ebbline.alerting.alerts.content import affected
from ebbline.alerting.alerts.facts import Topic
from ebbline.alerting.alerts.holds import override_command
from ebbline.app.datasets.history import CHANGE_NAMES
from ebbline.app.web.sketches import age_bars, cause_bars, diff_lines, rewrite_bars, sparkline
from ebbline.channels.slack import BUTTONS
from ebbline.common import words
from ebbline.service.reports.report import Report
from ebbline_router.incidents import title_of, unrepaired_labels
from ebbline_router.message import CLOSED_AS


def _ago(then: datetime, now: datetime) -> str:
    minutes = (now - then) // timedelta(minutes=1)
    return f"{words.duration(timedelta(minutes=minutes)).split()[0]} ago" if minutes > 0 else "just now"


def _age(seconds: float) -> str:
    return words.duration(timedelta(minutes=seconds // 60))


def _sentence(text: str) -> str:
    """Make a sentence of an error, which is written to follow "error:". A leading name keeps its case."""
    first = text.partition(" ")[0]
    start = text[:1].upper() if first in ("a", "no", "say", "unknown", "nothing") else text[:1]
    return start + text[1:] + ("" if text.endswith((".", "?")) else ".")


def _code(text: str, plain: Callable[[str], str] = str) -> Markup:
    """Set as code what stands between backticks, which is how a message marks a command or a key."""
    parts = text.split("`") if text.count("`") % 2 == 0 else [text]
    return Markup().join(Markup("<code>%s</code>") % part if n % 2 else plain(part) for n, part in enumerate(parts))


def _prose(text: str) -> Markup:
    """Set what a person wrote in the config: its code as code, and its addresses as links."""
    return _code(text, lambda part: Markup(urlize(part, rel="noopener")))  # `urlize` escapes it.


@cache
def environment() -> Environment:
    built = Environment(
        loader=PackageLoader("ebbline.app.web"),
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
        "unrepaired_labels": unrepaired_labels,
        "age": _age,
        "sentence": _sentence,
        "slice_name": lambda key: words.slice_name(key if isinstance(key, str) else json.dumps(key)),
        "age_bars": age_bars,
        "cause_bars": cause_bars,
        "rewrite_bars": rewrite_bars,
        "diff_lines": diff_lines,
        "prose": _prose,
        "override_command": override_command,
        "quoted": shlex.quote,
        "sparkline": sparkline,
    }
    style = files("ebbline.app.web").joinpath("static/style.css").read_text(encoding="utf-8")
    built.globals |= {
        "VERDICTS": BUTTONS,
        "CLOSED_AS": CLOSED_AS,
        "CHANGE_NAMES": CHANGE_NAMES,
        "STYLE": style,
        "Topic": Topic,
    }
    return built


def render(name: str, /, **values: object) -> str:
    return environment().get_template(name).render(values)


def report_file(report: Report, now: datetime) -> str:
    """Return a report as one self-contained HTML file."""
    return render("report_file.html", report=report, now=now)
