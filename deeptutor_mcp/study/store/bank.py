"""Reads and writes cards and mistakes in DeepTutor's Question Bank."""

import itertools
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any, Literal, TypeVar

from deeptutor_mcp.decks.cards import DeckCard
from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.study.store import entry_index
from deeptutor_mcp.study.store.entries import Card, Entry, Mistake, StudyEntry, parse_entry, section_for
from deeptutor_mcp.study.store.formats import (
    MOVED_ON,
    ORIGIN_REF,
    SUSPENDED,
    CardNotes,
    Marks,
    Signature,
    explanation_of,
    material_id,
)
from deeptutor_mcp.study.store.ids import card_key, digest
from deeptutor_mcp.study.store.review_log import ReviewLog
from deeptutor_mcp.study.store.subject import Study, Subject
from deeptutor_mcp.text.likeness import loose
from deeptutor_mcp.upstream.api import PAGE, Api, if_found, paged_through
from deeptutor_mcp.upstream.verbatim import as_indented

Kind = TypeVar("Kind", bound=Entry)

MAX_ENTRIES = 20_000
ONE_PAGE = PAGE
RATINGS = {"free": "good", "with_help": "hard", "missed": "again"}

_KEY = {"origin_type": "external_import", "origin_ref": ORIGIN_REF}
_IN_WORDS = {"free": "Used freely", "with_help": "Needed help", "missed": "Missed"}
_SECTION_TITLES = {"new": "New", "shaky": "Shaky", "secure": "Secure", MOVED_ON: "Moved on", SUSPENDED: "Suspended"}


async def cards(study: Study, most: int = MAX_ENTRIES, **filters: object) -> list[Card]:
    """The subject's cards, newest first unless `sort` is "oldest"."""
    found = await entries(study.api, most, material_id=material_id(study.subject.id, "cards"), **filters)
    return _only(Card, [_noted(study, each) for each in found])


async def mistakes(study: Study, most: int = MAX_ENTRIES, **filters: object) -> list[Mistake]:
    """The subject's mistakes, newest first."""
    material = material_id(study.subject.id, "mistakes")
    return _only(Mistake, await entries(study.api, most, material_id=material, **filters))


async def everything(study: Study) -> AsyncIterator[StudyEntry]:
    """All of the subject's cards and then its mistakes, oldest first, a page at a time."""
    for kind in ("cards", "mistakes"):
        query = {"material_id": material_id(study.subject.id, kind), "sort": "oldest", "limit": PAGE}
        for offset in itertools.count(0, PAGE):
            rows = (await study.api.get("/api/question-notebook/entries", **query, offset=offset))["items"]
            for entry in _only(StudyEntry, [parse_entry(row) for row in rows]):
                yield entry
            if len(rows) < PAGE:
                break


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


async def due_in_course(api: Api, course_id: str, most: int) -> list[Entry]:
    queue = await api.get("/api/question-notebook/practice/queue", course_id=course_id, limit=most)
    return [parse_entry(row["entry"]) for row in queue]


async def entry_by_id(api: Api, entry_id: int | str) -> Entry | None:
    row = await if_found(api.get("/api/question-notebook/entries/{}", entry_id))
    return None if row is None else parse_entry(row)


async def read_entry(study: Study, entry_id: int) -> Entry | None:
    """The entry with that id. The index learns what has become of it."""
    if entry := await entry_by_id(study.api, entry_id):
        return _noted(study, entry)
    entry_index.forget(study, entry_id)
    return None


async def entry_by_key(api: Api, key: str) -> Entry | None:
    """The entry with that key, without its categories and reviews."""
    row = await api.get("/api/question-notebook/entries/lookup/by-question", **_KEY, question_id=key, missing_ok=True)
    return parse_entry(row) if row else None


async def delete_entry(study: Study, entry: Entry) -> None:
    await study.api.delete("/api/question-notebook/entries/{}", entry.id)
    entry_index.forget(study, entry.id)


async def add_card(
    study: Study,
    front: str,
    back: str,
    example: str,
    signature: Signature,
    tags: tuple[str, ...] = (),
    *,
    in_bulk: bool = False,
) -> Card:
    # Two blanks can have the same front.
    key = card_key(study.subject.id, front, (study.write_id or study.now, back), in_bulk=in_bulk)
    row = _new_row(study, "cards", key, front, back) | _section("new") | {"result": "ungraded"}
    explanation = explanation_of(CardNotes(example), Marks(tags=tags), signature)
    return await _upsert(study, Card, row | {"explanation": explanation})


async def import_card(study: Study, card: DeckCard, signature: Signature) -> Card:
    """Its key comes from the import and the card, so a second attempt stores no second copy."""
    key = card_key(study.subject.id, card.identity, signature.session, in_bulk=True)
    section = SUSPENDED if card.is_suspended else "free-0" if card.due_at else "new"
    row = _new_row(study, "cards", key, card.front, card.back) | _section(section) | {"result": "ungraded"}
    marks = Marks(tags=card.tags, is_suspended=card.is_suspended, anki_due_at=card.due_at)
    explanation = explanation_of(CardNotes(card.example, is_new=not card.due_at), marks, signature)
    return await _upsert(study, Card, row | {"explanation": explanation})


def is_in_line(card: Card) -> bool:
    """Whether a card's section and text agree with its reviews."""
    return not card.is_just_begun and card.row["section_id"] == _section_of(card)


