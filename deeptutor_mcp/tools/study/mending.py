"""The tools that correct or delete cards, subjects and sessions."""

from typing import Annotated, Literal

from pydantic import Field

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import NotBlank, about
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.errors import invalid
from deeptutor_mcp.study.inputs import CardChange, CardName, Label, Passage, Relabelling, Tag, Tags
from deeptutor_mcp.study.service.call import StudyService
from deeptutor_mcp.study.service.cards import edit_cards, reverse_cards
from deeptutor_mcp.study.service.forgetting import delete_subject, forget_everywhere
from deeptutor_mcp.study.service.subjects import change_subject, merge_subject
from deeptutor_mcp.tools.study.params import SessionId, SubjectName
from deeptutor_mcp.tools.support.edits import Clear, required_changes

MOST_CARDS = 200

mending_tools = Toolset("study", is_verbatim=True, works_offline=True)


@mending_tools.write("Edit cards or mistakes", destructive=True)
async def edit_card(
    call: Call,
    card: CardName | None = None,
    cards: Annotated[list[Label], Field(max_length=MOST_CARDS), about("Ids")] | None = None,
    tag: Annotated[Tag, about("Selects all cards with this tag")] | None = None,
    front: Annotated[Passage, about("Or a mistake's question")] | None = None,
    back: Passage | None = None,
    example: Annotated[Passage, about("Or a mistake's explanation")] | None = None,
    tags: Annotated[Tags, about("Replaces one card's tags, but adds to those of many")] | None = None,
    remove_tags: Tags | None = None,
    misconception: Label | None = None,
    suspended: bool | None = None,
    ask_tutor: bool | None = None,
    move_to: Annotated[SubjectName, about("A subject")] | None = None,
    reverse: Annotated[bool, about("Add reverse cards; with only subject, for all its cards")] = False,
    delete: bool = False,
    restore: Annotated[bool, about("Undo a deletion")] = False,
    clear: Clear[Literal["example", "tags", "misconception"]] = None,
    subject: SubjectName | None = None,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Correct, tag, suspend, move or delete cards or mistakes. Select one with card (its id or exact front), or many
    with cards or tag. Their reviews are kept, and the reply's replaced has the old text."""
    selectors = sum(map(bool, (card, cards, tag)))
    is_for_a_whole_subject = reverse and subject and not selectors
    if selectors != 1 and not is_for_a_whole_subject:
        or_subject = ", or send only subject for all of its cards" if reverse else ""
        raise invalid(
            "card", f"Nothing was changed. Send exactly one of the arguments card, cards and tag{or_subject}."
        )
    text_fields = {"front": front, "back": back, "example": example, "misconception": misconception}
    other_fields = {
        "tags": tags or None,
        "remove_tags": remove_tags or None,
        "suspended": suspended,
        "ask_tutor": ask_tutor,
        "move_to": move_to,
    }
    actions = {"delete": delete or None, "restore": restore or None, "reverse": reverse or None}
    changes = required_changes(clear, **text_fields, **other_fields, **actions)
    action = next((name for name in actions if name in changes), None)
    if action and (clear or sum(map(bool, changes.values())) > 1):
        raise invalid(action, f"Nothing was changed. Send {action} alone, and other changes in another call.")
    service = await StudyService.open(call, subject, session_id)
    if reverse:
        return await service.save(lambda context: reverse_cards(context, card, cards, tag))
    field = next((name for name in text_fields if name in changes), None)
    if field and not card:
        raise invalid(field, f"Nothing was changed. {field} can be changed on one card at a time.")
    change = CardChange(delete=True) if delete else CardChange(**changes)
    return await service.save(lambda context: edit_cards(context, change, card, cards, tag))


@mending_tools.write("Edit a subject", destructive=True)
async def edit_subject(
    call: Call,
    subject: Annotated[SubjectName, NotBlank],
    name: SubjectName | None = None,
    aliases: Annotated[list[Annotated[SubjectName, NotBlank]], Field(max_length=10)] | None = None,
    merge_into: SubjectName | None = None,
    rename_misconception: Relabelling | None = None,
    archived: bool | None = None,
    delete: Annotated[bool, about("Erase an archived subject for good")] = False,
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
    service = await StudyService.open(call)
    if delete:
        return await delete_subject(service, subject)
    if merge_into:
        return await merge_subject(service, subject, merge_into)
    return await change_subject(service, subject, changes)


@mending_tools.write("Forget a study session", destructive=True)
async def forget_session(
    call: Call,
    session_id: Annotated[SessionId, about("From get_progress; or an import_id")],
    subject: SubjectName | None = None,
) -> JsonObject:
    """Delete a session's debrief, transcript, mistakes and new cards for good, or undo an import. Cards and mistakes
    that have been reviewed are kept."""
    return await forget_everywhere(await StudyService.open(call, subject), session_id)
