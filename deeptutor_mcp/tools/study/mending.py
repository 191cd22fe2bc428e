"""Putting right what was saved wrongly."""

from typing import Annotated, Literal

from pydantic import Field

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import NotBlank, about
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.errors import invalid
from deeptutor_mcp.search.sources.questions import note_reworded
from deeptutor_mcp.study.actions.forget_session import delete_subject, forget_everywhere
from deeptutor_mcp.study.cards import editing
from deeptutor_mcp.study.context import Study
from deeptutor_mcp.study.inputs import (
    CardName,
    Label,
    Passage,
    Relabelling,
    Tags,
)
from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.mistakes import saving
from deeptutor_mcp.study.study_call import Reply, StudyCall, keep_subject
from deeptutor_mcp.study.subjects.archiving import ARCHIVED, set_archived
from deeptutor_mcp.study.subjects.choose_subject import destination
from deeptutor_mcp.study.subjects.editing import merge_subjects, rename_subject, stored_subject
from deeptutor_mcp.tools.study.params import SessionId, Subject
from deeptutor_mcp.tools.support.edits import Clear, required_changes

mending_tools = Toolset("study", is_verbatim=True, works_offline=True)


@mending_tools.write("Edit a card or mistake", destructive=True)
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

    def edit(study: Study) -> Reply:
        if delete:
            return editing.delete_card(study, card, is_subject_named=subject is not None)
        target = study.on(destination(study.book, move_to, "move_to")) if move_to else None
        receipt = editing.edit_card(study, card, changes, target, is_subject_named=subject is not None)
        if target and not target.subject.is_stored:
            keep_subject(target)
        return receipt

    receipt = await (await StudyCall.open(call, subject, session_id)).save(edit)
    await note_reworded(call, receipt["id"])
    return receipt


@mending_tools.write("Edit a subject", destructive=True)
async def edit_subject(
    call: Call,
    subject: Annotated[Subject, NotBlank],
    name: Subject | None = None,
    aliases: Annotated[list[Annotated[Subject, NotBlank]], Field(max_length=10)] | None = None,
    merge_into: Subject | None = None,
    rename_misconception: Relabelling | None = None,
    archived: bool | None = None,
    delete: Annotated[bool, about("An archived one, for good")] = False,
    clear: Clear[Literal["aliases"]] = None,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Rename, archive or delete a subject, or merge it into another. Renaming a misconception to an existing label
    merges the two."""
    changes = required_changes(
        clear,
        name=name,
        aliases=aliases or None,
        merge_into=merge_into,
        rename_misconception=rename_misconception,
        archived=archived,
        delete=delete or None,
    )
    if delete and len(changes) > 1:
        raise invalid("delete", "Nothing was changed. Send delete alone, once the subject is archived.")
    if merge_into and len(changes) > 1:
        raise invalid("merge_into", "Nothing was changed. Merge first, and then edit the subject that is left.")

    def edit(book: Book) -> Reply:
        study = opened.study(book, stored_subject(book, subject))
        receipt: Reply = {}
        if labels := rename_misconception:
            receipt["misconception"] = saving.rename_misconception(study, labels.old, labels.new)
        if name or "aliases" in changes:
            rename_subject(study, name, changes.get("aliases"))
        if archived is not None:
            set_archived(study, is_archived=archived)
            receipt |= {"archived": archived} | ({"notice": ARCHIVED} if archived else {})
        keep_subject(study)
        return {"subject": study.subject.name, "aliases": list(study.subject.aliases)} | receipt

    def merge(book: Book) -> Reply:
        source = opened.study(book, stored_subject(book, subject))
        target = source.on(destination(book, str(merge_into), "merge_into"))
        if target is source:
            return {"subject": source.subject.name, "notice": "The two are one subject already."}
        keep_subject(target)
        return merge_subjects(source, target)

    opened = await StudyCall.open(call)
    if delete:
        return await delete_subject(opened, subject)
    return await opened.commit(merge if merge_into else edit)


@mending_tools.write("Forget a study session", destructive=True)
async def forget_session(
    call: Call, session_id: Annotated[SessionId, about("From get_progress")], subject: Subject | None = None
) -> JsonObject:
    """Delete a session's debrief, transcript, mistakes and new cards for good, or undo an import. What was used since
    is kept."""
    return await forget_everywhere(await StudyCall.open(call, subject), session_id)
