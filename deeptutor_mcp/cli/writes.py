"""The commands for study writes that have not reached DeepTutor."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated

import typer

from deeptutor_mcp.cli.output import print_table, remark
from deeptutor_mcp.cli.served import served_settings
from deeptutor_mcp.cli.times import local_time
from deeptutor_mcp.errors import SetupError, shown
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.publish.failures import content_of
from deeptutor_mcp.state.learners import Learner, learners_with_a_ledger
from deeptutor_mcp.study.ledger.changes import (
    UndeliveredWrite,
    changes_of_write,
    discard_write,
    retry_write,
    undelivered_writes,
)
from deeptutor_mcp.study.ledger.copies import COPY_STATE, copy_state
from deeptutor_mcp.study.ledger.database import LedgerFile, Transaction
from deeptutor_mcp.upgrade.state_folder import upgrade_state_folder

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
        for _, each in _undelivered()
    ]
    if rows:
        print_table(("Id", "Time", "Client", "Tool", "State", "Reason"), rows)
    else:
        remark("Every study write has reached DeepTutor.")


@commands.command()
def show(write_id: WriteId) -> None:
    """Print what a write holds, as JSON."""
    learner, write = _find(write_id)
    with _ledger_of(learner) as ledger:
        parts = [content_of(ledger, change) for change in changes_of_write(ledger, write.id)]
    text = json.dumps({"tool": write.tool, "waiting": parts}, indent=2, ensure_ascii=False, default=str)
    # JSON leaves some characters that a terminal acts on, or cannot print.
    print("".join(char if char.isprintable() or char == "\n" else json.dumps(char)[1:-1] for char in text))


@commands.command()
def retry(write_id: Annotated[str, typer.Argument(help="An id from the list, or `all`.")]) -> None:
    """Send a write again. With `all`, the DeepTutor and users that are set now become the ones to send to."""
    for learner, write in _undelivered() if write_id == "all" else [_find(write_id)]:
        with _ledger_of(learner) as ledger:
            retry_write(ledger, write.id)
    for learner in _learners() if write_id == "all" else ():
        with _ledger_of(learner) as ledger:
            COPY_STATE.save(ledger, replace(copy_state(ledger), target=None, is_held=False))
    remark("The service delivers it within a few seconds, or when it next runs.")


@commands.command()
def discard(write_id: WriteId) -> None:
    """Give up delivering a write. What it saved stays in the study record."""
    learner, write = _find(write_id)
    with _ledger_of(learner) as ledger:
        discard_write(ledger, write.id)
    remark(f"Discarded the {write.tool} of {write.client}.")


def _learners() -> list[Learner]:
    settings = served_settings()
    upgrade_state_folder(settings)
    return learners_with_a_ledger(settings.state_dir)


@contextmanager
def _ledger_of(learner: Learner) -> Iterator[Transaction]:
    with closing(LedgerFile(learner.ledger_path)) as file, file.writing() as ledger:
        yield ledger


def _undelivered() -> list[tuple[Learner, UndeliveredWrite]]:
    found = []
    for learner in _learners():
        with _ledger_of(learner) as ledger:
            found += [(learner, write) for write in undelivered_writes(ledger)]
    return sorted(found, key=lambda pair: pair[1].at)


def _find(write_id: str) -> tuple[Learner, UndeliveredWrite]:
    for learner, write in _undelivered():
        if write.id == write_id:
            return learner, write
    raise SetupError(f"No undelivered write has the id {shown(write_id)}. `{MANAGE} writes` lists them.")
