"""A subject's cards and mistakes as a file."""

import asyncio
from typing import Literal

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.decks.cards import DeckCard
from deeptutor_mcp.errors import Code, ToolError, shown
from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.items import items_in
from deeptutor_mcp.study.ledger.learners import learner_of
from deeptutor_mcp.study.model import Item, Subject
from deeptutor_mcp.study.study_call import StudyCall
from deeptutor_mcp.study.subjects.choose_subject import latest_subject, remembered_subject

Format = Literal["apkg", "csv"]


def as_deck_card(item: Item) -> DeckCard:
    front = "\n".join([item.front, *(f"{label}. {text}" for label, text in item.options.items())])
    example = item.note
    if item.kind == "mistake":
        label = item.misconception and f"Misconception: {item.misconception}"
        example = "\n".join(filter(None, (item.note, label, f"You said: {item.learner_answer}")))
    return DeckCard(front, item.back, example, item.tags, item.is_suspended)


def nothing_to_export(subject: Subject) -> ToolError:
    return ToolError(Code.NOT_FOUND, f"{shown(subject.name)} has no cards or mistakes.", "subject")


async def export_subject(call: Call, name: str | None, subject_id: str | None, format: Format) -> bytes:
    # Loaded on first use, to keep its libraries out of an idle service's memory.
    from deeptutor_mcp.decks.writing import Exported, as_csv, as_package

    def read(book: Book) -> list[Exported]:
        if not learner_of(book).is_pulled:
            message = "DeepTutor's cards are being read for the first time. Try again in a minute."
            raise opened.outage or ToolError(Code.CONFLICT, message)
        subject = remembered_subject(book, subject_id, name) or latest_subject(book)
        items = [item for kind in ("card", "mistake") for item in reversed(items_in(book, subject.id, kind))]
        if not items:
            raise nothing_to_export(subject)
        return [Exported(subject.name, item.key, item.kind == "mistake", as_deck_card(item)) for item in items]

    opened = await StudyCall.open(call)
    return await asyncio.to_thread(as_package if format == "apkg" else as_csv, await opened.read(read))
