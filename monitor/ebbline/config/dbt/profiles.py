"""Turns a target in dbt's `profiles.yml` into the URL of a source."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from jinja2 import TemplateError
from jinja2.sandbox import SandboxedEnvironment

from ebbline.common.errors import EbblineError
from ebbline.common.projections import Json

_ONE_VARIABLE = re.compile(r"""\{\{\s*env_var\(\s*['"](\w+)['"][^)]*\)\s*(\|\s*\w+\s*)*\}\}""")
_CONVERSIONS = ("as_text", "as_number", "as_bool", "as_native")  # dbt's filters, which leave a text as it is


def _env_var(name: str, default: object = None) -> object:
    if default is None and name not in os.environ:
        raise EbblineError(f"dbt's profile needs the environment variable {name}, which is not set")
    return os.environ.get(name, default)


def rendered(value: object) -> str:
    environment = SandboxedEnvironment()
    environment.filters |= dict.fromkeys(_CONVERSIONS, str)
    try:
        return environment.from_string(str(value)).render(env_var=_env_var)
    except TemplateError as error:
        raise EbblineError(f"dbt's profile has a value that cannot be read: {error}") from None


class ProfileTarget(NamedTuple):
    """One output of a profile. Each method takes the spellings of a key."""

    keys: Json
    place: Callable[[str], str]  # gives the path that the URL has for one in the profile
    keeps_variables: bool = False  # It writes `${NAME|url}` for an `env_var`, as a config would.

    def _written(self, names: tuple[str, ...]) -> str:
        return next((str(self.keys[name]) for name in names if self.keys.get(name) is not None), "")

    def value(self, *names: str) -> str:
        return rendered(self._written(names))

    def part(self, *names: str) -> str:
        """Return a value as a part of a URL."""
        variable = _ONE_VARIABLE.fullmatch(self._written(names).strip())
        if self.keeps_variables and variable and os.environ.get(variable[1]):
            return f"${{{variable[1]}|url}}"
        return quote(self.value(*names), safe="")

    def file(self, *names: str) -> str:
        return quote(self.place(path), safe="/") if (path := self.value(*names)) else ""

    def server(self, user: str, password: str) -> str:
        login = f"{user}:{password}@" if password else f"{user}@" if user else ""
        port = self.part("port")
        return login + self.part("host", "server") + (f":{port}" if port else "")

    def login(self) -> str:
        return self.server(self.part("user", "username"), self.part("password", "pass"))


def _url(start: str, **options: str) -> str:
    query = "&".join(f"{key}={value}" for key, value in options.items() if value)
    return f"{start}?{query}" if query else start


def _duckdb(target: ProfileTarget) -> str | None:
    if not (path := target.value("path")) or path.startswith((":memory:", "md:")):
        return None
    others = [ProfileTarget(each, target.place) for each in target.keys.get("attach") or ()]
    local = [each for each in others if each.value("type") in ("", "duckdb") and ":" not in each.value("path")[2:]]
    attached = {f"attach.{each.part('alias') or Path(each.value('path')).stem}": each.file("path") for each in local}
    return _url(f"duckdb:///{target.place(path)}", **attached)


def _sqlite(target: ProfileTarget) -> str | None:
    path = ProfileTarget(target.keys.get("schemas_and_paths") or {}, target.place).value("main")
    return f"sqlite:///{target.place(path)}" if path else None


def _postgres(target: ProfileTarget) -> str:
    files = {key: target.file(key) for key in ("sslcert", "sslkey", "sslrootcert")}
    role = f"-c%20role%3D{target.part('role')}" if target.value("role") else ""
    start = f"postgresql://{target.login()}/{target.part('dbname', 'database')}"
    return _url(start, sslmode=target.part("sslmode"), options=role, **files)


def _mysql(target: ProfileTarget) -> str:
    return f"mysql://{target.login()}/{target.part('schema', 'database')}"


def _clickhouse(target: ProfileTarget) -> str:
    if target.value("driver") == "native" or target.value("port") in ("9000", "9440"):  # Ebbline speaks HTTP.
        target = target._replace(keys=target.keys | {"port": None})
    start = f"clickhouse://{target.login()}/{target.part('schema')}"
    return _url(start, secure=target.part("secure"), verify=target.part("verify"))


def _trino(target: ProfileTarget) -> str:
    start = f"trino://{target.login()}/{target.part('database', 'catalog')}/{target.part('schema')}"
    return _url(start, access_token=target.part("jwt_token"), http_scheme=target.part("http_scheme"))


def _snowflake(target: ProfileTarget) -> str:
    user, password = target.part("user"), target.part("password")
    login = f"{user}:{password}" if password else user
    options = {key: target.part(key) for key in ("warehouse", "role", "host", "port", "protocol", "private_key")}
    options |= {key: target.part(key) for key in ("authenticator", "token", "oauth_client_id", "oauth_client_secret")}
    options |= {"private_key_file": target.file("private_key_path")}
    options |= {"private_key_file_pwd": target.part("private_key_passphrase")}
    if target.value("authenticator") == "jwt":
        options["authenticator"] = "oauth"
    return _url(
        f"snowflake://{login}@{target.part('account')}/{target.part('database')}/{target.part('schema')}", **options
    )


def _bigquery(target: ProfileTarget) -> str:
    start = f"bigquery://{target.part('project', 'database')}/{target.part('dataset', 'schema')}"
    options = {key: target.part(key) for key in ("location", "maximum_bytes_billed", "execution_project")}
    return _url(start, credentials_path=target.file("keyfile"), **options)


def _databricks(target: ProfileTarget) -> str:
    token = target.part("token")
    options = {key: target.part(key) for key in ("http_path", "schema", "client_id", "client_secret")}
    start = f"databricks://{target.server('token' if token else '', token)}"
    return _url(start, catalog=target.part("catalog", "database"), **options)


def _redshift(target: ProfileTarget) -> str:
    method = target.value("method")
    options = {"ssl": "false" if target.value("sslmode") == "disable" else ""}
    if method.startswith("iam"):
        options |= {key: target.part(key) for key in ("region", "access_key_id", "secret_access_key")}
        options |= {"iam": "true", "cluster_identifier": target.part("cluster_id")}
        options |= {"profile": target.part("iam_profile"), "group_federation": "true" * (method == "iam_role")}
    return _url(f"redshift://{target.login()}/{target.part('dbname', 'database')}", **options)


def _athena(target: ProfileTarget) -> str:
    key, secret = target.part("aws_access_key_id"), target.part("aws_secret_access_key")
    start = f"athena://{f'{key}:{secret}@' if key else ''}{target.part('region_name')}"
    options = {key: target.part(key) for key in ("work_group", "s3_staging_dir", "endpoint_url")}
    options |= {"profile": target.part("aws_profile_name"), "session_token": target.part("aws_session_token")}
    return _url(f"{start}/{target.part('database', 'catalog')}/{target.part('schema')}", **options)


# By the name of dbt's adapter. dbt-spark is not among them, since it does not use Spark Connect.
_ADAPTERS: dict[str, Callable[[ProfileTarget], str | None]] = {
    "athena": _athena,
    "bigquery": _bigquery,
    "clickhouse": _clickhouse,
    "databricks": _databricks,
    "duckdb": _duckdb,
    "mariadb": _mysql,
    "mysql": _mysql,
    "mysql5": _mysql,
    "postgres": _postgres,
    "redshift": _redshift,
    "snowflake": _snowflake,
    "sqlite": _sqlite,
    "trino": _trino,
}


def url_of(target: ProfileTarget) -> str | None:
    """Return None for an engine that Ebbline cannot reach from a profile."""
    adapter = _ADAPTERS.get(target.value("type"))
    return adapter(target) if adapter else None
