"""Saves each mistake once, and groups mistakes into misconceptions.

A misconception is the mistakes that share a label. A session day is one day of work in one chat and subject.
"""

import difflib
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from deeptutor_mcp.errors import Code, ToolError, shown
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ids import new_item_id
from deeptutor_mcp.study.inputs import NewMistake
from deeptutor_mcp.study.ledger.belongings import recent_labels
from deeptutor_mcp.study.ledger.changes import add_errand
from deeptutor_mcp.study.ledger.items import group_key, items_in, items_of_session_days, save_item
from deeptutor_mcp.study.ledger.session_days import days_of_session_days
from deeptutor_mcp.study.model import Mistake, SessionDay
from deeptutor_mcp.study.session_days import current_session_day, todays_session_days
from deeptutor_mcp.text.likeness import distinct, is_alike, is_same_text, loose
from deeptutor_mcp.text.spacing import trimmed

NO_ANSWER = "(no answer)"
MAX_SIMILAR = 3
MAX_LABELS_LISTED = 15


@dataclass(frozen=True)
class SavedMistake:
    mistake: Mistake
    # "saved", "already_saved", or "completed" if details were added to a stored mistake.
    status: str
    # For a label that is new, the labels in use that are like it.
    similar_labels: list[str]


@dataclass(frozen=True)
class Misconception:
    # Newest first.
    history: list[Mistake]
    # How many session days there have been since the first of those mistakes.
    session_days_since: int

    @property
    def is_open(self) -> bool:
        return not self.history[0].is_resolved

    def summary(self) -> dict[str, Any]:
        first = self.history[-1]
        session_days = len({each.session_day_id for each in self.history})
        return {
            "misconception": first.misconception or None,
            "status": "open" if self.is_open else "resolved",
            "times": len(self.history),
            "came_back": session_days - 1,
            "seen": f"in {session_days} of {max(session_days, self.session_days_since)} sessions since {first.day}",
        }


def log_mistake(context: StudyContext, sent: NewMistake) -> SavedMistake:
    """Save a mistake as it happens, unless this chat has saved it today. With no session id, any chat may be it."""
    earlier = [
        each
        for each in todays_session_days(context)
        if context.session in (None, each.session) or (each.session is None and not each.is_finished)
    ]
    return save_mistake(context, sent, earlier, None)


def save_mistake(
    context: StudyContext, sent: NewMistake, earlier: Sequence[SessionDay], session_day: SessionDay | None
) -> SavedMistake:
    """Save a mistake. If one of the `earlier` session days has it already, only fill in its missing details."""
    new = Mistake(
        id=new_item_id("mistake"),
        front=trimmed(sent.question),
        back=sent.correct_answer,
        learner_answer=sent.learner_answer if sent.learner_answer.strip() else NO_ANSWER,
        given_due_at=context.calendar.start_after(context.now, days=1),
    )
    logged = items_of_session_days(context.ledger, [each.id for each in earlier], Mistake)
    stored = next((each for each in logged if _is_same_mistake(each, new)), None)
    if stored:
        mistake = replace(stored, session=stored.session or context.session)
    else:
        session_day = session_day or current_session_day(context, is_practice=True)
        mistake = replace(new, **context.origin_of_an_item(session_day))
    similar = []
    if sent.misconception and not mistake.misconception:
        similar = _similar_labels(context, sent.misconception)
        mistake.misconception = sent.misconception
    mistake.explanation = mistake.explanation or trimmed(sent.explanation or "")
    mistake.hints_used = max(mistake.hints_used, sent.hints_used or 0)
    if sent.corrected is not None:
        mistake.corrected = sent.corrected or bool(mistake.corrected)
    if sent.names_a_point and not mistake.point_id:
        names = {"path": sent.path_id, "point": sent.knowledge_point_id}
        # The point is looked up in DeepTutor later, in the background.
        add_errand(context.ledger, "find_points", mistake.id, mistake.id, item=mistake.id, **names)
    if mistake == stored:
        return SavedMistake(mistake, "already_saved", similar)
    save_item(context.ledger, mistake)
    return SavedMistake(mistake, "completed" if stored else "saved", similar)


def misconceptions_in(context: StudyContext, mistakes: list[Mistake]) -> list[Misconception]:
    """Group the mistakes. Both `mistakes` and the result are newest first."""
    groups: dict[str, list[Mistake]] = {}
    for mistake in mistakes:
        groups.setdefault(group_key(mistake), []).append(mistake)
    first_day = min((each.day for each in mistakes), default=context.today)
    days = days_of_session_days(context.ledger, context.subject.id, first_day)
    return [
        Misconception(history, len(days) - bisect_left(days, min(each.day for each in history)))
        for history in groups.values()
    ]


def rename_misconception(context: StudyContext, old: str, new: str) -> dict[str, object]:
    """Relabel the subject's mistakes. If the new label is in use, they join it and take its spelling."""
    mistakes = items_in(context.ledger, context.subject.id, Mistake)
    moving = [each for each in mistakes if is_alike(each.misconception, old)]
    staying = [each for each in mistakes if is_alike(each.misconception, new) and not is_alike(old, new)]
    if not moving:
        known = distinct(filter(None, (each.misconception for each in mistakes)))[:MAX_LABELS_LISTED]
        message = f"There is no misconception {shown(old)}. The labels are: {', '.join(map(shown, known)) or 'none'}."
        raise ToolError(Code.NOT_FOUND, message, "rename_misconception")
    label = staying[0].misconception if staying else new
    replaced = list(dict.fromkeys(each.misconception for each in moving))
    for mistake in moving:
        save_item(context.ledger, replace(mistake, misconception=label))
    return {"label": label, "renamed": len(moving), "merged_with": len(staying), "replaced": replaced}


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


def _is_same_mistake(one: Mistake, other: Mistake) -> bool:
    # Where case or punctuation is itself the mistake, only the very same answers make the same mistake.
    matches = is_same_text if loose(other.learner_answer) == loose(other.back) else is_alike
    has_same_answers = matches(one.learner_answer, other.learner_answer) and matches(one.back, other.back)
    return has_same_answers and is_alike(one.front, other.front)


def _similar_labels(context: StudyContext, label: str) -> list[str]:
    """The subject's labels that are spelt like this one or share half its words. Empty if the label is in use."""
    others = {loose(each): each for each in recent_labels(context.ledger, context.subject.id) if each}
    if loose(label) in others:
        return []
    words = set(loose(label).split())
    close = difflib.get_close_matches(loose(label), others, MAX_SIMILAR)
    sharing = [key for key in others if 2 * len(words & set(key.split())) >= len(words | set(key.split()))]
    return [others[key] for key in dict.fromkeys(close + sharing)][:MAX_SIMILAR]
