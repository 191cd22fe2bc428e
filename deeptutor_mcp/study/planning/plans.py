"""Makes a plan from what the ledger holds, and shows the plan to a model.

A card takes one minute, so the `minutes` of a task on cards are also its number of cards. The "last review" is one more
pass over every card in the final days before a deadline. A placement check finds out what is known already.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import date, timedelta
from itertools import chain, islice
from typing import Any

from deeptutor_mcp.errors import shown
from deeptutor_mcp.study.cards.focus import DEFAULT_SIZE
from deeptutor_mcp.study.checks.outlook import outlook_of
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.counts import Pile
from deeptutor_mcp.study.ledger.items import items_at
from deeptutor_mcp.study.ledger.records import data_of
from deeptutor_mcp.study.model import Item
from deeptutor_mcp.study.planning.schedule import MINUTES, ON_CARDS, CardLoad, Frame, Plan, PlanDay, Task, lay_out
from deeptutor_mcp.study.planning.topic import Topic
from deeptutor_mcp.study.queue import Queue
from deeptutor_mcp.study.records import Results
from deeptutor_mcp.study.subjects.goals import goal_that_began_preparation

Row = dict[str, Any]

USUAL_DAYS = 14
MAX_DAYS_SHOWN = 60
# A deadline further off than this does not shape the plan yet.
MAX_DAYS_PLANNED = 120
# A check counts as a mock exam if it has an answer for each point. The answers needed stay within these bounds.
FEWEST_MOCK_ANSWERS = 3
MOST_MOCK_ANSWERS = 10
CHECKS_LOOKED_AT = 50
# With fewer points to learn, teaching them is as quick as a placement check.
POINTS_WORTH_A_PLACEMENT_CHECK = 4
MAX_IDS_IN_A_TASK = 600
MAX_POINTS_NAMED = 6
ROUND_MINUTES_TO = 5


def days_to_plan(context: StudyContext) -> int:
    deadline = context.goal.deadline
    if deadline and deadline >= context.today:
        return min(MAX_DAYS_PLANNED, (deadline - context.today).days + 1)
    return USUAL_DAYS


def frame_for(
    context: StudyContext, topic: Topic, days: int, minutes: int, *, other_items: Sequence[Item], has_own_cards: bool
) -> Frame:
    """Gather the dates, the minutes and the cards of a plan that starts today.

    The cards are the `other_items`, and with `has_own_cards` also the subject's own cards and mistakes.
    """
    dates = [context.today + timedelta(days=number) for number in range(days)]
    deadline = context.goal.deadline
    first_goal = goal_that_began_preparation(context.ledger, context.subject.id)
    due_times = (item.due_at for item in other_items if item.is_met and item.due_at is not None)
    # Overdue items count as due today.
    due = Counter(max(context.today, context.calendar.day_of(at)) for at in due_times)
    return Frame(
        dates,
        minutes,
        deadline if deadline in dates else None,
        deadline_set_on=first_goal.day if first_goal else None,
        last_mock=_day_of_latest_mock(context, len(topic.points)),
        needs_placement=deadline is not None and deadline > context.today and _needs_placement(context, topic),
        cards=_with_own_cards(context, dates, due) if has_own_cards else CardLoad(due),
    )


def _needs_placement(context: StudyContext, topic: Topic) -> bool:
    """Whether enough points are still to learn, and there are too few answers to estimate a score."""
    to_learn = sum(point.readiness.next_step == "learn" and not point.readiness.attempts for point in topic.points)
    is_all_new = to_learn > 1 and to_learn == len(topic.points)
    return (to_learn >= POINTS_WORTH_A_PLACEMENT_CHECK or is_all_new) and outlook_of(topic.answers(context)) is None


def _day_of_latest_mock(context: StudyContext, point_count: int) -> date | None:
    fewest_answers = min(MOST_MOCK_ANSWERS, max(FEWEST_MOCK_ANSWERS, point_count))
    results = data_of(context.ledger, context.subject.id, Results, CHECKS_LOOKED_AT)
    return max((each.day for each in results if each.check and len(each.observations) >= fewest_answers), default=None)


def _with_own_cards(context: StudyContext, dates: list[date], due: Counter[date]) -> CardLoad:
    """Add the subject's own cards and mistakes to `due`, which counts what falls due on each day."""
    queue = Queue(context)
    last_review: Counter[date] = Counter()
    for day, visits in queue.forecast(len(dates)).items():
        last_review[day] = sum(visit.is_last_review for visit in visits)
        due[day] += len(visits) - last_review[day]
    goal = context.goal
    new_a_day = goal.new_cards_per_day
    if new_a_day is None:
        new_a_day = goal.focus_size or DEFAULT_SIZE
    cards = Pile(context.ledger, context.subject.id, "card")
    new_today = min(queue.counts().new_cards_today, max(0, new_a_day - cards.count_begun_on(context.today)))
    return CardLoad(due, +last_review, cards.count_waiting(), new_a_day, new_today)


