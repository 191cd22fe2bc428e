"""What a plan is made of: the time that it has, and its tasks on each day.

A card takes one minute, so counts of cards are compared with minutes. The "last review" is one more pass over every
card in the final days before a deadline. A placement check finds out what the learner knows already.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

from deeptutor_mcp.study.days import Calendar
from deeptutor_mcp.study.planning.topic import Point, Topic

Action = Literal[
    "learn", "repair", "check", "review_point", "revise", "mixed_check", "placement_check", "mock_exam",
    "review_question", "last_review", "learn_card",
]  # fmt: skip

# The minutes that each action takes, for each of its points or cards. They are planning figures, not measurements.
MINUTES: dict[Action, int] = {
    "learn": 20,
    "repair": 20,
    "check": 10,
    "review_point": 5,
    "revise": 10,
    "mixed_check": 5,
    "placement_check": 20,
    "mock_exam": 20,
    "review_question": 1,
    "last_review": 1,
    "learn_card": 1,
}
ON_CARDS: tuple[Action, ...] = ("review_question", "last_review", "learn_card")

MINUTES_FOR_A_QUESTION = 2
# As many right answers master a point in DeepTutor.
QUESTIONS_AFTER_A_LESSON = 3


@dataclass(frozen=True)
class CardLoad:
    """How many cards and questions each day brings."""

    due: dict[date, int] = field(default_factory=dict)
    # Every day of the last review, with how many of the begun cards it has.
    last_review: dict[date, int] = field(default_factory=dict)
    # How many new cards wait, how many are begun in a day, and how many more can be begun today.
    new: int = 0
    new_a_day: int = 0
    new_today: int = 0
    # How many days after it is begun a new card has each of its reviews.
    days_to_reviews: Sequence[int] = ()


@dataclass(frozen=True)
class Frame:
    """The time that a plan has, and the cards that fall due in that time."""

    now: float
    calendar: Calendar
    # Every day from today on, including days off.
    dates: list[date]
    minutes_per_day: int
    # What is left of today. It is 0 on a day off.
    minutes_today: int
    # The goal's deadline, if it is the last of `dates`.
    deadline: date | None = None
    deadline_set_on: date | None = None
    # The day of the latest check that was large enough for a mock exam.
    last_mock: date | None = None
    needs_placement: bool = False
    cards: CardLoad = field(default_factory=CardLoad)


@dataclass(eq=False)
class Task:
    action: Action
    minutes: int
    # A lesson has one point. Exams and tasks on cards have none.
    points: Sequence[Point] = ()
    why: str = ""
    not_before: date = date.min
    # Another day has the rest of this lesson.
    continues: bool = False

    @property
    def is_a_lesson(self) -> bool:
        """Whether the task is a point's lesson. For a point that is declared mastered, a check is its lesson."""
        return self.action in ("learn", "repair", "check")

    @property
    def point_names(self) -> list[str]:
        return [point.stored.name for point in self.points]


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
    topic: Topic
    frame: Frame
    days: list[PlanDay]
    does_not_fit: list[Task]

    @property
    def is_overfull(self) -> bool:
        """Whether work must be dropped before the deadline, and there is still time to choose which."""
        return bool(self.does_not_fit) and any(day.is_the_deadline for day in self.days[1:])

    @property
    def tasks(self) -> list[Task]:
        return [task for day in self.days for task in day.tasks]

    def next_task(self, path_id: str | None = None) -> tuple[Task, Point] | None:
        """The point to work on next, in all paths or in one, with its task. Every report takes its advice from here.

        It is the point of the first lesson, or else the one with the most marks at risk on the first day of practice,
        or else that of a lesson that is left out.
        """

        def choices_in(tasks: Sequence[Task]) -> list[tuple[Task, Point]]:
            choices = [(task, point) for task in tasks for point in task.points]
            return [(task, point) for task, point in choices if path_id in (None, point.readiness.path_id)]

        def marks_at_risk(choice: tuple[Task, Point]) -> float:
            _, point = choice
            return round(point.share_of_exam * point.risk(self.frame.now), 4)

        lessons = choices_in([task for task in self.tasks if task.is_a_lesson])
        if lessons:
            return lessons[0]
        for day in self.days:
            practice = choices_in(day.tasks)
            if practice:
                return max(practice, key=marks_at_risk)
        left_out = choices_in(self.does_not_fit)
        return left_out[0] if left_out else None
