"""Puts our own counts and due dates into the replies of the tools for DeepTutor's Practice.

A model may call those tools in place of the study tools, so both must agree. DeepTutor counts each new or suspended
card as due, and schedules by another rule. A learner who has no cards or mistakes here gets DeepTutor's own figures.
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
from deeptutor_mcp.study.ledger.piles import deeptutor_questions
from deeptutor_mcp.study.model import Item, Mistake
from deeptutor_mcp.study.service.call import Reply, StudyService, Value
from deeptutor_mcp.study.service.rounds import Round
from deeptutor_mcp.study.timetable import Timetable
from deeptutor_mcp.upstream.api import if_found

# `next_due_at` looks this many days ahead.
DAYS_SEARCHED = 400


async def practice_summary(call: Call, timezone: str | None) -> Reply:
    """DeepTutor's summary, with our own counts of what is due and of what was done today."""
    summary: Reply = await call.api.get(
        "/api/question-notebook/practice/summary", timezone=timezone or call.caller.timezone
    )
    our_figures = await _from_the_ledger(call, _figures_for_today, sync_first=True)
    return summary | (our_figures or {})


async def learners_zone(call: Call) -> str:
    """The time zone in which the learner's days are counted."""
    return await _from_the_ledger(call, lambda context: context.calendar.zone) or call.caller.timezone


async def practice_queue(call: Call, limit: int) -> list[Reply] | None:
    """The items to ask next in all subjects, as rows of DeepTutor's queue. None if there are no cards or mistakes."""

    def entry_ids(context: StudyContext) -> list[int | None]:
        items = Round(context, RoundRequest(limit, all_subjects=True)).items()
        return [entry_id_of(context.ledger, item.position) for item in items]

    ids = await _from_the_ledger(call, entry_ids, sync_first=True)
    if ids is None:
        return None
    reads = [call.api.get("/api/question-notebook/practice/questions/{}", each) for each in ids if each]
    rows = await together(*map(if_found, reads))
    return await with_our_schedules(call, [row for row in rows if row], sync_first=False)


async def with_our_schedules(call: Call, rows: list[Reply], *, sync_first: bool = True) -> list[Reply]:
    """Write our schedule into the `state` of each row that is one of our cards or mistakes, and return the rows."""

    def replace_states(context: StudyContext) -> None:
        for row in rows:
            if not is_study_entry(row["entry"]):
                continue
            # An earlier release may have given one id to several items.
            items = items_known_as(context.ledger, item_id_of(row["entry"]))
            if items:
                row["state"] |= practice_state(context.for_subject_of(items[0]), items[0])

    await _from_the_ledger(call, replace_states, sync_first=sync_first)
    return rows


def practice_state(context: StudyContext, item: Item) -> Reply:
    """The item's schedule, in the fields that DeepTutor has for one. `context` must be for the item's subject."""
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
    this_round = Round(context, RoundRequest(limit=0, all_subjects=True))
    cards_due = sum(queue.counts().left_today for queue in this_round.queues)
    cards_overdue = sum(queue.count_overdue() for queue in this_round.queues)
    return {
        "due": cards_due + this_round.count_questions_due(),
        "overdue": cards_overdue + deeptutor_questions(context.ledger).count_due(start_of_today),
        "next_due_at": _next_due_at(this_round),
        "reviewed_today": count_items_asked_since(context.ledger, start_of_today),
        "day_end": calendar.start_after(context.now, days=1),
        "timezone": calendar.zone,
    }


def _next_due_at(this_round: Round) -> float | None:
    """When the next of DeepTutor's questions falls due, or the next day with a review begins, whichever is earlier."""
    context = this_round.context
    # With no limit on the time, this gives the question that is first in line.
    next_questions = deeptutor_questions(context.ledger).due_with_untried_last(now=math.inf, most=1)
    times = [question.due_at for question in next_questions if question.due_at]
    for queue in this_round.queues:
        days_with_reviews = [day for day, reviews in queue.forecast(DAYS_SEARCHED).items() if reviews]
        if days_with_reviews:
            times.append(context.calendar.start_of(days_with_reviews[0]))
    return min(times, default=None)


async def _from_the_ledger(
    call: Call, work: Callable[[StudyContext], Value], *, sync_first: bool = False
) -> Value | None:
    """Run `work` on the ledger, and return its result. Return None if the learner has no cards or mistakes.

    With `sync_first`, the ledger first takes in what was just done in DeepTutor's app.
    """
    # Opening the service would create a ledger for a learner who has no use for one.
    if not call.learner.ledger_path.exists():
        return None
    service = await StudyService.open(call)
    if sync_first:
        await service.sync_from_deeptutor()

    def if_there_are_items(ledger: Transaction) -> Value | None:
        return work(service.context(ledger)) if has_study_items(ledger) else None

    return await service.read(if_there_are_items)
