"""Adding, finding and reviewing cards. Every step can be repeated."""

import re
from dataclasses import replace
from datetime import date
from typing import Any

from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.study import bank
from deeptutor_mcp.study.deck import Deck
from deeptutor_mcp.study.formats import NOT_ATTEMPTED, Signature, material_id, material_subject
from deeptutor_mcp.study.inputs import NewCard
from deeptutor_mcp.study.names import digest, is_derived, normal
from deeptutor_mcp.study.rules import (
    MOVED_ON,
    RATINGS,
    Entry,
    count_result,
    reviews_of,
    section_for,
    status_of,
    tally_of,
)
from deeptutor_mcp.study.subject import Study
from deeptutor_mcp.upstream.api import given

_IN_WORDS = {"free": "Used freely", "with_help": "Needed help", "missed": "Missed"}
_SECTION_TITLES = {"new": "New", "shaky": "Shaky", "secure": "Secure", MOVED_ON: "Moved on"}


def card_view(entry: Entry, *, with_answer: bool) -> dict[str, Any]:
    view = {"id": str(entry["id"]), "front": entry["question"], "status": status_of(entry)}
    if not with_answer:
        return view
    example = Signature.split(entry["explanation"])[0].removesuffix(NOT_ATTEMPTED).removeprefix("Example: ").strip()
    return view | given(back=entry["correct_answer"], example=example or None)


async def add_cards(deck: Deck, cards: list[NewCard], session: str | None) -> dict[str, Any]:
    study = deck.study
    receipt: dict[str, list[dict[str, Any]]] = {"added": [], "already_there": []}
    for card in cards:
        question_id = _question_id(study, card.front)
        if stored := await bank.entry_by_key(study.api, question_id):
            differs = normal(stored["correct_answer"]) != normal(card.back)
            row = {"id": str(stored["id"]), "front": stored["question"]}
            receipt["already_there"].append(row | ({"kept_back": stored["correct_answer"]} if differs else {}))
            continue
        example = card.example and f"Example: {card.example.strip()}"
        lines = (example, NOT_ATTEMPTED, str(Signature(study.client, study.today, session)))
        entry = {
            "question_id": question_id,
            "question": card.front,
            "question_type": "short_answer",
            "correct_answer": card.back,
            "explanation": "\n".join(filter(None, lines)),
            "result": "ungraded",
            "material_id": material_id(study.subject.id, "cards"),
            "material_title": study.subject.name,
        }
        stored = await bank.store(study.api, entry | _section("new"))
        receipt["added"].append({"id": str(stored["id"]), "front": stored["question"]})
    await deck.file("cards", [int(row["id"]) for rows in receipt.values() for row in rows])
    return receipt


async def find_card(study: Study, name: str) -> Entry:
    """By front or by id. A mistake's id will do too, since it is practised in the same way."""
    forced, _, text = name.partition(":") if re.match("(id|front):", name) else ("", "", name)
    if forced and await _by_front(study, name):
        forced, text = "front", name
    by_front = by_id = None
    if forced != "id" and (found := await _by_front(study, text)):
        by_front = await bank.entry_by_id(study.api, found["id"])
    if forced != "front" and re.fullmatch(r"[0-9]{1,18}", text.strip()):
        by_id = await bank.entry_by_id(study.api, text.strip())
    if by_id and material_subject(by_id["material_id"]) != study.subject.id:
        by_id = None
    if by_front and by_id and by_front["id"] != by_id["id"]:
        raise invalid("card", f"{text} is one card's id and another's front. Send 'id:{text}' or 'front:{text}'.")
    if entry := by_front or by_id:
        return entry
    raise ToolError(
        Code.NOT_FOUND,
        f"{study.subject.name} has no card {shown(name)}. Use an id or front from get_due_cards, or add it first.",
        "card",
    )


async def review(
    deck: Deck, entry: Entry, result: str, session: str | None, day: date, *, is_summary: bool
) -> tuple[Entry, bool]:
    """The entry afterwards, and whether the result counted."""
    study = deck.study
    assert study.now.tzinfo
    has_session = session is not None and not is_derived(session)
    so_far = tally_of(entry, study.now.tzinfo)
    if so_far.unsessioned and _another_finished_since(study, session, entry["practice"]["last_review_at"]):
        so_far = replace(so_far, unsessioned=frozenset())
    tally = count_result(so_far, result, day, has_session=has_session, is_summary=is_summary)
    before = reviews_of(entry)
    if tally:
        body = {
            # DeepTutor takes each request id once.
            "request_id": f"study-{digest(entry['id'], entry['created_at'], session or day, result)}",
            "version": (entry.get("practice") or {}).get("version", 0),
            "rating": RATINGS[result],
            "answer": f"{_IN_WORDS[result]}, as {study.client} reported. {tally}",
            "self_report": True,
        }
        try:
            await study.api.post("/api/question-notebook/practice/questions/{}/review", entry["id"], body=body)
        except ToolError as error:
            if error.code is not Code.CONFLICT or "already used" not in error.message:
                raise
        entry = await bank.entry_by_id(study.api, entry["id"]) or entry
    if is_card(study, entry):
        await refile(deck, entry)
    return entry, reviews_of(entry) > before


def is_card(study: Study, entry: Entry) -> bool:
    return bool(entry["material_id"] == material_id(study.subject.id, "cards"))


async def refile(deck: Deck, card: Entry, *, moved_on: bool | None = None) -> None:
    """Bring a card's category, section and text into line with its reviews."""
    if reviews_of(card) and all(each["id"] != deck.categories["in review"] for each in card.get("categories") or ()):
        await deck.file("in review", [card["id"]])
    moved_on = card["section_id"] == MOVED_ON if moved_on is None else moved_on
    explanation = card["explanation"].replace(f"{NOT_ATTEMPTED}\n", "") if reviews_of(card) else card["explanation"]
    changes = _section(MOVED_ON if moved_on else section_for(card)) | {"explanation": explanation}
    if any(card[name] != value for name, value in changes.items()):
        await bank.store(deck.study.api, card | changes)
        card |= changes


def _another_finished_since(study: Study, session: str | None, moment: float) -> bool:
    """If so, what was logged with no id until then was that session's, not this one's."""
    next_finished = next((each for each in study.sessions.values() if each.at > moment), None)
    return next_finished is not None and next_finished.session != session


async def _by_front(study: Study, front: str) -> Entry | None:
    if not front.strip():
        return None
    if stored := await bank.entry_by_key(study.api, _question_id(study, front)):
        return stored
    # The front may have been reworded since.
    similar = await bank.entries(study, "cards", search=front.strip()[:200], limit=50)
    return next((card for card in similar if normal(card["question"]) == normal(front)), None)


def _question_id(study: Study, front: str) -> str:
    """Unique across subjects, because DeepTutor's memory knows an entry by this alone."""
    return f"card-{study.subject.id}-{digest(normal(front))}"


def _section(section_id: str) -> dict[str, str]:
    return {"section_id": section_id, "section_title": _SECTION_TITLES.get(section_id, "Learning")}
