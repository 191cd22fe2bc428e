"""Works out what a topic stands for, and gathers what DeepTutor holds on it."""

from dataclasses import dataclass, field
from datetime import date

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.concurrency import together
from deeptutor_mcp.errors import Code, ToolError, shown
from deeptutor_mcp.study.checks.observed import observations_in
from deeptutor_mcp.study.checks.readiness import readiness_of
from deeptutor_mcp.study.planning.topic_data import TopicData
from deeptutor_mcp.study.sessions.current_subject import load_index, study_of
from deeptutor_mcp.study.store import bank
from deeptutor_mcp.study.store.courses import Course, all_courses, linked_among
from deeptutor_mcp.study.store.entries import Entry, StudyEntry
from deeptutor_mcp.study.store.paths import MasteryPath, all_paths, evidence_on
from deeptutor_mcp.study.store.subject import Study
from deeptutor_mcp.text.likeness import normal
from deeptutor_mcp.text.query import Query

MAX_SUBJECTS = 20
MAX_CANDIDATES = 12
MAX_QUESTIONS_PER_PATH = 1000


@dataclass(frozen=True)
class Candidate:
    kind: str
    id: str
    name: str
    # By path id, the ids of the points that it covers.
    points: dict[str, list[str]]
    within: str = ""
    study: Study | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Topic:
    # As DeepTutor names it, if the topic was given as an id.
    name: str
    matched: list[dict[str, str]]
    data: TopicData
    # Kinds of data that this caller may not read.
    withheld: list[str]


async def find_topic(call: Call, topic: str) -> Topic:
    if not normal(topic):
        raise ToolError(Code.EMPTY_TOPIC, "Give the name or id of a path, knowledge point, course or subject.", "topic")
    readers = {"paths": "get_mastery_path", "questions": "list_question_entries", "subjects": "get_progress"}
    withheld = [kind for kind, tool in readers.items() if not call.may_use(tool)]
    paths, courses, studies = await together(_paths(call), _courses(call), _studies(call, topic))
    chosen = _choose(topic.strip(), _candidates(paths, courses, studies))
    name = next((each.name for each in chosen if each.id == topic.strip()), topic.strip())
    wanted = {(path_id, point) for each in chosen for path_id, points in each.points.items() for point in points}
    paths = [path for path in paths if any(path.id in each.points for each in chosen)]
    named = [each.study for each in chosen if each.study]
    names = {path.id: path.name for path in paths}
    linked = [each for each in studies if linked_among(each, courses, names).path_ids]
    study = next(iter(named + sorted(linked, key=_next_deadline)), None)
    # A subject's cards and unlinked mistakes belong to the whole of it, not to one of its points.
    whole = study if any(each.kind in ("path", "course", "subject") for each in chosen) else None
    entries = [] if "questions" in withheld else await _entries(call, name, paths, whole)
    entries = [each for each in entries if not (isinstance(each[0], StudyEntry) and each[0].marks.is_suspended)]
    observed, evidence = observations_in(studies), await together(*(evidence_on(call.api, path) for path in paths))
    readiness = {
        (path.id, each.point.id): each
        for path, own in zip(paths, evidence, strict=True)
        for each in readiness_of(path, own, observed, (entry for entry, _ in entries))
    }
    data = TopicData(paths, wanted, entries, study.goal if study else None, readiness)
    matched = [{"kind": each.kind, "id": each.id, "name": each.name} for each in chosen[:MAX_CANDIDATES]]
    return Topic(name, matched, data, withheld)


async def _paths(call: Call) -> list[MasteryPath]:
    return await all_paths(call.api) if call.may_use("get_mastery_path") else []


async def _courses(call: Call) -> list[Course]:
    return await all_courses(call.api) if call.may_use("list_courses") else []


def _next_deadline(study: Study) -> date:
    return deadline if (deadline := study.goal.deadline) and deadline >= study.today else date.max


async def _studies(call: Call, topic: str) -> list[Study]:
    """The subjects that the topic names, then the most recent."""
    if not call.may_use("get_progress"):
        return []
    index = await load_index(call)
    query, names = Query(topic), index.names
    ids = sorted(names, key=lambda each: each != topic.strip() and not query.names(names[each]))
    subjects = await together(*(index.subject(None, subject_id) for subject_id in ids[:MAX_SUBJECTS]))
    return [study_of(call, subject) for subject in subjects if subject]


def _candidates(paths: list[MasteryPath], courses: list[Course], studies: list[Study]) -> list[Candidate]:
    whole = {path.id: [point.id for point in path.points] for path in paths}
    found = []
    for path in paths:
        path_id = path.id
        found.append(Candidate("path", path_id, path.name, {path_id: whole[path_id]}))
        for module in path.modules:
            points = module.points
            found.append(
                Candidate("module", module.id, module.name, {path_id: [each.id for each in points]}, path.name)
            )
            found += [Candidate("point", each.id, each.name, {path_id: [each.id]}, path.name) for each in points]
    names = {path.id: path.name for path in paths}
    links = [(study, linked_among(study, courses, names)) for study in studies]
    for course in courses:
        attached = {each: whole[each] for each in course.resource_ids if each in whole}
        study = next((study for study, own in links if own.course == course), None)
        found.append(Candidate("course", course.id, course.name, attached, study=study))
    for study, own in links:
        linked = {path_id: points for path_id, points in whole.items() if path_id in own.path_ids}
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


async def _entries(call: Call, name: str, paths: list[MasteryPath], study: Study | None) -> list[tuple[Entry, bool]]:
    """The topic's entries, each with whether it belongs to the topic whatever point it is linked to."""

    async def linked_to(path_id: str) -> list[Entry]:
        return await bank.entries(call.api, MAX_QUESTIONS_PER_PATH, mastery_path_id=path_id)

    query = Query(name)
    # DeepTutor searches for a literal text, so it is asked for one word and the rest is checked here.
    word = max((each for each in query.needles[1:] if each.isascii()), key=len, default=name)
    of_subject = [bank.cards(study), bank.mistakes(study)] if study else []
    worded, *lists = await together(
        bank.entries(call.api, bank.ONE_PAGE, search=word, mistakes_only=True),
        *of_subject,
        *(linked_to(path.id) for path in paths),
    )
    worded = [
        each for each in worded if query.is_wholly_in(f"{each.question} {each.explanation} {each.correct_answer}")
    ]
    own = {entry.id for entries in (worded, *lists[: len(of_subject)]) for entry in entries}
    by_id = {entry.id: entry for entries in (worded, *lists) for entry in entries}
    return [(entry, entry_id in own) for entry_id, entry in sorted(by_id.items(), reverse=True)]
