"""The calls behind a round of whole cards, which the card widget and the review page show."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from deeptutor_mcp.study.cards.lookup import Lookup, whole_card_view
from deeptutor_mcp.study.cards.reviews import answer_with_id, new_review, take_back
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.inputs import EarlierRound, IdentifiedAnswer, RoundRequest
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import has_items, items_by_id, items_known_as
from deeptutor_mcp.study.ledger.reviews import answers_since, last_review_of_item, newest_review
from deeptutor_mcp.study.model import Item, Result, Review
from deeptutor_mcp.study.scheduler import after_review
from deeptutor_mcp.study.service.call import Reply
from deeptutor_mcp.study.service.rounds import Round
from deeptutor_mcp.study.timetable import Timetable

# For a widget that is drawn again: how many of its latest answers it gets, and how many of those it can undo.
MOST_ANSWERS_RESUMED = 100
MOST_UNDONE = 10

_BUTTONS: tuple[Result, ...] = ("missed", "hard", "free", "easy")


def new_round(context: StudyContext, wanted: RoundRequest) -> Reply:
    """Deal a round. Cards that were just missed fill it up, since they are due again in minutes."""
    this_round = Round(context, wanted)
    coming_back = [item for queue in this_round.queues for item in queue.coming_back(wanted.limit)]
    items = _each_once([*this_round.items(), *coming_back])[: wanted.limit]
    view = {
        "cards": _card_views(context, items),
        "counts": _counts_view(this_round),
        # The round begins after each item's last review, even if the clock has gone back, so none counts as in it.
        "began_at": max([context.now, *(item.used_at + 0.001 for item in items)]),
        "day_ends_at": context.calendar.start_after(context.now, 1),
    }
    if context.is_subject_named and not (context.subject.is_stored or wanted.all_subjects):
        view["is_unknown"] = True
    return view


def resumed_round(context: StudyContext, wanted: RoundRequest, earlier: EarlierRound) -> Reply:
    """The state of a widget's round: its own answers, the cards still to ask, and then the cards it answered last.

    A card that was deleted, suspended or answered elsewhere meanwhile is not asked.
    """
    ledger = context.ledger
    answers = answers_since(ledger, earlier.began_at, earlier.answer_prefix)[-MOST_ANSWERS_RESUMED:]
    answered = _in_use(items_by_id(ledger, [each.item_id for each in answers]))
    to_ask = _each_once([*_not_answered_yet(ledger, earlier), *_still_missed(ledger, answered, answers)])
    newest_first = _each_once(reversed(answered[-MOST_UNDONE:]))
    to_undo = [item for item in newest_first if item not in to_ask]
    cards = _card_views(context, to_ask)
    cards += [view | {"is_answered": True} for view in _card_views(context, to_undo)]
    return {
        "cards": cards,
        "counts": _counts_view(Round(context, wanted)),
        "answers": [{"id": each.answer_id, "card": each.item_id, "result": each.result} for each in answers],
    }


def _not_answered_yet(ledger: Transaction, earlier: EarlierRound) -> list[Item]:
    """The round's cards that have had no answer, here or elsewhere, since the round began."""
    dealt = [item for name in earlier.cards for item in items_known_as(ledger, name)[:1]]
    return _in_use([item for item in dealt if item.used_at < earlier.began_at])


def _still_missed(ledger: Transaction, items: Sequence[Item], answers: Sequence[Review]) -> list[Item]:
    """The items whose latest review is a miss among these answers."""
    misses = [answer for answer in answers if answer.result == "missed"]
    return [item for item in items if last_review_of_item(ledger, item) in misses]


def save_answer(context: StudyContext, name: str, result: Result, answer: IdentifiedAnswer) -> Reply:
    """Record an answer by its id, or take it back. The receipt has the intervals for the card's buttons afterwards.

    If the review before this one came from another client, the receipt has its time, since the round may be outdated.
    """
    previous = newest_review(context.ledger)
    item = Lookup(context, name).to_change()
    item_context = context.for_subject_of(item)
    if answer.undo:
        take_back(item_context, item, answer.answer_id)
    else:
        answer_with_id(item_context, item, result, answer.answer_id, answer.given_at)
    days = _days_by_result(Timetable(item_context), item)
    receipt: Reply = {"subject": item_context.subject.name, "id": item.id, "days": days}
    if previous and previous.client != context.client:
        receipt["reviewed_elsewhere_at"] = previous.at
    return receipt


def _each_once(items: Iterable[Item]) -> list[Item]:
    return list({each.id: each for each in items}.values())


def _in_use(items: Sequence[Item]) -> list[Item]:
    return [item for item in items if item.deleted_at is None and not item.is_suspended]


def _card_views(context: StudyContext, items: Sequence[Item]) -> list[Reply]:
    timetables: dict[str, Timetable] = {}
    views = []
    for item in items:
        item_context = context.for_subject_of(item)
        if item.subject_id not in timetables:
            timetables[item.subject_id] = Timetable(item_context)
        view = whole_card_view(item) | {"days": _days_by_result(timetables[item.subject_id], item)}
        if item.subject_id:
            view["subject"] = item_context.subject.name
        if item.ask_tutor:
            view["ask_tutor"] = True
        views.append(view)
    return views


def _counts_view(this_round: Round) -> Reply:
    by_subject = {queue.context.subject.name: queue.counts().left_today for queue in this_round.queues}
    questions = this_round.count_questions_due()
    has_cards = any(has_items(this_round.context.ledger, queue.context.subject.id) for queue in this_round.queues)
    return {
        "left_today": sum(by_subject.values()) + questions,
        "tomorrow": this_round.count_tomorrow(),
        "subjects": list(by_subject),
        "is_empty": not (has_cards or questions),
    }


def _days_by_result(timetable: Timetable, item: Item) -> dict[str, int]:
    """In how many days each result would bring the item back. Empty for DeepTutor's questions, which it schedules."""
    if item.kind == "question":
        return {}
    item_context = timetable.context
    days: dict[str, int] = {}
    for result in _BUTTONS:
        schedule = after_review(item.schedule, new_review(item_context, item, result))
        due_at = timetable.next_asked_at(replace(item, schedule=schedule, used_at=item_context.now))
        days[result] = max(0, (item_context.calendar.day_of(due_at or 0) - item_context.today).days)
    return days
