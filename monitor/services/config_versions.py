"""Hands one version of the config to every process through the store, without its secrets."""

import json
import logging
import re
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import yaml
from platformdirs import user_state_path

from monitor.config import loader
from monitor.config.document import LOCAL_SECRET
from monitor.config.model import Config
from monitor.context import Context
from monitor.errors import EbblineError
from monitor.store.connection import Store, insert
from monitor.store.marks import CONFIG_REFUSED, read_marks, set_mark
from monitor.store.tables import config_versions, marks
from monitor.words import digest

PUBLISHED = "config published"
SECRET_KEYS = {"url", "token", "routing_key", "secret", "signing_secret", "app_token", "password", "heartbeat_url"}
_ONLY_A_VARIABLE = re.compile(r"\$\{\w+\}")
log = logging.getLogger(__name__)


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    pass


_Dumper.add_representer(str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, '"'))
_Dumper.add_representer(
    Decimal,
    lambda dumper, number: dumper.represent_scalar(
        "tag:yaml.org,2002:float", f"{number:f}" + ".0" * (number.as_tuple().exponent >= 0)
    ),
)


def _split_secrets(texts: dict[str, str]) -> tuple[Any, dict[str, str]]:
    """Replace each secret that is written in the file by a variable, and return those variables' values apart."""
    found: dict[str, str] = {}

    def walk(node: Any, place: tuple[str, ...]) -> Any:
        if isinstance(node, dict):
            return {key: walk(value, (*place, key)) for key, value in node.items()}
        if (
            place[0] == "datasets"
            or place[-1] not in SECRET_KEYS
            or node is None
            or _ONLY_A_VARIABLE.fullmatch(str(node))
        ):
            return node
        found[name := LOCAL_SECRET + digest(place)] = str(node)
        return f"${{{name}}}"

    return walk(loader.unexpanded(texts), ()), found


def publish(context: Context) -> None:
    written = digest(context.config.texts)
    with context.store.read() as db:
        known = read_marks(db)
    if PUBLISHED in known and known[PUBLISHED].note == written and CONFIG_REFUSED not in known:
        return
    text = yaml.dump(_split_secrets(context.config.texts)[0], Dumper=_Dumper, sort_keys=False, width=10**6)
    with context.store.write() as db:
        newest = db.execute(config_versions.select().order_by(config_versions.c.id.desc()).limit(1)).first()
        if not newest or newest.text != text:
            version = insert(db, config_versions, text=text, created_at=context.clock())
            log.info("config published", extra={"version": version.id})
        set_mark(db, PUBLISHED, context.clock(), written)
        db.execute(marks.delete().filter_by(name=CONFIG_REFUSED))


def _stamp(path: Path) -> list[tuple[str, int, int]]:
    with suppress(OSError):
        files = sorted(path.glob("*.y*ml")) if path.is_dir() else [path]
        return [(file.name, file.stat().st_mtime_ns, file.stat().st_size) for file in files]
    return []


def _secrets_file(config: Path) -> Path:
    """Away from the config's folder, which people commit, and from the store, which they copy."""
    return user_state_path("ebbline") / f"secrets-{digest(str(config.resolve()))}.json"


def _kept_secrets(config: Path) -> dict[str, str]:
    with suppress(OSError, ValueError):
        return dict(json.loads(_secrets_file(config).read_bytes()))
    return {}


def _keep_secrets(config: Path, secrets: dict[str, str]) -> None:
    """So that a process which starts beside a refused file can still run the last good one."""
    if secrets == _kept_secrets(config):
        return
    file = _secrets_file(config)
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with NamedTemporaryFile("w", dir=file.parent, delete=False) as draft:  # which only its owner can read
            json.dump(secrets, draft)
        Path(draft.name).replace(file)
    except OSError as error:
        log.warning("a restart needs a valid config, as its secrets cannot be kept", extra={"cause": str(error)})


class Follower:
    """Gives a process the newest published config. Secrets written in the file come from its own last good copy."""

    def __init__(self, path: Path, store: Store) -> None:
        self.path, self.store = path, store
        self.secrets = _kept_secrets(path)
        self.seen: tuple[int | None, Any] | None = None
        self.config: Config | None = None

    def current(self) -> Config:
        newest = config_versions.select().order_by(config_versions.c.id.desc()).limit(1)
        with self.store.read() as db:
            state = db.execute(newest.with_only_columns(config_versions.c.id)).scalar(), _stamp(self.path)
            if self.config and state == self.seen:
                return self.config
            version = db.execute(newest).first()
        with suppress(EbblineError):  # nothing of a file that is refused counts
            own = _split_secrets(loader.load(self.path).texts)[1]
            _keep_secrets(self.path, own)
            self.secrets |= own
        # A version that this process cannot load stops it: judging by another one would split the truth.
        if version:
            self.config = loader.parse(
                {f"config version {version.id}": version.text}, loader.home_of(self.path), self.secrets
            )
        else:
            self.config = loader.load(self.path)
        self.seen, self.store.lease = state, self.config.service.lease
        return self.config


class Publisher(Follower):
    """Also publishes the file whenever it changes. A bad one is refused, and the last good one keeps running."""

    published: Any = None

    def refresh(self, now: datetime) -> Config:
        if (stamp := _stamp(self.path)) != self.published:
            try:
                config = loader.load(self.path)
            except EbblineError as error:
                log.error("the config was refused, and the last good one keeps running", extra={"cause": str(error)})
                with self.store.write() as db:
                    set_mark(db, CONFIG_REFUSED, now, str(error))
            else:
                publish(Context(config, self.store))
            self.published = stamp
        return self.current()
