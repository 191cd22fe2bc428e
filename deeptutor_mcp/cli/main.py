"""Finds the command that was typed, and runs it."""

import sys
from importlib import import_module
from typing import Annotated

import typer

from deeptutor_mcp import __version__
from deeptutor_mcp.cli.installation import WANTS_DEMO
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.processes import configure_logging

# A command loads only its own module, so that it starts quickly and `serve` keeps no other in memory.
_COMMANDS_BY_MODULE = {
    "serve": ("serve", "app"),
    "setup": ("setup",),
    "connect": ("connect",),
    "doctor": ("doctor",),
    "model": ("model",),
    "backups": ("backup", "restore"),
    "clients": ("add", "set", "rotate", "revoke", "progress-link", "review-link", "import-keys"),
    "reports": ("list", "log"),
    "study": ("export", "import-study", "writes"),
    "learners": ("learner", "account"),
}


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(__version__)
        raise typer.Exit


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
    app = typer.Typer(
        callback=_options,
        help="Run deeptutor-mcp and decide who may use it. Settings come from the environment and ./.env.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    typed = next((word for word in sys.argv[1:] if word != "--demo"), None)
    modules = [module for module, commands in _COMMANDS_BY_MODULE.items() if typed in commands]
    for module in modules or _COMMANDS_BY_MODULE:
        app.add_typer(import_module(f"deeptutor_mcp.cli.{module}").commands)
    try:
        app()
    except SetupError as error:
        sys.exit(str(error))
