"""The commands that look at the config."""

from contextlib import suppress
from typing import Annotated

import typer

from ebbline.app.cli.options import AsJson, AsOf, ConfigPath, in_zone, open_context
from ebbline.app.cli.terminal import command, print_json, say
from ebbline.common import words
from ebbline.common.errors import EbblineError

app = typer.Typer()


@app.command()
def validate(
    sql: Annotated[bool, typer.Option("--sql", help="Print the queries of a first run.")] = False,
    json_schema: Annotated[
        bool, typer.Option("--json-schema", help="Print the config's JSON Schema, for editors.")
    ] = False,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Check the config, its connections and its columns."""
    from ebbline.app.datasets import validation
    from ebbline.config import loader, vocabulary
    from ebbline.store.connection import has_store
    from ebbline.store.context import wall_clock

    if json_schema:
        return print_json(vocabulary.json_schema())
    loaded = loader.load(config)
    if loaded.explores:
        from ebbline.service.discovering import as_discovered

        with suppress(EbblineError):  # a config can be tried before it has a store
            loaded = open_context(config).config if has_store(loaded.home) else loaded
        loaded = as_discovered(loaded, wall_clock())
    found = validation.validate(loaded, wall_clock())
    if as_json:
        print_json(found)
    else:
        for name, queries in found.queries.items() if sql else ():
            command(f"-- {name}\n" + "".join(f"{query};\n" for query in queries), indent="")
        for line in found.warnings:
            say(f"note: {line}", hanging="  ")
        for line in found.problems:
            typer.echo(f"error: {line}", err=True)
        checks = words.count(sum(len(dataset.checks) for dataset in loaded.datasets.values()), "check")
        outcome = words.count(len(found.problems), "problem") if found.problems else "the config is valid"
        say(f"{words.count(len(loaded.datasets), 'dataset')}, {checks}: {outcome}.", bold=True)
    raise typer.Exit(bool(found.problems))


@app.command()
def expand(
    dataset: str,
    reinfer: Annotated[
        bool, typer.Option("--reinfer", help="Decide its standard template anew, from today's rows.")
    ] = False,
    as_of: AsOf = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Show a dataset's whole config, and where each part came from, ready to paste."""
    from ebbline.app.onboarding.expanded import expanded_json, expanded_lines
    from ebbline.service.discovering import discover, infer_again

    context = open_context(config)
    now = in_zone(as_of, context) or context.clock()
    infer_again(context, dataset, now) if reinfer else discover(context, now, [dataset])
    context.config.dataset(dataset)
    if as_json:
        return print_json(expanded_json(context.config, dataset))
    return command("\n".join(expanded_lines(context.config, dataset)), indent="")
