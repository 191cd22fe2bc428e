"""The plan as `create_study_plan` shows it."""

import math
from dataclasses import replace

from deeptutor_mcp.errors import shown
from deeptutor_mcp.study.checks.readiness import State
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.planning.frames import days_to_plan, frame_for
from deeptutor_mcp.study.planning.model import MINUTES, ON_CARDS, Plan, PlanDay, Task
from deeptutor_mcp.study.planning.schedule import lay_out
from deeptutor_mcp.study.planning.topic import NOT_BEGUN, Topic
from deeptutor_mcp.study.queue import Queue
from deeptutor_mcp.study.views import Row, unless_empty
from deeptutor_mcp.text.plurals import counted

MAX_DAYS_SHOWN = 60
MAX_POINTS_NAMED = 6
# The search for enough minutes a day: how many values are tried, and how far apart they are.
MINUTES_TRIED = 6
MINUTES_APART = 5

ON_THE_DEADLINE = "Today is the deadline: only a light review, and nothing new."
_NO_PATH = "No mastery path is linked, so only cards and mistakes are planned. set_study_goal(path_id) links one."
_LESSONS_MAY_FAIL = "The plan assumes that each lesson works. A point that still goes wrong takes time from later days."
_LIMITS_ON_NEW_CARDS = "Both minutes_per_day and new_cards_per_day limit new cards, and set_study_goal changes them."


def study_plan(
    context: StudyContext, topic: Topic, days: int | None, minutes: int | None, *, has_own_cards: bool, is_brief: bool
) -> Row:
    """Plan the topic from today on. Without `days` or `minutes`, the goal decides them.

    `has_own_cards` says that the topic is a whole subject, so that all of the subject's cards and mistakes are planned.
    """
    show = _task_as_a_line if is_brief else _task_view

    def day_view(day: PlanDay) -> Row:
        notes = unless_empty(
            milestones=day.milestones, is_the_deadline=day.is_the_deadline, is_a_day_off=day.is_a_day_off
        )
        return {"date": day.date, "minutes": day.minutes, "tasks": [show(task) for task in day.tasks]} | notes

    deadline = context.goal.deadline
    minutes = minutes or context.goal.minutes_a_day
    terms = {"deadline": deadline, "minutes_per_day": minutes}
    if deadline and deadline < context.today:
        notice = f"The deadline, {deadline}, has passed. For a new plan, change or clear it with set_study_goal."
        return terms | {"days": [], "does_not_fit": [], "skipped_as_mastered": [], "notice": notice}
    day_count, notices = _length_of_the_plan(context, days)
    queue = Queue(context) if has_own_cards else None
    plan = lay_out(topic, frame_for(context, topic, day_count, minutes, queue=queue))
    planned = {point.key for task in plan.tasks for point in task.points}
    mastered = [point for point in topic.points if point.readiness.state is State.ASSESSED]
    view = terms | {
        "days": [day_view(day) for day in plan.days[:MAX_DAYS_SHOWN]],
        "does_not_fit": [show(task) for task in plan.does_not_fit],
        "skipped_as_mastered": [point.stored.name for point in mastered if point.key not in planned],
        "notice": " ".join(notices + _notices_on(plan)),
    }
    return view if is_brief else view | {"assumed_minutes": MINUTES}


def what_to_drop(plan: Plan) -> str:
    """Say what does not fit, and how many minutes a day would make it fit."""
    lessons = [task.points[0] for task in plan.does_not_fit if task.is_a_lesson]
    drops = []
    if lessons:
        names = ", ".join(shown(point.stored.name) for point in lessons[:MAX_POINTS_NAMED])
        more = f" and {len(lessons) - MAX_POINTS_NAMED} more" if len(lessons) > MAX_POINTS_NAMED else ""
        drops.append(f"{names}{more} ({sum(point.share_of_exam for point in lessons):.0%} of the marks)")
    cards = sum(task.minutes for task in plan.does_not_fit if task.action in ON_CARDS)
    if cards:
        drops.append(counted(cards, "card review"))
    exams = {task.action for task in plan.does_not_fit} & {"placement_check", "mock_exam"}
    drops += [f"a {action.replace('_', ' ')}" for action in sorted(exams)]
    advice = f"Not everything fits, so the plan leaves out {'; '.join(drops)}."
    enough = _enough_minutes_a_day(plan)
    return f"{advice} With {enough} minutes a day, everything would fit." if enough else advice


