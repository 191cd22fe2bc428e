"""Puts right one card or mistake that was saved wrongly. Every step can be repeated."""

from dataclasses import replace
from typing import Any

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.errors import Code, ToolError, invalid
from deeptutor_mcp.study.cards.editing import move_cards, refuse_a_twin
from deeptutor_mcp.study.cards.lookup import CardFinder, card_view
from deeptutor_mcp.study.mistakes.editing import file_all, move_mistakes, relabel
from deeptutor_mcp.study.mistakes.labels import Labels
from deeptutor_mcp.study.store import bank
from deeptutor_mcp.study.store.entries import Card, Mistake, StudyEntry
from deeptutor_mcp.study.store.subject import Study
from deeptutor_mcp.text.cloze import cloze_cards, has_cloze
from deeptutor_mcp.text.likeness import distinct
from deeptutor_mcp.text.spacing import trimmed


async def entry_to_edit(
    call: Call, study: Study, name: str, changes: dict[str, Any], target: Study | None, *, is_subject_named: bool
) -> StudyEntry | None:
    """None if an earlier attempt at this write has deleted it. One may also have reworded or moved it."""
    try:
        entry = await CardFinder(study, is_subject_named=is_subject_named).find(name)
    except ToolError as error:
        if error.code is not Code.NOT_FOUND or not call.is_late:
            raise
        if changes.get("delete"):
            return None
        entry = await CardFinder(target or study).find(f"front:{changes['front']}" if "front" in changes else name)
    if not isinstance(entry, StudyEntry):
        raise invalid("card", "That is one of DeepTutor's own questions. The learner can change it in DeepTutor.")
    return entry


async def edit_entry(study: Study, entry: StudyEntry, changes: dict[str, Any], target: Study | None) -> dict[str, Any]:
    """`study` is the entry's own subject. In `changes`, an empty value clears a field."""
    marks = replace(
        entry.marks,
        tags=distinct(changes.get("tags", entry.marks.tags)),
        is_suspended=changes.get("suspended", entry.marks.is_suspended),
    )
    front, back = _sides(entry, changes)
    entry = replace(entry, question=front, correct_answer=back, marks=marks)
    if target and target.subject.id == study.subject.id:
        target = None
    if isinstance(entry, Card):
        saved: StudyEntry = await _edit_card(study, entry, changes, target)
    else:
        assert isinstance(entry, Mistake)
        saved = await _edit_mistake(study, entry, changes, target)
    receipt = {"subject": (target or study).subject.name} | card_view(saved, with_answer=True)
    if isinstance(saved, Mistake):
        receipt["misconception"] = saved.notes.misconception or None
    return receipt | {"suspended": saved.marks.is_suspended}


async def delete_entry(study: Study, entry: StudyEntry) -> dict[str, Any]:
    if isinstance(entry, Mistake):
        await Labels(study).unfile([entry])
    await bank.delete_entry(study, entry)
    return {"subject": study.subject.name, "id": str(entry.id), "front": entry.question, "deleted": True}


def _sides(entry: StudyEntry, changes: dict[str, Any]) -> tuple[str, str]:
    front = changes.get("front")
    if front and isinstance(entry, Card) and has_cloze(front):
        try:
            (sides,) = cloze_cards(front)
        except ValueError:
            raise invalid(
                "front", "One card has one cloze number, closed with }}. Add others with log_cards."
            ) from None
        return sides
    return trimmed(front) if front else entry.question, changes.get("back", entry.correct_answer)


async def _edit_card(study: Study, card: Card, changes: dict[str, Any], target: Study | None) -> Card:
    if changes.get("misconception"):
        raise invalid("misconception", "Nothing was changed: that is a card, and only a mistake has a misconception.")
    card = replace(card, example=trimmed(changes.get("example", card.example)))
    if target or {"front", "back"} & changes.keys():
        await refuse_a_twin(target or study, card)
    return (await move_cards(study, [card], target))[0] if target else await bank.save_card(study, card)


async def _edit_mistake(study: Study, mistake: Mistake, changes: dict[str, Any], target: Study | None) -> Mistake:
    notes = replace(mistake.notes, explanation=trimmed(changes.get("example", mistake.notes.explanation)))
    mistake = replace(mistake, notes=notes)
    if "misconception" in changes:
        (mistake,) = await relabel(study, [mistake], changes["misconception"])
        await file_all(study, [mistake])
    return (await move_mistakes([mistake], target))[0] if target else await bank.save_mistake(study, mistake)
