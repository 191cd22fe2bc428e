"""Adds cards that are not there yet."""

from typing import Any

from deeptutor_mcp.study.cards.deck import Deck
from deeptutor_mcp.study.inputs import NewCard
from deeptutor_mcp.study.store import bank
from deeptutor_mcp.study.store.formats import Signature
from deeptutor_mcp.study.store.ids import card_key, normal


async def add_cards(deck: Deck, cards: list[NewCard], session: str | None) -> dict[str, Any]:
    study = deck.study
    added, already_there, ids = [], [], []
    for card in cards:
        key = card_key(study.subject.id, card.front)
        if stored := await bank.entry_by_key(study.api, key):
            row = {"id": str(stored.id), "front": stored.question}
            if normal(stored.correct_answer) != normal(card.back):
                row["kept_back"] = stored.correct_answer
            already_there.append(row)
        else:
            signature = Signature(study.client, study.today, session)
            stored = await bank.add_card(study, key, card.front, card.back, (card.example or "").strip(), signature)
            added.append({"id": str(stored.id), "front": stored.question})
        ids.append(stored.id)
    await deck.file("cards", ids)
    return {"added": added, "already_there": already_there}