def _enough_minutes_a_day(plan: Plan) -> int | None:
    """A length of day with which nothing is left out, or None if none is found near the missing time."""
    frame = plan.frame
    study_days = sum(not (day.is_a_day_off or day.is_the_deadline) for day in plan.days)
    if not study_days:
        return None
    # Time that only practice fills now could go to what is left out.
    spare = sum(task.minutes for task in plan.tasks if task.action in ("revise", "mixed_check"))
    missing = sum(task.minutes for task in plan.does_not_fit) - spare
    first_step = max(1, math.ceil(missing / study_days / MINUTES_APART))
    for step in range(first_step, first_step + MINUTES_TRIED):
        extra = step * MINUTES_APART
        today = frame.minutes_today + extra if frame.minutes_today else 0
        longer = replace(frame, minutes_per_day=frame.minutes_per_day + extra, minutes_today=today)
        if not lay_out(plan.topic, longer).does_not_fit:
            return longer.minutes_per_day
    return None


def _length_of_the_plan(context: StudyContext, days: int | None) -> tuple[int, list[str]]:
    """How many days to plan, and a notice for each way in which that is not what was asked for."""
    day_count = days_to_plan(context) if days is None else max(1, min(days, MAX_DAYS_SHOWN))
    days_left = context.goal.days_left(context.today)
    notices = []
    if days is not None and days != day_count:
        notices.append(f"days must be 1 to {MAX_DAYS_SHOWN}, so {day_count} was used.")
    if days_left is not None and days_left + 1 < day_count:
        day_count = days_left + 1
        notices.append(f"The plan ends on the goal's deadline, {context.goal.deadline}.")
    if day_count > MAX_DAYS_SHOWN:
        notices.append(f"Only the first {MAX_DAYS_SHOWN} days are shown.")
    return day_count, notices


def _notices_on(plan: Plan) -> list[str]:
    notices = [] if plan.topic.points else [_NO_PATH]
    if plan.days[0].is_the_deadline:
        return [*notices, ON_THE_DEADLINE]
    if plan.does_not_fit:
        notices.append(what_to_drop(plan))
    if any(task.is_a_lesson for task in plan.tasks):
        notices.append(_LESSONS_MAY_FAIL)
    not_begun = plan.frame.cards.new - sum(task.minutes for task in plan.tasks if task.action == "learn_card")
    if not_begun:
        notices.append(f"The plan does not reach {counted(not_begun, 'new card')}. {_LIMITS_ON_NEW_CARDS}")
    return notices


def _task_view(task: Task) -> Row:
    view = {"action": task.action, "minutes": task.minutes}
    if task.action in ON_CARDS:
        return view | {"count": task.minutes}
    if task.is_a_lesson:
        why = "" if task.why == NOT_BEGUN else task.why
        return view | task.points[0].readiness.reference() | unless_empty(why=why, continues=task.continues)
    return view | unless_empty(points=_names_shown(task))


def _task_as_a_line(task: Task) -> str:
    about = task.minutes if task.action in ON_CARDS else ", ".join(_names_shown(task))
    label = f"{task.action}: {about}" if about else task.action
    return f"{label} ({task.minutes} min)"


def _names_shown(task: Task) -> list[str]:
    """The names of the task's points. A mixed check shows none, since its points change with each day's results."""
    return [] if task.action == "mixed_check" else task.point_names
