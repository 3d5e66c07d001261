"""The types of one part of the config, chosen by the key `type`. Each is imported when a config first uses it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, reduce
from operator import or_
from pkgutil import resolve_name
from typing import Annotated, Generic, TypeVar, cast

from pydantic import Field, GetCoreSchemaHandler, GetJsonSchemaHandler, TypeAdapter, ValidationError
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, core_schema

from ebbline.common.settings.values import StrictModel

Part = TypeVar("Part", bound=StrictModel)


class Registry(Mapping[str, type[Part]], Generic[Part]):
    """Maps each `type` to its class. In `Annotated`, it validates as a discriminated union of them all would.

    Such a union would import every type, and build its validator, at the start of each command.
    """

    __hash__ = object.__hash__  # `Annotated` caches by it

    def __init__(self, package: str, paths: Mapping[str, str]) -> None:
        """`paths` has, for each `type`, the `module:Class` inside the package."""
        self._paths = {name: f"{package}.{path}" for name, path in paths.items()}

    def __getitem__(self, name: str) -> type[Part]:
        return cast(type[Part], resolve_name(self._paths[name]))

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)

    def validate(self, keys: object) -> Part:
        name = keys.get("type") if isinstance(keys, dict) else None
        if isinstance(name, str) and name in self._paths:
            with suppress(ValidationError):  # The union's error says in which type the mistake is.
                return self[name].model_validate(keys)
        return self._union.validate_python(keys)

    @cached_property
    def _union(self) -> TypeAdapter[Part]:
        union: object = Annotated[reduce(or_, self.values()), Field(discriminator="type")]
        return TypeAdapter(cast(type[Part], union))

    def __get_pydantic_core_schema__(self, _: object, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(self.validate)

    def __get_pydantic_json_schema__(self, _: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        return handler(self._union.core_schema)