def study_plan(
    context: StudyContext, topic: Topic, days: int | None, minutes: int | None, *, has_own_cards: bool, is_brief: bool
) -> Row:
    """The plan as `create_study_plan` shows it. Without `days` or `minutes`, the goal decides them.

    `has_own_cards` says that the topic is a whole subject, so that all of the subject's cards and mistakes are planned.
    """
    deadline = context.goal.deadline
    minutes = minutes or context.goal.minutes_a_day
    day_count = days_to_plan(context) if days is None else max(1, min(days, MAX_DAYS_SHOWN))
    notices = []
    if days is not None and days != day_count:
        notices.append(f"days must be 1 to {MAX_DAYS_SHOWN}, so {day_count} was used.")
    if deadline and deadline < context.today:
        notices.append(f"The goal's deadline, {deadline}, has passed.")
    elif deadline and (deadline - context.today).days < day_count:
        day_count = (deadline - context.today).days + 1
        notices.append(f"The plan ends on the goal's deadline, {deadline}.")
    if day_count > MAX_DAYS_SHOWN:
        notices.append(f"Its first {MAX_DAYS_SHOWN} days are shown.")
    other_items = [item for item in topic.items if not (has_own_cards and item.subject_id == context.subject.id)]
    frame = frame_for(context, topic, day_count, minutes, other_items=other_items, has_own_cards=has_own_cards)
    plan = lay_out(topic, frame, context.calendar)
    if not topic.points:
        notices.append("No mastery path is linked, so only reviews are planned. set_study_goal(path_id) links one.")
    if plan.does_not_fit:
        notices.append(what_to_drop(plan))
    new_cards_planned = plan.minutes_of("learn_card")
    if frame.cards.new > new_cards_planned:
        notices.append(f"{frame.cards.new - new_cards_planned} new card(s) are not reached.")
    show = _task_as_a_line if is_brief else _task_viewer(context, plan, topic)
    view = {
        "deadline": deadline and str(deadline),
        "minutes_per_day": minutes,
        "days": [_day_view(day, show) for day in plan.days][:MAX_DAYS_SHOWN],
        "does_not_fit": list(map(show, plan.does_not_fit)),
        "skipped_as_mastered": [point.stored.name for point in topic.points if point.is_mastered],
        "notice": " ".join(notices),
    }
    return view if is_brief else view | {"assumed_minutes": MINUTES}


def what_to_drop(plan: Plan) -> str:
    """Say what does not fit, and how many minutes a day would make it fit."""
    unplanned = plan.does_not_fit
    lessons = [(task, task.point) for task in unplanned if task.point and task.action != "review_point"]
    drops = []
    if lessons:
        names = []
        for task, point in lessons[:MAX_POINTS_NAMED]:
            is_partly_planned = task.minutes < MINUTES[task.action]
            names.append(f"the rest of {shown(point.stored.name)}" if is_partly_planned else shown(point.stored.name))
        more = f" and {len(lessons) - MAX_POINTS_NAMED} more" if len(lessons) > MAX_POINTS_NAMED else ""
        share_of_exam = sum(point.share_of_exam for _, point in lessons)
        drops.append(f"{', '.join(names)}{more} ({share_of_exam:.0%} of the marks)")
    cards = sum(task.minutes for task in unplanned if task.action in ON_CARDS)
    if cards:
        drops.append(f"{cards} card review(s)")
    other_work = {"mock_exam": "a mock exam", "review_point": "some reviews of points"}
    drops += [words for action, words in other_work.items() if any(task.action == action for task in unplanned)]
    minutes = sum(task.minutes for task in unplanned)
    study_days = sum(not (day.is_a_day_off or day.is_the_deadline) for day in plan.days)
    extra_a_day = minutes / max(1, study_days)
    enough = plan.frame.minutes_per_day + math.ceil(extra_a_day / ROUND_MINUTES_TO) * ROUND_MINUTES_TO
    or_else = f", or study about {enough} minutes a day" if study_days else ""
    return f"{minutes} minutes of work do not fit. Drop {'; '.join(drops)}{or_else}."


def _day_view(day: PlanDay, show: Callable[[Task], object]) -> Row:
    notes = {"milestones": day.milestones, "is_the_deadline": day.is_the_deadline, "is_a_day_off": day.is_a_day_off}
    return {"date": str(day.date), "minutes": day.minutes, "tasks": list(map(show, day.tasks))} | unless_empty(**notes)


def unless_empty(**fields: object) -> Row:
    """The fields, without those that are None, False, 0 or empty."""
    return {name: value for name, value in fields.items() if value}


def _task_as_a_line(task: Task) -> str:
    if task.action in ON_CARDS:
        card_count = task.minutes
        return f"{task.action}: {card_count} ({task.minutes} min)"
    if task.point:
        return f"{task.action}: {task.point.stored.name} ({task.minutes} min)"
    return f"{task.action} ({task.minutes} min)"


def _task_viewer(context: StudyContext, plan: Plan, topic: Topic) -> Callable[[Task], Row]:
    """Return a function that shows a task in full, with the ids of its cards.

    Call that function on the tasks in the plan's order: each call uses up the next cards of its action's queue.
    """
    visits = list(chain.from_iterable(Queue(context).forecast(len(plan.days)).values()))
    last_review = items_at(context.ledger, [visit.item.position for visit in visits if visit.is_last_review])
    reviewed = {visit.item.position for visit in visits if not visit.is_last_review}
    due = sorted((item for item in topic.items if item.is_met and item.due_at), key=lambda item: item.due_at or 0)
    queues = {
        "review_question": (item for item in due if item.subject_id != context.subject.id or item.position in reviewed),
        "last_review": iter(last_review + topic.new_cards),
        "learn_card": iter(topic.new_cards),
    }

    def view(task: Task) -> Row:
        if task.action in ON_CARDS:
            ids = [item.id for item in islice(queues[task.action], task.minutes)][:MAX_IDS_IN_A_TASK]
            return {"action": task.action, "count": task.minutes, "minutes": task.minutes, "entry_ids": ids}
        point = task.point.readiness.reference() if task.point else {}
        return {"action": task.action, **point} | unless_empty(
            why=task.why, minutes=task.minutes, continues=task.continues
        )

    return view
