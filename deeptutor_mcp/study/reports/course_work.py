"""The part of a report that comes from the learner's courses and paths in DeepTutor."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.courses.linking import linked_to
from deeptutor_mcp.courses.model import Linked, MasteryPath, PathEvidence, syllabus_path
from deeptutor_mcp.courses.paths import evidence_on, path_with_evidence
from deeptutor_mcp.errors import shown
from deeptutor_mcp.study.checks.pace import pace_of
from deeptutor_mcp.study.checks.readiness import Readiness, names_by_step, outlook_for, readiness_of, summary_of
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.changes import has_points_to_find
from deeptutor_mcp.study.ledger.counts import course_items, paths_with_mistakes
from deeptutor_mcp.study.ledger.items import only
from deeptutor_mcp.study.ledger.links import link_clues
from deeptutor_mcp.study.model import DEFAULT_SUBJECT, AskedQuestion, Item, Subject
from deeptutor_mcp.study.planning.topic_data import TopicData
from deeptutor_mcp.study.service.call import LOOK_SECONDS, StudyService
from deeptutor_mcp.text.likeness import close_names

MAX_PATHS, QUESTIONS, OFFERS, SUGGESTIONS = 5, 4, 8, 3

_PLACEMENT = (
    "Too few answers to say what the learner would score. Propose a placement check: one question on each point."
)

HOW_TO_BEGIN = (
    "This subject has no goal, cards or sessions yet. Ask what the learner wants to learn and by when, save it with "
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
    # Those that readiness, pace and the plan are about: the linked ones with the course's units, or else any worked on.
    paths: list[tuple[MasteryPath, PathEvidence]]
    # Unlinked ones on which the subject has results or mistakes, if they were asked for.
    other_paths: list[tuple[MasteryPath, PathEvidence]]

    def topic(self, context: StudyContext) -> TopicData:
        points = {
            (each.path_id, each.point.id): each
            for each in readiness_of(context.ledger, [context.subject.id], self.paths)
        }
        return TopicData([path for path, _ in self.paths], set(points), [], context.goal, points)


async def read_course_work(
    service: StudyService, subject: Subject, *, with_other_paths: bool = False
) -> CourseWork | None:
    """None while DeepTutor is away."""
    api = service.call.api
    # Results and mistakes that were just saved count for their points only once those are found.
    await service.publisher.wait_for_errands(has_points_to_find, LOOK_SECONDS)
    clues, with_mistakes = await service.read(
        lambda ledger: (link_clues(ledger, subject), paths_with_mistakes(ledger, subject.id))
    )

    async def read_paths(path_ids: list[str]) -> list[tuple[MasteryPath, PathEvidence]]:
        return list(filter(None, await together(*(path_with_evidence(api, each) for each in path_ids[:MAX_PATHS]))))

    async def read() -> CourseWork:
        linked = await linked_to(api, clues)
        worked_on = [
            each for each in dict.fromkeys([*clues.observed_paths, *with_mistakes]) if each in linked.path_names
        ]
        own = linked.path_ids or worked_on
        paths, others = await together(
            read_paths(own), read_paths([each for each in worked_on if with_other_paths and each not in own])
        )
        if units := syllabus_path(linked.course, [path for path, _ in paths]):
            paths.append((units, await evidence_on(api, units)))
        return CourseWork(linked, paths, others)

    asking = service.from_deeptutor("courses, mastery paths, readiness and pace", read)
    work, _ = await asyncio.gather(asking, service.look_at_deeptutor())
    return work


def topic_of(context: StudyContext, work: CourseWork | None) -> TopicData:
    return work.topic(context) if work else TopicData([], set(), [], context.goal)


def outlook_view(context: StudyContext, topic: TopicData) -> dict[str, Any]:
    """With too little evidence, what to do about that."""
    if outlook := outlook_for(list(topic.readiness.values()), topic.shares, context.now):
        return {"outlook": outlook.view()}
    return {"no_outlook": _PLACEMENT} if topic.readiness else {}


def course_counts(context: StudyContext, items: Sequence[Item]) -> dict[str, int]:
    return {
        "open_mistakes": sum(item.is_open_mistake for item in items),
        "due_questions": len(due_among(items, context.now)),
    }


def beginning(
    context: StudyContext, work: CourseWork | None, other_subjects: list[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """For a subject with nothing in it: what to do, and what there is to choose from."""
    linked = work.linked if work else Linked()
    if linked.course or linked.path_ids:
        return {"how_to_begin": _CARRY_ON}, {}
    courses = [{"course_id": each.id, "name": each.name} for each in linked.courses]
    paths = [{"path_id": path_id, "name": name} for path_id, name in linked.path_names.items()]
    offers = {name: rows[:OFFERS] for name, rows in (("courses", courses), ("paths", paths)) if rows}
    known = [*other_subjects, *(row["name"] for row in courses + paths)]
    close = [] if context.subject.name == DEFAULT_SUBJECT else close_names(context.subject.name, known)[:SUGGESTIONS]
    if not close:
        return {"how_to_begin": _CHOOSE if offers else HOW_TO_BEGIN}, offers
    advice = (
        f"Did you mean {shown(close[0], 200)}? If so, call start_session again with that subject, before you save "
        f"anything. If {shown(context.subject.name)} is something new, save it with set_study_goal, and teach."
    )
    return {"did_you_mean": close, "how_to_begin": advice}, offers


def items_of_the_course(context: StudyContext, work: CourseWork | None) -> list[Item]:
    """The mistakes and questions of the course and its paths, wherever they were made, but for the subject's own."""
    if work is None or context.subject.is_archived:
        return []
    linked = work.linked
    return course_items(
        context.ledger, context.subject.id, linked.course.id if linked.course else None, linked.path_ids
    )


def due_among(items: Sequence[Item], now: float) -> list[Item]:
    """The longest due first."""
    return sorted(
        (item for item in items if item.due_at is not None and item.due_at <= now), key=lambda item: item.due_at or 0
    )


def course_work_view(
    context: StudyContext, work: CourseWork | None, topic: TopicData, items: Sequence[Item]
) -> dict[str, Any]:
    """The next point, and the open mistakes and due questions of the course and its paths."""
    if work is None or not (work.linked.course or work.paths):
        return {"next_point": None}
    linked, points = work.linked, list(topic.readiness.values())
    steps = [{"path_id": path.id} | path.next_step for path, _ in work.paths if not path.is_syllabus]
    mistakes = [item for item in items if item.is_open_mistake][:QUESTIONS]
    in_deeptutor = {
        "course": linked.course and {"course_id": linked.course.id, "name": linked.course.name},
        "paths": [{"name": linked.path_names[str(step["path_id"])]} | step for step in steps],
        "open_mistakes": [
            _question(item) | {"learner_answer": item.learner_answer} for item in only(AskedQuestion, mistakes)
        ],
        "due_questions": [_question(item) for item in due_among(items, context.now)[:QUESTIONS]],
        "counts": course_counts(context, items),
    }
    unfinished = (step for step in steps if step["knowledge_point_id"])
    optional = {
        "points": names_by_step((each.point.name, each.next_step) for each in points),
        "readiness_summary": summary_of(points),
        "pace": pace_of(context, points),
        "outlook": outlook_view(context, topic).get("outlook"),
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
    return {"id": item.id, "question": item.front, **options, "correct_answer": item.back}
