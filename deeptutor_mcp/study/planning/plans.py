"""Makes a plan from what the ledger holds, and shows the plan to a model."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import date, timedelta
from itertools import islice
from typing import Any

from deeptutor_mcp.errors import shown
from deeptutor_mcp.study.cards.focus import DEFAULT_SIZE
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.counts import Pile
from deeptutor_mcp.study.ledger.records import data_of
from deeptutor_mcp.study.model import Item
from deeptutor_mcp.study.planning.schedule import MINUTES, ON_CARDS, CardLoad, Frame, Plan, PlanDay, Task, lay_out
from deeptutor_mcp.study.planning.topic import Topic
from deeptutor_mcp.study.queue import LastReview, last_review_of
from deeptutor_mcp.study.records import Results
from deeptutor_mcp.study.subjects.goals import start_of_run

Row = dict[str, Any]

USUAL_DAYS = 14
MAX_DAYS_SHOWN = 60
# A deadline further off than this does not shape the plan yet.
MAX_DAYS_PLANNED = 120
# A check with this many answers, or with one for each point, counts as a mock exam.
MOCK_ANSWERS = 10
CHECKS_LOOKED_AT = 50
# With fewer points untouched, teaching them is as quick as placing the learner.
POINTS_WORTH_PLACING = 4
MAX_IDS_IN_A_TASK = 600
MAX_POINTS_NAMED = 6


def days_to_plan(context: StudyContext) -> int:
    deadline = context.goal.deadline
    if deadline and deadline >= context.today:
        return min(MAX_DAYS_PLANNED, (deadline - context.today).days + 1)
    return USUAL_DAYS


def frame_for(
    context: StudyContext, topic: Topic, days: int, minutes: int, *, others: Sequence[Item], has_own_cards: bool
) -> Frame:
    """`others` are items that fall due besides the subject's own, which count only with `has_own_cards`."""
    dates = [context.today + timedelta(days=number) for number in range(days)]
    deadline = context.goal.deadline
    start = start_of_run(context.ledger, context.subject.id)
    due_days = (context.calendar.day_of(item.due_at) for item in others if item.is_met and item.due_at is not None)
    due = Counter(max(context.today, day) for day in due_days)
    return Frame(
        dates,
        minutes,
        deadline if deadline in dates else None,
        run_began=start.day if start else None,
        last_mock=_last_mock(context, len(topic.points)),
        needs_placement=deadline is not None and deadline > context.today and _needs_placement(topic, context.now),
        cards=_with_own_cards(context, dates, due) if has_own_cards else CardLoad(due),
    )


def _needs_placement(topic: Topic, now: float) -> bool:
    untouched = sum(point.readiness.next_step == "learn" for point in topic.points)
    is_worth_it = untouched >= POINTS_WORTH_PLACING or untouched == len(topic.points) > 1
    return is_worth_it and topic.outlook(now) is None


def _last_mock(context: StudyContext, points: int) -> date | None:
    fewest_answers = min(MOCK_ANSWERS, max(3, points))
    results = data_of(context.ledger, context.subject.id, Results, CHECKS_LOOKED_AT)
    return max((each.day for each in results if each.check and len(each.observations) >= fewest_answers), default=None)


def _with_own_cards(context: StudyContext, dates: list[date], due: Counter[date]) -> CardLoad:
    """Add the subject's own cards and mistakes to `due`, which counts what falls due on each day."""
    cards = Pile(context.ledger, context.subject.id, "card")
    mistakes = Pile(context.ledger, context.subject.id, "mistake")
    goal = context.goal
    last = last_review_of(context) if goal.deadline in dates else None
    ends = [context.now, *(context.calendar.start_of(day + timedelta(1)) for day in dates[1:])]
    for day, after, until in zip(dates, [-1, *ends], ends, strict=False):
        due[day] += mistakes.count_due(until, after)
        # The last review covers the cards that fall due during it.
        if last is None or day == context.today or until <= last.began_at:
            due[day] += cards.count_due(until, after)
    a_day = (goal.focus_size or DEFAULT_SIZE) if goal.new_cards_per_day is None else goal.new_cards_per_day
    today = max(0, a_day - cards.count_begun_on(context.today))
    return CardLoad(due, _shared_out(last, context.today) if last else {}, cards.count_waiting(), a_day, today)


def _shared_out(last: LastReview, today: date) -> dict[date, int]:
    """How many cards each day of the last review has."""
    shares = {today: last.today} if today in last.days else {}
    left = last.cards - last.today
    later = [day for day in last.days if day != today]
    for number, day in enumerate(later):
        shares[day] = math.ceil(left / (len(later) - number))
        left -= shares[day]
    return shares


