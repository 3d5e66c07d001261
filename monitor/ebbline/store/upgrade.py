"""Runs the Alembic migrations. Import it only when it is needed, since Alembic is slow to import."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory

from ebbline.common.errors import EbblineError
from ebbline.store.record_table import Db
from ebbline_baselines import periods

# Migration 0002 imports `periods` under this name, and a released migration is never edited.
PERIODS_IN_0002 = "baselines.periods"
_loading = threading.Lock()


@contextmanager
def alembic_config() -> Iterator[Config]:
    """Give Alembic's settings. The migration scripts can be loaded only inside this block."""
    shipped = Path(__file__).parent / "migrations"  # A wheel has them here, and a checkout at its top.
    folder = shipped if shipped.is_dir() else Path(__file__).parents[3] / "migrations"
    config = Config()
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    with _loading:
        displaced = sys.modules.get(PERIODS_IN_0002)
        sys.modules[PERIODS_IN_0002] = periods
        try:
            yield config
        finally:
            del sys.modules[PERIODS_IN_0002]
            if displaced:
                sys.modules[PERIODS_IN_0002] = displaced


def refuse_newer(revision: str | None) -> None:
    """Raise if the store is at a revision that this release does not have."""
    with alembic_config() as config:
        known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    if revision and revision not in known:
        raise EbblineError(f"the store is at revision {revision}, written by a newer Ebbline. Upgrade Ebbline.")


def migrate(db: Db) -> None:
    """Bring the store up to the newest revision."""
    with alembic_config() as config:
        config.attributes["connection"] = db
        command.upgrade(config, "head")
