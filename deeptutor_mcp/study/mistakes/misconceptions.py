"""Groups mistakes into misconceptions. They count, and say nothing of the learner's character."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Any

from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.items import group_key
from deeptutor_mcp.study.ledger.session_days import days_of_session_days
from deeptutor_mcp.study.model import Mistake


@dataclass(frozen=True)
class Misconception:
    # Newest first.
    history: list[Mistake]
    # Since it first appeared.
    session_days_since: int

    @property
    def is_open(self) -> bool:
        return not self.history[0].is_resolved

    def summary(self) -> dict[str, Any]:
        session_days, first = len({each.session_day_id for each in self.history}), self.history[-1]
        return {
            "misconception": first.misconception or None,
            "status": "open" if self.is_open else "resolved",
            "times": len(self.history),
            "came_back": session_days - 1,
            "seen": f"in {session_days} of {max(session_days, self.session_days_since)} sessions since {first.day}",
        }


def mistake_view(mistake: Mistake) -> dict[str, Any]:
    return {
        "entry_id": mistake.id,
        "date": str(mistake.day),
        "client": mistake.client,
        "session_id": mistake.session,
        "question": mistake.front,
        "learner_answer": mistake.learner_answer,
        "correct_answer": mistake.back,
        "explanation": mistake.explanation,
        "hints_used": mistake.hints_used,
        "corrected": mistake.corrected,
        "resolved": mistake.is_resolved,
    }


def misconceptions_in(context: StudyContext, mistakes: list[Mistake]) -> list[Misconception]:
    """`mistakes` and the result are both newest first."""
    groups: dict[str | None, list[Mistake]] = {}
    for mistake in mistakes:
        groups.setdefault(group_key(mistake), []).append(mistake)
    days = days_of_session_days(
        context.ledger, context.subject.id, min((each.day for each in mistakes), default=context.today)
    )
    return [
        Misconception(history, len(days) - bisect_left(days, min(each.day for each in history)))
        for history in groups.values()
    ]
