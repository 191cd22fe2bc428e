"""The commands for study writes that have not reached DeepTutor."""

import json
from datetime import UTC, datetime
from typing import Annotated

import typer

from deeptutor_mcp.cli.output import print_table, remark
from deeptutor_mcp.cli.served import served_settings
from deeptutor_mcp.cli.times import local_time
from deeptutor_mcp.errors import SetupError, shown
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.state.journal import Journal, State, Write

commands = typer.Typer(help="List, show, retry or discard study writes that have not reached DeepTutor.")

WriteId = Annotated[str, typer.Argument(help="An id from the list.")]


@commands.callback(invoke_without_command=True)
def list_writes(context: typer.Context) -> None:
    if context.invoked_subcommand:
        return
    settings = served_settings()
    rows = [
        (
            each.id,
            local_time(datetime.fromtimestamp(each.at, UTC), settings.timezone),
            each.client,
            each.tool,
            each.state,
            each.reason,
        )
        for each in _undelivered(Journal(settings.state_dir))
    ]
    if rows:
        print_table(("Id", "Time", "Client", "Tool", "State", "Reason"), rows)
    else:
        remark("Every study write has reached DeepTutor.")


@commands.command()
def show(write_id: WriteId) -> None:
    """Print what a write holds, as JSON."""
    journal, write = _find(write_id)
    payload = journal.payload_of(write.id) or {}
    # An import's cards are no arguments.
    arguments = payload.get("arguments") or payload.get("context")
    text = json.dumps({"tool": write.tool, "arguments": arguments}, indent=2, ensure_ascii=False)
    # JSON leaves some characters that a terminal acts on, or cannot print.
    print("".join(char if char.isprintable() or char == "\n" else json.dumps(char)[1:-1] for char in text))


@commands.command()
def retry(write_id: Annotated[str, typer.Argument(help="An id from the list, or `all`.")]) -> None:
    """Queue a write again, for the DeepTutor that is set now. A goal or a result then counts as the latest."""
    journal = _journal()
    for write in _undelivered(journal) if write_id == "all" else [_find(write_id)[1]]:
        journal.retry(write.id)
    remark("The service delivers it within a few seconds, or when it next runs.")


@commands.command()
def discard(write_id: WriteId) -> None:
    """Delete a write for good, without delivering it."""
    journal, write = _find(write_id)
    journal.remove(write.id)
    remark(f"Discarded the {write.tool} of {write.client}.")


def _journal() -> Journal:
    return Journal(served_settings().state_dir)


def _undelivered(journal: Journal) -> list[Write]:
    return [each for each in journal.writes() if each.state != State.DELIVERED]


def _find(write_id: str) -> tuple[Journal, Write]:
    journal = _journal()
    for write in _undelivered(journal):
        if write.id == write_id:
            return journal, write
    raise SetupError(f"No undelivered write has the id {shown(write_id)}. `{MANAGE} writes` lists them.")
