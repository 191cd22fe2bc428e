"""The part of a briefing that comes from the learner's courses and paths in DeepTutor."""

from typing import Any

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.errors import shown
from deeptutor_mcp.study.cards.due import Bank
from deeptutor_mcp.study.checks.observed import observations_in
from deeptutor_mcp.study.checks.pace import pace_of
from deeptutor_mcp.study.checks.readiness import Readiness, names_by_step, readiness_of
from deeptutor_mcp.study.store import bank
from deeptutor_mcp.study.store.courses import Linked
from deeptutor_mcp.study.store.entries import Entry, Mistake
from deeptutor_mcp.study.store.paths import path_with_evidence
from deeptutor_mcp.study.store.subject import Study
from deeptutor_mcp.study.store.subject_index import DEFAULT_SUBJECT
from deeptutor_mcp.text.likeness import close_names

PATHS, QUESTIONS, OFFERS, SUGGESTIONS = 3, 4, 8, 3
# Of a course's entries, those that are looked at.
CANDIDATES = 50

HOW_TO_BEGIN = (
    "Nothing is stored for this subject yet. Ask what the learner wants to learn and by when, save it with "
    "set_study_goal under a subject name, and teach. create_mastery_path and log_cards are optional."
)
_CHOOSE = (
    "The learner has these courses and paths in DeepTutor. Ask which to study, and call start_session with its name as "
    "subject. For something new, save it with set_study_goal under a subject name, and teach."
)
_CARRY_ON = (
    "This is the first chat on this, but the learner has begun it in DeepTutor. Carry on from what is shown here."
)


def beginning(study: Study, linked: Linked, other_subjects: list[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """For a subject with nothing in it: what to do, and what there is to choose from."""
    if linked.course or linked.path_ids:
        return {"how_to_begin": _CARRY_ON}, {}
    courses = [{"course_id": each.id, "name": each.name} for each in linked.courses]
    paths = [{"path_id": path_id, "name": name} for path_id, name in linked.path_names.items()]
    offers = {name: rows[:OFFERS] for name, rows in (("courses", courses), ("paths", paths)) if rows}
    known = [*other_subjects, *(row["name"] for row in courses + paths)]
    close = [] if study.subject.name == DEFAULT_SUBJECT else close_names(study.subject.name, known)[:SUGGESTIONS]
    if not close:
        return {"how_to_begin": _CHOOSE if offers else HOW_TO_BEGIN}, offers
    advice = (
        f"Did you mean {shown(close[0], 200)}? If so, call start_session again with that subject, before you save "
        f"anything. If {shown(study.subject.name)} is something new, save it with set_study_goal, and teach."
    )
    return {"did_you_mean": close, "how_to_begin": advice}, offers


async def course_work(study: Study, linked: Linked, counted: Bank, own_mistakes: list[Mistake]) -> dict[str, Any]:
    """The next point, and the open mistakes and due questions of the course and its paths, wherever they were made."""
    if not (linked.course or linked.path_ids):
        return {"next_point": None}
    read, (wrong, queued) = await together(
        together(*(path_with_evidence(study.api, each) for each in linked.path_ids[:PATHS])), _in_course(study, linked)
    )
    paths, observed = [each for each in read if each], observations_in([study])
    entries = {each.id: each for each in (*wrong, *own_mistakes)}.values()
    points = [point for path, evidence in paths for point in readiness_of(path, evidence, observed, entries)]
    counted.note([*wrong, *queued])
    in_course = {each.id for each in (*wrong, *queued)}
    # The subject's own are in the briefing already.
    others = {
        entry_id: each
        for subject_id, summaries in counted.by_subject.items()
        for entry_id, each in summaries.items()
        if subject_id != study.subject.id and (entry_id in in_course or each.path_id in linked.path_ids)
    }
    open_ids = sorted((entry_id for entry_id, each in others.items() if each.is_open_mistake), reverse=True)[:QUESTIONS]
    due_ids = counted.due_ids(others)
    mistakes, due = await together(counted.entries(open_ids), counted.entries(due_ids[:QUESTIONS]))
    steps = [{"path_id": path.id} | path.next_step for path, _ in paths]
    work = {
        "course": linked.course and {"course_id": linked.course.id, "name": linked.course.name},
        "paths": [{"name": linked.path_names[str(step["path_id"])]} | step for step in steps],
        "open_mistakes": [_question(each) | {"learner_answer": each.learner_answer} for each in mistakes],
        "due_questions": [_question(each) for each in due],
    }
    unfinished = (step for step in steps if step["knowledge_point_id"])
    optional = {
        "points": names_by_step((each.point.name, each.next_step) for each in points),
        "pace": pace_of(study, points),
    }
    next_point = _with_proposal(next(unfinished, steps[0]), points) if steps else None
    return {"next_point": next_point, "in_deeptutor": work} | {name: each for name, each in optional.items() if each}


def _with_proposal(step: dict[str, Any], points: list[Readiness]) -> dict[str, Any]:
    """DeepTutor's next step knows nothing of what chats have seen."""
    for each in points:
        if (each.path_id, each.point.id) == (step["path_id"], step["knowledge_point_id"]) and each.next_step == "check":
            return step | {"proposal": "Do not teach it from the start: check it with start_check."}
    return step


async def _in_course(study: Study, linked: Linked) -> tuple[list[Entry], list[Entry]]:
    if linked.course is None:
        return [], []
    course_id = linked.course.id
    wrong = {"course_id": course_id, "mistakes_only": True, "resolved": False}
    mistakes, due = await together(
        bank.entries(study.api, CANDIDATES, **wrong), bank.due_in_course(study.api, course_id, CANDIDATES)
    )
    return mistakes, due


def _question(entry: Entry) -> dict[str, Any]:
    options = {"options": [f"{label}. {text}" for label, text in entry.options.items()]} if entry.options else {}
    return {"id": str(entry.id), "question": entry.question, **options, "correct_answer": entry.correct_answer}
