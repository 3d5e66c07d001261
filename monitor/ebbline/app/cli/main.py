"""The `ebbline` command: its subcommands, and its exit codes."""

import gc
import os
import sys
import traceback
from typing import Annotated

import typer

from ebbline.app.cli import (
    asking,
    backtest,
    diff,
    entities,
    explain,
    gates,
    incidents,
    origins,
    reports,
    results,
    service,
    start,
)
from ebbline.app.cli.options import ConfigPath
from ebbline.common.errors import EbblineError
from ebbline.common.secrets import scrub

COLLECT_AFTER = (200_000, 20, 20)
FAILED, BAD_USAGE = 1, 64
PANELS = {
    "Start": (start, backtest),
    "Judge": (results, asking, gates, diff, entities),
    "Respond": (incidents, explain, origins, reports),
    "Operate": (service,),
}


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"ebbline {version('ebbline')}")
        raise typer.Exit


def common(
    config: ConfigPath = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Tells a data team when its data is wrong, and otherwise keeps quiet.

    Exit codes: 0 publish, 2 hold, 1 failed or refused, 64 bad usage.
    """
    if config:
        os.environ["EBBLINE_CONFIG"] = str(config)


def build_app(command: str | None = None) -> typer.Typer:
    """Return all commands, or only the module that has this one. Typer prepares every option that it is given."""
    modules = {module: panel for panel, modules in PANELS.items() for module in modules}
    wanted = [module for module in modules if command in _command_names(module.app)]
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, no_args_is_help=True)
    app.callback()(common)
    for module in wanted or modules:
        for entry in module.app.registered_commands + module.app.registered_groups:
            entry.rich_help_panel = modules[module]
        app.add_typer(module.app)
    return app


def _command_names(app: typer.Typer) -> list[str]:
    return [entry.callback.__name__ for entry in app.registered_commands if entry.callback]


def invoke(arguments: list[str]) -> int:
    """Run a command and return its exit code. An error is printed with its secrets masked."""
    app = build_app(arguments[0] if arguments else None)
    try:
        return int(app(arguments, "ebbline", standalone_mode=False) or 0)
    except typer.TyperException as error:  # left alone it would exit 2, which here means hold
        error.show()  # type: ignore[attr-defined]
        return BAD_USAGE
    except EbblineError as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except Exception:
        message = f"a fault in Ebbline itself.\n{traceback.format_exc()}"
    typer.echo(f"error: {scrub(message)}", err=True)
    return FAILED


def main() -> None:
    # Imports make many objects and no garbage, and looking for it took a fifth of a short command's time.
    gc.set_threshold(*COLLECT_AFTER)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # or it reads every installed package's entry points
    code = invoke(sys.argv[1:])
    gc.freeze()
    sys.exit(code)
