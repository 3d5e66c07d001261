"""Writes proposed datasets as YAML: a new config, or additions that leave the rest of one as it is."""

import json
import os
import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from itertools import count
from pathlib import Path

from ebbline.common.errors import EbblineError
from ebbline.common.projections import Json
from ebbline.config import loader
from ebbline.config.discovery.standard import StandardTemplate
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
    """A dataset that `init` proposes, and what trying it out has shown."""

    name: str
    settings: Json
    standard: StandardTemplate
    as_of: datetime | None = None  # set where the data has ended
    failing: dict[str, str] = field(default_factory=dict)  # each check's message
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
        """Return the name of the source that has this URL, directly or through a variable, or else a new name."""
        sources = self.known.get("sources", {})
        spellings = [url, *(f"${{{variable}}}" for variable, value in os.environ.items() if value == url)]
        same = [{"url": spelling} for spelling in spellings]
        return next((name for name, source in sources.items() if source in same), free_name("warehouse", sources))

    def with_owners(self, owners: Iterable[str] = ()) -> "ConfigDraft":
        """Add these owners and the default one, where the config lacks them."""
        missing = [name for name in dict.fromkeys([self.owner, *owners]) if name not in self.known.get("owners", ())]
        if not missing:
            return self
        first, *rest = (f"{as_yaml(name)}: {{}}" for name in missing)
        return self._adding(
            "owners", [f"{first}   # nothing is sent until it has routes, such as {{warn: [log]}}", *rest]
        )

    def with_source(self, name: str, url: str) -> "ConfigDraft":
        return self._adding("sources", [f"{name}: {{url: {json.dumps(url) if '${' in url else as_yaml(url)}}}"])

    def with_proposals(self, proposals: list[Proposal]) -> "ConfigDraft":
        return self._adding("datasets", [line for proposal in proposals for line in _dataset_lines(proposal)])

    def with_entry(self, name: str, keys: Json) -> "ConfigDraft":
        return self._adding("discover", _block(name, keys, with_hints=True))

    def _adding(self, section: str, added: list[str]) -> "ConfigDraft":
        """Return a draft with these lines at the end of a section, indented as its entries are."""
        line_of = Document(str(self.path), self.text).lines
        lines = self.text.splitlines()
        if not (start := line_of.get((section,))):
            return ConfigDraft(self.path, "\n".join([*lines, "", f"{section}:", *_indented(added), ""]))
        if not re.fullmatch(rf"{section}: *(#.*)?", lines[start - 1]):
            cause = f"`{section}` must have its entries on lines of their own to be added to"
            raise EbblineError(f"{self.path}:{start}: {cause}")
        entries = [lines[number - 1] for path, number in line_of.items() if path[:-1] == (section,)]
        indent = len(entries[0]) - len(entries[0].lstrip()) if entries else 2
        later_sections = [number for path, number in line_of.items() if len(path) == 1 and number > start]
        end = min(later_sections) - 1 if later_sections else len(lines)
        while not lines[end - 1].strip() or lines[end - 1].startswith("#"):  # These belong to the next section.
            end -= 1
        return ConfigDraft(self.path, "\n".join([*lines[:end], *_indented(added, " " * indent), *lines[end:], ""]))


def free_name(stem: str, taken: Container[str]) -> str:
    names = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
    return next(name for name in names if name not in taken)


def _indented(lines: list[str], prefix: str = "  ") -> list[str]:
    return [prefix + line for line in lines]


def _block(name: str, keys: Json, with_hints: bool = False) -> list[str]:
    lines = [f"{key}: {as_yaml(value)}" for key, value in keys.items()]
    hints = [hint for key, hint in HINTS.items() if with_hints and key not in keys]
    return [f"{as_yaml(name)}:", *_indented(lines + hints)]


def _dataset_lines(proposal: Proposal) -> Iterator[str]:
    checks = proposal.standard.checks
    yield from _block(proposal.name, proposal.settings, with_hints=bool(proposal.standard.timing.time))
    yield "  checks:" if checks.keys() - proposal.failing.keys() else "  # checks:"
    for name, check in checks.items():
        if why := proposal.failing.get(name):
            yield f"    # Left off, as it does not pass: {' '.join(why.split())}"
        yield from _indented(_block(name, check), "    # " if why else "    ")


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
