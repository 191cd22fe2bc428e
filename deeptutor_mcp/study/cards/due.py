"""What is due in a subject, and in which order to ask it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from deeptutor_mcp.study.cards.focus import FocusPlan
from deeptutor_mcp.study.cards.last_review import cards_for, last_review_under_way
from deeptutor_mcp.study.cards.siblings import one_of_each_note, todays_cards
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import is_same_day
from deeptutor_mcp.study.ledger.counts import Pile
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import begun_on, tag_key, tag_keys
from deeptutor_mcp.study.model import Card, Item
from deeptutor_mcp.study.scheduler import AFTER_A_MISS_SECONDS

# How soon a new card is asked: added today in a session, added today with no session id, or any other.
_TALKED_OF, _ADDED_TODAY, _BACKLOG = range(3)
# With more reviews due than this, new cards wait.
MOST_REVIEWS_BEFORE_NEW = 6


@dataclass(frozen=True)
class Due:
    """The start of each list, in the order in which to ask."""

    # Focus cards, with any of today's new cards that go before an older one among them.
    first: list[Item]
    # An item of the next two lists may be in `first` too.
    reviews: list[Item]
    new: list[Item]
    mistakes: list[Item]
    # Today's share of the last review before a deadline.
    last_review: list[Item]


def without_repeats(items: Iterable[Item]) -> list[Item]:
    return list({each.id: each for each in items}.values())


def due_counts(context: StudyContext, tag: str | None = None) -> dict[str, int]:
    if context.subject.is_archived:
        return {"reviews": 0, "mistakes": 0, "new_cards": 0}
    cards, mistakes = todays_cards(context, tag), Pile(context.ledger, context.subject.id, "mistake", tag)
    waiting, ration = cards.count_waiting(), _ration_left(context)
    counts = {
        "reviews": cards.count_due(context.now),
        "mistakes": mistakes.count_due(context.now),
        "new_cards": waiting,
    }
    if (last := last_review_under_way(context)) and last.today and tag is None:
        counts["last_review"] = last.today
    if ration is not None and ration < waiting:
        counts["new_cards_today"] = ration
    soon = {"now": context.now, "soon": context.now + AFTER_A_MISS_SECONDS}
    new_with_media = cards.count("needs_media = 1 AND +is_waiting")
    optional = {
        # Missed a few minutes ago.
        "coming_back": sum(
            each.count("due_at > :now AND due_at <= :soon AND +status = 'shaky'", **soon) for each in (cards, mistakes)
        ),
        "needs_picture_or_sound": cards.count("needs_media = 1 AND +due_at <= :now", now=context.now)
        + min(new_with_media, counts.get("new_cards_today", waiting)),
    }
    return counts | {name: count for name, count in optional.items() if count}


def due_in_subject(
    context: StudyContext, plan: FocusPlan, most: int, tag: str | None = None, *, in_words_only: bool = True
) -> Due:
    """Each list has at least `most` items beyond the focus cards, if there are so many."""
    if context.subject.is_archived:
        return Due([], [], [], [], [])
    cards = todays_cards(context, tag, in_words_only=in_words_only)
    mistakes = Pile(context.ledger, context.subject.id, "mistake", tag)
    in_focus = [
        card
        for card in plan.in_focus
        if card.id not in cards.without and (tag is None or tag_key(tag) in tag_keys(card.tags))
    ]
    # Of two cards of one note, only one is asked.
    most = 2 * most + len(in_focus)
    chosen = {place.card for place in plan.focus.places if place.is_chosen}
    candidates = [*(card for card in in_focus if card.is_waiting), *cards.talked_of_on(context.today, 1000)]
    waiting = sorted(
        without_repeats([*candidates, *cards.waiting(most)]),
        key=lambda card: (card.id not in chosen, _rank(context, card), card not in in_focus, card.position),
    )
    new = one_of_each_note(waiting)[: _ration_left(context)]
    first: list[Item] = [card for card in in_focus if not card.is_waiting or card in new]
    for place, card in enumerate(first):
        if card.is_waiting and card.id not in chosen and _rank(context, card) == _BACKLOG:
            first[place:place] = [each for each in new if _rank(context, each) != _BACKLOG]
            break
    last = last_review_under_way(context)
    once_more = cards_for(context, cards, last, min(most, last.today)) if last else []
    return Due(without_repeats(first), cards.due(context.now, most), new, mistakes.due(context.now, most), once_more)


def without_just_asked(context: StudyContext, plan: FocusPlan) -> FocusPlan:
    """A focus card that was just asked waits until it is due, or a quiz would never end."""

    def was_just_asked(card: Item) -> bool:
        used = (context.calendar.day_of(card.used_at), card.used_at)
        return card.used_at > (plan.focus.settled_at or 0) and is_same_day(used, context.moment)

    places = [place for place in plan.focus.places if not was_just_asked(plan.cards[place.card])]
    return FocusPlan(plan.focus.model_copy(update={"places": places}), plan.cards)


def own_questions(ledger: Transaction) -> Pile:
    """DeepTutor's own, which belong to no subject."""
    return Pile(ledger, "", "question")


def own_questions_due(ledger: Transaction, now: float, most: int) -> Sequence[Item]:
    """Those never tried come last."""
    order = "ORDER BY status = 'new' AND NOT is_open_mistake, due_at, position LIMIT :most"
    return own_questions(ledger).where("due_at <= :now", order, now=now, most=most)


def _ration_left(context: StudyContext) -> int | None:
    """How many more new cards may be begun today. None if there is no limit."""
    ration = context.goal.new_cards_per_day
    return None if ration is None else max(0, ration - begun_on(context.ledger, context.subject.id, context.today))


def _rank(context: StudyContext, card: Item) -> int:
    if (isinstance(card, Card) and card.came_in_bulk) or card.day != context.today:
        return _BACKLOG
    return _TALKED_OF if card.session else _ADDED_TODAY