async def save_standing(study: Study, card: Card, *, is_moved_on: bool) -> Card:
    """Bring a card's section and text into line. It is written back whole, so it must have been seen just now."""
    if is_in_line(card) and is_moved_on == card.is_moved_on:
        return card
    return await save_card(study, replace(card, is_moved_on=is_moved_on))


async def save_card(study: Study, card: Card, home: Subject | None = None) -> Card:
    """Write back a card that was read just now and then changed. With `home`, it moves to that subject."""
    marks = replace(card.marks, first_day=entry_index.first_day_of(study, card))
    notes = CardNotes(card.example, is_new=card.is_new)
    changes = {"explanation": explanation_of(notes, marks, card.signature)} | _section(_section_of(card))
    return await _upsert(study, Card, card.row | _sides(card) | changes | (_material(home, "cards") if home else {}))


def _section_of(card: Card) -> str:
    if card.is_moved_on:
        return MOVED_ON
    return SUSPENDED if card.marks.is_suspended else section_for(card)


def blank_mistake(
    study: Study,
    key: str,
    question: str,
    learner_answer: str,
    correct_answer: str,
    options: dict[str, str] | None = None,
) -> Mistake:
    """A mistake that is not stored yet, for `save_mistake` to fill in."""
    grade = {"user_answer": learner_answer, "is_correct": False, "result": "incorrect"}
    row = _new_row(study, "mistakes", key, question, correct_answer) | grade | ({"options": options} if options else {})
    return Mistake(id=0, question=question, correct_answer=correct_answer, row=row)


async def save_mistake(study: Study, mistake: Mistake, home: Subject | None = None) -> Mistake:
    """Write a new or changed mistake. It is the very same object if nothing had changed. With `home`, it moves."""
    label = mistake.notes.misconception
    row = mistake.row | _sides(mistake) | (_material(home, "mistakes") if home else {})
    row |= {
        "explanation": explanation_of(mistake.notes, mistake.marks, mistake.signature),
        "section_id": digest(loose(label)) if label else "",
        "section_title": label,
        "mastery_path_id": mistake.point[0],
        "knowledge_point_id": mistake.point[1],
        "hints_used": mistake.hints_used,
        "session_id": mistake.conversation_id,
    }
    # A format 1 label has another section, which is no reason to write.
    if row | {"section_id": mistake.label_id} == mistake.row:
        return mistake
    return await _upsert(study, Mistake, row)


async def add_review(study: Study, entry: Entry, result: str, log: ReviewLog, request_id: str | None) -> Entry | None:
    """The entry after a review, or None if DeepTutor had that one already. With no id, its schedule is left alone."""
    words = f"{_IN_WORDS[result]}, as {study.client} reported. {log}"
    if request_id is None:
        judgment = f"{ReviewLog.split(entry.row.get('ai_judgment') or '')[0]}\n{words}".removeprefix("\n")
        await study.api.patch("/api/question-notebook/entries/{}", entry.id, body={"ai_judgment": judgment})
        return _noted(study, parse_entry(entry.row | {"ai_judgment": judgment}))
    rating = RATINGS[result]
    body = {"request_id": request_id, "version": entry.reviews.version, "rating": rating, "answer": words}
    try:
        schedule = await study.api.post(
            "/api/question-notebook/practice/questions/{}/review", entry.id, body=body | {"self_report": True}
        )
    except ToolError as error:
        if error.code is Code.CONFLICT and "already used" in error.message:
            return None
        raise
    if schedule["review_count"] <= entry.reviews.count:
        return None
    entry_index.note_review(study, schedule["last_review_at"])
    return _noted(
        study, parse_entry(entry.row | {"practice": schedule | {"last_answer": words, "last_rating": rating}})
    )


async def _upsert(study: Study, kind: type[Kind], row: dict[str, Any]) -> Kind:
    # Images that are sent back would be stored anew.
    body = _KEY | {"source": "import"} | {name: value for name, value in row.items() if name != "user_answer_images"}
    stored = await study.api.post("/api/question-notebook/entries/upsert", body=body)
    # The reply leaves out categories and reviews.
    (entry,) = _only(kind, [parse_entry(stored | {name: row.get(name) for name in ("categories", "practice")})])
    return _noted(study, entry)


def _noted(study: Study, entry: Kind) -> Kind:
    entry_index.note(study, entry)
    return entry


def _new_row(study: Study, kind: Literal["cards", "mistakes"], key: str, question: str, answer: str) -> dict[str, Any]:
    sides = _sides(Entry(id=0, question=question, correct_answer=answer))
    return {"question_id": key, "question_type": "short_answer"} | sides | _material(study.subject, kind)


def _sides(entry: Entry) -> dict[str, str]:
    return {"question": as_indented(entry.question), "correct_answer": entry.correct_answer}


def _material(subject: Subject, kind: Literal["cards", "mistakes"]) -> dict[str, str]:
    return {"material_id": material_id(subject.id, kind), "material_title": subject.name}


def _section(section_id: str) -> dict[str, str]:
    return {"section_id": section_id, "section_title": _SECTION_TITLES.get(section_id, "Learning")}


def _only(kind: type[Kind], found: list[Entry]) -> list[Kind]:
    return [entry for entry in found if isinstance(entry, kind)]
