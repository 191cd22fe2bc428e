"""Groups mistakes into misconceptions. They count, and say nothing of the learner's character."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Any

from deeptutor_mcp.study.context import Study
from deeptutor_mcp.study.ledger.items import group_key
from deeptutor_mcp.study.ledger.sittings import days_of_sittings
from deeptutor_mcp.study.model import Item


@dataclass(frozen=True)
class Misconception:
    # Newest first.
    history: list[Item]
    # Since it first appeared.
    sittings_since: int

    @property
    def is_open(self) -> bool:
        return not self.history[0].is_resolved

    def summary(self) -> dict[str, Any]:
        sittings, first = len({each.sitting_id for each in self.history}), self.history[-1]
        return {
            "misconception": first.misconception or None,
            "status": "open" if self.is_open else "resolved",
            "times": len(self.history),
            "came_back": sittings - 1,
            "seen": f"in {sittings} of {max(sittings, self.sittings_since)} sessions since {first.day}",
        }


def mistake_view(mistake: Item) -> dict[str, Any]:
    return {
        "entry_id": mistake.public_id,
        "date": str(mistake.day),
        "client": mistake.client,
        "session_id": mistake.session,
        "question": mistake.front,
        "learner_answer": mistake.learner_answer,
        "correct_answer": mistake.back,
        "explanation": mistake.note,
        "hints_used": mistake.hints_used,
        "corrected": mistake.corrected,
        "resolved": mistake.is_resolved,
    }


def misconceptions_in(study: Study, mistakes: list[Item]) -> list[Misconception]:
    """`mistakes` and the result are both newest first."""
    groups: dict[str | None, list[Item]] = {}
    for mistake in mistakes:
        groups.setdefault(group_key(mistake), []).append(mistake)
    days = days_of_sittings(study.book, study.subject.id, min((each.day for each in mistakes), default=study.today))
    return [
        Misconception(history, len(days) - bisect_left(days, min(each.day for each in history)))
        for history in groups.values()
    ]
