"""Runs the Alembic migrations."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory

from monitor.errors import EbblineError
from monitor.store.table import Db


def alembic_config() -> Config:
    shipped = Path(__file__).parent / "migrations"  # in a wheel; a checkout keeps them at its top
    folder = shipped if shipped.is_dir() else Path(__file__).parents[2] / "migrations"
    config = Config()
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    return config


def refuse_newer(found: str | None) -> None:
    known = {script.revision for script in ScriptDirectory.from_config(alembic_config()).walk_revisions()}
    if found and found not in known:
        raise EbblineError(f"the store is at revision {found}, written by a newer Ebbline. Upgrade Ebbline.")


def migrate(db: Db) -> None:
    config = alembic_config()
    config.attributes["connection"] = db
    command.upgrade(config, "head")
