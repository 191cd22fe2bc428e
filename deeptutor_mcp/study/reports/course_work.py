"""The part of a report that comes from the learner's courses and paths in DeepTutor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.errors import shown
from deeptutor_mcp.study.checks.pace import pace_of
from deeptutor_mcp.study.checks.readiness import Readiness, names_by_step, readiness_of
from deeptutor_mcp.study.context import Study
from deeptutor_mcp.study.courses.linking import LinkClues, Linked, linked_to
from deeptutor_mcp.study.courses.paths import MasteryPath, PathEvidence, path_with_evidence
from deeptutor_mcp.study.ledger.counts import course_items, paths_with_mistakes
from deeptutor_mcp.study.model import DEFAULT_SUBJECT, Item, Subject
from deeptutor_mcp.study.study_call import StudyCall
from deeptutor_mcp.text.likeness import close_names

QUESTIONS, OFFERS, SUGGESTIONS = 4, 8, 3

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


@dataclass(frozen=True)
class CourseWork:
    linked: Linked
    paths: list[tuple[MasteryPath, PathEvidence]]

    def readiness(self, study: Study) -> list[Readiness]:
        return readiness_of(study.book, [study.subject.id], self.paths)


async def read_course_work(
    opened: StudyCall, subject: Subject, most_paths: int, *, with_any_worked_on: bool = False
) -> CourseWork | None:
    """None while DeepTutor is away. `with_any_worked_on` adds unlinked paths that it has results or mistakes on."""
    api = opened.call.api
    clues, with_mistakes = await opened.read(
        lambda book: (LinkClues.of(book, subject), paths_with_mistakes(book, subject.id))
    )

    async def read() -> CourseWork:
        linked = await linked_to(api, clues)
        worked_on = [*clues.observed_paths, *with_mistakes] if with_any_worked_on else []
        path_ids = [each for each in dict.fromkeys([*linked.path_ids, *worked_on]) if each in linked.path_names]
        paths = await together(*(path_with_evidence(api, each) for each in path_ids[:most_paths]))
        return CourseWork(linked, list(filter(None, paths)))

    return await opened.from_deeptutor("courses, mastery paths, readiness and pace", read)


def beginning(
    study: Study, work: CourseWork | None, other_subjects: list[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """For a subject with nothing in it: what to do, and what there is to choose from."""
    linked = work.linked if work else Linked()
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


def items_of_the_course(study: Study, linked: Linked) -> list[Item]:
    """The mistakes and questions of the course and its paths, wherever they were made, but for the subject's own."""
    return course_items(study.book, study.subject.id, linked.course.id if linked.course else None, linked.path_ids)


def due_among(items: Sequence[Item], now: float) -> list[Item]:
    """The longest due first."""
    return sorted(
        (item for item in items if item.due_at is not None and item.due_at <= now), key=lambda item: item.due_at or 0
    )


def course_work_view(study: Study, work: CourseWork | None) -> dict[str, Any]:
    """The next point, and the open mistakes and due questions of the course and its paths."""
    if work is None or not (work.linked.course or work.linked.path_ids):
        return {"next_point": None}
    linked, points, items = work.linked, work.readiness(study), items_of_the_course(study, work.linked)
    steps = [{"path_id": path.id} | path.next_step for path, _ in work.paths]
    mistakes = [item for item in items if item.is_open_mistake][:QUESTIONS]
    in_deeptutor = {
        "course": linked.course and {"course_id": linked.course.id, "name": linked.course.name},
        "paths": [{"name": linked.path_names[str(step["path_id"])]} | step for step in steps],
        "open_mistakes": [_question(item) | {"learner_answer": item.learner_answer} for item in mistakes],
        "due_questions": [_question(item) for item in due_among(items, study.now)[:QUESTIONS]],
    }
    unfinished = (step for step in steps if step["knowledge_point_id"])
    optional = {
        "points": names_by_step((each.point.name, each.next_step) for each in points),
        "pace": pace_of(study, points),
    }
    next_point = _with_proposal(next(unfinished, steps[0]), points) if steps else None
    return {"next_point": next_point, "in_deeptutor": in_deeptutor} | {
        name: each for name, each in optional.items() if each
    }


def _with_proposal(step: dict[str, Any], points: list[Readiness]) -> dict[str, Any]:
    """DeepTutor's next step knows nothing of what chats have seen."""
    for each in points:
        if (each.path_id, each.point.id) == (step["path_id"], step["knowledge_point_id"]) and each.next_step == "check":
            return step | {"proposal": "Do not teach it from the start: check it with start_check."}
    return step


def _question(item: Item) -> dict[str, Any]:
    options = {"options": [f"{label}. {text}" for label, text in item.options.items()]} if item.options else {}
    return {"id": item.public_id, "question": item.front, **options, "correct_answer": item.back}
