"""What a plan is made from, and the tasks that it is made of."""

from dataclasses import dataclass, field
from datetime import date
from typing import Any

from deeptutor_mcp.study.planning.topic_data import Point

# Planning figures, not measurements. Those of questions and cards are for one.
MINUTES = {"learn": 20, "repair": 20, "check": 10, "review_point": 5, "review_question": 1, "learn_card": 1}
MINUTES |= {"revise": 5, "mock_exam": 20, "placement_check": 20, "last_review": 1}
ON_CARDS = ("review_question", "last_review", "learn_card")


@dataclass
class Task:
    details: dict[str, Any]
    minutes: int
    not_before: date = date.min
    point: Point | None = None


@dataclass(frozen=True)
class CardLoad:
    """How many cards and questions each day brings."""

    due: dict[date, int] = field(default_factory=dict)
    # Each of its days, with its share of the cards that have been begun.
    last_review: dict[date, int] = field(default_factory=dict)
    # All that wait, how many are begun in a day, and how many more today.
    new: int = 0
    new_a_day: int = 0
    new_today: int = 0


@dataclass(frozen=True)
class Frame:
    """The time that a plan has."""

    # Every day from today on, with days off.
    dates: list[date]
    minutes_per_day: int
    # Set if the last day is the exam's.
    deadline: date | None = None
    # When the deadline was set, and the day of the latest check that was large enough for a mock exam.
    run_began: date | None = None
    last_mock: date | None = None
    needs_placement: bool = False
    cards: CardLoad = field(default_factory=CardLoad)


def task_on(action: str, point: Point, day: date = date.min, why: str | None = None) -> Task:
    return Task({"action": action, **point.reference()} | ({"why": why} if why else {}), MINUTES[action], day, point)
