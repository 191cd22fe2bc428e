"""Adds a deck's cards to the ledger in one step. DeepTutor gets its copies behind the learner's other work."""

from collections.abc import Sequence
from typing import Any

from deeptutor_mcp.decks.cards import DeckCard, FileDeck
from deeptutor_mcp.study.cards.adding import new_item
from deeptutor_mcp.study.context import Study
from deeptutor_mcp.study.ids import is_import_id
from deeptutor_mcp.study.ledger.items import REVIEWS, items_in, save_item
from deeptutor_mcp.study.ledger.outbox import Lane
from deeptutor_mcp.study.ledger.receipts import note_shared_card
from deeptutor_mcp.study.ledger.records import data_of
from deeptutor_mcp.study.ledger.sittings import SITTINGS
from deeptutor_mcp.study.material.exporting import as_deck_card
from deeptutor_mcp.study.model import Review, Sitting
from deeptutor_mcp.study.records import Goal
from deeptutor_mcp.study.scheduler import schedule_until
from deeptutor_mcp.study.subjects.goals import save_goal
from deeptutor_mcp.study.sync.resending import want_notebook

NEW_CARDS_PER_DAY = 20


def import_deck(study: Study, deck: FileDeck) -> dict[str, Any]:
    """The import's id is `study.session`. Returns the receipt."""
    added = import_cards(study, deck.cards)
    return {
        "kind": "deck",
        "cards": len(deck.cards),
        "added": added,
        "already_there": len(deck.cards) - added,
        "scheduled_in_anki": sum(card.due_at is not None for card in deck.cards),
        "suspended": sum(card.is_suspended for card in deck.cards),
        "images_left_out": deck.images,
        "sounds_left_out": deck.sounds,
        "skipped": [(number, text, reason.name) for number, text, reason in deck.skipped],
    } | ({"guessed_text": deck.guessed_text} if deck.guessed_text else {})


def import_cards(study: Study, cards: Sequence[DeckCard]) -> int:
    """How many were new. It does not make its subject the latest, which would move a chat that names none."""
    book, subject = study.book, study.subject
    known = {
        as_deck_card(item).identity: item for kind in ("card", "mistake") for item in items_in(book, subject.id, kind)
    }
    new = []
    for card in cards:
        if (there := known.get(card.identity)) is None:
            new.append(card)
        elif is_import_id(there.session) and there.session != study.session:
            note_shared_card(book, there.key, str(study.session))
    if not new:
        return 0
    if not subject.is_stored:
        study.mark_written()
    want_notebook(book, subject)
    if all(goal.terms.new_cards_per_day is None for goal in data_of(book, subject.id, Goal)):
        save_goal(study, study.goal.model_copy(update={"new_cards_per_day": NEW_CARDS_PER_DAY}))
    sitting = SITTINGS.save(book, Sitting(subject.id, study.session, study.client, study.today, study.now))
    for card in new:
        _add(study, card, sitting)
    return len(new)


def _add(study: Study, card: DeckCard, sitting: Sitting) -> None:
    item = new_item(study, "card", card.front, card.back, sitting)
    item.note, item.tags, item.is_suspended, item.came_in_bulk = card.example, card.tags, card.is_suspended, True
    if card.due_at:
        item.schedule = schedule_until(card.due_at, study.now)
    save_item(study.book, item, Lane.BULK)
    if card.due_at:
        REVIEWS.save(study.book, Review(item.id, None, study.now, str(study.calendar), "snapshot", item.schedule))
