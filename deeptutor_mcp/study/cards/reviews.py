"""Records how the learner did on a card or a mistake. Every step can be repeated."""

from dataclasses import replace
from datetime import date

from deeptutor_mcp.study.cards.deck import Deck
from deeptutor_mcp.study.cards.rules import count_result, review_state_of
from deeptutor_mcp.study.store import bank
from deeptutor_mcp.study.store.entries import Card, Entry
from deeptutor_mcp.study.store.ids import is_derived
from deeptutor_mcp.study.store.subject import Study


async def review(
    deck: Deck, entry: Entry, result: str, session: str | None, day: date, *, is_summary: bool
) -> tuple[Entry, bool]:
    """Record a result. Returns the entry afterwards, and whether the result counted."""
    study = deck.study
    assert study.now.tzinfo
    has_session = session is not None and not is_derived(session)
    so_far = review_state_of(entry.reviews, study.now.tzinfo)
    # What was logged with no id until another session finished was that session's, not this one's.
    if so_far.unsessioned and _another_finished_since(study, session, entry.reviews.last_at):
        so_far = replace(so_far, unsessioned=frozenset())
    before = entry.reviews.count
    if state := count_result(so_far, result, day, has_session=has_session, is_summary=is_summary):
        entry = await bank.add_review(study, entry, result, state, session or day)
    if isinstance(entry, Card):
        entry = await refile(deck, entry)
    return entry, entry.reviews.count > before


async def refile(deck: Deck, card: Card, *, moved_on: bool | None = None) -> Card:
    """Bring a card's category, section and text into line with its reviews."""
    if card.reviews.count and deck.categories["in review"] not in card.category_ids:
        await deck.file("in review", [card.id])
    return await bank.save_standing(deck.study, card, is_moved_on=card.is_moved_on if moved_on is None else moved_on)


def _another_finished_since(study: Study, session: str | None, moment: float) -> bool:
    next_finished = next((each for each in study.sessions.values() if each.at > moment), None)
    return next_finished is not None and next_finished.session != session
