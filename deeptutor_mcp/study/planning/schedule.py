"""Lays a topic's lessons, reviews and exams out over days, as pure functions.

A card takes one minute, so counts of cards are compared with minutes. The "last review" is one more pass over every
card in the final days before a deadline. A placement check finds out what the learner knows already.
"""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import date, timedelta

from deeptutor_mcp.courses.model import PointKey, is_any_named_in
from deeptutor_mcp.study.days import Calendar
from deeptutor_mcp.study.planning.topic import Point, Topic
from deeptutor_mcp.study.records import GoalMilestone

# The minutes that each action takes, per card for an action on cards. They are planning figures, not measurements.
MINUTES = {"learn": 20, "repair": 20, "check": 10, "review_point": 5, "review_question": 1, "learn_card": 1}
MINUTES |= {"revise": 5, "mock_exam": 20, "placement_check": 20, "last_review": 1}
ON_CARDS = ("review_question", "last_review", "learn_card")

SHORTEST_PART_OF_A_LESSON = 5
# The share of the days over which new points are spread. The first share at which all of them fit is taken.
LEARNING_SHARES = (2 / 3, 1 / 3, 0)
# What follows a point's lesson, and after how many days.
FOLLOW_UPS = (("check", 1), ("revise", 3), ("revise", 7), ("revise", 14), ("revise", 30))
# The mock exam leaves a quarter of the time between setting the deadline and the deadline, within these bounds.
LEAST_DAYS_AFTER_MOCK = 2
MOST_DAYS_AFTER_MOCK = 7
# A large check takes the place of the mock exam, if it was at most this many days early.
EARLY_MOCK_DAYS = 3
# A shorter plan with no deadline has no mock exam.
DAYS_FOR_A_MOCK = 5


@dataclass(frozen=True)
class CardLoad:
    """How many cards and questions each day brings."""

    due: dict[date, int] = field(default_factory=dict)
    # How many cards each day of the last review has.
    last_review: dict[date, int] = field(default_factory=dict)
    # How many new cards wait, how many are begun in a day, and how many more can be begun today.
    new: int = 0
    new_a_day: int = 0
    new_today: int = 0


@dataclass(frozen=True)
class Frame:
    """The time that a plan has, and the cards that fall due in that time."""

    # Every day from today on, including days off.
    dates: list[date]
    minutes_per_day: int
    # The goal's deadline, if it is the last of `dates`.
    deadline: date | None = None
    deadline_set_on: date | None = None
    # The day of the latest check that was large enough for a mock exam.
    last_mock: date | None = None
    needs_placement: bool = False
    cards: CardLoad = field(default_factory=CardLoad)


@dataclass(eq=False)
class Task:
    action: str
    minutes: int
    point: Point | None = None
    why: str = ""
    not_before: date = date.min
    # Another day has the rest of this lesson.
    continues: bool = False


@dataclass(frozen=True)
class PlanDay:
    date: date
    tasks: list[Task]
    milestones: list[str]
    is_the_deadline: bool
    is_a_day_off: bool

    @property
    def minutes(self) -> int:
        return sum(task.minutes for task in self.tasks)


@dataclass(frozen=True)
class Plan:
    frame: Frame
    days: list[PlanDay]
    does_not_fit: list[Task]

    @property
    def is_overfull(self) -> bool:
        """Whether work must be dropped before the deadline, and there is still time to choose which."""
        return bool(self.does_not_fit) and any(day.is_the_deadline for day in self.days[1:])

    def minutes_of(self, action: str) -> int:
        return sum(task.minutes for day in self.days for task in day.tasks if task.action == action)


def lay_out(topic: Topic, frame: Frame, calendar: Calendar) -> Plan:
    """Make the plan, with the new points spread over as many days as still lets every lesson fit.

    If the lessons never fit, the points that count most in the exam come first.
    """
    tries = [(share, False) for share in LEARNING_SHARES] + [(0, True)]
    for share, by_exam_share in tries:
        layout = _Layout(topic, frame, calendar, _study_order(topic, by_exam_share=by_exam_share), share)
        days = [layout.next_day(day) for day in frame.dates]
        if not layout.lessons:
            break
    return Plan(frame, days, layout.left_over())


def _study_order(topic: Topic, *, by_exam_share: bool) -> list[Point]:
    """The points to study: weakest first, each after its prerequisites, without those that are mastered."""
    ordered = []
    seen: set[PointKey] = set()

    def add(point: Point) -> None:
        if point.key not in seen and not point.is_mastered:
            seen.add(point.key)
            for prerequisite in topic.prerequisites_of(point):
                add(prerequisite)
            ordered.append(point)

    def priority(point: Point) -> tuple[float, int]:
        return -round(point.share_of_exam, 6) if by_exam_share else 0, -point.weakness

    for point in sorted(topic.points, key=priority):
        add(point)
    return ordered


