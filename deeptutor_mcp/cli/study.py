"""Commands on the learners' study records: export, import-study and writes.

A ledger is one learner's study record on this machine. Each write to it is later delivered to DeepTutor as a copy.
"""

import json
import os
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from deeptutor_mcp.auth.directory import Directory
from deeptutor_mcp.caller import OWNER, Caller, owner_caller
from deeptutor_mcp.catalog.runner import Runner
from deeptutor_mcp.cli.acting_as import LONGEST_SECONDS, learner_named, with_all_rights, with_runner
from deeptutor_mcp.cli.installation import connected_settings, served_settings
from deeptutor_mcp.cli.terminal import local_time, print_table, printable, remark
from deeptutor_mcp.errors import SetupError, ToolError, shown
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.publish.destination import Destination
from deeptutor_mcp.runtime import learners_on_disk
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.study.service.exports import export_subject
from deeptutor_mcp.study.service.upkeep import StoredLedger, UndeliveredWrite, stored_ledgers
from deeptutor_mcp.upgrade.copy_import import import_copy
from deeptutor_mcp.upgrade.state_folder import upgrade_state_folder

commands = typer.Typer()
writes = typer.Typer(help="List the study writes that are saved here and that DeepTutor has no copy of yet.")
commands.add_typer(writes, name="writes")

WriteId = Annotated[str, typer.Argument(help="An id from the list.")]

EXPORT_FORMATS: dict[str, Literal["apkg", "csv"]] = {".apkg": "apkg", ".csv": "csv"}


@commands.command()
def export(
    file: Annotated[Path, typer.Argument(help="A new file, ending in .apkg or .csv.")],
    subject: Annotated[str | None, typer.Option(help="The subject. By default, the one that was studied last.")] = None,
    client: Annotated[str, typer.Option(help="Export that client's account and workspace.")] = OWNER,
    learner: Annotated[
        str | None, typer.Option(help="Export that learner's cards, even after `learner remove`.")
    ] = None,
) -> None:
    """Write a subject's cards and mistakes as an Anki deck or a spreadsheet."""
    file_format = EXPORT_FORMATS.get(file.suffix.lower())
    if file_format is None:
        raise SetupError(f"{file} must end in .apkg or .csv.")
    settings = connected_settings()
    caller = _exporting_caller(settings, client, learner)
    work = partial(export_subject, name=subject, subject_id=None, format=file_format)
    exported = with_runner(settings, lambda runner: runner.run_for(caller, "export_cards", work, LONGEST_SECONDS))
    try:
        with open(file, "xb", opener=partial(os.open, mode=0o600)) as written:
            written.write(exported.content)
    except OSError as error:
        raise SetupError(f"Cannot write {file}: {error.strerror}.") from None
    remark(f"Wrote the cards and mistakes of {shown(exported.subject_name)} to {file}.")
    if exported.other_subject_names:
        others = ", ".join(map(shown, exported.other_subject_names))
        remark(f"These subjects are not in it: {others}. Export each with --subject.")


def _exporting_caller(settings: Settings, client: str, learner: str | None) -> Caller:
    if learner is not None:
        if client != OWNER:
            raise SetupError("Give --client or --learner, not both.")
        return learner_named(settings, learner).caller
    found = Directory(settings).client(client)
    if found is None and client != OWNER:
        raise SetupError(
            f"There is no client {shown(client)}. `{MANAGE} list` shows them. For a removed learner, give --learner."
        )
    return with_all_rights(found.as_caller(settings) if found else owner_caller(settings))


@commands.command()
def import_study() -> None:
    """Add the cards, mistakes and sessions that DeepTutor holds and the study records here lack. Nothing is removed."""
    settings = connected_settings()
    failed = []

    async def import_all(runner: Runner) -> None:
        ledgers = stored_ledgers(settings)
        if not ledgers:
            remark("There is no study record yet. A learner's first call imports what DeepTutor holds.")
        for learner, caller in learners_on_disk(settings):
            whose = ledgers[learner].whose
            try:
                destination = Destination(runner.call_for(caller).runtime, learner, caller)
                with closing(destination.ledger):
                    await destination.confirm_account()
                    comparison = await ledgers[learner].compare_with_copy(destination.api)
                    await import_copy(destination, is_asked_for=True)
            except (ToolError, SetupError) as error:
                failed.append(whose)
                remark(f"{whose}: {printable(str(error))}")
            else:
                added = f"added {comparison.unknown_entries} card(s) or mistake(s)" if comparison else "imported"
                print(f"{whose}: {added}.", flush=True)

    with_runner(settings, import_all)
    remark("Missing sessions and goals are added too. Edits to a card that is here already are not.")
    if failed:
        raise SetupError(f"The import did not finish for {', '.join(failed)}. Run it again: nothing is added twice.")


@writes.callback(invoke_without_command=True)
def list_writes(context: typer.Context) -> None:
    if context.invoked_subcommand:
        return
    settings = served_settings()
    rows = []
    for ledger, write in _undelivered(settings):
        time = local_time(datetime.fromtimestamp(write.at, UTC), settings.timezone)
        state = "failed" if write.has_failed else "waiting"
        rows.append((write.id, time, ledger.whose, write.client, write.tool, state, write.reason))
    if rows:
        print_table(("Id", "Time", "Learner", "Client", "Tool", "State", "Reason"), rows)
    else:
        remark("DeepTutor has its copy of everything that was saved here.")


@writes.command()
def show(write_id: WriteId) -> None:
    """Print the part of a write that DeepTutor lacks, as JSON."""
    ledger, write = _find(write_id)
    content = {"tool": write.tool, "waiting": ledger.content_of_write(write.id)}
    text = json.dumps(content, indent=2, ensure_ascii=False, default=str)
    # JSON leaves some characters that a terminal acts on, or cannot print.
    print("".join(char if char.isprintable() or char == "\n" else json.dumps(char)[1:-1] for char in text))


@writes.command()
def retry(write_id: Annotated[str, typer.Argument(help="An id from the list, or `all`.")]) -> None:
    """Try a failed write again.

    `all` also accepts the DeepTutor that the settings name now as the one to send to. It never lets in a learner
    whose user was replaced: that takes `account add NAME --returning`.
    """
    if write_id == "all":
        for ledger in _ledgers(served_settings()):
            ledger.retry_all()
    else:
        ledger, write = _find(write_id)
        ledger.retry(write.id)
    remark("The service delivers it within a few seconds, or when it next runs.")


@writes.command()
def discard(write_id: WriteId) -> None:
    """Stop trying to give DeepTutor a copy of a write. What the write saved or deleted here stays so."""
    ledger, write = _find(write_id)
    ledger.discard(write.id)
    remark(f"Discarded the {write.tool} of {write.client}.")


def _ledgers(settings: Settings) -> list[StoredLedger]:
    upgrade_state_folder(settings)
    return list(stored_ledgers(settings).values())


def _undelivered(settings: Settings) -> list[tuple[StoredLedger, UndeliveredWrite]]:
    found = [(ledger, write) for ledger in _ledgers(settings) for write in ledger.status().writes]
    return sorted(found, key=lambda pair: pair[1].at)


def _find(write_id: str) -> tuple[StoredLedger, UndeliveredWrite]:
    for ledger, write in _undelivered(served_settings()):
        if write.id == write_id:
            return ledger, write
    raise SetupError(f"No undelivered write has the id {shown(write_id)}. `{MANAGE} writes` lists them.")
