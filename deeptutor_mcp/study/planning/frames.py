"""Gathers from the ledger the time that a plan has, and the cards that fall due in it."""

from collections.abc import Sequence
from datetime import date, timedelta

from deeptutor_mcp.study.cards.focus import DEFAULT_SIZE
from deeptutor_mcp.study.checks.readiness import State, outlook_for
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.counts import Pile
from deeptutor_mcp.study.ledger.records import data_of
from deeptutor_mcp.study.model import Item
from deeptutor_mcp.study.planning.tasks import CardLoad, Frame
from deeptutor_mcp.study.planning.topic_data import TopicData
from deeptutor_mcp.study.queue import LastReview, last_review_of
from deeptutor_mcp.study.records import Results
from deeptutor_mcp.study.subjects.goals import start_of_run

USUAL_DAYS = 14
# A deadline further off than this does not shape the plan yet.
LONGEST_DAYS = 120
# A check with so many answers, or one for each point, is a mock exam.
MOCK_ANSWERS = 10
CHECKS_LOOKED_AT = 50
# With fewer points untouched, teaching them is as quick as placing the learner.
WORTH_PLACING = 4


def days_to_plan(context: StudyContext) -> int:
    deadline = context.goal.deadline
    return (
        min(LONGEST_DAYS, (deadline - context.today).days + 1) if deadline and deadline >= context.today else USUAL_DAYS
    )


def frame_for(
    context: StudyContext, data: TopicData, days: int, minutes: int, *, others: Sequence[Item], has_own_cards: bool
) -> Frame:
    """`others` are items that fall due besides the subject's own, which count only with `has_own_cards`."""
    dates = [context.today + timedelta(days=number) for number in range(days)]
    deadline = context.goal.deadline if context.goal.deadline in dates else None
    is_under_way = context.goal.deadline is not None and context.goal.deadline > context.today
    start = start_of_run(context.ledger, context.subject.id)
    return Frame(
        dates,
        minutes,
        deadline,
        run_began=start.day if start else None,
        last_mock=_last_mock(context, len(data.topic_points)),
        needs_placement=is_under_way and _needs_placement(data, context.now),
        cards=_card_load(context, dates, others, has_own_cards=has_own_cards, has_deadline=deadline is not None),
    )


def _needs_placement(data: TopicData, now: float) -> bool:
    points = [point.readiness for point in data.topic_points if point.readiness]
    untouched = sum(each.state is State.UNTOUCHED and not each.is_done for each in points)
    is_worth_it = untouched >= WORTH_PLACING or untouched == len(points) > 1
    return is_worth_it and outlook_for(points, data.shares, now) is None


def _last_mock(context: StudyContext, points: int) -> date | None:
    checks = (each for each in data_of(context.ledger, context.subject.id, Results, CHECKS_LOOKED_AT) if each.check)
    return max(
        (each.day for each in checks if len(each.observations) >= min(MOCK_ANSWERS, max(3, points))), default=None
    )


def _card_load(
    context: StudyContext, dates: list[date], others: Sequence[Item], *, has_own_cards: bool, has_deadline: bool
) -> CardLoad:
    due = dict.fromkeys(dates, 0)
    for day in (max(dates[0], context.calendar.day_of(item.due_at)) for item in others if item.due_at is not None):
        due[day] = due.get(day, 0) + 1
    if not has_own_cards:
        return CardLoad(due)
    cards, mistakes = (Pile(context.ledger, context.subject.id, kind) for kind in ("card", "mistake"))
    last = last_review_of(context) if has_deadline else None
    ends = [context.now, *(context.calendar.start_of(day + timedelta(1)) for day in dates[1:])]
    for day, after, until in zip(dates, [-1, *ends], ends, strict=False):
        # The last review covers the cards that fall due during it.
        is_covered = last is not None and day > dates[0] and until > last.began_at
        due[day] += sum(pile.count_due(until, after) for pile in ([mistakes] if is_covered else [cards, mistakes]))
    a_day = context.goal.new_cards_per_day
    a_day = context.goal.focus_size or DEFAULT_SIZE if a_day is None else a_day
    today = max(0, a_day - cards.count_begun_on(context.today))
    return CardLoad(due, _shared_out(last, context.today) if last else {}, cards.count_waiting(), a_day, today)


def _shared_out(last: LastReview, today: date) -> dict[date, int]:
    later = [day for day in last.days if day != today]
    shares, left = {today: last.today} if today in last.days else {}, last.cards - last.today
    for number, day in enumerate(later):
        shares[day] = -(-left // (len(later) - number))
        left -= shares[day]
    return shares
