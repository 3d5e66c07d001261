"""Lays templates, and then a dataset's own keys, over each other, and keeps where each part came from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ebbline.common.errors import suggest
from ebbline.common.settings.values import listed
from ebbline.config.discovered import Keys
from ebbline.config.document import KeyPath
from ebbline.config.selection import STANDARD


class Misfit(Exception):
    """Keys that cannot be laid over each other."""

    def __init__(self, place: KeyPath, cause: str) -> None:
        self.place, self.cause = place, cause


class Layer(NamedTuple):
    origin: str  # for people
    keys: Keys
    place: KeyPath = ()  # in the config's files, if it is written there


@dataclass
class Stack:
    """A later layer wins. Checks are merged by name and then by key, and `null` takes one away."""

    keys: Keys = field(default_factory=dict)
    checks: dict[str, Keys] = field(default_factory=dict)
    origins: dict[KeyPath, Layer] = field(default_factory=dict)
    is_standard: bool = False

    def add(self, layer: Layer) -> None:
        for key, value in layer.keys.items():
            if key == "checks":
                for name, check in mapping_at((*layer.place, key), value).items():
                    self._add_check(layer, name, check)
            elif key != "use":
                self.keys[key], self.origins[key,] = value, layer

    def _add_check(self, layer: Layer, name: str, given: object) -> None:
        if given is None and (name in self.checks or self.is_standard):
            self.checks.pop(name, None)
            return
        check, before = mapping_at((*layer.place, "checks", name), given), self.checks.get(name, {})
        if not before or check.get("type", before.get("type")) != before.get("type"):
            before, self.origins["checks", name] = {}, layer
        self.checks[name] = before | check
        self.origins |= {("checks", name, key): layer for key in check}

    @property
    def loose_ends(self) -> list[str]:
        """Changes to standard checks that this table does not have."""
        return [name for name, check in self.checks.items() if self.is_standard and "type" not in check]

    def dataset(self) -> Keys:
        loose = self.loose_ends
        return self.keys | {"checks": {name: check for name, check in self.checks.items() if name not in loose}}

    def place_of(self, inner: KeyPath) -> KeyPath | None:
        """Where in the files a part of the dataset is written."""
        layers = (self.origins.get(inner[:depth]) for depth in (3, 2, 1))
        return next(((*layer.place, *inner) for layer in layers if layer and layer.place), None)


def mapping_at(place: KeyPath, given: object) -> Keys:
    if not isinstance(given, dict):
        raise Misfit(place, "expected keys with values here")
    return given


def used_by(user: Layer, templates: Mapping[str, object], within: tuple[str, ...] = ()) -> Iterator[Layer | None]:
    """The templates under a layer, the lowest first. None stands for the standard one."""
    for name in map(str, listed(user.keys.get("use") or [])):
        if name in within:
            raise Misfit((*user.place, "use"), f"templates use each other: {' -> '.join([*within, name])}")
        if name == STANDARD:
            yield None
        elif name in templates:
            layer = Layer(f"template {name}", mapping_at(("templates", name), templates[name]), ("templates", name))
            yield from used_by(layer, templates, (*within, name))
            yield layer
        else:
            raise Misfit((*user.place, "use"), f"no template named {name!r}. {suggest(name, [STANDARD, *templates])}")
