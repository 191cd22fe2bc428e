"""Picks from today's queue the few cards that a session begins with."""

from dataclasses import dataclass

from deeptutor_mcp.study.cards.focus import todays_focus
from deeptutor_mcp.study.ledger.items import sibling_key
from deeptutor_mcp.study.model import Item
from deeptutor_mcp.study.queue import Queue, without_repeats

# With more reviews due than this, a lesson has no new cards.
MOST_REVIEWS_BEFORE_NEW = 6


@dataclass(frozen=True)
class Lesson:
    focus: list[Item]
    review: list[Item]
    new: list[Item]
    # More reviews are due than those in `review`.
    has_backlog: bool


def lesson_from(queue: Queue, most_new: int) -> Lesson:
    """Choose the cards in focus, a few reviews and up to `most_new` new cards. No two of them are siblings."""
    if queue.context.subject.is_archived:
        return Lesson([], [], [], has_backlog=False)
    in_focus = todays_focus(queue.context).in_focus
    may_be_asked = [card for card in in_focus if card.is_met and not queue.is_given_away(card)]
    met_in_focus = list(without_repeats(may_be_asked, sibling_key))
    taken_keys = set(map(sibling_key, met_in_focus))

    def with_a_free_key(cards: list[Item]) -> list[Item]:
        return [card for card in cards if sibling_key(card) not in taken_keys]

    # Each card in focus may displace a review, so that many more are read. One more shows a backlog.
    reviews = with_a_free_key(queue.due_cards(MOST_REVIEWS_BEFORE_NEW + len(in_focus) + 1))
    has_backlog = len(reviews) > MOST_REVIEWS_BEFORE_NEW
    # The focus is the last of the preferred cards, so all of those are read.
    new = [] if has_backlog else with_a_free_key(queue.new_cards(len(queue.preferred_cards) + most_new))
    return Lesson(
        # A waiting card in focus is shown only if it is one of today's new cards.
        focus=[card for card in in_focus if card in met_in_focus or card in new],
        review=reviews[:MOST_REVIEWS_BEFORE_NEW],
        new=[card for card in new if card not in in_focus][:most_new],
        has_backlog=has_backlog,
    )
