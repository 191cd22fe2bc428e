"""Lays a topic's lessons, reviews and exams out over days, as pure functions. `model.py` explains the words."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

from deeptutor_mcp.courses.model import PointKey, is_any_named_in
from deeptutor_mcp.study.checks.outlook import MOCK_ANSWERS
from deeptutor_mcp.study.checks.readiness import State
from deeptutor_mcp.study.planning.model import (
    MINUTES,
    MINUTES_FOR_A_QUESTION,
    ON_CARDS,
    Action,
    CardLoad,
    Frame,
    Plan,
    PlanDay,
    Task,
)
from deeptutor_mcp.study.planning.topic import SAFETY_HALF_LIFE_DAYS, Point, Topic
from deeptutor_mcp.study.records import GoalMilestone

SHORTEST_PART_OF_A_LESSON = 5
MOST_CARDS_ON_THE_DEADLINE = 20
# The mock exam leaves a quarter of the time between setting the deadline and the deadline, within these bounds.
LEAST_DAYS_AFTER_MOCK = 2
MOST_DAYS_AFTER_MOCK = 7
# A large check takes the place of the mock exam, if it was at most this many days early.
EARLY_MOCK_DAYS = 3
# A shorter plan with no deadline has no mock exam.
DAYS_FOR_A_MOCK = 5
# The plan assumes these chances of a wrong answer on a point. They only decide which points get the spare time.
RISK_AFTER_A_LESSON = 0.4
RISK_AFTER_QUESTIONS = 0.2
RISK_AFTER_REVISION = 0.1
RISK_WHEN_LONG_UNTOUCHED = 0.5


def lay_out(topic: Topic, frame: Frame) -> Plan:
    """Make the plan. If the lessons do not all fit, the last ones are left out whole."""
    to_teach = _lesson_order(topic, frame.dates[0])
    plan = _Layout(topic, frame, to_teach).plan()
    fitting = len(to_teach) - sum(task.is_a_lesson for task in plan.does_not_fit)
    if fitting == len(to_teach):
        return plan
    plan = _Layout(topic, frame, to_teach[:fitting]).plan()
    return replace(plan, does_not_fit=plan.does_not_fit + [_lesson(topic, point) for point in to_teach[fitting:]])


def _lesson_order(topic: Topic, today: date) -> list[Point]:
    """The points that need a lesson, each after its prerequisites.

    Those that a coming milestone names go first, and then those whose lesson is worth the most marks. Among equals,
    repairs go first, and new points keep the outline's order.
    """
    milestones = [each for each in topic.goal.milestones or () if each.date >= today]
    ordered = []
    seen: set[PointKey] = set()

    def add(point: Point) -> None:
        if point.key not in seen and point.readiness.state is not State.ASSESSED:
            seen.add(point.key)
            for prerequisite in topic.prerequisites_of(point):
                add(prerequisite)
            if not point.readiness.is_known:
                ordered.append(point)

    def priority(point: Point) -> tuple[date, float, int]:
        names = (point.stored.name, point.module_name)
        needed_by = min((each.date for each in milestones if is_any_named_in(names, [each.name])), default=date.max)
        need_of_repair = point.weakness if point.readiness.next_step == "repair" else 0
        return needed_by, -point.worth_of_a_lesson, -need_of_repair

    for point in sorted(topic.points, key=priority):
        add(point)
    return ordered


@dataclass
class _KnownPoint:
    """A point that needs no more lessons, and can be given spare time."""

    point: Point
    # The chance of a wrong answer on the day `as_of`.
    risk: float
    as_of: date
    last_practised: date

    def marks_to_gain(self, day: date) -> float:
        still_fresh: float = 0.5 ** ((day - self.as_of).days / SAFETY_HALF_LIFE_DAYS)
        return self.point.share_of_exam * (still_fresh * self.risk + (1 - still_fresh) * RISK_WHEN_LONG_UNTOUCHED)


class _Cards:
    """The cards that are left to plan, as the days are filled in turn."""

    def __init__(self, load: CardLoad, today: date) -> None:
        self._load = load
        self._today = today
        self._due = Counter(load.due)
        self._last_review = Counter(load.last_review)
        self._new = load.new
        # By action, the cards that have fallen due and have not been given a day yet.
        self.waiting: Counter[Action] = Counter()
        # By action, the cards of the day that is being filled.
        self.taken: Counter[Action] = Counter()

    def begin(self, day: date) -> None:
        self.taken = Counter()
        self.waiting["review_question"] += self._due[day]
        self.waiting["last_review"] += self._last_review[day]

    def take_due(self, most: int) -> None:
        for action in ("review_question", "last_review"):
            count = min(most, self.waiting[action])
            self.waiting[action] -= count
            self.taken[action] += count
            most -= count

    def take_new(self, day: date, most: int) -> None:
        """Begin new cards up to the daily limit if no due card waits, and add the reviews that they will cause."""
        if self.waiting.total():
            return
        daily_limit = self._load.new_today if day == self._today else self._load.new_a_day
        count = min(daily_limit - self.taken["learn_card"], self._new, most)
        self._new -= count
        self.taken["learn_card"] += count
        review_days = [day + timedelta(days) for days in self._load.days_to_reviews]
        self._due.update(dict.fromkeys(review_days, count))
        final_days = sorted(self._last_review)
        # A card that is asked during the last review anyway needs no turn of its own in it.
        if final_days and not any(final_days[0] <= each <= final_days[-1] for each in (day, *review_days)):
            self._last_review.update(final_days[(self._new + number) % len(final_days)] for number in range(count))


class _Layout:
    """The work that is left, as the days are filled in turn."""

    def __init__(self, topic: Topic, frame: Frame, to_teach: list[Point]) -> None:
        day_of = frame.calendar.day_of
        today = frame.dates[0]
        self._frame = frame
        self._topic = topic
        self._milestones = [each for each in topic.goal.milestones or () if each.date in frame.dates]
        self._lessons = [_lesson(topic, point) for point in to_teach]
        study_days = [day for day in frame.dates if day != frame.deadline and self._minutes_on(day)]
        self._exams = _exams(frame, study_days, self._milestones) if topic.points else []
        # From which day each point can have the review that DeepTutor has scheduled. A weak one gets a lesson instead.
        self._review_days = {
            point.key: max(day_of(point.stored.review_due_at), day_of(point.readiness.last_tried_at) + timedelta(1))
            for point in topic.points
            if point.stored.review_due_at is not None and not point.weakness
        }
        self._known = {
            point.key: _KnownPoint(point, point.risk(frame.now), today, day_of(point.readiness.last_tried_at))
            for point in topic.points
            if point.readiness.is_known
        }
        self._cards = _Cards(frame.cards, today)
        # The day that is being filled, and its tasks so far apart from the cards.
        self._day = today
        self._tasks: list[Task] = []

    def plan(self) -> Plan:
        days = [self._next_day(day) for day in self._frame.dates]
        cards_left = [Task(action, count) for action, count in self._cards.waiting.items() if count]
        return Plan(self._topic, self._frame, days, does_not_fit=cards_left + self._exams + self._lessons)

    def _next_day(self, day: date) -> PlanDay:
        self._day = day
        self._tasks = []
        self._cards.begin(day)
        is_the_deadline = day == self._frame.deadline
        if is_the_deadline:
            self._cards.take_due(min(self._minutes_left, MOST_CARDS_ON_THE_DEADLINE))
            self._practise("revise", min(self._minutes_left, MINUTES["revise"]))
        else:
            self._fill()
        tasks = [Task(action, self._cards.taken[action]) for action in ON_CARDS if self._cards.taken[action]]
        tasks = sorted(tasks + self._tasks, key=lambda task: task.action != "placement_check")
        milestones = [each.name for each in self._milestones if each.date == day]
        return PlanDay(
            day, tasks, milestones, is_the_deadline, is_a_day_off=self._topic.goal.is_day_off(day) and not tasks
        )

    def _minutes_on(self, day: date) -> int:
        if day == self._frame.dates[0]:
            return self._frame.minutes_today
        is_free = self._topic.goal.is_day_off(day) and day != self._frame.deadline
        return 0 if is_free else self._frame.minutes_per_day

    @property
    def _minutes_left(self) -> int:
        return self._minutes_on(self._day) - self._cards.taken.total() - sum(task.minutes for task in self._tasks)

    def _fill(self) -> None:
        """Fill a day. Due cards get up to half of it before the lessons, so that a backlog cannot crowd those out."""
        self._take_an_exam()
        self._cards.take_due(self._minutes_left // 2)
        self._cards.take_new(self._day, self._minutes_left)
        self._teach()
        self._cards.take_due(self._minutes_left)
        self._cards.take_new(self._day, self._minutes_left)
        self._review_points()
        half_of_the_spare_time = self._minutes_left // 2
        self._practise("revise", half_of_the_spare_time - half_of_the_spare_time % MINUTES["revise"])
        self._practise("mixed_check", self._minutes_left)

    def _take_an_exam(self) -> None:
        """Add the first exam whose day has come. It is cut to the minutes left, and waits if they are too few."""
        exam = next((each for each in self._exams if each.not_before <= self._day), None)
        if exam is None:
            return
        # A mock exam has a question a minute, and would not count as one with fewer answers.
        fewest_minutes = min(MOCK_ANSWERS, self._frame.minutes_per_day)
        if self._minutes_left >= fewest_minutes:
            self._exams.remove(exam)
            self._tasks.append(replace(exam, minutes=min(exam.minutes, self._minutes_left)))

    def _teach(self) -> None:
        while self._lessons:
            lesson = self._lessons[0]
            minutes = self._minutes_today_for(lesson)
            if minutes == 0:
                return
            lesson.minutes -= minutes
            self._tasks.append(replace(lesson, minutes=minutes, continues=lesson.minutes > 0))
            if lesson.minutes == 0:
                self._lessons.pop(0)
                self._mark_practised(lesson.points, RISK_AFTER_A_LESSON)

    def _minutes_today_for(self, lesson: Task) -> int:
        """How many minutes of the lesson to teach today. A split leaves no very short part, unless days are short."""
        left = self._minutes_left
        if lesson.minutes <= left:
            return lesson.minutes
        part = min(left, lesson.minutes - SHORTEST_PART_OF_A_LESSON)
        if part >= SHORTEST_PART_OF_A_LESSON:
            return part
        return left if left == self._frame.minutes_per_day else 0

    def _review_points(self) -> None:
        """Add one task for as many as fit of the known points that DeepTutor has due for review."""
        due = [point for point in self._to_practise() if self._review_days.get(point.key, date.max) <= self._day]
        due = due[: self._minutes_left // MINUTES["review_point"]]
        for point in due:
            del self._review_days[point.key]
        self._add_practice("review_point", due, self._minutes_left)

    def _practise(self, action: Action, most_minutes: int) -> None:
        """Add one task on the known points where the most marks are to be gained."""
        if most_minutes >= MINUTES_FOR_A_QUESTION:
            self._add_practice(action, self._to_practise()[: math.ceil(most_minutes / MINUTES[action])], most_minutes)

    def _to_practise(self) -> list[Point]:
        """The known points that have not been practised today, with the most marks to gain first."""
        rested = [each for each in self._known.values() if each.last_practised < self._day]
        rested.sort(key=lambda each: -round(each.marks_to_gain(self._day), 4))
        return [each.point for each in rested]

    def _add_practice(self, action: Action, points: list[Point], most_minutes: int) -> None:
        if points:
            self._tasks.append(Task(action, min(most_minutes, MINUTES[action] * len(points)), points))
            self._mark_practised(points, RISK_AFTER_REVISION if action == "revise" else RISK_AFTER_QUESTIONS)

    def _mark_practised(self, points: Sequence[Point], risk: float) -> None:
        self._known |= {each.key: _KnownPoint(each, risk, self._day, self._day) for each in points}


def _lesson(topic: Topic, point: Point) -> Task:
    why = " ".join(point.evidence if point.key in topic.wanted else ["It is a prerequisite.", *point.evidence])
    action = point.readiness.lesson
    # A slip on a point that usually goes well is repaired in the time of a revision.
    minutes = MINUTES["revise" if point.readiness.has_only_slipped else action]
    return Task(action, minutes, [point], why)


def _exams(frame: Frame, study_days: list[date], milestones: list[GoalMilestone]) -> list[Task]:
    """The placement check and the mock exams. `study_days` does not include the deadline."""
    reasons = {each.date - timedelta(1): f"It prepares for the milestone: {each.name}." for each in milestones}
    reasons = {day: why for day, why in reasons.items() if day >= frame.dates[0] and not _has_had_a_mock(frame, day)}
    if frame.deadline:
        day = _day_of_the_mock(frame, frame.deadline, study_days)
        if day:
            reasons[day] = "It shows what to repair while there is still time."
    elif len(frame.dates) >= DAYS_FOR_A_MOCK:
        reasons.setdefault(frame.dates[-2], "It shows what to revise on the last day.")
    exams = [
        Task("mock_exam", MINUTES["mock_exam"], why=why, not_before=_on_or_before(day, study_days))
        for day, why in sorted(reasons.items())
    ]
    if frame.needs_placement and study_days:
        why = "It shows what the learner knows already, and so what need not be taught."
        exams.insert(0, Task("placement_check", MINUTES["placement_check"], why=why))
    return exams


def _day_of_the_mock(frame: Frame, deadline: date, study_days: list[date]) -> date | None:
    """The day of the mock exam, or None if the learner has taken it or no day is left.

    The day is counted from when the deadline was set, so it does not slide. A missed mock goes to the next study day.
    """
    days_to_prepare = (deadline - (frame.deadline_set_on or frame.dates[0])).days
    day = deadline - timedelta(min(MOST_DAYS_AFTER_MOCK, max(LEAST_DAYS_AFTER_MOCK, days_to_prepare // 4)))
    if _has_had_a_mock(frame, day):
        return None
    # The placement check takes the first study day. If that is the only one, there is no mock exam.
    available = study_days[1:] if frame.needs_placement else study_days
    return max(_on_or_before(day, available), available[0]) if available else None


def _has_had_a_mock(frame: Frame, planned_for: date) -> bool:
    return frame.last_mock is not None and frame.last_mock >= planned_for - timedelta(EARLY_MOCK_DAYS)


def _on_or_before(day: date, study_days: list[date]) -> date:
    return max((each for each in study_days if each <= day), default=day)
