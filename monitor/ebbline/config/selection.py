"""The config of which tables are watched without being written out."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Self

from pydantic import ConfigDict, model_validator

from ebbline.common.settings.values import Model, Names, Text

STANDARD = "standard"


class Discover(Model):
    """Any other key is given to each dataset that it finds."""

    model_config = ConfigDict(extra="allow")

    source: Text | None = None
    dbt: Text | None = None
    tables: Names = ()
    exclude: Names = ()
    use: Names = (STANDARD,)

    @model_validator(mode="after")
    def _has_origin(self) -> Self:
        if not (self.source or self.dbt):
            raise ValueError("give a `source`, or a `dbt` manifest")
        return self

    def takes(self, spellings: list[str]) -> bool:
        """A pattern with no schema is for the default one, as in SQL. In `exclude`, and for dbt, it is for any."""
        everywhere = [*spellings, spellings[0].rpartition(".")[2]]
        wanted = _fits(self.tables or ["*"], everywhere if self.dbt else spellings)
        return wanted and not _fits(self.exclude, everywhere)


def _fits(patterns: Sequence[str], spellings: list[str]) -> bool:
    plain = (pattern.replace('"', "").replace("`", "").lower() for pattern in patterns)
    return any(
        name == pattern or (name.count(".") == pattern.count(".") and fnmatchcase(name, pattern))
        for pattern in plain
        for name in spellings
    )
