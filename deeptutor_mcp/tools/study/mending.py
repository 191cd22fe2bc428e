"""Putting right what was saved wrongly."""

import asyncio
from typing import Annotated, Any, Literal

from pydantic import Field

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import NotBlank, about
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.memory.evidence import facts_citing
from deeptutor_mcp.search.sources.questions import note_reworded
from deeptutor_mcp.state.search_index import erase_everywhere
from deeptutor_mcp.study.inputs import (
    CardName,
    Label,
    Passage,
    Relabelling,
    Tags,
)
from deeptutor_mcp.study.mistakes.editing import rename_misconception as rename_label
from deeptutor_mcp.study.sessions import editing_entries, editing_subjects
from deeptutor_mcp.study.sessions.current_subject import (
    home_of,
    load_index,
    note_written,
    studies_with,
    study_at,
    writing,
)
from deeptutor_mcp.study.sessions.forgetting import Forgotten, forget
from deeptutor_mcp.study.sessions.placing import Place, nowhere, place_write
from deeptutor_mcp.study.store.checks import forget_checks
from deeptutor_mcp.study.store.receipts import is_import_id, later_imports, stop_import
from deeptutor_mcp.tools.study.params import SessionId, Subject
from deeptutor_mcp.tools.support.edits import Clear, required_changes

# Of an import's thousands.
MAX_LISTED = 20

mending_tools = Toolset("study", is_verbatim=True)


@mending_tools.write("Edit a card or mistake", destructive=True, on_arrival=place_write)
async def edit_card(
    call: Call,
    card: CardName,
    front: Annotated[Passage, about("Or a mistake's question")] | None = None,
    back: Passage | None = None,
    example: Annotated[Passage, about("Or a mistake's explanation")] | None = None,
    tags: Tags | None = None,
    misconception: Label | None = None,
    suspended: bool | None = None,
    move_to: Annotated[Subject, about("A subject")] | None = None,
    delete: bool = False,
    clear: Clear[Literal["example", "tags", "misconception"]] = None,
    subject: Subject | None = None,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Correct, tag, suspend, move or delete a card or a mistake. Its reviews stay with it."""
    fields = {"front": front, "back": back, "example": example, "tags": tags or None, "misconception": misconception}
    changes = required_changes(clear, **fields, suspended=suspended, move_to=move_to, delete=delete or None)
    if delete and any(value for name, value in changes.items() if name != "delete"):
        raise invalid("delete", "Nothing was changed. Send delete alone, or the changes without it.")
    async with writing(call, subject, session_id) as study:
        target = await editing_subjects.destination(call, move_to, "move_to") if move_to else None
        entry = await editing_entries.entry_to_edit(
            call, study, card, changes, target, is_subject_named=subject is not None
        )
        if entry is None:
            return {"subject": study.subject.name, "deleted": True}
        home = await home_of(call, study, entry)
        done = await (
            editing_entries.delete_entry(home, entry)
            if delete
            else editing_entries.edit_entry(home, entry, changes, target)
        )
    await note_reworded(call, entry.id)
    return done


@mending_tools.write("Edit a subject", destructive=True, on_arrival=nowhere)
async def edit_subject(
    call: Call,
    subject: Annotated[Subject, NotBlank],
    name: Subject | None = None,
    aliases: Annotated[list[Annotated[Subject, NotBlank]], Field(max_length=10)] | None = None,
    merge_into: Subject | None = None,
    rename_misconception: Relabelling | None = None,
    clear: Clear[Literal["aliases"]] = None,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Rename a subject, set its aliases, or merge it into another, as for sessions saved under General. Renaming a
    misconception to an existing label merges the two."""
    changes = required_changes(
        clear, name=name, aliases=aliases or None, merge_into=merge_into, rename_misconception=rename_misconception
    )
    if merge_into and len(changes) > 1:
        raise invalid("merge_into", "Nothing was changed. Merge first, and then edit the subject that is left.")
    if merge_into:
        return await editing_subjects.merge_subject(call, subject, merge_into)
    index = await load_index(call)
    study = await study_at(call, index, Place(subject))
    await editing_subjects.require_stored(study, index)
    editing_subjects.refuse_taken_names(study, index, name, aliases)
    receipt = {}
    if labels := rename_misconception:
        receipt["misconception"] = await rename_label(study, labels.old, labels.new, is_retry=call.is_late)
    if name or "aliases" in changes:
        await editing_subjects.rename_subject(study, name, changes.get("aliases"))
    await note_written(call, study)
    return {"subject": study.subject.name, "aliases": list(study.subject.all_names[1:])} | receipt


@mending_tools.write("Forget a study session", destructive=True, on_arrival=nowhere)
async def forget_session(
    call: Call, session_id: Annotated[SessionId, about("From get_progress")], subject: Subject | None = None
) -> JsonObject:
    """Delete a session's debrief, transcript, mistakes and new cards for good, or undo an import. What was used since
    is kept."""
    done = Forgotten()
    is_import = is_import_id(session_id)
    was_an_import = is_import and await stop_import(call, session_id)
    heirs = await later_imports(call) if is_import else {}
    # An import's id is enough, and its cards may have moved.
    for study in await studies_with(call, None if is_import else subject, session_id):
        await forget(study, session_id, done, heirs)
    for kind, titles in done.indexed.items():
        await asyncio.to_thread(erase_everywhere, call.backend.settings.state_dir, kind, titles)
    checks = await forget_checks(call, session_id)
    done.removed += [{"kind": "check", "id": each, "text": "Its questions and answers"} for each in checks]
    if not (done.removed or done.kept or was_an_import or call.is_late):
        raise ToolError(Code.NOT_FOUND, f"Nothing is stored for the session {shown(session_id)}.")
    result: dict[str, Any] = {"removed": done.removed, "kept": done.kept, "memory_facts": []}
    if is_import:
        result |= {"removed": done.removed[:MAX_LISTED], "cards_removed": len(done.removed)}
        result |= {"kept": done.kept[:MAX_LISTED], "cards_kept": len(done.kept)}
    notice = "Reviews of cards stay, because DeepTutor cannot undo them."
    if checks:
        notice += " So do the attempts that its grader recorded."
    if call.may_use("get_deeptutor_memory_doc"):
        result["memory_facts"] = await facts_citing(call.api, done.citations)
        if result["memory_facts"]:
            notice += " The learner can delete memory facts on DeepTutor's Memory page."
    else:
        notice += " This connection may not read DeepTutor's memory, where facts from the session may remain."
    return result | {"notice": notice}
