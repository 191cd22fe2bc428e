"""Works out what a topic stands for, and gathers what DeepTutor holds on it."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import date
from functools import partial

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.concurrency import together
from deeptutor_mcp.courses.linking import all_courses
from deeptutor_mcp.courses.model import Course, LinkClues, Linked, MasteryPath, linked_among, syllabus_path
from deeptutor_mcp.courses.paths import all_paths, evidence_on
from deeptutor_mcp.errors import Code, ToolError, shown
from deeptutor_mcp.study.checks.readiness import readiness_of
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import ITEMS, items_in
from deeptutor_mcp.study.ledger.links import link_clues
from deeptutor_mcp.study.ledger.records import goal_of
from deeptutor_mcp.study.ledger.subjects import active_subjects
from deeptutor_mcp.study.ledger.table import AMONG, as_list
from deeptutor_mcp.study.model import Card, Item, Mistake, Subject
from deeptutor_mcp.study.planning.topic_data import TopicData
from deeptutor_mcp.study.records import GoalTerms
from deeptutor_mcp.study.service.call import StudyService
from deeptutor_mcp.text.likeness import normal
from deeptutor_mcp.text.query import Query

MAX_CANDIDATES = 12
# Of the mistakes that are on no path, the latest that are looked through for the topic's words.
MISTAKES_SEARCHED = 2000


@dataclass(frozen=True)
class Studied:
    subject: Subject
    goal: GoalTerms
    clues: LinkClues


@dataclass(frozen=True)
class Candidate:
    kind: str
    id: str
    name: str
    # By path id, the ids of the points that it covers.
    points: dict[str, list[str]]
    within: str = ""
    study: Studied | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Topic:
    # As DeepTutor names it, if the topic was given as an id.
    name: str
    matched: list[dict[str, str]]
    data: TopicData
    # Kinds of data that this caller may not read.
    withheld: list[str]
    # The subject whose goal it is studied under, and whether the topic is all of that.
    subject: Subject | None
    is_whole_subject: bool


async def find_topic(service: StudyService, topic: str) -> Topic:
    call = service.call
    if not normal(topic):
        raise ToolError(Code.EMPTY_TOPIC, "Give the name or id of a path, knowledge point, course or subject.", "topic")
    readers = {"paths": "get_mastery_path", "questions": "list_question_entries", "subjects": "get_progress"}
    withheld = [kind for kind, tool in readers.items() if not call.may_use(tool)]
    await service.look_at_deeptutor()
    paths, courses = await together(_paths(call), _courses(call))
    studies = [] if "subjects" in withheld else await service.read(_studies)
    paths += filter(None, [syllabus_path(course, _paths_of(course, paths, studies)) for course in courses])
    chosen = _choose(topic.strip(), _candidates(paths, courses, studies))
    name = next((each.name for each in chosen if each.id == topic.strip()), topic.strip())
    wanted = {(path_id, point) for each in chosen for path_id, points in each.points.items() for point in points}
    paths = [path for path in paths if any(path.id in each.points for each in chosen)]
    named = [each.study for each in chosen if each.study]
    names = {path.id: path.name for path in paths}
    linked = [each for each in studies if _is_linked_to_any(linked_among(each.clues, courses, names), names)]
    study = next(
        iter(named + sorted(linked, key=partial(_next_deadline, today=service.calendar.day_of(service.now)))), None
    )
    # A subject's cards and unlinked mistakes belong to the whole of it, not to one of its points.
    whole = study if any(each.kind in ("path", "course", "subject") for each in chosen) else None
    entries = [] if "questions" in withheld else await service.read(lambda ledger: _entries(ledger, name, paths, whole))
    assessed = list(zip(paths, await together(*(evidence_on(call.api, path) for path in paths)), strict=True))
    points = await service.read(lambda ledger: readiness_of(ledger, [each.subject.id for each in studies], assessed))
    readiness = {(each.path_id, each.point.id): each for each in points}
    data = TopicData(paths, wanted, entries, study.goal if study else None, readiness)
    matched = [{"kind": each.kind, "id": each.id, "name": each.name} for each in chosen[:MAX_CANDIDATES]]
    return Topic(name, matched, data, withheld, study.subject if study else None, whole is not None)


async def _paths(call: Call) -> list[MasteryPath]:
    return await all_paths(call.api) if call.may_use("get_mastery_path") else []


async def _courses(call: Call) -> list[Course]:
    return await all_courses(call.api) if call.may_use("list_courses") or call.may_use("start_session") else []


def _is_linked_to_any(linked: Linked, path_ids: Collection[str]) -> bool:
    return bool(linked.path_ids or (linked.course and linked.course.id in path_ids))


def _paths_of(course: Course, paths: list[MasteryPath], studies: list[Studied]) -> list[MasteryPath]:
    """Those attached to the course, and those of a subject that is linked to it."""
    links = [linked_among(study.clues, [course], {path.id: path.name for path in paths}) for study in studies]
    ids = {*course.resource_ids, *(path_id for link in links if link.course for path_id in link.path_ids)}
    return [path for path in paths if path.id in ids]


def _next_deadline(study: Studied, today: date) -> date:
    return deadline if (deadline := study.goal.deadline) and deadline >= today else date.max


def _studies(ledger: Transaction) -> list[Studied]:
    return [
        Studied(subject, goal_of(ledger, subject.id), link_clues(ledger, subject))
        for subject in active_subjects(ledger)
    ]


def _candidates(paths: list[MasteryPath], courses: list[Course], studies: list[Studied]) -> list[Candidate]:
    whole = {path.id: [point.id for point in path.points] for path in paths}
    found = []
    for path in paths:
        path_id = path.id
        found += [] if path.is_syllabus else [Candidate("path", path_id, path.name, {path_id: whole[path_id]})]
        for module in path.modules:
            points = module.points
            as_a_whole = Candidate("module", module.id, module.name, {path_id: [each.id for each in points]}, path.name)
            found += [] if path.is_syllabus else [as_a_whole]
            found += [Candidate("point", each.id, each.name, {path_id: [each.id]}, path.name) for each in points]
    names = {path.id: path.name for path in paths}
    links = [(study, linked_among(study.clues, courses, names)) for study in studies]
    for course in courses:
        attached = {each: whole[each] for each in (*course.resource_ids, course.id) if each in whole}
        study = next((study for study, own in links if own.course == course), None)
        found.append(Candidate("course", course.id, course.name, attached, study=study))
    for study, own in links:
        linked = {
            path_id: points
            for path_id, points in whole.items()
            if path_id in (*own.path_ids, own.course and own.course.id)
        }
        found.append(Candidate("subject", study.subject.id, study.subject.name, linked, study=study))
    return found


def _choose(topic: str, candidates: list[Candidate]) -> list[Candidate]:
    """The candidates with that id, or else that name, or else all of its words. They must tell one story."""
    query = Query(topic)
    chosen = (
        [each for each in candidates if each.id == topic]
        or [each for each in candidates if normal(each.name) == normal(topic)]
        or [each for each in candidates if query.names(each.name)]
        or [each for each in candidates if query.names(f"{each.name} {each.within}")]
    )
    paths = {path_id for each in chosen for path_id in each.points}
    subjects = {each.study.subject.id for each in chosen if each.study}
    if chosen and (len(subjects) > 1 or not any(set(each.points) == paths for each in chosen)):
        listed = "; ".join(
            f"{each.kind} {shown(each.name)}{each.within and f' in {shown(each.within)}'} (id {each.id})"
            for each in chosen[:MAX_CANDIDATES]
        )
        message = f"{shown(topic)} could mean: {listed}. Ask the learner, and call again with one id as the topic."
        raise ToolError(Code.AMBIGUOUS_TOPIC, message, "topic")
    return chosen


def _entries(
    ledger: Transaction, name: str, paths: list[MasteryPath], study: Studied | None
) -> list[tuple[Item, bool]]:
    """The topic's items, newest first, each with whether it belongs to the topic whatever point it is linked to."""
    query = Query(name)
    wrong = ITEMS.where(
        ledger, "was_answered_wrongly AND deleted_at IS NULL", f"ORDER BY position DESC LIMIT {MISTAKES_SEARCHED}"
    )
    own = [
        item
        for item in wrong
        if query.is_wholly_in(
            f"{item.front} {item.explanation} {item.misconception if isinstance(item, Mistake) else ''} {item.back}"
        )
    ]
    own += [item for kind in (Card, Mistake) for item in items_in(ledger, study.subject.id, kind)] if study else []
    on_paths = f"deleted_at IS NULL AND path_id != '' AND path_id IN {AMONG}"
    linked = ITEMS.where(ledger, on_paths, among=as_list(path.id for path in paths))
    found = {item.position: (item, False) for item in linked} | {item.position: (item, True) for item in own}
    return [found[position] for position in sorted(found, reverse=True) if not found[position][0].is_suspended]
