"""Hands one version of the config to every process through the store, without its secrets."""

import json
import logging
import re
import threading
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from tempfile import NamedTemporaryFile

import yaml
from platformdirs import user_state_path

from ebbline.channels.mail import OAuthClient
from ebbline.channels.registry import CHANNEL_TYPES
from ebbline.common.errors import EbblineError
from ebbline.common.secrets import is_secret_property
from ebbline.common.settings.dataset_spec import Source
from ebbline.common.settings.values import StrictModel
from ebbline.common.words import digest
from ebbline.config import loader
from ebbline.config.document import DATASET_SECTIONS, LOCAL_SECRET
from ebbline.config.model import Config
from ebbline.config.sections import Service, Token
from ebbline.store import tables as t
from ebbline.store.connection import Store
from ebbline.store.context import Context, claim_store
from ebbline.store.discovered import discovered_version, read_discovered
from ebbline.store.locks import SERVICE
from ebbline.store.records import ConfigVersion
from ebbline.store.timestamps import CONFIG_REFUSED, read_timestamps, stamp
from ebbline_router.incidents import NEW

PUBLISHED = "config published"
_MODELS: list[type[StrictModel]] = [*CHANNEL_TYPES.values(), OAuthClient, Source, Token, Service]
SECRET_KEYS = {
    key for kind in _MODELS for key, field in kind.model_fields.items() if "SecretStr" in repr(field.annotation)
}
_ONLY_A_VARIABLE = re.compile(r"\$\{\w+\}")
log = logging.getLogger(__name__)


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """A writer that quotes all text and keeps decimals exact, so that every value is read back as it was."""

    def text(self, text: str) -> object:
        return self.represent_scalar("tag:yaml.org,2002:str", text, '"')

    def decimal(self, number: Decimal) -> object:
        digits = f"{number:f}"
        return self.represent_scalar("tag:yaml.org,2002:float", digits if "." in digits else f"{digits}.0")


_Dumper.add_representer(str, _Dumper.text)
_Dumper.add_representer(Decimal, _Dumper.decimal)


def _split_secrets(texts: dict[str, str]) -> tuple[object, dict[str, str]]:
    """Replace each secret that is written in the file by a variable, and return those variables' values apart."""
    secrets: dict[str, str] = {}

    def walk(node: object, place: tuple[str, ...]) -> object:
        if isinstance(node, dict):
            return {key: walk(value, (*place, key)) for key, value in node.items()}
        if place[0] in DATASET_SECTIONS:
            is_secret = place[-3:-1] == ("iceberg", "catalog") and is_secret_property(place[-1], str(node))
        else:
            is_secret = place[-1] in SECRET_KEYS or (place[0] == "channels" and place[2:3] == ("headers",))
        if not is_secret or node is None or _ONLY_A_VARIABLE.fullmatch(str(node)):
            return node
        name = LOCAL_SECRET + digest(place)
        secrets[name] = str(node)
        return f"${{{name}}}"

    return walk(loader.unexpanded(texts), ()), secrets


def publish(context: Context) -> None:
    """Store the config as the newest version, unless it is that already."""
    written = digest(context.config.texts)
    with context.store.read() as db:
        known = read_timestamps(db)
    if PUBLISHED in known and known[PUBLISHED].note == written and CONFIG_REFUSED not in known:
        return
    text = yaml.dump(_split_secrets(context.config.texts)[0], Dumper=_Dumper, sort_keys=False, width=10**6)
    with context.store.write(SERVICE) as db:
        newest = t.config_versions.last(db)
        if not newest or newest.text != text:
            version = t.config_versions.add(db, ConfigVersion(NEW, text, context.clock()))
            log.info("config published", extra={"version": version.id})
        stamp(db, PUBLISHED, context.clock(), written)
        t.timestamps.delete(db, name=CONFIG_REFUSED)


def _file_times(path: Path) -> list[tuple[str, int, int]]:
    with suppress(OSError):
        files = sorted(path.glob("*.y*ml")) if path.is_dir() else [path]
        return [(file.name, file.stat().st_mtime_ns, file.stat().st_size) for file in files]
    return []


def _secrets_file(config: Path) -> Path:
    """Return a path away from the config's folder, which people commit, and from the store, which they copy."""
    return user_state_path("ebbline") / f"secrets-{digest(str(config.resolve()))}.json"


def _kept_secrets(config: Path) -> dict[str, str]:
    with suppress(OSError, ValueError):
        return dict(json.loads(_secrets_file(config).read_bytes()))
    return {}


def _keep_secrets(config: Path, secrets: dict[str, str]) -> None:
    """Save the secrets, so that a process which starts beside a refused file can still run the last good one."""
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
    """A process's view of the newest published config. Secrets written in the file come from its last good copy."""

    def __init__(self, path: Path, store: Store) -> None:
        self.path = path
        self.store = store
        self.config: Config | None = None
        self._secrets = _kept_secrets(path)
        self._lock = threading.Lock()
        # The config is rebuilt when one of these changes.
        self._version: object = None
        self._lineage_times: object = None
        self._discovered_version: str | None = None

    def current(self) -> Config:
        with self._lock:
            config = self._published()
            with self.store.read() as db:
                if (version := discovered_version(db)) != self._discovered_version:
                    config = loader.with_discovered(config, read_discovered(db))
            self.config = config
            self._discovered_version = version
            return config

    def _read_lineage_times(self) -> object:
        files = (self.config.lineage.dbt, self.config.lineage.openlineage) if self.config else ()
        return [_file_times(loader.home_of(self.path) / file) for file in files if file]

    def _published(self) -> Config:
        with self.store.read() as db:
            version = t.config_versions.last_id(db), _file_times(self.path)
            if self.config and version == self._version and self._read_lineage_times() == self._lineage_times:
                return self.config
            newest = t.config_versions.last(db)
        with suppress(EbblineError):  # Nothing of a file that is refused counts.
            _, secrets = _split_secrets(loader.load(self.path).texts)
            _keep_secrets(self.path, secrets)
            self._secrets |= secrets
        try:
            texts = {f"config version {newest.id}": newest.text} if newest else loader.read_texts(self.path)
            self.config = loader.parse(texts, loader.home_of(self.path), self._secrets)
            self._discovered_version = None
        except EbblineError:
            # A version that this process cannot load stops it, since all processes must judge by the same one.
            if not self.config or version != self._version:
                raise
            log.warning("a lineage file cannot be read, so its last version stays in force")
        self._version = version
        self._lineage_times = self._read_lineage_times()
        self.store.lease = self.config.service.lease
        return self.config


class Publisher(Follower):
    """A follower that also publishes the file whenever it changes. It refuses a bad one, and keeps the last."""

    _published_times: object = None
    _refusal: str | None = None

    def refresh(self, now: datetime) -> Config:
        # A refusal may be due to a file that the config names, so it is tried again though the config is the same.
        if (files := _file_times(self.path)) != self._published_times or self._refusal:
            try:
                config = loader.load(self.path)
                claim_store(self.store, config, now)
            except EbblineError as error:
                self._refuse(str(error), now)
            else:
                self._refusal = None
                publish(Context(config, self.store))
            self._published_times = files
        return self.current()

    def _refuse(self, cause: str, now: datetime) -> None:
        if cause != self._refusal:
            log.error("the config was refused, and the last good one keeps running", extra={"cause": cause})
            with self.store.write() as db:
                stamp(db, CONFIG_REFUSED, now, cause)
        self._refusal = cause
