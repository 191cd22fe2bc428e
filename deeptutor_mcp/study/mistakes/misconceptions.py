"""Groups mistakes into misconceptions, as pure functions. They count, and say nothing of the learner's character."""

from bisect import bisect_left
from dataclasses import dataclass
from datetime import date
from typing import Any

from deeptutor_mcp.study.store.entries import Mistake
from deeptutor_mcp.study.store.formats import Debrief, Signature
from deeptutor_mcp.study.store.subject import Study
from deeptutor_mcp.study.store.times import is_same_occasion
from deeptutor_mcp.text.likeness import likeness_key


@dataclass(frozen=True)
class Occurrence:
    mistake: Mistake
    # The mistake's own, or one made up from its date.
    signature: Signature
    # The session that it counts for, if any, and that sitting's day.
    occasion: tuple[str | None, date]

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
    by_session: dict[str, list[Debrief]] = {}
    by_client: dict[tuple[str, date], list[Debrief]] = {}
    for debrief in (sitting.first for sitting in study.sittings):
        by_session.setdefault(debrief.session, []).append(debrief)
        by_client.setdefault((debrief.client, debrief.day), []).append(debrief)
    occurrences = []
    for mistake in mistakes:
        signature = mistake.signature or Signature("unknown", study.day_of(mistake.made_at), None)
        if signature.session:
            made = (signature.day, mistake.made_at)
            fitting = (
                each for each in by_session.get(signature.session, ()) if is_same_occasion((each.day, each.at), made)
            )
        else:
            fitting = (
                each for each in by_client.get((signature.client, signature.day), ()) if each.at >= mistake.made_at
            )
        occasion = next(((each.session, each.day) for each in fitting), (signature.session, signature.day))
        occurrences.append(Occurrence(mistake, signature, occasion))
    return occurrences


def misconceptions_in(study: Study, mistakes: list[Mistake]) -> list[Misconception]:
    """Group mistakes by label, or with none by question. `mistakes` and the result are both newest first."""
    occurrences = occurrences_of(study, mistakes)
    occasions = {each.occasion for each in occurrences} | {
        (each.first.session, each.first.day) for each in study.sittings
    }
    groups: dict[tuple[bool, str], list[Occurrence]] = {}
    for each in occurrences:
        label = each.mistake.notes.misconception
        groups.setdefault((bool(label), likeness_key(label or each.mistake.question)), []).append(each)
    found, in_order = [], sorted(day for _, day in occasions)
    for history in groups.values():
        first = min(each.occasion[1] for each in history)
        found.append(Misconception(history, len(in_order) - bisect_left(in_order, first)))
    return found
