"""Reads YAML 1.2 into plain values, keeping each key's line and refusing repeated keys."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import yaml

from ebbline.common import secrets
from ebbline.common.errors import EbblineError

LOCAL_SECRET = "EBBLINE_SECRET_"  # begins the variable that stands for a secret in a published config
DATASET_SECTIONS = {"datasets", "templates", "discover"}
MAX_DEPTH = 32
MAX_VALUES = 2_000_000
KeyPath = tuple[str | int, ...]

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?(0|[1-9]\d{0,99})")
_DECIMAL = re.compile(r"[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d{1,3})?|\d+[eE][-+]?\d{1,3})")
_VARIABLE = re.compile(r"\$(\$?)\{(\w+)\}")
UNSEEN = {
    "\t": "the line has a tab; indent with spaces, not tabs",
    "\u00a0": "the line has a no-break space, as text from a web page does; type a plain one",
    "```": "remove the ``` that came with the copied text",
}


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


@dataclass
class Document:
    file: str
    variables: Mapping[str, str] | None  # beside the environment; None leaves every ${NAME} as it is
    lines: dict[KeyPath, int] = field(default_factory=dict)
    data: Any = None
    _anchors: dict[str, tuple[Any, int]] = field(default_factory=dict)
    _size: int = 0
    _events: Any = None

    @classmethod
    def parse(cls, file: str, text: str, variables: Mapping[str, str] | None) -> "Document":
        document = cls(file, variables)
        # PyYAML's own loaders follow YAML 1.1, where NO is false and 010 is 8, so only its parser is used.
        document._events = yaml.parse(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        try:
            for event in document._events:
                if isinstance(event, yaml.NodeEvent):
                    value = document._value(event, ())
                    if document.data is not None and value is not None:
                        raise document._error(event, "a second YAML document; put it in a file of its own")
                    document.data = document.data if value is None else value
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            cause = f"{error.problem} {error.context or ''}".strip()
            # The parser may stumble only on the line after such a character.
            for number, written in list(enumerate(text.splitlines(), 1))[max(line - 2, 0) : line]:
                line, cause = next(((number, said) for mark, said in UNSEEN.items() if mark in written), (line, cause))
            raise EbblineError(f"{file}:{line}: not valid YAML: {cause}") from None
        except yaml.YAMLError as error:
            raise EbblineError(f"{file}: not valid YAML: {error}") from None
        return document

    def _error(self, event: Any, cause: str) -> EbblineError:
        return EbblineError(f"{self.file}:{_line(event)}: {cause}")

    def _value(self, event: Any, place: KeyPath) -> Any:
        if len(place) > MAX_DEPTH:
            raise self._error(event, f"nested more than {MAX_DEPTH} deep")
        before, value = self._size, None
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, f"no anchor named {event.anchor!r} comes before this")
            value, size = self._anchors[event.anchor]
            self._size += size
        else:
            self._size += 1
            if isinstance(event, yaml.ScalarEvent):
                value = self._scalar(event, place)
            else:
                value = self._mapping(place) if isinstance(event, yaml.MappingStartEvent) else self._sequence(place)
            if event.anchor:
                self._anchors[event.anchor] = value, self._size - before
        if self._size > MAX_VALUES:
            raise self._error(event, f"more than {MAX_VALUES:,} values once aliases are expanded")
        return value

    def _sequence(self, place: KeyPath) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            self.lines[*place, len(items)] = _line(event)
            items.append(self._value(event, (*place, len(items))))
        return items

    def _mapping(self, place: KeyPath) -> dict[str, Any]:
        own: dict[str, Any] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error(event, "a key must be a plain name; quote a value that starts with { or [")
            if (key := event.value) in own:
                raise self._error(event, f"the key {key!r} is repeated; it is first on line {self.lines[*place, key]}")
            self.lines[*place, key] = _line(event)
            own[key] = self._value(next(self._events), (*place, key))
        merged = own.pop("<<", [])
        for defaults in merged if isinstance(merged, list) else [merged]:
            if not isinstance(defaults, dict):
                raise self._error(event, "<< takes a mapping, or a list of them")
            own = defaults | own
        return own

    def _scalar(self, event: Any, place: KeyPath) -> Any:
        text: str = event.value
        if "${" in text and self.variables is not None:
            return _VARIABLE.sub(lambda match: self._variable(match, event, place), text)
        if not event.implicit[0]:
            return text
        if text.lower() in _WORDS:
            return _WORDS[text.lower()]
        if _INTEGER.fullmatch(text):
            return int(text)
        return Decimal(text) if _DECIMAL.fullmatch(text) else text

    def _variable(self, match: re.Match[str], event: Any, place: KeyPath) -> str:
        escaped, name = match.groups()
        if escaped:
            return match[0][1:]
        if self.variables and name in self.variables:
            return _VARIABLE.sub(lambda inner: self._variable(inner, event, place), self.variables[name])
        if name not in os.environ:
            if name.startswith(LOCAL_SECRET):
                raise self._error(
                    event, f"{'.'.join(map(str, place))} is a secret that this process's copy of the config lacks"
                )
            raise self._error(event, f"the environment variable {name} is not set")
        if len(os.environ[name]) >= 12 or not DATASET_SECTIONS.intersection(place[:1]):
            secrets.remember(os.environ[name], match[0])
        return os.environ[name]
