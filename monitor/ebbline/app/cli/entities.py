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
    from ebbline.app.datasets.entity_review import Accuracy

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
    from ebbline.checks.types.duplicates import RepeatedEntities

    context = options.open_context(config)
    name, key = context.config.check_named(check)
    if not isinstance(metric := context.config.check(name, key).metric, RepeatedEntities):
        raise EbblineError(f"{check} is not a check of the type `duplicates`")

    # These need the extra, which the config has now vouched for.
    from ebbline.app.datasets import entity_review as review
    from ebbline.app.datasets.entities import map_entities
    from ebbline.checks.entities.matching import TooCommon
    from ebbline.sources.files.cells import WORKBOOKS
    from ebbline.sources.files.exports import write_table

    written = [path for path in (output, sample) if path]
    if len({path.resolve() for path in written}) < len(written):
        raise typer.BadParameter("--output and --sample name the same file")
    for path in written:
        options.refuse_overwrite(path, *options.files_of(context), *filter(None, [labels]))
        if path.suffix.lower() in WORKBOOKS:
            raise typer.BadParameter(f"{path} would be no workbook; name a .csv or a .parquet file")
    if sample:
        review.refuse_to_lose_labels(sample)
    how = options.read_options(delimiter, None, None, header_row, sheet, encoding)
    if how.model_fields_set and not labels:
        raise typer.BadParameter("--delimiter, --encoding, --header-row and --sheet are for reading --labels")
    labelled = review.read_labels(labels, metric.key, how) if labels else None
    try:
        with progress("Matching"):
            found = map_entities(context, name, key, metric)
    except TooCommon as error:
        raise EbblineError(f"{check}: {error} The value: {error.crowd.value[:80]!r}.") from None
    accuracy = review.accuracy(found, labelled) if labelled else None
    if output:
        write_table(found.rows, output)
    if sample:
        write_table(review.sample_of_merges(found), sample)
    if as_json:
        return print_json(found.summary | (accuracy._asdict() if accuracy else {}))
    _print_map(check, found)
    if accuracy:
        _print_accuracy(accuracy)
    say(f"Wrote {' and '.join(map(str, written))}." if written else "To write the map, add --output FILE.")
    return None


def _print_map(check: str, found: "EntityMap") -> None:
    from ebbline.checks.entities.details import APART
    from ebbline.checks.rules.entities import describe_collapse

    said = "{records:,} records describe {entities:,} entities, under rule version {rule_version}."
    say(f"{check}: {said.format(**found.summary)}", bold=True)
    if found.collapse:
        say(f"{describe_collapse(found.collapse)} Look at a --sample before you use this map.", tone="fail")
    for name, meaning in APART.items():
        if count := found.summary.get(name):
            say(f"{words.count(count, 'row')} {meaning}.")
    for sentence, crowd in found.matching.notes:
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
