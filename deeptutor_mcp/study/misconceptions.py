"""Groups mistakes into misconceptions, as pure functions. They count, and say nothing of the learner's character."""

from bisect import bisect_left
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from deeptutor_mcp.study.formats import Debrief, MistakeNotes, Signature
from deeptutor_mcp.study.names import normal
from deeptutor_mcp.study.rules import Entry, was_last_free
from deeptutor_mcp.study.subject import Study


@dataclass(frozen=True)
class Occurrence:
    entry: Entry
    notes: MistakeNotes
    signature: Signature
    # The session that it counts for.
    occasion: str

    @property
    def is_resolved(self) -> bool:
        """Being corrected in the chat is not enough: it was marked resolved, or later answered freely."""
        return bool(self.entry["resolved"]) or was_last_free(self.entry)

    def view(self) -> dict[str, Any]:
        return {
            "entry_id": str(self.entry["id"]),
            "date": str(self.signature.day),
            "client": self.signature.client,
            "session_id": self.signature.session,
            "question": self.entry["question"],
            "learner_answer": self.entry["user_answer"],
            "correct_answer": self.entry["correct_answer"],
            "explanation": self.notes.explanation,
            "hints_used": self.entry["hints_used"],
            "corrected": self.notes.corrected,
            "resolved": self.is_resolved,
        }


@dataclass(frozen=True)
class Misconception:
    # Newest first.
    history: list[Occurrence]
    # Since it first appeared.
    sessions_since: int

    @property
    def is_open(self) -> bool:
        return not self.history[0].is_resolved

    def summary(self) -> dict[str, Any]:
        sessions = len({each.occasion for each in self.history})
        return {
            "misconception": self.history[-1].entry["section_title"] or None,
            "status": "open" if self.is_open else "resolved",
            "times": len(self.history),
            "came_back": sessions - 1,
            "seen": f"in {sessions} of {self.sessions_since} sessions since {self.history[-1].signature.day}",
        }


def occurrences_of(study: Study, mistakes: list[Entry]) -> list[Occurrence]:
    """One with no session id counts for the session that its client finished next on that day, or else for the day."""
    finished: dict[tuple[str, date], list[Debrief]] = {}
    for debrief in study.sessions.values():
        finished.setdefault((debrief.client, debrief.day), []).append(debrief)
    occurrences = []
    for entry in mistakes:
        text, signature = Signature.split(entry["explanation"])
        stored_on = datetime.fromtimestamp(entry["created_at"], study.now.tzinfo).date()
        signature = signature or Signature("unknown", stored_on, None)
        that_day = finished.get((signature.client, signature.day), ())
        later = (each.session for each in that_day if each.at >= entry["created_at"])
        occasion = signature.session or next(later, str(signature.day))
        occurrences.append(Occurrence(entry, MistakeNotes.parse(text, entry["section_title"]), signature, occasion))
    return occurrences


def misconceptions_in(study: Study, mistakes: list[Entry]) -> list[Misconception]:
    """`mistakes` and the result are both newest first. Mistakes with no label are grouped by their question."""
    occurrences = occurrences_of(study, mistakes)
    days: dict[str, date] = {each.occasion: each.signature.day for each in occurrences}
    days |= {session: debrief.day for session, debrief in study.sessions.items()}
    groups: dict[str, list[Occurrence]] = {}
    for each in occurrences:
        groups.setdefault(each.entry["section_id"] or normal(each.entry["question"]), []).append(each)
    found, in_order = [], sorted(days.values())
    for history in groups.values():
        first = min(days[each.occasion] for each in history)
        found.append(Misconception(history, len(in_order) - bisect_left(in_order, first)))
    return found
