"""Writes proposed datasets as YAML: a new config, or additions that leave the rest of one as it is."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from itertools import count
from pathlib import Path

from ebbline.common.errors import EbblineError
from ebbline.common.views import Json
from ebbline.config import loader
from ebbline.config.discovery.standard import Standard
from ebbline.config.document import Document

OWNER = "data-team"
BLANK = """\
# Proposed by `ebbline init`. `ebbline expand DATASET` prints a dataset's checks, ready to paste here and edit.
# They only warn. One with `severity: critical` goes to its owner's `critical` channels, and makes `run` exit 2.

# channels:
#   log: {type: file, path: alerts.log}
#   chat: {type: slack, token: "${SLACK_TOKEN}", channel: "#data"}
"""
PLAIN = re.compile(r"[A-Za-z_][\w./-]*|\d+[dhm%]")
HINTS = {
    "timezone": "# timezone: Europe/Berlin   # where a day begins; UTC unless set",
    "holidays": "# holidays: DE              # so that public holidays raise no alarm",
}


@dataclass
class Proposal:
    name: str
    settings: Json
    standard: Standard
    as_of: datetime | None = None  # set where the data has ended
    failing: dict[str, str] = field(default_factory=dict)
    replayed: int = 0  # periods
    past_alarms: list[tuple[str, str]] = field(default_factory=list)  # periods and messages


@dataclass
class ConfigDraft:
    """The config that is there, if any, and how a new source fits into it."""

    path: Path
    text: str = BLANK

    def __post_init__(self) -> None:
        self.known = loader.unexpanded({str(self.path): self.text})
        self.owner = next(iter(self.known.get("owners") or ()), OWNER)

    def source_name(self, url: str) -> str:
        taken = self.known.get("sources", {})
        free = (name for name in (f"warehouse_{n}" if n > 1 else "warehouse" for n in count(1)) if name not in taken)
        spellings = [url, *(f"${{{variable}}}" for variable, value in os.environ.items() if value == url)]
        same = [{"url": spelling} for spelling in spellings]
        return next((name for name, source in taken.items() if source in same), None) or next(free)

    def with_source(self, name: str, url: str, owners: Iterable[str] = ()) -> "ConfigDraft":
        """`url` is as it will be written. Owners that the config lacks are added too."""
        draft, hint = self, "   # nothing is sent until it has routes, such as {warn: [log]}"
        if new := [each for each in dict.fromkeys([self.owner, *owners]) if each not in self.known.get("owners", ())]:
            draft = draft.adding("owners", [f"{as_yaml(each)}: {{}}{hint * (each == new[0])}" for each in new])
        if url and name not in self.known.get("sources", ()):
            draft = draft.adding("sources", [f"{name}: {{url: {json.dumps(url) if '${' in url else as_yaml(url)}}}"])
        return draft

    def with_proposals(self, proposals: list[Proposal]) -> "ConfigDraft":
        return self.adding("datasets", [line for proposal in proposals for line in _dataset_lines(proposal)])

    def with_entry(self, name: str, keys: Json) -> "ConfigDraft":
        lines = [f"{key}: {as_yaml(value)}" for key, value in keys.items()]
        lines += [hint for key, hint in HINTS.items() if key not in keys]
        return self.adding("discover", [f"{as_yaml(name)}:", *(f"  {line}" for line in lines)])

    def adding(self, section: str, added: list[str]) -> "ConfigDraft":
        return ConfigDraft(self.path, self._add(self.text, section, added))

    def _add(self, text: str, section: str, added: list[str]) -> str:
        document, lines = Document.parse(str(self.path), text, None), text.splitlines()
        if (section,) not in document.lines:
            return "\n".join([*lines, "", f"{section}:", *(f"  {line}" for line in added), ""])
        start = document.lines[section,]
        if not re.fullmatch(rf"{section}: *(#.*)?", lines[start - 1]):
            raise EbblineError(
                f"{self.path}:{start}: `{section}` must have its entries on lines of their own to be added to"
            )
        own = [number for place, number in document.lines.items() if len(place) == 2 and place[0] == section]
        indent = " " * (len(lines[own[0] - 1]) - len(lines[own[0] - 1].lstrip()) if own else 2)
        end = (
            min((n for place, n in document.lines.items() if len(place) == 1 and n > start), default=len(lines) + 1) - 1
        )
        while not lines[end - 1].strip() or lines[end - 1].startswith("#"):  # these belong to the next section
            end -= 1
        return "\n".join([*lines[:end], *(indent + line for line in added), *lines[end:], ""])


def _dataset_lines(proposal: Proposal) -> Iterator[str]:
    checks = proposal.standard.checks
    yield f"{as_yaml(proposal.name)}:"
    yield from (f"  {key}: {as_yaml(value)}" for key, value in proposal.settings.items())
    yield from (
        f"  {hint}" for key, hint in HINTS.items() if proposal.standard.timing.time and key not in proposal.settings
    )
    yield "  checks:" if checks.keys() - proposal.failing.keys() else "  # checks:"
    for name, check in checks.items():
        if why := proposal.failing.get(name):
            yield f"    # Left off, as it does not pass: {' '.join(why.split())}"
        for line in (f"{as_yaml(name)}:", *(f"  {key}: {as_yaml(value)}" for key, value in check.items())):
            yield f"    # {line}" if why else f"    {line}"


def as_yaml(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(as_yaml, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_yaml(key)}: {as_yaml(entry)}" for key, entry in value.items()) + "}"
    if isinstance(value, str) and PLAIN.fullmatch(value) and value.lower() not in ("true", "false", "null"):
        return value
    if isinstance(value, Decimal):
        return f"{value:f}"
    return json.dumps(value, ensure_ascii=False).replace("${", "$${")
