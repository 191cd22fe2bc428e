"""Gives one of the owner's subjects to a learner, without the owner's results, mistakes or chats."""

import asyncio
import shutil
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.courses import readings
from deeptutor_mcp.courses.documents import materials_by_subject
from deeptutor_mcp.courses.model import Course, Linked
from deeptutor_mcp.courses.paths import linked_to
from deeptutor_mcp.errors import Code, ToolError, shown
from deeptutor_mcp.material.reasons import UnusableFileError
from deeptutor_mcp.material.uploads import temporary_file
from deeptutor_mcp.state.learners import Learner
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.learner import learner_settings
from deeptutor_mcp.study.ledger.links import link_clues
from deeptutor_mcp.study.ledger.subjects import all_subjects, subject_named
from deeptutor_mcp.study.material.assigning import (
    AssignmentChange,
    OwnersSubject,
    copies_edited_later,
    follow_subject,
    give_cards,
    give_goal,
    owners_subject,
)
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.study.records import GoalTerms
from deeptutor_mcp.study.service.call import StudyService
from deeptutor_mcp.study.service.documents import add_document
from deeptutor_mcp.study.service.media import media_lock, move_media_in
from deeptutor_mcp.study.subjects.editing import stored_subject
from deeptutor_mcp.text.likeness import normal
from deeptutor_mcp.text.plurals import counted
from deeptutor_mcp.upstream.api import Api

Row = dict[str, Any]
# Runs the named tool as the learner, so that the tool's validation applies.
UseTool = Callable[[str, Row], Awaitable[Row]]


@dataclass(frozen=True)
class Outline:
    name: str
    goal: str
    # As create_mastery_path takes them.
    modules: list[Row]


@dataclass(frozen=True)
class DocumentFile:
    material_id: str
    title: str
    path: Path


@dataclass(frozen=True)
class Assignment:
    subject: OwnersSubject
    goal: GoalTerms
    media_folder: Path
    outlines: list[Outline]
    course: Course | None
    documents: list[DocumentFile]


@dataclass
class AssignmentReport:
    counts: Counter[AssignmentChange] = field(default_factory=Counter)
    # Sentences on the name of the subject, and on what was left as it is.
    remarks: list[str] = field(default_factory=list)


async def read_assignment(call: Call, name: str, folder: Path) -> Assignment:
    """Read the parts of the owner's subject that a learner gets. Its documents are downloaded into `folder`."""
    service = await StudyService.open(call)
    api = call.api
    if not (await service.read(learner_settings)).is_imported:
        raise ToolError(Code.CONFLICT, "DeepTutor's cards are being read for the first time. Try again in a minute.")
    subject = await service.read(lambda ledger: stored_subject(ledger, name))
    goal, owners = await service.read_in(subject, lambda context: (context.goal, owners_subject(context)))
    linked = await linked_to(api, await service.read(lambda ledger: link_clues(ledger, subject)))
    outlines = [await _outline_of(api, path_id) for path_id in linked.path_ids]
    materials = (await materials_by_subject(api)).get(subject.id, [])
    if linked.course:
        for collection in (await api.get("/api/reading/workspaces"))["workspaces"]:
            if collection["workspace_id"] in linked.course.resource_ids:
                materials += [tab["material"] for tab in collection["tabs"]]
    ready = {material["material_id"]: material for material in materials if material["status"] == "ready"}
    documents = [await _download(api, material, folder) for material in ready.values()]
    return Assignment(owners, goal, service.learner.media_folder, outlines, linked.course, documents)


async def give_assignment(call: Call, assignment: Assignment, use_tool: UseTool) -> AssignmentReport:
    """Give the assignment to the learner behind `call`. A second time updates it, and keeps the learner's progress."""
    given = AssignmentReport()
    service = await StudyService.open(call)

    def follow(ledger: Transaction) -> Subject:
        names_before = {each.id: each.name for each in all_subjects(ledger)}
        context = service.context(ledger, follow_subject(ledger, assignment.subject, service.client))
        context.mark_written()
        name = context.subject.name
        if names_before.get(context.subject.id, name) != name:
            given.remarks.append(f"Their subject is now called {shown(name)}.")
        given.remarks += _remarks_on(context, assignment.subject.subject.name)
        return context.subject

    subject = await service.commit(follow)
    linked = await linked_to(call.api, await service.read(lambda ledger: link_clues(ledger, subject)))
    course_id = await _give_course(use_tool, assignment.course, linked) if assignment.course else None
    path_ids = [await _give_outline(call.api, use_tool, each, linked, course_id, given) for each in assignment.outlines]

    def save(ledger: Transaction) -> None:
        context = service.context(ledger, subject)
        given.counts[AssignmentChange.GOAL_SET] += give_goal(
            context, assignment.goal, course_id, next(iter(path_ids), None)
        )
        given.counts.update(give_cards(context, assignment.subject))
        kept = copies_edited_later(ledger, assignment.subject)
        if kept:
            given.remarks.append(
                f"They edited {counted(len(kept), 'card')} after you did, and keep their own wording, as in "
                f"{shown(kept[0].front)}."
            )

    async with media_lock(service), temporary_file(service.learner.state_dir) as scratch:
        await asyncio.to_thread(_copy_media, assignment, service.learner, scratch.parent)
        await service.commit(save)
    for document in assignment.documents:
        await _give_document(service, subject, document, given)
    return given


