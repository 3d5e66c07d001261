"""Finds a dbt project, and the database that its profile names."""

import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from ebbline.common.errors import EbblineError
from ebbline.common.projections import Json
from ebbline.config.dbt.manifest import Manifest
from ebbline.config.document import Document

_VARIABLE = re.compile(r"""\{\{\s*env_var\(\s*['"](\w+)['"]\s*(?:,\s*['"]?([^'")]*)['"]?\s*)?\)[^}]*\}\}""")
NO_DATABASE = (
    "No database was found in dbt's profile, so only dbt's own results are watched. "
    "To measure the tables too, run `ebbline init URL --force` here."
)


class Project(NamedTuple):
    folder: Path
    manifest: Path

    def owners(self) -> list[str]:
        return sorted({node.owners[0] for node in Manifest.read(self.manifest).relations.values() if node.owners})

    def database(self) -> str | Path | None:
        """Return the URL of its PostgreSQL database, or the file of its DuckDB one. Others are not understood."""
        return self._database_of(next(iter(self._outputs()), {}))

    def databases(self) -> list[str | Path]:
        """Return the same for each of its targets, the default one first."""
        return list(dict.fromkeys(filter(None, map(self._database_of, self._outputs()))))

    def _outputs(self) -> list[Json]:
        name = str(_read(self.folder / "dbt_project.yml").get("profile"))
        folders = [Path(os.environ.get("DBT_PROFILES_DIR", self.folder)), self.folder, Path.home() / ".dbt"]
        profile: Json = next(filter(None, (_read(folder / "profiles.yml").get(name) for folder in folders)), {})
        outputs = profile.get("outputs") or {}
        return [outputs.get(_rendered(profile.get("target", "default"))) or {}, *filter(None, outputs.values())]

    def _database_of(self, output: Json) -> str | Path | None:
        target = {key: _rendered(value) for key, value in output.items() if value is not None}
        if target.get("type") == "duckdb" and (file := self.folder / target.get("path", "")).is_file():
            return file
        if target.get("type") != "postgres":
            return None
        password = target.get("password") or target.get("pass")
        user = quote(target.get("user", ""), safe="") + (f":{quote(password, safe='')}" if password else "")
        database = target.get("dbname") or target.get("database")
        return f"postgresql://{user}@{target.get('host', '')}:{target.get('port', 5432)}/{database}"


def find_project(source: str) -> Project | None:
    """Find a project from its folder, its dbt_project.yml, its target folder or its manifest."""
    path = Path(source)
    folder = path.parent if path.name in ("dbt_project.yml", "manifest.json") else path
    if (folder / "dbt_project.yml").is_file() and path.name != "manifest.json":
        target = _read(folder / "dbt_project.yml").get("target-path") or "target"
        return Project(folder, folder / os.environ.get("DBT_TARGET_PATH", target) / "manifest.json")
    if (manifest := folder / "manifest.json").is_file() and b"dbt_schema_version" in manifest.read_bytes():
        return Project(folder if (folder / "dbt_project.yml").is_file() else folder.resolve().parent, manifest)
    return None


def _read(path: Path) -> Json:
    try:
        data = Document(str(path), path.read_text(encoding="utf-8-sig")).data
    except (OSError, UnicodeError, EbblineError):
        return {}
    return data if isinstance(data, dict) else {}


def _rendered(value: object) -> str:
    return _VARIABLE.sub(lambda match: os.environ.get(match[1], match[2] or ""), str(value))
