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

from ebbline.channels.registry import CHANNEL_TYPES
from ebbline.common.errors import EbblineError
from ebbline.common.secrets import is_secret_property
from ebbline.common.settings.dataset_spec import Source
from ebbline.common.settings.values import Model
from ebbline.common.words import digest
from ebbline.config import loader
from ebbline.config.document import DATASET_SECTIONS, LOCAL_SECRET
from ebbline.config.model import Config
from ebbline.config.service import Service, Token
from ebbline.store import tables as t
from ebbline.store.connection import Store
from ebbline.store.context import Context
from ebbline.store.discovered import findings_version, read_findings
from ebbline.store.locks import SERVICE
from ebbline.store.records import ConfigVersion
from ebbline.store.timestamps import CONFIG_REFUSED, read_timestamps, stamp
from ebbline_router.incidents import NEW

PUBLISHED = "config published"
_MODELS: list[type[Model]] = [*CHANNEL_TYPES, Source, Token, Service]
SECRET_KEYS = {
    key for kind in _MODELS for key, field in kind.model_fields.items() if "SecretStr" in repr(field.annotation)
}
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


def _split_secrets(texts: dict[str, str]) -> tuple[object, dict[str, str]]:
    """Replace each secret that is written in the file by a variable, and return those variables' values apart."""
    found: dict[str, str] = {}

    def walk(node: object, place: tuple[str, ...]) -> object:
        if isinstance(node, dict):
            return {key: walk(value, (*place, key)) for key, value in node.items()}
        if place[0] in DATASET_SECTIONS:
            is_secret = place[-3:-1] == ("iceberg", "catalog") and is_secret_property(place[-1], str(node))
        else:
            is_secret = place[-1] in SECRET_KEYS or (place[0] == "channels" and place[2:3] == ("headers",))
        if not is_secret or node is None or _ONLY_A_VARIABLE.fullmatch(str(node)):
            return node
        found[name := LOCAL_SECRET + digest(place)] = str(node)
        return f"${{{name}}}"

    return walk(loader.unexpanded(texts), ()), found


def publish(context: Context) -> None:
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
        self.seen: tuple[object, object] = None, None
        self.lock = threading.Lock()
        self.found: str | None = None
        self.config: Config | None = None

    def current(self) -> Config:
        with self.lock:
            config = self._published()
            with self.store.read() as db:
                if (found := findings_version(db)) != self.found:
                    config = loader.with_findings(config, read_findings(db))
            self.config, self.found = config, found
            return config

    def _lineage_times(self) -> object:
        files = (self.config.lineage.dbt, self.config.lineage.openlineage) if self.config else ()
        return [_file_times(loader.home_of(self.path) / file) for file in files if file]

    def _published(self) -> Config:
        with self.store.read() as db:
            state = t.config_versions.last_id(db), _file_times(self.path)
            if self.config and (state, self._lineage_times()) == self.seen:
                return self.config
            version = t.config_versions.last(db)
        with suppress(EbblineError):  # nothing of a file that is refused counts
            own = _split_secrets(loader.load(self.path).texts)[1]
            _keep_secrets(self.path, own)
            self.secrets |= own
        # A version that this process cannot load stops it: judging by another one would split the truth.
        try:
            texts = {f"config version {version.id}": version.text} if version else loader.read_texts(self.path)
            self.config, self.found = loader.parse(texts, loader.home_of(self.path), self.secrets), None
        except EbblineError:
            if not self.config or state != self.seen[0]:
                raise
            log.warning("a lineage file cannot be read, so its last version stays in force")
        self.seen, self.store.lease = (state, self._lineage_times()), self.config.service.lease
        return self.config


class Publisher(Follower):
    """Also publishes the file whenever it changes. A bad one is refused, and the last good one keeps running."""

    published: object = None

    def refresh(self, now: datetime) -> Config:
        if (files := _file_times(self.path)) != self.published:
            try:
                config = loader.load(self.path)
            except EbblineError as error:
                log.error("the config was refused, and the last good one keeps running", extra={"cause": str(error)})
                with self.store.write() as db:
                    stamp(db, CONFIG_REFUSED, now, str(error))
            else:
                publish(Context(config, self.store))
            self.published = files
        return self.current()
