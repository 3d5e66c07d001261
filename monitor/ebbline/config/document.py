"""Reads YAML 1.2 into plain values, keeping each key's line and refusing repeated keys."""

import os
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple
from urllib.parse import quote

import yaml

from ebbline.common import secrets
from ebbline.common.errors import EbblineError

LOCAL_SECRET = "EBBLINE_SECRET_"  # begins the variable that stands for a secret in a published config
DATASET_SECTIONS = {"datasets", "templates", "discover"}
NAMED_SECTIONS = {"sources", "channels", "owners", *DATASET_SECTIONS}  # several files may add to these
MAX_DEPTH = 32
MAX_VALUES = 2_000_000
KeyPath = tuple[str | int, ...]

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?(0|[1-9]\d{0,99})")
_DECIMAL = re.compile(r"[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d{1,3})?|\d+[eE][-+]?\d{1,3})")
_VARIABLE = re.compile(r"\$(\$?)\{(\w+)(\|url)?\}")
_PASTED_CHARACTERS = {
    "\t": "the line has a tab; indent with spaces, not tabs",
    "\u00a0": "the line has a no-break space, as text from a web page does; type a plain one",
    "```": "remove the ``` that came with the copied text",
}


class Problem(NamedTuple):
    """A mistake in the config, and the key at which it stands."""

    path: KeyPath
    cause: str


def dotted(path: KeyPath) -> str:
    return ".".join(map(str, path))


def _line(event: yaml.Event) -> int:
    assert event.start_mark
    return event.start_mark.line + 1


def _syntax_error(file: str, text: str, error: yaml.MarkedYAMLError) -> EbblineError:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    # The parser may stumble only on the line after a pasted character.
    for number in (line, line - 1):
        written = "".join(text.splitlines()[number - 1 : number])
        for character, cause in _PASTED_CHARACTERS.items():
            if character in written:
                return EbblineError(f"{file}:{number}: not valid YAML: {cause}")
    return EbblineError(f"{file}:{line}: not valid YAML: {error.problem} {error.context or ''}".strip())


class Document:
    """One file's values in `data`, and the line of each key in `lines`.

    `${NAME}` is taken from `variables` or the environment. If `variables` is None, it is left as it is.
    `${NAME|url}` is escaped as a part of a URL.
    """

    def __init__(self, file: str, text: str, variables: Mapping[str, str] | None = None) -> None:
        self.file = file
        self.variables = variables
        self.data: object = None
        self.lines: dict[KeyPath, int] = {}
        self._anchors: dict[str, tuple[object, int]] = {}  # each anchor's value and size
        self._size = 0
        # PyYAML's own loaders follow YAML 1.1, where NO is false and 010 is 8, so only its parser is used.
        self._events = yaml.parse(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        try:
            for event in self._events:
                if isinstance(event, yaml.NodeEvent) and (value := self._value(event, ())) is not None:
                    if self.data is not None:
                        raise self._error(event, "a second YAML document; put it in a file of its own")
                    self.data = value
        except yaml.MarkedYAMLError as error:
            raise _syntax_error(file, text, error) from None
        except yaml.YAMLError as error:
            raise EbblineError(f"{file}: not valid YAML: {error}") from None

    def _error(self, event: yaml.Event, cause: str) -> EbblineError:
        return EbblineError(f"{self.file}:{_line(event)}: {cause}")

    def _value(self, event: yaml.Event, path: KeyPath) -> object:
        assert isinstance(event, yaml.NodeEvent)
        if len(path) > MAX_DEPTH:
            raise self._error(event, f"nested more than {MAX_DEPTH} deep")
        size_before = self._size
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, f"no anchor named {event.anchor!r} comes before this")
            value, size = self._anchors[event.anchor]
            self._size += size
        else:
            self._size += 1
            if isinstance(event, yaml.ScalarEvent):
                value = self._scalar(event, path)
            else:
                value = self._mapping(path) if isinstance(event, yaml.MappingStartEvent) else self._sequence(path)
            if event.anchor:
                self._anchors[event.anchor] = value, self._size - size_before
        if self._size > MAX_VALUES:
            raise self._error(event, f"more than {MAX_VALUES:,} values once aliases are expanded")
        return value

    def _sequence(self, path: KeyPath) -> list[object]:
        items: list[object] = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            self.lines[*path, len(items)] = _line(event)
            items.append(self._value(event, (*path, len(items))))
        return items

    def _mapping(self, path: KeyPath) -> dict[str, object]:
        mapping: dict[str, object] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error(event, "a key must be a plain name; quote a value that starts with { or [")
            if (key := event.value) in mapping:
                raise self._error(event, f"the key {key!r} is repeated; it is first on line {self.lines[*path, key]}")
            self.lines[*path, key] = _line(event)
            mapping[key] = self._value(next(self._events), (*path, key))
        merged = mapping.pop("<<", [])
        for defaults in merged if isinstance(merged, list) else [merged]:
            if not isinstance(defaults, dict):
                raise self._error(event, "<< takes a mapping, or a list of them")
            mapping = defaults | mapping
        return mapping

    def _scalar(self, event: yaml.ScalarEvent, path: KeyPath) -> object:
        text = event.value
        if "${" in text and self.variables is not None:
            return _VARIABLE.sub(lambda match: self._variable(match, event, path), text)
        if not event.implicit[0]:
            return text
        if text.lower() in _WORDS:
            return _WORDS[text.lower()]
        if _INTEGER.fullmatch(text):
            return int(text)
        return Decimal(text) if _DECIMAL.fullmatch(text) else text

    def _variable(self, match: re.Match[str], event: yaml.Event, path: KeyPath) -> str:
        escaped, name, in_url = match.groups()
        if escaped:
            return match[0][1:]
        if self.variables and name in self.variables:
            return _VARIABLE.sub(lambda inner: self._variable(inner, event, path), self.variables[name])
        if name not in os.environ:
            if name.startswith(LOCAL_SECRET):
                raise self._error(event, f"{dotted(path)} is a secret that this process's copy of the config lacks")
            raise self._error(event, f"the environment variable {name} is not set")
        # A short value in a dataset is likely a name, which must not be masked in messages.
        if len(os.environ[name]) >= 12 or not DATASET_SECTIONS.intersection(path[:1]):
            secrets.remember(os.environ[name], match[0])
        return quote(os.environ[name], safe="") if in_url else os.environ[name]


def merge(documents: list[Document]) -> dict[str, object]:
    """Return the keys of all the files as one mapping. No key may be set twice."""
    merged: dict[str, object] = {}
    for index, document in enumerate(documents):
        if not isinstance(keys := document.data or {}, dict):
            raise EbblineError(f"{document.file}:1: the config must be a mapping with keys such as `datasets`")
        for key, value in keys.items():
            if key in NAMED_SECTIONS and value is None:
                continue
            target: object = merged
            parent, entries = KeyPath(), {key: value}
            if key in NAMED_SECTIONS and isinstance(value, dict):
                target, parent, entries = merged.setdefault(key, {}), (key,), value
            for name, entry in entries.items():
                if not isinstance(target, dict) or name in target:
                    path = (*parent, name)
                    first = position_of(documents[:index], path)
                    raise EbblineError(f"{position_of([document], path)}: {dotted(path)} is already set at {first}")
                target[name] = entry
    return merged


def position_of(documents: list[Document], path: KeyPath) -> str:
    """Return the file and line of a key, or of the nearest written key above it."""
    for depth in range(len(path), 0, -1):
        for document in documents:
            if line := document.lines.get(path[:depth]):
                return f"{document.file}:{line}"
    return f"{documents[0].file}:1"
