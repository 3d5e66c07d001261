"""`entities`: the map from each record's key to its entity."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ebbline.app.cli import options
from ebbline.app.cli.terminal import print_json, progress, say
from ebbline.common import words
from ebbline.common.errors import EbblineError

if TYPE_CHECKING:
    from ebbline.app.datasets.entities import EntityMap
    from ebbline.app.datasets.labelled_pairs import Accuracy

app = typer.Typer()


@app.command()
def entities(
    check: Annotated[str, typer.Argument(metavar="DATASET.CHECK", help="A check of the type `duplicates`.")],
    output: Annotated[Path | None, typer.Option(help="Write the map, as CSV or .parquet.")] = None,
    sample: Annotated[Path | None, typer.Option(help="Write up to 100 merged pairs, with their values.")] = None,
    labels: Annotated[Path | None, typer.Option(help="Score the map on this file of labelled pairs.")] = None,
    delimiter: options.Delimiter = None,
    header_row: options.HeaderRow = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    as_json: options.AsJson = False,
    config: options.ConfigPath = None,
) -> None:
    """Find which records describe the same entity, and write the map."""
    from ebbline.checks.types.duplicates import DuplicatesMetric

    context = options.open_context(config)
    name, key = context.config.check_named(check)
    if not isinstance(metric := context.config.check(name, key).metric, DuplicatesMetric):
        raise EbblineError(f"{check} is not a check of the type `duplicates`")

    # These need the extra `entities`. A config with such a check loads only where it is installed.
    from ebbline.app.datasets import labelled_pairs
    from ebbline.app.datasets.entities import map_entities
    from ebbline.checks.entities.matching import TooCommon
    from ebbline.sources.files.cells import WORKBOOKS
    from ebbline.sources.files.exports import write_table

    written = [path for path in (output, sample) if path]
    if len({path.resolve() for path in written}) < len(written):
        raise typer.BadParameter("--output and --sample name the same file")
    for path in written:
        options.refuse_overwrite(path, labels, *options.dataset_files(context.config))
        if path.suffix.lower() in WORKBOOKS:
            raise typer.BadParameter(f"{path} would be no workbook; name a .csv or a .parquet file")
    if sample:
        labelled_pairs.refuse_to_lose_labels(sample)
    read_options = options.read_options(delimiter, None, None, header_row, sheet, encoding)
    if read_options.model_fields_set and not labels:
        raise typer.BadParameter("--delimiter, --encoding, --header-row and --sheet are for reading --labels")
    labelled = labelled_pairs.read_labels(labels, metric.key, read_options) if labels else None

    try:
        with progress("Matching"):
            entity_map = map_entities(context, name, key, metric)
    except TooCommon as error:
        raise EbblineError(f"{check}: {error} The value: {error.crowd.value[:80]!r}.") from None
    accuracy = labelled_pairs.accuracy(entity_map, labelled) if labelled else None
    if output:
        write_table(entity_map.rows, output)
    if sample:
        write_table(labelled_pairs.sample_of_merges(entity_map), sample)

    if as_json:
        print_json(entity_map.summary | (accuracy._asdict() if accuracy else {}))
        return
    _print_map(check, entity_map)
    if accuracy:
        _print_accuracy(accuracy)
    say(f"Wrote {' and '.join(map(str, written))}." if written else "To write the map, add --output FILE.")


def _print_map(check: str, entity_map: "EntityMap") -> None:
    from ebbline.checks.entities.details import UNMATCHED_COUNTS, describe_collapse

    headline = "{records:,} records describe {entities:,} entities, under rule version {rule_version}."
    say(f"{check}: {headline.format(**entity_map.summary)}", bold=True)
    if entity_map.collapse:
        say(f"{describe_collapse(entity_map.collapse)} Look at a --sample before you use this map.", tone="fail")
    for name, meaning in UNMATCHED_COUNTS.items():
        if count := entity_map.summary.get(name):
            say(f"{words.count(count, 'row')} {meaning}.")
    for sentence, crowd in entity_map.matching.notes:
        say(f"{sentence} The value: {crowd.value[:80]!r}.")


def _print_accuracy(accuracy: "Accuracy") -> None:
    precision, recall, blocking = (
        "unknown" if share is None else words.percent(share)
        for share in (accuracy.precision, accuracy.recall, accuracy.blocking_recall)
    )
    say(
        f"On {words.count(accuracy.pairs, 'labelled pair')}, of which {accuracy.matches:,} match: "
        f"precision {precision}, recall {recall}. Blocking allows a recall of {blocking}."
    )
