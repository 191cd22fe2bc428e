"""Gathers from the ledger what a plan must fit: its days, today's minutes and the cards that each day brings."""

from collections import Counter
from collections.abc import Sequence
from datetime import date, timedelta
from itertools import pairwise

from deeptutor_mcp.courses.model import PointKey
from deeptutor_mcp.study.cards.focus import DEFAULT_SIZE
from deeptutor_mcp.study.checks.outlook import MOCK_ANSWERS, MOCK_POINTS, has_enough_answers
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.piles import Pile
from deeptutor_mcp.study.ledger.records import data_of, records_of_session_day
from deeptutor_mcp.study.ledger.reviews import reviews_in_session_days
from deeptutor_mcp.study.model import Item, Review, Schedule, SessionDay
from deeptutor_mcp.study.planning.model import (
    MINUTES,
    MINUTES_FOR_A_QUESTION,
    QUESTIONS_AFTER_A_LESSON,
    CardLoad,
    Frame,
)
from deeptutor_mcp.study.planning.topic import Topic
from deeptutor_mcp.study.queue import Queue
from deeptutor_mcp.study.records import Results
from deeptutor_mcp.study.scheduler import after_review
from deeptutor_mcp.study.session_days import todays_session_days
from deeptutor_mcp.study.subjects.goals import goal_that_began_preparation
from deeptutor_mcp.study.timetable import Timetable

USUAL_DAYS = 14
# A deadline further off than this does not shape the plan yet.
MAX_DAYS_PLANNED = 120
# In a small outline, a check counts as a mock exam if it has an answer for each point, and at least this many.
FEWEST_MOCK_ANSWERS = 3
CHECKS_LOOKED_AT = 50
# With fewer points to learn, teaching them is as quick as a placement check.
POINTS_WORTH_A_PLACEMENT_CHECK = 4


def days_to_plan(context: StudyContext) -> int:
    days_left = context.goal.days_left(context.today)
    if days_left is None or days_left < 0:
        return USUAL_DAYS
    return min(MAX_DAYS_PLANNED, days_left + 1)


def frame_for(
    context: StudyContext,
    topic: Topic,
    days: int,
    minutes_per_day: int,
    *,
    queue: Queue | None,
    minutes_today: int | None = None,
) -> Frame:
    """Gather the dates, the minutes and the cards of a plan that starts today.

    The cards are the topic's items. If the subject's `queue` is given, the subject's own come from that instead.
    Without `minutes_today`, today has what is left of a usual day.
    """
    today = context.today
    dates = [today + timedelta(days=number) for number in range(days)]
    deadline = context.goal.deadline
    first_goal = goal_that_began_preparation(context.ledger, context.subject.id)
    other_items = [item for item in topic.items if queue is None or item.subject_id != context.subject.id]
    due = count_by_due_day(context, [item for item in other_items if item.is_met])
    if minutes_today is None:
        is_free = context.goal.is_day_off(today) and today != deadline
        spent = round(sum(_minutes_spent(context, topic, each) for each in todays_session_days(context)))
        minutes_today = 0 if is_free else max(0, minutes_per_day - spent)
    return Frame(
        context.now,
        context.calendar,
        dates,
        minutes_per_day,
        minutes_today,
        deadline if deadline in dates else None,
        deadline_set_on=first_goal.day if first_goal else None,
        last_mock=_day_of_latest_mock(context, len(topic.points)),
        needs_placement=deadline is not None and deadline > today and _needs_placement(context, topic),
        cards=_with_own_cards(queue, days, due) if queue else CardLoad(due),
    )


def count_by_due_day(context: StudyContext, items: Sequence[Item]) -> Counter[date]:
    """How many of the items fall due on each day. Overdue items count as due on the context's day."""
    due_times = (item.due_at for item in items if item.due_at is not None)
    return Counter(max(context.today, context.calendar.day_of(at)) for at in due_times)


