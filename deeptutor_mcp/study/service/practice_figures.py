"""Gives the tools for DeepTutor's Practice our own figures, since a model may take those tools for the study tools.

DeepTutor counts each new or suspended card as due, and schedules by another rule. A learner who has no cards or
mistakes here gets DeepTutor's figures as they are.
"""

import math
from collections.abc import Callable

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.concurrency import together
from deeptutor_mcp.publish.entry_format import is_study_entry, item_id_of
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import DAY_SECONDS
from deeptutor_mcp.study.inputs import RoundRequest
from deeptutor_mcp.study.ledger.copies import entry_id_of
from deeptutor_mcp.study.ledger.counts import count_items_asked_since
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import has_study_items, items_known_as
from deeptutor_mcp.study.ledger.piles import own_questions
from deeptutor_mcp.study.model import Item, Mistake
from deeptutor_mcp.study.service.call import Reply, StudyService, Value
from deeptutor_mcp.study.service.rounds import Round
from deeptutor_mcp.study.timetable import Timetable
from deeptutor_mcp.upstream.api import if_found

# `next_due_at` looks so many days ahead.
DAYS_SEARCHED = 400


async def practice_summary(call: Call, timezone: str | None) -> Reply:
    """DeepTutor's summary, with what is due and what was done today as the queue has it."""
    summary: Reply = await call.api.get(
        "/api/question-notebook/practice/summary", timezone=timezone or call.caller.timezone
    )
    return summary | (await _from_the_ledger(call, _figures_for_today, after_a_sync=True) or {})


async def learners_zone(call: Call) -> str:
    """The time zone in which the learner's days are counted."""
    return await _from_the_ledger(call, lambda context: context.calendar.zone) or call.caller.timezone


async def practice_queue(call: Call, limit: int) -> list[Reply] | None:
    """Today's round over all subjects, as rows of DeepTutor's queue. None if DeepTutor's own queue will do."""

    def entry_ids(context: StudyContext) -> list[int | None]:
        items = Round(context, RoundRequest(limit, all_subjects=True)).items()
        return [entry_id_of(context.ledger, item.position) for item in items]

    ids = await _from_the_ledger(call, entry_ids, after_a_sync=True)
    if ids is None:
        return None
    reads = [call.api.get("/api/question-notebook/practice/questions/{}", each) for each in ids if each]
    rows = await together(*map(if_found, reads))
    return await with_our_schedules(call, [row for row in rows if row], after_a_sync=False)


async def with_our_schedules(call: Call, rows: list[Reply], *, after_a_sync: bool = True) -> list[Reply]:
    """Replace the `state` of each row that is one of our cards or mistakes."""

    def replace_states(context: StudyContext) -> None:
        for row in rows:
            items = items_known_as(context.ledger, item_id_of(row["entry"])) if is_study_entry(row["entry"]) else []
            if items:
                row["state"] |= practice_state(context.home_of(items[0]), items[0])

    await _from_the_ledger(call, replace_states, after_a_sync=after_a_sync)
    return rows


def practice_state(context: StudyContext, item: Item) -> Reply:
    """The item's schedule, in the fields that DeepTutor has for one. The context is on the item's subject."""
    schedule = item.schedule
    due_at = Timetable(context).next_asked_at(item)
    seconds = due_at - schedule.reviewed_at if due_at and schedule.reviewed_at else 0
    return {
        "due_at": due_at,
        "last_review_at": schedule.reviewed_at,
        "interval_days": round(seconds / DAY_SECONDS, 3),
        "review_count": schedule.reviews,
        "lapses": schedule.lapses,
        # The days in a row on which the learner knew the item without help.
        "streak": schedule.free_days,
        "version": schedule.reviews,
        "is_mistake": isinstance(item, Mistake) or schedule.lapses > 0,
    }


def _figures_for_today(context: StudyContext) -> Reply:
    """The summary's figures over all subjects. Cards, mistakes and DeepTutor's own questions are counted together."""
    calendar = context.calendar
    start_of_today = calendar.start_of(context.today)
    quiz = Round(context, RoundRequest(limit=0, all_subjects=True))
    cards_due = sum(queue.counts().left_today for queue in quiz.queues)
    cards_overdue = sum(queue.count_overdue() for queue in quiz.queues)
    return {
        "due": cards_due + quiz.count_questions_due(),
        "overdue": cards_overdue + own_questions(context.ledger).count_due(start_of_today),
        "next_due_at": _next_due_at(quiz),
        "reviewed_today": count_items_asked_since(context.ledger, start_of_today),
        "day_end": calendar.start_after(context.now, 1),
        "timezone": calendar.zone,
    }


def _next_due_at(quiz: Round) -> float | None:
    """When the next of DeepTutor's questions falls due, or the next day with a review begins, whichever is earlier."""
    context = quiz.context
    next_questions = own_questions(context.ledger).due_with_untried_last(now=math.inf, most=1)
    times = [question.due_at for question in next_questions if question.due_at]
    for queue in quiz.queues:
        days_with_reviews = [day for day, visits in queue.forecast(DAYS_SEARCHED).items() if visits]
        if days_with_reviews:
            times.append(context.calendar.start_of(days_with_reviews[0]))
    return min(times, default=None)


async def _from_the_ledger(
    call: Call, work: Callable[[StudyContext], Value], *, after_a_sync: bool = False
) -> Value | None:
    """The work's result, or None for a learner who has no cards or mistakes. Such a learner is given no ledger.

    With `after_a_sync`, what was just done in DeepTutor's app is taken in first.
    """
    if not call.learner.ledger_path.exists():
        return None
    service = await StudyService.open(call)
    if after_a_sync:
        await service.sync_from_deeptutor()

    def if_there_are_items(ledger: Transaction) -> Value | None:
        return work(service.context(ledger)) if has_study_items(ledger) else None

    return await service.read(if_there_are_items)
