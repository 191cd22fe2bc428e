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
from deeptutor_mcp.study.earlier_files import adopt_earlier_files
from deeptutor_mcp.study.ledger import outbox
from deeptutor_mcp.study.ledger.database import Book, Ledger
from deeptutor_mcp.study.ledger.learners import all_learners, change_learner
from deeptutor_mcp.study.ledger.outbox import OPERATIONS, UndeliveredWrite
from deeptutor_mcp.study.ledger.waiting import content_of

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
            "failed" if each.has_failed else "waiting",
            each.reason,
        )
        for each in _undelivered()
    ]
    if rows:
        print_table(("Id", "Time", "Client", "Tool", "State", "Reason"), rows)
    else:
        remark("Every study write has reached DeepTutor.")


@commands.command()
def show(write_id: WriteId) -> None:
    """Print what a write holds, as JSON."""
    write = _find(write_id)
    with _ledger().reading() as db:
        book = Book(db, write.learner)
        parts = [content_of(book, each) for each in OPERATIONS.each(book, "write_id = :id", "ORDER BY id", id=write.id)]
    text = json.dumps({"tool": write.tool, "waiting": parts}, indent=2, ensure_ascii=False, default=str)
    # JSON leaves some characters that a terminal acts on, or cannot print.
    print("".join(char if char.isprintable() or char == "\n" else json.dumps(char)[1:-1] for char in text))


@commands.command()
def retry(write_id: Annotated[str, typer.Argument(help="An id from the list, or `all`.")]) -> None:
    """Send a write again. With `all`, the DeepTutor and users that are set now become the ones to send to."""
    writes, ledger = _undelivered() if write_id == "all" else [_find(write_id)], _ledger()
    if ledger.path.exists():
        with ledger.writing() as db:
            for write in writes:
                outbox.retry(Book(db, write.learner), write.id)
            for learner in all_learners(db) if write_id == "all" else ():
                change_learner(Book(db, learner.id), target=None, user_id=None, is_held=False)
    remark("The service delivers it within a few seconds, or when it next runs.")


@commands.command()
def discard(write_id: WriteId) -> None:
    """Give up delivering a write. What it saved stays in the study record."""
    write = _find(write_id)
    with _ledger().writing() as db:
        outbox.discard(Book(db, write.learner), write.id)
    remark(f"Discarded the {write.tool} of {write.client}.")


def _ledger() -> Ledger:
    settings = served_settings()
    adopt_earlier_files(settings)
    return Ledger(settings.state_dir)


def _undelivered() -> list[UndeliveredWrite]:
    with _ledger().reading() as db:
        writes = [write for learner in all_learners(db) for write in outbox.undelivered_writes(db, learner.id)]
    return sorted(writes, key=lambda write: write.at)


def _find(write_id: str) -> UndeliveredWrite:
    for write in _undelivered():
        if write.id == write_id:
            return write
    raise SetupError(f"No undelivered write has the id {shown(write_id)}. `{MANAGE} writes` lists them.")