class _Layout:
    """The work that is left, as the days are filled in turn."""

    def __init__(self, topic: Topic, frame: Frame, calendar: Calendar, points: list[Point], share: float) -> None:
        def day_after_last_try(point: Point) -> date:
            return calendar.day_of(point.last_tried_at) + timedelta(1)

        self._frame = frame
        self._goal = topic.goal
        self._milestones = [each for each in topic.goal.milestones or () if each.date in frame.dates]
        study_days = [day for day in frame.dates if day != frame.deadline and not topic.goal.is_day_off(day)]
        self.lessons = [_lesson(topic, point) for point in points if not point.goes_well]
        _spread(self.lessons, study_days or frame.dates, share, self._milestones)
        self._exams = _exams(frame, study_days, self._milestones) if topic.points else []
        self._point_reviews = [
            _task("review_point", point, max(calendar.day_of(point.stored.review_due_at), day_after_last_try(point)))
            for point in topic.points
            # A weak point gets a repair lesson instead of a review.
            if point.stored.review_due_at is not None and not point.weakness
        ]
        # Follow-ups are optional: one that finds no room is not reported as left over.
        self._follow_ups = [
            _task("check", each, day_after_last_try(each), " ".join(each.evidence)) for each in points if each.goes_well
        ]
        # The points that have been learned, the longest untouched first.
        known = (each for each in topic.points if each.is_mastered or each.goes_well)
        self._known = {each.key: each for each in sorted(known, key=lambda each: each.last_tried_at)}
        # By action, the cards that have fallen due and have not been given a day yet.
        self._due_cards: Counter[str] = Counter()
        self._new_cards = frame.cards.new
        # How many new cards are learned before the last review starts, and so must be added to that review.
        self._begun_cards = 0
        # What the day that is being filled has so far: its cards by action, and its other tasks.
        self._cards: Counter[str] = Counter()
        self._tasks: list[Task] = []

    def next_day(self, day: date) -> PlanDay:
        self._cards = Counter()
        self._tasks = []
        load = self._frame.cards
        self._due_cards["review_question"] += load.due.get(day, 0)
        if day in load.last_review:
            share = math.ceil(self._begun_cards / sum(each >= day for each in load.last_review))
            self._begun_cards -= share
            self._due_cards["last_review"] += load.last_review[day] + share
        is_the_deadline = day == self._frame.deadline
        is_a_day_off = self._goal.is_day_off(day) and not is_the_deadline
        if is_the_deadline:
            self._take_cards(self._minutes_left)
            self._revise_if_empty(day)
        elif not is_a_day_off:
            self._fill(day)
        tasks = [Task(action, self._cards[action]) for action in ON_CARDS if self._cards[action]] + self._tasks
        tasks.sort(key=lambda task: task.action != "placement_check")
        milestones = [each.name for each in self._milestones if each.date == day]
        return PlanDay(day, tasks, milestones, is_the_deadline, is_a_day_off)

    def left_over(self) -> list[Task]:
        cards = [Task(action, count) for action, count in self._due_cards.items() if count]
        overdue = [task for task in self._point_reviews if task.not_before <= self._frame.dates[-1]]
        return cards + self._exams + overdue + self.lessons

    def _fill(self, day: date) -> None:
        """Fill a study day. Exams come first, and reviews get a limited part before the lessons and more after them."""
        self._take(self._exams, day, most=1)
        self._take_cards(self._minutes_left // 2)
        self._take(self._point_reviews, day, most=self._minutes_left // 3 // MINUTES["review_point"])
        self._take_new_cards(day)
        self._teach(day)
        self._take_cards(self._minutes_left)
        self._take(self._point_reviews, day)
        self._take_new_cards(day)
        self._take(self._follow_ups, day)
        self._revise_if_empty(day)

    @property
    def _minutes_left(self) -> int:
        return self._frame.minutes_per_day - self._cards.total() - sum(task.minutes for task in self._tasks)

    def _take_cards(self, most: int) -> None:
        for action in ("review_question", "last_review"):
            count = min(most, self._due_cards[action])
            self._due_cards[action] -= count
            self._cards[action] += count
            most -= count

    def _take_new_cards(self, day: date) -> None:
        """Add new cards up to the daily limit, but only if all due cards have been given time."""
        if self._due_cards.total():
            return
        load = self._frame.cards
        daily_limit = load.new_today if day == self._frame.dates[0] else load.new_a_day
        count = min(daily_limit - self._cards["learn_card"], self._new_cards, self._minutes_left)
        self._new_cards -= count
        self._cards["learn_card"] += count
        if load.last_review and day < min(load.last_review):
            self._begun_cards += count

    def _take(self, waiting: list[Task], day: date, most: int | None = None) -> None:
        """Move tasks that fit from `waiting` to the day, with at most one task on a point."""
        for task in [each for each in waiting if each.not_before <= day][:most]:
            minutes = min(task.minutes, self._frame.minutes_per_day)
            if minutes > self._minutes_left or any(task.point and each.point is task.point for each in self._tasks):
                continue
            waiting.remove(task)
            self._tasks.append(replace(task, minutes=minutes))
            if task.point and task.point.key in self._known:
                # Move the point to the end, as the most recently practised.
                self._known[task.point.key] = self._known.pop(task.point.key)

    def _revise_if_empty(self, day: date) -> None:
        """If the day is still empty, add a revision of the known point that has waited longest."""
        if self._minutes_left == self._frame.minutes_per_day and self._known:
            self._take([_task("revise", next(iter(self._known.values())), day)], day)

    def _teach(self, day: date) -> None:
        while self.lessons and self.lessons[0].not_before <= day:
            lesson = self.lessons[0]
            minutes = self._minutes_today_for(lesson)
            if minutes == 0:
                return
            lesson.minutes -= minutes
            self._tasks.append(replace(lesson, minutes=minutes, continues=lesson.minutes > 0))
            if lesson.minutes == 0 and lesson.point:
                self.lessons.pop(0)
                self._known[lesson.point.key] = lesson.point
                follow_ups = [(action, days) for action, days in FOLLOW_UPS if action != lesson.action]
                self._follow_ups += [_task(action, lesson.point, day + timedelta(days)) for action, days in follow_ups]
                self._follow_ups.sort(key=lambda each: (each.action != "check", each.not_before))

    def _minutes_today_for(self, lesson: Task) -> int:
        """How many minutes of the lesson to teach today. A split leaves no very short part, unless days are short."""
        left = self._minutes_left
        if lesson.minutes <= left:
            return lesson.minutes
        part = min(left, lesson.minutes - SHORTEST_PART_OF_A_LESSON)
        if part >= SHORTEST_PART_OF_A_LESSON:
            return part
        return left if left == self._frame.minutes_per_day else 0


def _task(action: str, point: Point | None, not_before: date = date.min, why: str = "") -> Task:
    return Task(action, MINUTES[action], point, why, not_before)


def _lesson(topic: Topic, point: Point) -> Task:
    why = " ".join(point.evidence if point.key in topic.wanted else ["It is a prerequisite.", *point.evidence])
    if point.weakness and not point.readiness.was_only_found_missing:
        return _task("repair", point, why=why)
    return _task("check" if point.stored.is_declared else "learn", point, why=why)


def _spread(lessons: list[Task], dates: list[date], share: float, milestones: list[GoalMilestone]) -> None:
    """Set the earliest day of each new point's lesson, evenly over the first `share` of the dates.

    A lesson that a milestone names, and every lesson before it, is moved early enough for that milestone.
    """
    new = [each for each in lessons if each.action == "learn" and each.point and not each.point.weakness]
    names = [(each.point.stored.name, each.point.module_name) for each in new if each.point]
    # Each limit is a number of lessons, and the number of days within which those lessons begin.
    limits = [(len(new), len(dates) * share)]
    for milestone in milestones:
        named = [number for number, each in enumerate(names, 1) if is_any_named_in(each, [milestone.name])]
        limits.append((max(named, default=0), sum(day < milestone.date for day in dates) * share))
    for number, lesson in enumerate(new):
        lesson.not_before = dates[min(int(number * days / count) for count, days in limits if number < count)]


def _exams(frame: Frame, study_days: list[date], milestones: list[GoalMilestone]) -> list[Task]:
    """The placement check and the mock exams. `study_days` does not include the deadline."""
    reasons = {each.date - timedelta(1): f"The next day is a milestone: {each.name}" for each in milestones}
    reasons = {day: why for day, why in reasons.items() if day > frame.dates[0]}
    if frame.deadline:
        day = _day_of_the_mock(frame, frame.deadline, study_days)
        if day:
            reasons[day] = f"It shows what to repair, with {(frame.deadline - day).days} day(s) left to do so."
    elif len(frame.dates) >= DAYS_FOR_A_MOCK:
        reasons.setdefault(frame.dates[-2], "It shows what to revise on the last day.")
    exams = [_task("mock_exam", None, _on_or_before(day, study_days), why) for day, why in sorted(reasons.items())]
    if frame.needs_placement and study_days:
        why = "Too little has been tested. One question on each point shows what need not be taught."
        exams.insert(0, _task("placement_check", None, study_days[0], why))
    return exams


def _day_of_the_mock(frame: Frame, deadline: date, study_days: list[date]) -> date | None:
    """The day of the mock exam, or None if the learner has taken it or no day is left.

    The day is counted from when the deadline was set, so it does not slide. A missed mock goes to the next study day.
    """
    days_to_prepare = (deadline - (frame.deadline_set_on or frame.dates[0])).days
    day = deadline - timedelta(min(MOST_DAYS_AFTER_MOCK, max(LEAST_DAYS_AFTER_MOCK, days_to_prepare // 4)))
    if frame.last_mock and frame.last_mock >= day - timedelta(EARLY_MOCK_DAYS):
        return None
    # The placement check takes the first study day. If that is the only one, there is no mock exam.
    available = study_days[1:] if frame.needs_placement else study_days
    return max(_on_or_before(day, available), available[0]) if available else None


def _on_or_before(day: date, study_days: list[date]) -> date:
    return max((each for each in study_days if each <= day), default=day)
