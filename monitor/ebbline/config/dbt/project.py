"""Finds a dbt project, and the database that its profile names."""

import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from ebbline.common.errors import EbblineError
from ebbline.common.views import Json
from ebbline.config.document import Document

_VARIABLE = re.compile(r"""\{\{\s*env_var\(\s*['"](\w+)['"]\s*(?:,\s*['"]?([^'")]*)['"]?\s*)?\)[^}]*\}\}""")


class Project(NamedTuple):
    folder: Path
    manifest: Path


def find_project(source: str) -> Project | None:
    """From a project's folder, its dbt_project.yml, its target folder or its manifest."""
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
        data = Document.parse(str(path), path.read_text(encoding="utf-8-sig"), None).data
    except (OSError, UnicodeError, EbblineError):
        return {}
    return data if isinstance(data, dict) else {}


def database_of(project: Project) -> str | None:
    """Its URL. None for a profile that is missing, or of another kind."""
    name = _read(project.folder / "dbt_project.yml").get("profile")
    folders = [Path(os.environ.get("DBT_PROFILES_DIR", project.folder)), project.folder, Path.home() / ".dbt"]
    profile: Json = next(filter(None, (_read(folder / "profiles.yml").get(str(name)) for folder in folders)), {})
    output = (profile.get("outputs") or {}).get(_rendered(profile.get("target", "default"))) or {}
    own = {key: _rendered(value) for key, value in output.items() if value is not None}
    if own.get("type") == "duckdb" and (project.folder / own.get("path", "")).is_file():
        return f"duckdb:///{(project.folder / own['path']).resolve()}"
    if own.get("type") != "postgres":
        return None
    password = own.get("password") or own.get("pass")
    user = quote(own.get("user", ""), safe="") + (f":{quote(password, safe='')}" if password else "")
    return (
        f"postgresql://{user}@{own.get('host', '')}:{own.get('port', 5432)}/{own.get('dbname') or own.get('database')}"
    )


def _rendered(value: object) -> str:
    return _VARIABLE.sub(lambda match: os.environ.get(match[1], match[2] or ""), str(value))
