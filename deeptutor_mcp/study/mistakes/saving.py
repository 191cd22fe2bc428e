"""Saves a mistake, once."""

import difflib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from deeptutor_mcp.errors import Code, ToolError, shown
from deeptutor_mcp.study.cards.lookup import due_at_view
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ids import new_item_id
from deeptutor_mcp.study.inputs import NewMistake
from deeptutor_mcp.study.ledger.changes import add_errand
from deeptutor_mcp.study.ledger.items import items_in, items_of_session_days, save_item
from deeptutor_mcp.study.model import Mistake, PointKey, SessionDay
from deeptutor_mcp.study.session_days import current_session_day, todays_session_days
from deeptutor_mcp.text.likeness import distinct, is_alike, is_same_text, loose
from deeptutor_mcp.text.spacing import trimmed

NO_ANSWER = "(no answer)"
MAX_SIMILAR, MAX_LABELS_LISTED = 3, 15
# Labels are compared with those of so many of the subject's latest mistakes.
_COMPARED = 500


def log_mistake(
    context: StudyContext, sent: NewMistake, point: PointKey | None, options: dict[str, str] | None = None
) -> tuple[Mistake, dict[str, Any]]:
    """Save a mistake as it happens, unless what may be the same chat has saved it today."""

    def may_be_this_chat(session_day: SessionDay) -> bool:
        return context.session in (None, session_day.session) or (
            session_day.session is None and not session_day.is_finished
        )

    earlier = [each for each in todays_session_days(context) if may_be_this_chat(each)]
    return save_mistake(context, sent, point, earlier, None, options)


def save_mistake(
    context: StudyContext,
    sent: NewMistake,
    point: PointKey | None,
    earlier: Sequence[SessionDay],
    session_day: SessionDay | None,
    options: dict[str, str] | None = None,
) -> tuple[Mistake, dict[str, Any]]:
    """The mistake and its receipt. If one of the `earlier` session days has it, it only gains what it lacked."""
    question, answer = trimmed(sent.question), sent.learner_answer if sent.learner_answer.strip() else NO_ANSWER
    logged = items_of_session_days(context.ledger, [each.id for each in earlier], Mistake)
    stored = next((each for each in logged if _says(each, question, answer, sent.correct_answer)), None)
    if stored:
        mistake = replace(stored)
    else:
        session_day = session_day or current_session_day(context, is_practice=True)
        mistake = Mistake(
            id=new_item_id("mistake"),
            front=question,
            back=sent.correct_answer,
            learner_answer=answer,
            options=options or {},
            **context.origin_of_an_item(session_day),
        )
        mistake.given_due_at = context.calendar.start_after(context.now, days=1)
    is_new_label = bool(sent.misconception) and not mistake.misconception
    similar = _similar_labels(context, sent.misconception or "") if is_new_label else []
    _complete(mistake, sent, point, context.session)
    if mistake != stored:
        save_item(context.ledger, mistake)
    status = "saved" if stored is None else "already_saved" if mistake == stored else "completed"
    receipt = {"entry_id": mistake.id, "status": status} | due_at_view(context, mistake)
    return mistake, receipt | ({"similar_misconceptions": similar} if similar else {})


def link_later(context: StudyContext, mistake: Mistake, sent: NewMistake) -> None:
    """Have the mistake's knowledge point looked up once DeepTutor answers. The mistake is saved either way."""
    if (sent.path_id or sent.knowledge_point_id) and not mistake.point_id:
        names = {"path": sent.path_id, "point": sent.knowledge_point_id}
        add_errand(context.ledger, "find_points", mistake.id, mistake.id, item=mistake.id, **names)


def rename_misconception(context: StudyContext, old: str, new: str) -> dict[str, object]:
    """A label that exists already takes these mistakes in, and keeps its spelling."""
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
        mistake.misconception = label
        save_item(context.ledger, mistake)
    return {"label": label, "renamed": len(moving), "merged_with": len(staying), "replaced": replaced}


def _complete(mistake: Mistake, sent: NewMistake, point: PointKey | None, session: str | None) -> None:
    mistake.explanation = mistake.explanation or trimmed(sent.explanation or "")
    mistake.misconception = mistake.misconception or sent.misconception or ""
    mistake.hints_used = max(mistake.hints_used, sent.hints_used or 0)
    mistake.session = mistake.session or session
    if sent.corrected is not None:
        mistake.corrected = sent.corrected or bool(mistake.corrected)
    if point and not mistake.point_id:
        mistake.path_id, mistake.point_id = point


def _says(mistake: Mistake, question: str, answer: str, correct: str) -> bool:
    # Where case or punctuation is itself the mistake, only the very same answers make the same one.
    matches = is_same_text if loose(answer) == loose(correct) else is_alike
    return (
        is_alike(mistake.front, question) and matches(mistake.learner_answer, answer) and matches(mistake.back, correct)
    )


def _similar_labels(context: StudyContext, label: str) -> list[str]:
    """Empty if the label is in use already."""
    labels = context.ledger.column(
        "SELECT DISTINCT misconception FROM (SELECT misconception FROM items WHERE "
        "subject_id = :subject AND kind = 'mistake' AND deleted_at IS NULL ORDER BY position DESC LIMIT :most)",
        subject=context.subject.id,
        most=_COMPARED,
    )
    others = {loose(each): each for each in labels if each}
    if loose(label) in others:
        return []
    words = set(loose(label).split())
    close = difflib.get_close_matches(loose(label), others, MAX_SIMILAR)
    sharing = [key for key in others if 2 * len(words & set(key.split())) >= len(words | set(key.split()))]
    return [others[key] for key in dict.fromkeys(close + sharing)][:MAX_SIMILAR]
