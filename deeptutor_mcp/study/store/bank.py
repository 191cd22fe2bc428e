"""Reads and writes cards and mistakes in DeepTutor's Question Bank."""

from typing import Any, Literal, TypeVar

from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.study.store import entry_index
from deeptutor_mcp.study.store.entries import Card, Entry, Mistake, PointKey, parse_entry, section_for
from deeptutor_mcp.study.store.formats import (
    MOVED_ON,
    NOT_ATTEMPTED,
    ORIGIN_REF,
    CardNotes,
    MistakeNotes,
    Signature,
    material_id,
)
from deeptutor_mcp.study.store.ids import card_key, digest
from deeptutor_mcp.study.store.review_log import ReviewLog
from deeptutor_mcp.study.store.subject import Study
from deeptutor_mcp.text.likeness import loose
from deeptutor_mcp.upstream.api import PAGE, Api, if_found, paged_through
from deeptutor_mcp.upstream.verbatim import as_indented

Kind = TypeVar("Kind", bound=Entry)

MAX_ENTRIES = 20_000
ONE_PAGE = PAGE
RATINGS = {"free": "good", "with_help": "hard", "missed": "again"}

_KEY = {"origin_type": "external_import", "origin_ref": ORIGIN_REF}
_IN_WORDS = {"free": "Used freely", "with_help": "Needed help", "missed": "Missed"}
_SECTION_TITLES = {"new": "New", "shaky": "Shaky", "secure": "Secure", MOVED_ON: "Moved on"}


async def cards(study: Study, most: int = MAX_ENTRIES, **filters: object) -> list[Card]:
    """The subject's cards, newest first unless `sort` is "oldest"."""
    found = await entries(study.api, most, material_id=material_id(study.subject.id, "cards"), **filters)
    return _only(Card, [_noted(study, each) for each in found])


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
    row = await if_found(api.get("/api/question-notebook/entries/{}", entry_id))
    return None if row is None else parse_entry(row)


async def read_entry(study: Study, entry_id: int) -> Entry | None:
    """The entry with that id. The index learns what has become of it."""
    if entry := await entry_by_id(study.api, entry_id):
        return _noted(study, entry)
    entry_index.cards_of(study).items.pop(entry_id, None)
    return None


async def entry_by_key(api: Api, key: str) -> Entry | None:
    """The entry with that key, without its categories and reviews."""
    row = await api.get("/api/question-notebook/entries/lookup/by-question", **_KEY, question_id=key, missing_ok=True)
    return parse_entry(row) if row else None


async def delete_entry(study: Study, entry: Entry) -> None:
    await study.api.delete("/api/question-notebook/entries/{}", entry.id)


async def add_card(study: Study, front: str, back: str, example: str, signature: Signature) -> Card:
    key = card_key(study.subject.id, front, study.write_id or study.now)
    row = _new_row(study, "cards", key, front, back) | _section("new")
    return await _upsert(study, Card, row | {"result": "ungraded", "explanation": f"{CardNotes(example)}\n{signature}"})


def is_in_line(card: Card) -> bool:
    """Whether a card's section and text agree with its reviews."""
    return _standing_row(card, card.is_moved_on) == card.row


async def save_standing(study: Study, card: Card, *, is_moved_on: bool) -> Card:
    """Bring a card's section and text into line. It is written back whole, so it must have been seen just now."""
    row = _standing_row(card, is_moved_on)
    return card if row == card.row else await _upsert(study, Card, row)


def _standing_row(card: Card, is_moved_on: bool) -> dict[str, Any]:
    explanation = card.explanation.replace(f"{NOT_ATTEMPTED}\n", "") if card.reviews.is_attempted else card.explanation
    return card.row | _section(MOVED_ON if is_moved_on else section_for(card)) | {"explanation": explanation}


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
        "section_id": digest(loose(notes.misconception)) if notes.misconception else "",
        "section_title": notes.misconception,
        "mastery_path_id": point[0],
        "knowledge_point_id": point[1],
        "hints_used": hints_used,
        "session_id": conversation_id,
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
    return {
        "question_id": key,
        "question": as_indented(question),
        "question_type": "short_answer",
        "correct_answer": answer,
        "material_id": material_id(study.subject.id, kind),
        "material_title": study.subject.name,
    }


def _section(section_id: str) -> dict[str, str]:
    return {"section_id": section_id, "section_title": _SECTION_TITLES.get(section_id, "Learning")}


def _only(kind: type[Kind], found: list[Entry]) -> list[Kind]:
    return [entry for entry in found if isinstance(entry, kind)]