def study_plan(
    context: StudyContext, topic: Topic, days: int | None, minutes: int | None, *, has_own_cards: bool, is_brief: bool
) -> Row:
    """The plan as `create_study_plan` shows it."""
    deadline = context.goal.deadline
    minutes = minutes or context.goal.minutes_a_day
    span = days_to_plan(context) if days is None else max(1, min(days, MAX_DAYS_SHOWN))
    notices = [] if days in (None, span) else [f"days must be 1 to {MAX_DAYS_SHOWN}, so {span} was used."]
    if deadline and deadline < context.today:
        notices.append(f"The goal's deadline, {deadline}, has passed.")
    elif deadline and (deadline - context.today).days < span:
        span = (deadline - context.today).days + 1
        notices.append(f"The plan ends on the goal's deadline, {deadline}.")
    if span > MAX_DAYS_SHOWN:
        notices.append(f"Its first {MAX_DAYS_SHOWN} days are shown.")
    others = [item for item in topic.items if not (has_own_cards and item.subject_id == context.subject.id)]
    frame = frame_for(context, topic, span, minutes, others=others, has_own_cards=has_own_cards)
    plan = lay_out(topic, frame, context.calendar)
    if not topic.points:
        notices.append("No mastery path is linked, so only reviews are planned. set_study_goal(path_id) links one.")
    if plan.does_not_fit:
        notices.append(what_to_drop(plan))
    if frame.cards.new > plan.minutes_of("learn_card"):
        notices.append(f"{frame.cards.new - plan.minutes_of('learn_card')} new card(s) are not reached.")
    show = _as_a_line if is_brief else _viewer_with_ids(context, plan, topic)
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
    left = plan.does_not_fit
    lessons = [(task, task.point) for task in left if task.point and task.action != "review_point"]
    drops = []
    if lessons:
        names = ", ".join(
            f"{'the rest of ' if task.minutes < MINUTES[task.action] else ''}{shown(point.stored.name)}"
            for task, point in lessons[:MAX_POINTS_NAMED]
        )
        more = f" and {len(lessons) - MAX_POINTS_NAMED} more" if len(lessons) > MAX_POINTS_NAMED else ""
        drops.append(f"{names}{more} ({sum(point.share_of_marks for _, point in lessons):.0%} of the marks)")
    cards = sum(task.minutes for task in left if task.action in ON_CARDS)
    if cards:
        drops.append(f"{cards} card review(s)")
    others = {"mock_exam": "a mock exam", "review_point": "some reviews of points"}
    drops += [words for action, words in others.items() if any(task.action == action for task in left)]
    minutes = sum(task.minutes for task in left)
    study_days = sum(not (day.is_a_day_off or day.is_the_deadline) for day in plan.days)
    enough = plan.frame.minutes_per_day + 5 * math.ceil(minutes / max(1, study_days) / 5)
    or_else = f", or study about {enough} minutes a day" if study_days else ""
    return f"{minutes} minutes of work do not fit. Drop {'; '.join(drops)}{or_else}."


def _day_view(day: PlanDay, show: Callable[[Task], object]) -> Row:
    marks = {"milestones": day.milestones, "is_the_deadline": day.is_the_deadline, "is_a_day_off": day.is_a_day_off}
    return {"date": str(day.date), "minutes": day.minutes, "tasks": list(map(show, day.tasks))} | unless_empty(**marks)


def unless_empty(**fields: object) -> Row:
    """The fields that have something to say: none that is None, False, 0 or empty."""
    return {name: value for name, value in fields.items() if value}


def _as_a_line(task: Task) -> str:
    if task.action in ON_CARDS:
        return f"{task.action}: {task.minutes} ({task.minutes} min)"
    return f"{task.action}{f': {task.point.stored.name}' if task.point else ''} ({task.minutes} min)"


def _viewer_with_ids(context: StudyContext, plan: Plan, topic: Topic) -> Callable[[Task], Row]:
    """A function to show the plan's tasks in order. Each task on cards takes the ids of the cards next in line."""
    last = last_review_of(context)
    # The last review covers the cards that fall due during it.
    covered_from = max(last.began_at, context.now) if last and plan.minutes_of("last_review") else math.inf
    due = sorted((item for item in topic.items if item.is_met and item.due_at), key=lambda item: item.due_at or 0)
    cards = Pile(context.ledger, context.subject.id, "card")
    begun = list(cards.unseen_since(last.began_at, context.now)) if last else []
    in_line = {
        "review_question": (item for item in due if item.kind != "card" or (item.due_at or 0) <= covered_from),
        "last_review": iter(begun + topic.new_cards),
        "learn_card": iter(topic.new_cards),
    }

    def view(task: Task) -> Row:
        if task.action in ON_CARDS:
            ids = [item.id for item in islice(in_line[task.action], task.minutes)][:MAX_IDS_IN_A_TASK]
            return {"action": task.action, "count": task.minutes, "minutes": task.minutes, "entry_ids": ids}
        point = task.point.readiness.reference() if task.point else {}
        return {"action": task.action, **point} | unless_empty(
            why=task.why, minutes=task.minutes, continues=task.continues
        )

    return view
