"""A round of cards as the widget needs it: each card whole, what has been answered, and what is left for today."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, get_args

from deeptutor_mcp.study.cards.due import due_counts, own_questions, without_repeats
from deeptutor_mcp.study.cards.lookup import whole_card_view
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.counts import Pile
from deeptutor_mcp.study.ledger.items import has_items, items_known_as, reviews_of
from deeptutor_mcp.study.model import Item, Result, Review
from deeptutor_mcp.study.reports.due import Round, items_to_ask, subjects_of
from deeptutor_mcp.study.scheduler import AFTER_A_MISS_SECONDS, after_review


def new_round(context: StudyContext, wanted: Round) -> dict[str, Any]:
    """Cards that were just missed fill it up, so that nobody is told to stop while they are minutes away."""
    items = without_repeats([*items_to_ask(context, wanted), *_coming_back(context, wanted)])[: wanted.limit]
    began_at = max([context.now, *(item.used_at + 0.001 for item in items)])
    return _round_view(context, wanted, items, began_at)


def resumed_round(context: StudyContext, wanted: Round, ids: Sequence[str], began_at: float) -> dict[str, Any]:
    """Without the cards that have been deleted or suspended since. Each keeps the id that it was asked for by."""
    found = {each: next(iter(items_known_as(context.ledger, each)), None) for each in ids}
    live = {name: item for name, item in found.items() if item and item.deleted_at is None and not item.is_suspended}
    view = _round_view(context, wanted, list(live.values()), began_at)
    return view | {"cards": [card | {"id": name} for name, card in zip(live, view["cards"], strict=True)]}


def _round_view(context: StudyContext, wanted: Round, items: list[Item], began_at: float) -> dict[str, Any]:
    subjects = subjects_of(context, wanted)
    names = {own.subject.id: own.subject.name for own in subjects if wanted.all_subjects}
    cards = [
        whole_card_view(item)
        | ({"subject": names[item.subject_id]} if item.subject_id in names else {})
        | {"results": _results_since(context, item, began_at), "days": _days_after_each_result(context, item)}
        for item in items
    ]
    questions = own_questions(context.ledger).count_due(context.now) if wanted.all_subjects and not wanted.tag else 0
    return {
        "cards": cards,
        "began_at": began_at,
        "left_today": sum(_left_today(own, wanted.tag) for own in subjects) + questions,
        "tomorrow": sum(_due_tomorrow(own, wanted.tag) for own in subjects),
        "is_empty": not (items or any(has_items(context.ledger, own.subject.id) for own in subjects)),
    }


def _coming_back(context: StudyContext, wanted: Round) -> list[Item]:
    soon = {"now": context.now, "soon": context.now + AFTER_A_MISS_SECONDS, "most": wanted.limit}
    return [
        item
        for own in subjects_of(context, wanted)
        for kind in ("card", "mistake")
        if not own.subject.is_archived
        for item in Pile(context.ledger, own.subject.id, kind, wanted.tag).where(
            "due_at > :now AND due_at <= :soon AND +status = 'shaky'", "ORDER BY due_at LIMIT :most", **soon
        )
    ]


def _results_since(context: StudyContext, item: Item, began_at: float) -> list[Result | None]:
    reviews = reviews_of(context.ledger, item) if item.used_at >= began_at else []
    return [each.result for each in reviews if each.at >= began_at and each.source == "chat" and not each.is_void]


def _days_after_each_result(context: StudyContext, item: Item) -> dict[str, int]:
    """When each button would bring it back. DeepTutor schedules its own questions."""

    def days_after(result: Result) -> int:
        due_at = after_review(item.schedule, Review(item.id, result, context.now, str(context.calendar))).due_at
        return 0 if result == "missed" else max(0, (context.calendar.day_of(due_at or 0) - context.today).days)

    return {} if item.kind == "question" else {result: days_after(result) for result in get_args(Result)}


def _left_today(context: StudyContext, tag: str | None) -> int:
    due = due_counts(context, tag)
    new = due.get("new_cards_today", due["new_cards"])
    return due["reviews"] + due["mistakes"] + due.get("last_review", 0) + due.get("coming_back", 0) + new


def _due_tomorrow(context: StudyContext, tag: str | None) -> int:
    """With tomorrow's new cards."""
    if context.subject.is_archived:
        return 0
    cards, mistakes = (Pile(context.ledger, context.subject.id, kind, tag) for kind in ("card", "mistake"))
    end, ration = context.calendar.start_of(context.today + timedelta(days=2)) - 1, context.goal.new_cards_per_day
    waiting = cards.count_waiting()
    return cards.count_due(end) + mistakes.count_due(end) + (waiting if ration is None else min(waiting, ration))
