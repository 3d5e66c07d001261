"""An engine that is reached through its own driver, which an extra installs."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

import sqlalchemy as sa

from ebbline.common import secrets
from ebbline.common.deadlines import T
from ebbline.common.errors import SourceDown, Unmeasurable, install_hint
from ebbline.common.reasons import ReasonCode
from ebbline.sources.engines.base import Engine, Row
from ebbline.sources.engines.columns import Column
from ebbline.sources.engines.server import Server


class Remote(Engine):
    extra: ClassVar[str]

    def __init__(self, name: str, timeout: float, url: str, home: Path) -> None:
        super().__init__(name, timeout, url, home)
        self.url, self.home = url, home
        try:
            self._in_time(self._connect)
        except ImportError:
            raise SourceDown(name, f"its driver is missing. {install_hint(self.extra)}") from None
        except Unmeasurable:
            raise
        except Exception as error:  # the drivers have no common base for their errors
            raise self.failure("source_unreachable", error) from None

    @property
    def address(self) -> sa.URL:
        return Server.address(self.url)

    @property
    def options(self) -> dict[str, str]:
        """Those after the URL's `?`."""
        found = {key: str(value) for key, value in self.address.query.items()}
        for key in (key for key in found if secrets.names_a_secret(key)):
            secrets.remember(found[key])
        return found

    def _guarded(self, call: Callable[[], T]) -> T:
        try:
            return self._in_time(call)
        except Unmeasurable:
            raise
        except Exception as error:
            raise self.failure(self._reason(error), error) from None

    def _fetch(self, sql: str) -> list[Row]:
        return self._guarded(lambda: self._query(sql))

    def describe(self, relation: str, table: str | None) -> list[Column]:
        return [self.column(name, native) for name, native in self._guarded(lambda: self._types(relation, table))]

    def close(self) -> None:
        with suppress(Exception):
            self._in_time(self._disconnect)

    def start_over(self) -> bool:
        self.costs, self.rehearsing = [], False
        return not self.silence

    @abstractmethod
    def _connect(self) -> None:
        """With the time limit and the tag set."""

    @abstractmethod
    def _query(self, sql: str) -> list[Row]: ...

    @abstractmethod
    def _types(self, relation: str, table: str | None) -> list[tuple[str, str]]:
        """Each column's name and type, with no row read."""

    @abstractmethod
    def _reason(self, error: Exception) -> ReasonCode: ...

    @abstractmethod
    def _disconnect(self) -> None: ...
