"""Groups mistakes into misconceptions, as pure functions. They count, and say nothing of the learner's character."""

from bisect import bisect_left
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from deeptutor_mcp.study.store.entries import Mistake
from deeptutor_mcp.study.store.formats import Debrief, Signature
from deeptutor_mcp.study.store.ids import normal
from deeptutor_mcp.study.store.subject import Study


@dataclass(frozen=True)
class Occurrence:
    mistake: Mistake
    # The mistake's own, or one made up from its date.
    signature: Signature
    # The session that it counts for.
    occasion: str

    def view(self) -> dict[str, Any]:
        mistake = self.mistake
        return {
            "entry_id": str(mistake.id),
            "date": str(self.signature.day),
            "client": self.signature.client,
            "session_id": self.signature.session,
            "question": mistake.question,
            "learner_answer": mistake.learner_answer,
            "correct_answer": mistake.correct_answer,
            "explanation": mistake.notes.explanation,
            "hints_used": mistake.hints_used,
            "corrected": mistake.notes.corrected,
            "resolved": mistake.is_resolved,
        }


@dataclass(frozen=True)
class Misconception:
    # Newest first.
    history: list[Occurrence]
    # Since it first appeared.
    sessions_since: int

    @property
    def is_open(self) -> bool:
        return not self.history[0].mistake.is_resolved

    def summary(self) -> dict[str, Any]:
        sessions = len({each.occasion for each in self.history})
        return {
            "misconception": self.history[-1].mistake.notes.misconception or None,
            "status": "open" if self.is_open else "resolved",
            "times": len(self.history),
            "came_back": sessions - 1,
            "seen": f"in {sessions} of {self.sessions_since} sessions since {self.history[-1].signature.day}",
        }


def occurrences_of(study: Study, mistakes: list[Mistake]) -> list[Occurrence]:
    """Each mistake with its session: its own, or the next that its client finished that day, or else the day."""
    finished: dict[tuple[str, date], list[Debrief]] = {}
    for debrief in study.sessions.values():
        finished.setdefault((debrief.client, debrief.day), []).append(debrief)
    occurrences = []
    for mistake in mistakes:
        stored_on = datetime.fromtimestamp(mistake.created_at, study.now.tzinfo).date()
        signature = mistake.signature or Signature("unknown", stored_on, None)
        that_day = finished.get((signature.client, signature.day), ())
        later = (each.session for each in that_day if each.at >= mistake.created_at)
        occurrences.append(Occurrence(mistake, signature, signature.session or next(later, str(signature.day))))
    return occurrences


def misconceptions_in(study: Study, mistakes: list[Mistake]) -> list[Misconception]:
    """Group mistakes by label, or with none by question. `mistakes` and the result are both newest first."""
    occurrences = occurrences_of(study, mistakes)
    days: dict[str, date] = {each.occasion: each.signature.day for each in occurrences}
    days |= {session: debrief.day for session, debrief in study.sessions.items()}
    groups: dict[str, list[Occurrence]] = {}
    for each in occurrences:
        groups.setdefault(each.mistake.label_id or normal(each.mistake.question), []).append(each)
    found, in_order = [], sorted(days.values())
    for history in groups.values():
        first = min(days[each.occasion] for each in history)
        found.append(Misconception(history, len(in_order) - bisect_left(in_order, first)))
    return found
