"""Where a learner needs help in one subject, for the owner's `learner show`."""

from dataclasses import dataclass
from itertools import islice

from deeptutor_mcp.study.checks.readiness import Readiness, State
from deeptutor_mcp.study.ledger.items import items_in
from deeptutor_mcp.study.ledger.piles import Pile
from deeptutor_mcp.study.mistakes import misconceptions_in
from deeptutor_mcp.study.model import Mistake
from deeptutor_mcp.study.reports.course_work import CourseStanding
from deeptutor_mcp.text.media_marks import in_words

MOST_LISTED = 10


@dataclass(frozen=True)
class WeakTopic:
    name: str
    right: int
    attempts: int
    open_mistakes: int


@dataclass(frozen=True)
class OpenMisconception:
    # None if the chat gave the mistake no label.
    label: str | None
    times: int
    # These three are from the latest such mistake.
    question: str
    learner_answer: str
    correct_answer: str


@dataclass(frozen=True)
class MissedCard:
    front: str
    misses: int
    reviews: int


@dataclass(frozen=True)
class WeakSpots:
    # How many cards have each status.
    cards: dict[str, int]
    # Each list has the worst first.
    weakest_topics: list[WeakTopic]
    open_misconceptions: list[OpenMisconception]
    most_missed_cards: list[MissedCard]


def weak_spots_in(course: CourseStanding) -> WeakSpots:
    context = course.context
    cards = Pile(context.ledger, context.subject.id, "card")
    topics = [_weak_topic(each) for each in course.points if each.state is State.WEAK]
    topics.sort(key=lambda topic: (topic.right / max(1, topic.attempts), -topic.attempts, -topic.open_mistakes))
    mistakes = items_in(context.ledger, context.subject.id, Mistake)
    misconceptions = [_described(each.history) for each in misconceptions_in(context, mistakes) if each.is_open]
    misconceptions.sort(key=lambda misconception: -misconception.times)
    return WeakSpots(
        cards={status.value: count for status, count in cards.count_by_status().items()},
        weakest_topics=topics[:MOST_LISTED],
        open_misconceptions=misconceptions[:MOST_LISTED],
        most_missed_cards=[
            MissedCard(in_words(card.front), card.schedule.lapses, card.schedule.reviews)
            for card in islice(cards.ever_missed(), MOST_LISTED)
        ],
    )


def _weak_topic(point: Readiness) -> WeakTopic:
    right = sum(attempt.went_well for attempt in point.attempts)
    return WeakTopic(point.point.name, right, len(point.attempts), point.open_mistakes.count)


def _described(history: list[Mistake]) -> OpenMisconception:
    latest = history[0]
    return OpenMisconception(
        latest.misconception or None, len(history), in_words(latest.front), latest.learner_answer, in_words(latest.back)
    )
