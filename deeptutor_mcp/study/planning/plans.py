"""A study plan as a model is shown it."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from deeptutor_mcp.errors import shown
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.counts import Pile
from deeptutor_mcp.study.planning.frames import days_to_plan, frame_for
from deeptutor_mcp.study.planning.schedule import Plan, Row, lay_out
from deeptutor_mcp.study.planning.tasks import MINUTES, ON_CARDS, Frame
from deeptutor_mcp.study.planning.topic_data import TopicData
from deeptutor_mcp.study.queue import last_review_of

MAX_DAYS = 60
# Of each task on cards.
MAX_IDS = 600
MAX_NAMED = 6


def study_plan(
    context: StudyContext,
    data: TopicData,
    days: int | None,
    minutes: int | None,
    *,
    is_whole_subject: bool,
    is_brief: bool,
) -> tuple[Row, list[str]]:
    """The plan, and what there is to say about it."""
    deadline, minutes, notices = context.goal.deadline, minutes or context.goal.minutes_a_day, []
    span = days_to_plan(context) if days is None else max(1, min(days, MAX_DAYS))
    if days not in (None, span):
        notices.append(f"days must be 1 to {MAX_DAYS}, so {span} was used.")
    if deadline and deadline < context.today:
        notices.append(f"The goal's deadline, {deadline}, has passed.")
    elif deadline and (until := (deadline - context.today).days + 1) <= span:
        span = until
        notices.append(f"The plan ends on the goal's deadline, {deadline}.")
    if span > MAX_DAYS:
        notices.append(f"Its first {MAX_DAYS} days are shown.")
    others = [
        item
        for item in data.entries
        if item.is_met and not (is_whole_subject and item.subject_id == context.subject.id)
    ]
    frame = frame_for(context, data, span, minutes, others=others, has_own_cards=is_whole_subject)
    plan = lay_out(data, frame, context.calendar)
    if not data.topic_points:
        notices.append("No mastery path is linked, so only reviews are planned. set_study_goal(path_id) links one.")
    notices += filter(None, [what_to_drop(plan, frame, data)])
    begun = sum(task["count"] for day in plan.days for task in day["tasks"] if task["action"] == "learn_card")
    if waiting := frame.cards.new - begun:
        notices.append(f"{waiting} new card(s) are not reached.")
    view: Row = _in_brief(plan) if is_brief else _with_ids(context, plan, data) | {"assumed_minutes": MINUTES}
    view["days"] = view["days"][:MAX_DAYS]
    return {"deadline": deadline and str(deadline), "minutes_per_day": minutes} | view, notices


def what_to_drop(plan: Plan, frame: Frame, data: TopicData) -> str | None:
    """None if all of the work fits."""
    if not plan.does_not_fit:
        return None
    minutes = sum(task["minutes"] for task in plan.does_not_fit)
    lessons = [task for task in plan.does_not_fit if task["action"] in ("learn", "repair", "check")]
    cards = sum(task.get("count", 0) for task in plan.does_not_fit)
    share = sum(data.shares[task["path_id"], task["knowledge_point_id"]] for task in lessons)
    names = ", ".join(
        f"{'the rest of ' if task['minutes'] < MINUTES[task['action']] else ''}{shown(task['name'])}"
        for task in lessons[:MAX_NAMED]
    )
    more = f" and {len(lessons) - MAX_NAMED} more" if len(lessons) > MAX_NAMED else ""
    drops = [
        lessons and f"{names}{more} ({share:.0%} of the marks)",
        cards and f"{cards} card review(s)",
        any(task["action"] == "mock_exam" for task in plan.does_not_fit) and "a mock exam",
        any(task["action"] == "review_point" for task in plan.does_not_fit) and "some reviews of points",
    ]
    study_days = sum(not (day.get("is_a_day_off") or day.get("is_the_deadline")) for day in plan.days)
    enough = frame.minutes_per_day + 5 * math.ceil(minutes / max(1, study_days) / 5)
    or_else = f", or study about {enough} minutes a day" if study_days else ""
    return f"{minutes} minutes of work do not fit. Drop {'; '.join(str(each) for each in drops if each)}{or_else}."


def _with_ids(context: StudyContext, plan: Plan, data: TopicData) -> Row:
    last = last_review_of(context)
    due = sorted(
        (item for item in data.entries if item.is_met and item.due_at is not None), key=lambda item: item.due_at or 0
    )
    # The last review covers the cards that fall due during it.
    is_in_the_plan = any(task["action"] == "last_review" for day in plan.days for task in day["tasks"])
    covered_from = max(last.began_at, context.now) if last and is_in_the_plan else math.inf
    lists = {
        "review_question": [item for item in due if item.kind != "card" or (item.due_at or 0) <= covered_from],
        "last_review": [
            *Pile(context.ledger, context.subject.id, "card").unseen_since(last.began_at, context.now),
            *data.new_cards,
        ]
        if last
        else [],
        "learn_card": data.new_cards,
    }
    ids: dict[str, Iterator[str]] = {action: (item.id for item in items) for action, items in lists.items()}

    def with_ids(tasks: Sequence[Row]) -> list[Row]:
        return [
            task | {"entry_ids": list(islice(ids[task["action"]], task["count"]))[:MAX_IDS]}
            if "count" in task
            else task
            for task in tasks
        ]

    return {
        "days": [day | {"tasks": with_ids(day["tasks"])} for day in plan.days],
        "does_not_fit": with_ids(plan.does_not_fit),
    }


def _in_brief(plan: Plan) -> Row:
    def line(task: dict[str, Any]) -> str:
        what = task["count"] if task["action"] in ON_CARDS else task.get("name")
        return f"{task['action']}{f': {what}' if what else ''} ({task['minutes']} min)"

    days = [day | {"tasks": list(map(line, day["tasks"]))} for day in plan.days]
    return {"days": days, "does_not_fit": list(map(line, plan.does_not_fit))}
