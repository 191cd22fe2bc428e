"""Gathers the commands."""

import sys
from typing import Annotated

import typer

from deeptutor_mcp import __version__
from deeptutor_mcp.cli import (
    accounts,
    backups,
    clients,
    connect,
    doctor,
    export,
    learners,
    model,
    reports,
    serve,
    setup,
    writes,
)
from deeptutor_mcp.cli.served import WANTS_DEMO
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.processes import configure_logging

app = typer.Typer(
    help="Run deeptutor-mcp and decide who may use it. Settings come from the environment and ./.env.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (serve, setup, connect, doctor, model, backups, export, clients, reports):
    app.add_typer(module.commands)
app.add_typer(learners.commands, name="learner")
app.add_typer(accounts.commands, name="account")
app.add_typer(writes.commands, name="writes")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
    demo: Annotated[bool, typer.Option("--demo", help="Work on the demo's keys and data, not on your own.")] = False,
) -> None:
    if demo and context.invoked_subcommand in ("serve", "setup", "backup", "restore"):
        raise SetupError(f"--demo cannot stand before {context.invoked_subcommand}. `serve --demo` runs the demo.")
    WANTS_DEMO.set(demo)


def main() -> None:
    configure_logging()
    try:
        app()
    except SetupError as error:
        sys.exit(str(error))