def _minutes_spent(context: StudyContext, topic: Topic, session_day: SessionDay) -> float:
    """The minutes that a session day has reported, or else those that a plan allows for its work."""
    if session_day.minutes is not None:
        return session_day.minutes
    ledger = context.ledger
    minutes = _minutes_on_cards(reviews_in_session_days(ledger, [session_day.id]))
    # A lesson is not recorded, but the questions that end it are. A result that a finish reports stands for them all.
    questions: Counter[PointKey] = Counter()
    for _, results in records_of_session_day(ledger, session_day.id, Results):
        if results.is_a_survey:
            most = MINUTES["mock_exam"] if results.title else MINUTES_FOR_A_QUESTION * len(results.observations)
            minutes += min(most, MINUTES["mixed_check"] * len(results.points))
        else:
            for each in results.observations:
                questions[each.path, each.point] += 1 if results.check else QUESTIONS_AFTER_A_LESSON
    start_of_today = context.calendar.start_of(context.today)
    for key in questions.keys() & topic.all_points.keys():
        earlier = [each for each in topic.all_points[key].readiness.attempts if each.at < start_of_today]
        was_known = bool(earlier) and earlier[-1].went_well
        minutes += MINUTES["revise" if was_known else "learn"] * min(1, questions[key] / QUESTIONS_AFTER_A_LESSON)
    return minutes


def _minutes_on_cards(reviews: Sequence[Review]) -> float:
    """Estimate the minutes that the reviews took.

    A card in a chat counts as a minute. A tapped answer is timed from the tap before it, up to a minute.
    """
    standing = [review for review in reviews if not review.is_void]
    taps = sorted(review.at for review in standing if review.answer_id)
    seconds_between_taps = sum(min(60, later - earlier) for earlier, later in pairwise(taps))
    return len(standing) - len(taps) + seconds_between_taps / 60


def _needs_placement(context: StudyContext, topic: Topic) -> bool:
    """Whether enough points are untried, and there are too few answers to estimate a score."""
    untried = sum(point.readiness.next_step == "learn" and not point.readiness.attempts for point in topic.points)
    is_all_new = untried > 1 and untried == len(topic.points)
    return (untried >= POINTS_WORTH_A_PLACEMENT_CHECK or is_all_new) and not has_enough_answers(topic.answers(context))


def _day_of_latest_mock(context: StudyContext, point_count: int) -> date | None:
    """The day of the latest large check that has a title or covers the outline. A daily mixed check does neither."""
    # A mock exam has a question a minute, so it is small if the learner's days are short.
    fewest_answers = min(MOCK_ANSWERS, context.goal.minutes_a_day, max(FEWEST_MOCK_ANSWERS, point_count))

    def is_a_mock(results: Results) -> bool:
        is_large = len(results.observations) >= fewest_answers
        covers_the_outline = len(results.points) >= min(MOCK_POINTS, point_count)
        return bool(results.check) and is_large and (bool(results.title) or covers_the_outline)

    latest = data_of(context.ledger, context.subject.id, Results, CHECKS_LOOKED_AT)
    return max((each.day for each in latest if is_a_mock(each)), default=None)


def _with_own_cards(queue: Queue, days: int, due: Counter[date]) -> CardLoad:
    """Add the queue's forecast and the subject's new cards to `due`, which counts what falls due on each day."""
    context = queue.context
    last_review = Timetable(context).last_review
    last_review_days = last_review.days if last_review else []
    last_review_counts = {day: 0 for day in last_review_days if day >= context.today}
    for day, visits in queue.forecast(days).items():
        for visit in visits:
            if visit.is_last_review:
                last_review_counts[day] = last_review_counts.get(day, 0) + 1
            else:
                due[day] += 1
    goal = context.goal
    new_a_day = goal.new_cards_per_day
    if new_a_day is None:
        new_a_day = goal.focus_size or DEFAULT_SIZE
    cards = Pile(context.ledger, context.subject.id, "card")
    # Siblings are begun on different days.
    new_a_day = min(new_a_day, len(cards.keys_waiting()))
    new_today = min(queue.counts().new_cards_today, max(0, new_a_day - cards.count_begun_on(context.today)))
    return CardLoad(
        due=due,
        last_review=last_review_counts,
        new=cards.count_waiting(),
        new_a_day=new_a_day,
        new_today=new_today,
        days_to_reviews=_days_to_reviews(context, days),
    )


def _days_to_reviews(context: StudyContext, within_days: int) -> list[int]:
    """How many days after it is begun the scheduler asks a card again, if the card is recalled each time."""
    calendar = context.calendar
    schedule = Schedule()
    at = calendar.start_of(context.today)
    days: list[int] = []
    while True:
        review = Review("", "free", at, str(calendar), settings=context.scheduler_settings)
        schedule = after_review(schedule, review)
        assert schedule.due_at is not None
        at = schedule.due_at
        days_later = (calendar.day_of(at) - context.today).days
        if days_later >= within_days:
            return days
        days.append(days_later)
