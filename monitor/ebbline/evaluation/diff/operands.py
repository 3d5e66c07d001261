"""Opens what a diff is asked to compare: a file, a table of a source, or a dataset."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ebbline.common.errors import EbblineError, Unmeasurable, suggest
from ebbline.common.settings.dataset_spec import DatasetSpec, ReadOptions, Source

if TYPE_CHECKING:
    from ebbline.config.model import Config

SETTINGS = ("time", "period", "timezone", "stored_timezone", "history", "read")  # of a dataset, for both sides


@dataclass
class DiffSources:
    """All that a session needs of a config, where there may be none."""

    home: Path
    sources: dict[str, Source] = field(default_factory=dict)
    datasets: dict[str, DatasetSpec] = field(default_factory=dict)
    obstacles: dict[str, Unmeasurable] = field(default_factory=dict)
    horizon: None = None


class Operand(NamedTuple):
    name: str  # for people
    location: dict[str, object]  # the keys of a dataset that say where its rows are
    dataset: str | None  # of the config, if one is on these rows


def read_operand(text: str, config: "Config | None") -> Operand:
    source, is_table, table = text.partition(":")
    if config and is_table and source in config.sources:
        return Operand(
            table.rpartition(".")[2].strip('"`'), {"source": source, "table": table}, _dataset_on(config, source, table)
        )
    if config and text in config.datasets and not Path(text).is_file():
        if (dataset := config.datasets[text]).pushed:
            raise EbblineError(f"{text} is pushed, so it has no rows to compare")
        keys = ("source", "table", "query", "file", "delta", "iceberg", "read")
        return Operand(text, {key: value for key in keys if (value := getattr(dataset, key))}, text)
    if text.startswith("s3://"):
        return Operand(Path(text).stem, {"file": text}, None)
    path = Path(text).absolute()
    if is_table and not (path.exists() or path.drive or "/" in source):
        known = suggest(source, config.sources) if config else "There is no config; name one with --config."
        raise EbblineError(f"{text!r} is no file, and there is no source named {source!r}. {known}")
    files = (
        {config.home / spec.file: name for name, spec in config.datasets.items() if spec.file and not spec.query}
        if config
        else {}
    )
    return Operand(path.stem, {"file": str(path)}, files.get(path.resolve()))


def _dataset_on(config: "Config", source: str, table: str) -> str | None:
    """Return the dataset that is on a table."""
    from ebbline.config.discovered import spelling

    wanted = {spelling(table), ".".join(spelling(table).split(".")[-2:])}
    for name, dataset in config.datasets.items():
        found = config.expansion.drafts[name].found
        names = [*(found.spellings if found else ()), spelling(dataset.table or "")]
        if dataset.table and dataset.source == source and wanted.intersection(names):
            return name
    return None


def spec_of(location: dict[str, object], like: DatasetSpec | None, read: ReadOptions | None = None) -> DatasetSpec:
    """Return a dataset at this location, with the settings of the one that is compared."""
    settings = {key: getattr(like, key) for key in SETTINGS if like and key in like.model_fields_set}
    return DatasetSpec.model_validate(settings | location | ({"read": read} if read and read.non_defaults() else {}))
