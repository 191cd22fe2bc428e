"""The calls that give a round of quizzing: in words for a model, and with whole cards for the widget."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import get_args

from deeptutor_mcp.study.cards.lookup import card_view, whole_card_view
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.inputs import RoundRequest
from deeptutor_mcp.study.ledger.items import has_items, items_known_as, reviews_of
from deeptutor_mcp.study.model import Item, Result
from deeptutor_mcp.study.queue import Round, without_repeats
from deeptutor_mcp.study.scheduler import after_review
from deeptutor_mcp.study.service.call import Reply, StudyService
from deeptutor_mcp.study.timetable import Timetable

_NEEDS_MEDIA = (
    "Left out, because they need a picture or a sound: {}. They can be studied only as cards shown in the chat."
)


async def due_cards(service: StudyService, wanted: RoundRequest, *, with_answers: bool) -> Reply:
    """The counts of what is due, and the items to ask next."""

    def report(quiz: Round) -> Reply:
        views: dict[str, list[Reply]] = {"card": [], "mistake": [], "question": []}
        for item in quiz.items():
            views[item.kind].append(card_view(item, with_answer=with_answers) | _subject_of(quiz, item))
        counts = {queue.context.subject.name: queue.counts() for queue in quiz.queues}
        left_out = sum(each.needs_picture_or_sound for each in counts.values())
        reply: Reply = {"cards": views["card"], "mistakes": views["mistake"]}
        if not any(views.values()):
            reply["tomorrow"] = quiz.count_tomorrow()
        if left_out:
            reply["notice"] = _NEEDS_MEDIA.format(left_out)
        if not wanted.all_subjects:
            return {"due": counts[quiz.context.subject.name].as_json()} | reply
        subjects = [{"subject": name} | each.as_json() for name, each in counts.items()]
        reply["questions"] = views["question"]
        return {"subjects": subjects, "questions_due": quiz.count_questions_due()} | reply

    return await _report_on(service, wanted, report)


async def new_round(service: StudyService, wanted: RoundRequest) -> Reply:
    """Begin a round in the widget. Cards that were just missed fill it up, since they are due again in minutes."""

    def report(quiz: Round) -> Reply:
        coming_back = [item for queue in quiz.queues for item in queue.coming_back(wanted.limit)]
        items = without_repeats([*quiz.items(), *coming_back])[: wanted.limit]
        # The round begins after each item's last review, even if the clock has gone back, so none counts as in it.
        began_at = max([quiz.context.now, *(item.used_at + 0.001 for item in items)])
        view = _widget_view(quiz, {item.id: item for item in items}, began_at)
        if service.name and view["is_empty"] and not quiz.context.subject.is_stored and not wanted.all_subjects:
            view["is_unknown"] = True
        return view

    return await _report_on(service, wanted, report)


async def resumed_round(service: StudyService, wanted: RoundRequest, ids: Sequence[str], began_at: float) -> Reply:
    """The state of a round that the widget began earlier, without the cards that were deleted or suspended since."""

    def report(quiz: Round) -> Reply:
        found = {name: item for name in ids for item in items_known_as(quiz.context.ledger, name)[:1]}
        live = {name: item for name, item in found.items() if item.deleted_at is None and not item.is_suspended}
        return _widget_view(quiz, live, began_at)

    return await _report_on(service, wanted, report)


async def _report_on(service: StudyService, wanted: RoundRequest, report: Callable[[Round], Reply]) -> Reply:
    return await service.report(lambda context: report(Round(context, wanted)), is_on_all_subjects=wanted.all_subjects)


def _subject_of(quiz: Round, item: Item) -> Reply:
    """The name of the item's subject, in a round over all subjects."""
    if quiz.wanted.all_subjects and item.subject_id:
        return {"subject": quiz.context.home_of(item).subject.name}
    return {}


def _widget_view(quiz: Round, items: dict[str, Item], began_at: float) -> Reply:
    """The widget's data: each item in full, and the counts for today and tomorrow. `items` is by the widget's ids."""
    context = quiz.context
    cards = [
        whole_card_view(item)
        | _subject_of(quiz, item)
        | {"id": name, "results": _results_since(context, item, began_at), "days": _days_by_result(context, item)}
        for name, item in items.items()
    ]
    return {
        "cards": cards,
        "began_at": began_at,
        "left_today": sum(queue.counts().left_today for queue in quiz.queues) + quiz.count_questions_due(),
        "tomorrow": quiz.count_tomorrow(),
        "is_empty": not (items or any(has_items(context.ledger, queue.context.subject.id) for queue in quiz.queues)),
    }


def _results_since(context: StudyContext, item: Item, began_at: float) -> list[Result | None]:
    reviews = reviews_of(context.ledger, item) if item.used_at >= began_at else []
    return [each.result for each in reviews if each.at >= began_at and each.source == "chat" and not each.is_void]


def _days_by_result(context: StudyContext, item: Item) -> dict[str, int]:
    """In how many days each result would bring the item back. Empty for DeepTutor's questions, which it schedules."""
    home = context.home_of(item)
    timetable = Timetable(home)

    def days_after(result: Result) -> int:
        schedule = after_review(item.schedule, home.new_review(item, result))
        due_at = timetable.next_asked_at(replace(item, schedule=schedule, used_at=context.now))
        return max(0, (context.calendar.day_of(due_at or 0) - context.today).days)

    return {} if item.kind == "question" else {result: days_after(result) for result in get_args(Result)}
