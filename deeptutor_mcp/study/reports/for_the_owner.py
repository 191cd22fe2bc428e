"""What `learner list` and `learner show` tell the owner of one subject: its figures, and where help is needed."""

from dataclasses import dataclass, replace
from datetime import date
from itertools import islice

from deeptutor_mcp.study.checks.outlook import Outlook
from deeptutor_mcp.study.checks.readiness import Readiness, State
from deeptutor_mcp.study.ledger.items import items_in
from deeptutor_mcp.study.mistakes import misconceptions_in
from deeptutor_mcp.study.model import Mistake
from deeptutor_mcp.study.reports.progress import pace_view
from deeptutor_mcp.study.reports.standing import Standing
from deeptutor_mcp.study.views import Row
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
class SubjectReport:
    subject: str
    is_archived: bool
    last_study_day: date | None
    due: int
    new_cards: int
    days_left: int | None
    pace: Row | None
    outlook: Outlook | None
    # These two are None for a subject without points. ReadinessSummary explains them.
    summary: str | None
    short_of_target: float | None
    # Only `detailed_report_on` fills in the rest: how many cards have each status, and lists with the worst first.
    cards: dict[str, int] | None = None
    weakest_topics: list[WeakTopic] | None = None
    open_misconceptions: list[OpenMisconception] | None = None
    most_missed_cards: list[MissedCard] | None = None


def report_on(standing: Standing) -> SubjectReport:
    return SubjectReport(
        subject=standing.context.subject.name,
        is_archived=standing.context.subject.is_archived,
        last_study_day=max(standing.study_days, default=None),
        due=standing.to_review,
        new_cards=standing.due.new_cards,
        days_left=standing.days_left,
        pace=pace_view(standing),
        outlook=standing.outlook,
        summary=standing.sentence,
        short_of_target=standing.summary.short_of_target if standing.summary else None,
    )


def detailed_report_on(standing: Standing) -> SubjectReport:
    context = standing.context
    topics = [_weak_topic(each) for each in standing.points if each.state is State.WEAK]
    topics.sort(key=lambda topic: (topic.right / max(1, topic.attempts), -topic.attempts, -topic.open_mistakes))
    mistakes = items_in(context.ledger, context.subject.id, Mistake)
    misconceptions = [_described(each.history) for each in misconceptions_in(context, mistakes) if each.is_open]
    misconceptions.sort(key=lambda misconception: -misconception.times)
    return replace(
        report_on(standing),
        cards=standing.cards_by_status,
        weakest_topics=topics[:MOST_LISTED],
        open_misconceptions=misconceptions[:MOST_LISTED],
        most_missed_cards=[
            MissedCard(in_words(card.front), card.schedule.lapses, card.schedule.reviews)
            for card in islice(standing.cards.ever_missed(), MOST_LISTED)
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
