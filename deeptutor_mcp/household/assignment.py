"""What the owner has in a subject that is fit to give to others: nothing of how they did in it, or of their chats."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.courses import readings
from deeptutor_mcp.courses.documents import materials_by_subject
from deeptutor_mcp.courses.linking import linked_to
from deeptutor_mcp.courses.model import Course
from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.material.decks.cards import AnkiNote
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.anki import NOTE_TYPES, StoredNoteType, anki_note
from deeptutor_mcp.study.ledger.items import first_ids, items_in
from deeptutor_mcp.study.ledger.learner import learner_settings
from deeptutor_mcp.study.ledger.links import link_clues
from deeptutor_mcp.study.model import Card
from deeptutor_mcp.study.records import GoalTerms
from deeptutor_mcp.study.service.call import StudyService
from deeptutor_mcp.study.subjects.editing import stored_subject
from deeptutor_mcp.upstream.api import Api

Row = dict[str, Any]


@dataclass(frozen=True)
class Outline:
    name: str
    goal: str
    # As create_mastery_path takes them.
    modules: list[Row]


@dataclass(frozen=True)
class Reading:
    material_id: str
    title: str
    path: Path


@dataclass(frozen=True)
class Cards:
    items: list[Card]
    # By a card's id, the id that it was made with, if an earlier release made it.
    first_ids: dict[str, str]
    notes: list[AnkiNote]
    note_types: list[StoredNoteType]


@dataclass(frozen=True)
class Assignment:
    subject: str
    goal: GoalTerms
    cards: Cards
    media_folder: Path
    outlines: list[Outline]
    course: Course | None
    readings: list[Reading]


async def read_assignment(call: Call, name: str, folder: Path) -> Assignment:
    """The documents are put in `folder`."""
    service, api = await StudyService.open(call), call.api
    if not (await service.read(learner_settings)).is_imported:
        raise ToolError(Code.CONFLICT, "DeepTutor's cards are being read for the first time. Try again in a minute.")
    subject = await service.read(lambda ledger: stored_subject(ledger, name))
    goal, cards = await service.read_in(subject, lambda context: (context.goal, _cards_of(context)))
    linked = await linked_to(api, await service.read(lambda ledger: link_clues(ledger, subject)))
    outlines = [await outline_of(api, path_id) for path_id in linked.path_ids]
    materials = (await materials_by_subject(api)).get(subject.id, [])
    if linked.course:
        for collection in (await api.get("/api/reading/workspaces"))["workspaces"]:
            if collection["workspace_id"] in linked.course.resource_ids:
                materials += [tab["material"] for tab in collection["tabs"]]
    ready = {each["material_id"]: each for each in materials if each["status"] == "ready"}
    documents = [await _saved(api, each, folder) for each in ready.values()]
    return Assignment(subject.name, goal, cards, service.learner.media_folder, outlines, linked.course, documents)


async def outline_of(api: Api, path_id: str) -> Outline:
    path = await api.get("/api/mastery-paths/topics/{}", path_id)
    names = {point["id"]: point["name"] for module in path["map"]["modules"] for point in module["knowledge_points"]}

    def point_of(row: Row) -> Row:
        needs = [names[each] for each in row["prerequisite_ids"] if each in names]
        return {"name": row["name"], "type": row["type"], "prerequisite_refs": needs}

    modules = [
        {
            "name": module["name"],
            "objective": module.get("objective") or None,
            "knowledge_points": [point_of(each) for each in module["knowledge_points"]],
        }
        for module in path["map"]["modules"]
    ]
    return Outline(path["name"], path["metadata"].get("goal") or path["name"], modules)


def _cards_of(context: StudyContext) -> Cards:
    items = items_in(context.ledger, context.subject.id, Card)[::-1]
    notes = [
        note for guid in {each.note_id for each in items if each.anki} if (note := anki_note(context.ledger, guid))
    ]
    used = {note.note_type for note in notes}
    return Cards(
        items, first_ids(context.ledger), notes, [each for each in NOTE_TYPES.where(context.ledger) if each.key in used]
    )


async def _saved(api: Api, material: Row, folder: Path) -> Reading:
    """A PDF as it is, and anything else as the text that Reading has."""
    material_id, is_pdf = material["material_id"], material.get("render_mode") == "pdf"
    path = folder / f"{material_id}{'.pdf' if is_pdf else '.md'}"
    if is_pdf:
        await api.download("/api/reading/materials/{}/raw", material_id, into=path)
    else:
        await asyncio.to_thread(
            path.write_bytes, (await readings.whole_text(api, material_id)).encode(errors="replace")
        )
    return Reading(material_id, material["title"], path)
