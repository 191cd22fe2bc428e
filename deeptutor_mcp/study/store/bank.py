"""Reads and writes cards and mistakes in DeepTutor's Question Bank."""

from dataclasses import replace
from typing import Any, Literal, TypeVar

from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.study.store.entries import Card, Entry, Mistake, PointKey, parse_entry, section_for
from deeptutor_mcp.study.store.formats import (
    MOVED_ON,
    NOT_ATTEMPTED,
    ORIGIN_REF,
    CardNotes,
    MistakeNotes,
    ReviewState,
    Signature,
    material_id,
)
from deeptutor_mcp.study.store.ids import digest, normal
from deeptutor_mcp.study.store.subject import Study
from deeptutor_mcp.upstream.api import PAGE, Api, paged_through

Kind = TypeVar("Kind", bound=Entry)

MAX_ENTRIES = 20_000
ONE_PAGE = PAGE
RATINGS = {"free": "good", "with_help": "hard", "missed": "again"}

_KEY = {"origin_type": "external_import", "origin_ref": ORIGIN_REF}
_IN_WORDS = {"free": "Used freely", "with_help": "Needed help", "missed": "Missed"}
_SECTION_TITLES = {"new": "New", "shaky": "Shaky", "secure": "Secure", MOVED_ON: "Moved on"}


async def cards(study: Study, most: int = MAX_ENTRIES, **filters: object) -> list[Card]:
    """The subject's cards, newest first unless `sort` is "oldest"."""
    return _only(Card, await entries(study.api, most, material_id=material_id(study.subject.id, "cards"), **filters))


async def mistakes(study: Study, most: int = MAX_ENTRIES, **filters: object) -> list[Mistake]:
    """The subject's mistakes, newest first."""
    material = material_id(study.subject.id, "mistakes")
    return _only(Mistake, await entries(study.api, most, material_id=material, **filters))


async def entries(api: Api, most: int, **filters: object) -> list[Entry]:
    listing = await paged_through(
        lambda **page: api.get("/api/question-notebook/entries", **page, **filters), "items", most
    )
    return [parse_entry(row) for row in listing["items"]]


async def due_cards(study: Study, category_id: int, most: int) -> list[Card]:
    """The subject's cards in a category that DeepTutor calls due, the longest due first."""
    queue = await study.api.get("/api/question-notebook/practice/queue", category_id=category_id, limit=most)
    due = _only(Card, [parse_entry(row["entry"]) for row in queue])
    return [card for card in due if card.subject_id == study.subject.id]


async def entry_by_id(api: Api, entry_id: int | str) -> Entry | None:
    try:
        return parse_entry(await api.get("/api/question-notebook/entries/{}", entry_id))
    except ToolError as error:
        if error.code is Code.NOT_FOUND:
            return None
        raise


async def entry_by_key(api: Api, key: str) -> Entry | None:
    """The entry with that key, without its categories and reviews."""
    row = await api.get("/api/question-notebook/entries/lookup/by-question", **_KEY, question_id=key, missing_ok=True)
    return parse_entry(row) if row else None


async def delete_entry(study: Study, entry: Entry) -> None:
    await study.api.delete("/api/question-notebook/entries/{}", entry.id)


async def add_card(study: Study, key: str, front: str, back: str, example: str, signature: Signature) -> Entry:
    row = _new_row(study, "cards", key, front, back) | _section("new")
    return await _upsert(study, row | {"result": "ungraded", "explanation": f"{CardNotes(example)}\n{signature}"})


async def save_standing(study: Study, card: Card, *, is_moved_on: bool) -> Card:
    """Bring a card's section and text into line with its reviews."""
    explanation = card.explanation.replace(f"{NOT_ATTEMPTED}\n", "") if card.reviews.count else card.explanation
    row = card.row | _section(MOVED_ON if is_moved_on else section_for(card)) | {"explanation": explanation}
    if row != card.row:
        await _upsert(study, row)
    return replace(card, row=row, explanation=explanation, is_moved_on=is_moved_on)


def blank_mistake(study: Study, key: str, question: str, learner_answer: str, correct_answer: str) -> Mistake:
    """A mistake that is not stored yet, for `save_mistake` to fill in."""
    grade = {"user_answer": learner_answer, "is_correct": False, "result": "incorrect"}
    return Mistake(id=0, row=_new_row(study, "mistakes", key, question, correct_answer) | grade)


async def save_mistake(
    study: Study,
    mistake: Mistake,
    *,
    notes: MistakeNotes,
    signature: Signature,
    point: PointKey,
    hints_used: int,
    conversation_id: str,
) -> Mistake:
    """The mistake with these details. It is the very same object if it had them all."""
    row = mistake.row | {
        "explanation": f"{notes}\n{signature}".lstrip(),
        "section_id": digest(normal(notes.misconception)) if notes.misconception else "",
        "section_title": notes.misconception,
        "mastery_path_id": point[0],
        "knowledge_point_id": point[1],
        "hints_used": hints_used,
        "session_id": conversation_id,
    }
    if row == mistake.row:
        return mistake
    (saved,) = _only(Mistake, [await _upsert(study, row)])
    return saved


async def add_review(study: Study, entry: Entry, result: str, state: ReviewState, occasion: object) -> Entry:
    """The entry after a review, which DeepTutor takes once for each occasion and result."""
    body = {
        "request_id": f"study-{digest(entry.id, entry.created_at, occasion, result)}",
        "version": entry.reviews.version,
        "rating": RATINGS[result],
        "answer": f"{_IN_WORDS[result]}, as {study.client} reported. {state}",
        "self_report": True,
    }
    try:
        await study.api.post("/api/question-notebook/practice/questions/{}/review", entry.id, body=body)
    except ToolError as error:
        if error.code is not Code.CONFLICT or "already used" not in error.message:
            raise
    return await entry_by_id(study.api, entry.id) or entry


async def _upsert(study: Study, row: dict[str, Any]) -> Entry:
    # Images that are sent back would be stored anew.
    body = _KEY | {"source": "import"} | {name: value for name, value in row.items() if name != "user_answer_images"}
    return parse_entry(await study.api.post("/api/question-notebook/entries/upsert", body=body))


def _new_row(study: Study, kind: Literal["cards", "mistakes"], key: str, question: str, answer: str) -> dict[str, Any]:
    return {
        "question_id": key,
        "question": question,
        "question_type": "short_answer",
        "correct_answer": answer,
        "material_id": material_id(study.subject.id, kind),
        "material_title": study.subject.name,
    }


def _section(section_id: str) -> dict[str, str]:
    return {"section_id": section_id, "section_title": _SECTION_TITLES.get(section_id, "Learning")}


def _only(kind: type[Kind], found: list[Entry]) -> list[Kind]:
    return [entry for entry in found if isinstance(entry, kind)]