def _remarks_on(context: StudyContext, owners_name: str) -> list[str]:
    """Tell the owner if the learner's subject is not to be found under the owner's name for it."""
    subject = context.subject
    remarks = []
    namesake = subject_named(context.ledger, owners_name)
    if normal(subject.name) != normal(owners_name):
        remarks.append(f"They call it {shown(subject.name)}.")
    if namesake and namesake.id != subject.id:
        remarks.append(f"Their {shown(namesake.name)} is another subject, which they can merge into it in their chat.")
    if subject.is_archived:
        remarks.append("They have archived it, so none of it is asked.")
    return remarks


async def _outline_of(api: Api, path_id: str) -> Outline:
    path = await api.get("/api/mastery-paths/topics/{}", path_id)
    names = {point["id"]: point["name"] for module in path["map"]["modules"] for point in module["knowledge_points"]}

    def point_of(row: Row) -> Row:
        needs = [names[point_id] for point_id in row["prerequisite_ids"] if point_id in names]
        return {"name": row["name"], "type": row["type"], "prerequisite_refs": needs}

    modules = [
        {
            "name": module["name"],
            "objective": module.get("objective") or None,
            "knowledge_points": [point_of(point) for point in module["knowledge_points"]],
        }
        for module in path["map"]["modules"]
    ]
    return Outline(path["name"], path["metadata"].get("goal") or path["name"], modules)


async def _download(api: Api, material: Row, folder: Path) -> DocumentFile:
    """Save a PDF as it is, and any other document as the text that DeepTutor has of it."""
    material_id = material["material_id"]
    if material.get("render_mode") == "pdf":
        path = folder / f"{material_id}.pdf"
        await api.download("/api/reading/materials/{}/raw", material_id, into=path)
    else:
        path = folder / f"{material_id}.md"
        text = await readings.whole_text(api, material_id)
        await asyncio.to_thread(path.write_bytes, text.encode(errors="replace"))
    return DocumentFile(material_id, material["title"], path)


async def _give_course(use_tool: UseTool, course: Course, linked: Linked) -> str:
    """Find or create the learner's course of the same name, copy the owner's syllabus to it, and return its id."""
    course_id = next((own.id for own in linked.courses if normal(own.name) == normal(course.name)), None)
    if course_id is None:
        course_id = str((await use_tool("create_course", {"name": course.name}))["course"]["id"])
    if course.units:
        units = [{"title": unit.title, "topics": unit.topics} for unit in course.units]
        await use_tool("replace_course_syllabus", {"course_id": course_id, "units": units})
    return course_id


async def _give_outline(
    api: Api, use_tool: UseTool, outline: Outline, linked: Linked, course_id: str | None, given: AssignmentReport
) -> str:
    """Make or update the learner's mastery path of that name, and return its id."""
    path_id = next((key for key, name in linked.path_names.items() if normal(name) == normal(outline.name)), None)
    if path_id is None:
        given.counts[AssignmentChange.OUTLINE_ADDED] += 1
        return str((await use_tool("create_mastery_path", vars(outline) | {"course_id": course_id}))["path_id"])
    if (await _outline_of(api, path_id)).modules != outline.modules:
        revision = (await api.get("/api/mastery-paths/progress/{}", path_id))["version"]
        arguments = {"path_id": path_id, "expected_revision": revision, "modules": outline.modules}
        try:
            await use_tool("replace_mastery_outline", arguments)
            given.counts[AssignmentChange.OUTLINE_UPDATED] += 1
        except ToolError as error:
            if error.code is Code.HISTORY_WOULD_BE_LOST:
                reason = "They have results on a topic that yours has dropped."
            elif error.code in (Code.CONFLICT, Code.INVALID_ARGUMENT):
                reason = error.message
            else:
                raise
            given.remarks.append(f"The outline {shown(outline.name)} stays as it is. {reason}")
    return path_id


def _copy_media(assignment: Assignment, learner: Learner, scratch_folder: Path) -> None:
    for name in assignment.subject.media_names:
        if (assignment.media_folder / name).exists() and not (learner.media_folder / name).exists():
            shutil.copy(assignment.media_folder / name, scratch_folder / name)
    try:
        move_media_in(scratch_folder, learner.media_folder)
    except UnusableFileError as error:
        raise ToolError(Code.CONFLICT, str(error)) from None


async def _give_document(
    service: StudyService, subject: Subject, document: DocumentFile, given: AssignmentReport
) -> None:
    # Adding a document may rewrite its file, so each learner gets a copy.
    async with temporary_file(service.learner.state_dir) as path:
        await asyncio.to_thread(shutil.copy, document.path, path)
        try:
            added = await add_document(
                service, subject, path, document.title, document.path.suffix, document.material_id
            )
            given.counts[AssignmentChange.DOCUMENT_ADDED] += added.is_new
        except UnusableFileError as error:
            given.remarks.append(f"The document {shown(document.title)} was left out. {error}")
