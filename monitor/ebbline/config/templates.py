"""Lays templates, and then a dataset's own keys, over each other, and keeps where each part came from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ebbline.common.errors import suggest
from ebbline.common.settings.values import listed
from ebbline.config.discovered import Keys
from ebbline.config.document import KeyPath, Problem

STANDARD = "standard"


class LayerError(Exception):
    """Keys that cannot be laid over each other."""

    def __init__(self, path: KeyPath, cause: str) -> None:
        self.problem = Problem(path, cause)


class Layer(NamedTuple):
    origin: str  # as `ebbline expand` shows it
    keys: Keys
    path: KeyPath = ()  # in the config's files, if it is written there


STANDARD_MARKER = Layer(STANDARD, {})  # stands for the standard template, whose keys differ from table to table


@dataclass
class Stack:
    """The result of several layers. A later one wins, checks merge by name and then by key, and `null` removes one.

    A check's `ignore` is the exception: each layer adds to it.
    """

    keys: Keys = field(default_factory=dict)
    checks: dict[str, Keys] = field(default_factory=dict)
    origins: dict[KeyPath, Layer] = field(default_factory=dict)
    uses_standard: bool = False
    has_use: bool = False  # A layer names its templates, though perhaps none.
    checks_vary: bool = False  # The checks depend on the table, so a layer may change one that is not there.

    def add(self, layer: Layer) -> None:
        for key, value in layer.keys.items():
            if key == "checks":
                for name, check in mapping_at((*layer.path, key), value).items():
                    self._add_check(layer, name, check)
            elif key == "use":
                self.has_use = True
            else:
                self.keys[key] = value
                self.origins[key,] = layer

    def _add_check(self, layer: Layer, name: str, value: object) -> None:
        if value is None and (name in self.checks or self.checks_vary):
            self.checks.pop(name, None)
            return
        check = mapping_at((*layer.path, "checks", name), value)
        before = self.checks.get(name, {})
        if not before or check.get("type", before.get("type")) != before.get("type"):
            before = {}
            self.origins["checks", name] = layer
        self.checks[name] = before | check
        if before.get("ignore") and check.get("ignore"):
            columns = [*listed(before["ignore"]), *listed(check["ignore"])]
            self.checks[name]["ignore"] = list(dict.fromkeys(map(str, columns)))
        self.origins |= {("checks", name, key): layer for key in check}

    @property
    def unused_overrides(self) -> list[str]:
        """The standard checks that a layer changes, but that this table does not have."""
        return [name for name, check in self.checks.items() if self.checks_vary and "type" not in check]

    def dataset(self) -> Keys:
        unused = self.unused_overrides
        return self.keys | {"checks": {name: check for name, check in self.checks.items() if name not in unused}}

    def path_of(self, inner: KeyPath) -> KeyPath | None:
        """Return where in the files a part of the dataset is written."""
        layers = (self.origins.get(inner[:depth]) for depth in (3, 2, 1))
        return next(((*layer.path, *inner) for layer in layers if layer and layer.path), None)


def mapping_at(path: KeyPath, value: object) -> Keys:
    if not isinstance(value, dict):
        raise LayerError(path, "expected keys with values here")
    return value


def template_layer(name: str, keys: object) -> Layer:
    return Layer(f"template {name}", mapping_at(("templates", name), keys), ("templates", name))


def with_templates(layer: Layer, templates: Mapping[str, object], within: tuple[str, ...] = ()) -> Iterator[Layer]:
    """Yield the templates that a layer uses, the lowest first, and then the layer itself."""
    for name in map(str, listed(layer.keys.get("use") or [])):
        if name in within:
            raise LayerError((*layer.path, "use"), f"templates use each other: {' -> '.join([*within, name])}")
        if name == STANDARD:
            yield STANDARD_MARKER
        elif name in templates:
            yield from with_templates(template_layer(name, templates[name]), templates, (*within, name))
        else:
            hint = suggest(name, [STANDARD, *templates])
            raise LayerError((*layer.path, "use"), f"no template named {name!r}. {hint}")
    yield layer
