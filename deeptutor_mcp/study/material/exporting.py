"""A subject's cards and mistakes as a file."""

import asyncio
from typing import Literal

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.decks.cards import DeckCard
from deeptutor_mcp.errors import Code, ToolError, shown
from deeptutor_mcp.study.sessions.current_subject import load_index, study_at
from deeptutor_mcp.study.sessions.placing import Place
from deeptutor_mcp.study.store import bank
from deeptutor_mcp.study.store.entries import Card, Mistake, StudyEntry
from deeptutor_mcp.study.store.subject import Study

Format = Literal["apkg", "csv"]


def as_deck_card(entry: StudyEntry) -> DeckCard:
    front = "\n".join([entry.question, *(f"{label}. {text}" for label, text in entry.options.items())])
    example = entry.example if isinstance(entry, Card) else ""
    if isinstance(entry, Mistake):
        label = entry.notes.misconception and f"Misconception: {entry.notes.misconception}"
        example = "\n".join(filter(None, (entry.notes.explanation, label, f"You said: {entry.learner_answer}")))
    return DeckCard(front, entry.correct_answer, example, entry.marks.tags, entry.marks.is_suspended)


def nothing_to_export(study: Study) -> ToolError:
    return ToolError(Code.NOT_FOUND, f"{shown(study.subject.name)} has no cards or mistakes.", "subject")


async def export_subject(call: Call, place: Place, format: Format) -> bytes:
    # Loaded on first use, to keep its libraries out of an idle service's memory.
    from deeptutor_mcp.decks.writing import Exported, as_csv, as_package

    await call.backend.courier.catch_up(call.scope)
    study = await study_at(call, await load_index(call), place)
    cards = [
        Exported(study.subject.name, entry.key, isinstance(entry, Mistake), as_deck_card(entry))
        async for entry in bank.everything(study)
    ]
    if not cards:
        raise nothing_to_export(study)
    return await asyncio.to_thread(as_package if format == "apkg" else as_csv, cards)
