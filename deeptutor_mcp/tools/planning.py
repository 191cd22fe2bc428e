import asyncio
from functools import partial
from typing import Annotated, Any

from pydantic import Field

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import about, clamped
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.errors import Code, ToolError, shown
from deeptutor_mcp.search.ranking import best_hits, listing_of, search_in
from deeptutor_mcp.search.sources import SOURCES
from deeptutor_mcp.search.sources.source import audience_of
from deeptutor_mcp.study.ledger.subjects import subject_named
from deeptutor_mcp.study.model import AskedQuestion, Subject
from deeptutor_mcp.study.planning.plans import study_plan
from deeptutor_mcp.study.planning.revision import checklist
from deeptutor_mcp.study.planning.topic_data import Point, TopicData
from deeptutor_mcp.study.planning.topics import Topic, find_topic
from deeptutor_mcp.study.service.call import StudyService
from deeptutor_mcp.text.query import Query

planning = Toolset("planning", is_verbatim=True)

TopicName = Annotated[str, Field(max_length=160), about("A name or id")]

MAX_POINTS, MAX_PASSAGES, MAX_NOTES, MAX_MISTAKES = 30, 5, 4, 8
MAX_NEAREST, PASSAGE_CHARS = 2, 1000


@planning.read("Gather material on a topic")
async def explain_topic(call: Call, topic: TopicName) -> JsonObject:
    """Before you explain something, get the learner's standing on it, citable passages, their notes and past
    mistakes."""
    found = await find_topic(await StudyService.open(call), topic)
    data, query = found.data, Query(found.name)
    sources = [source for source in SOURCES if source.kind in ("knowledge", "reading", "book", "note")]
    allowed = [source for source in sources if audience_of(call, source)]
    everything = await asyncio.gather(*(search_in(source, call, query, PASSAGE_CHARS) for source in allowed))
    ranked = best_hits(everything)
    hits = [hit for hit in ranked if hit.share > 0.5]
    notes = [hit for hit in hits if hit.kind == "note" and "study_record" not in hit.item.metadata]
    mistakes = sorted(
        (each for each in data.entries if isinstance(each, AskedQuestion) and each.was_answered_wrongly),
        key=lambda each: each.is_resolved,
    )
    material = {
        "knowledge_points": [_standing(point, data) for point in data.topic_points[:MAX_POINTS]],
        "passages": [
            listing_of(call, hit) | ({"is_partial_match": True} if hit.share < 1 else {})
            for hit in hits
            if hit.kind != "note"
        ][:MAX_PASSAGES],
        "notes": [listing_of(call, hit) for hit in notes[:MAX_NOTES]],
        "mistakes": [_mistake(entry) for entry in mistakes[:MAX_MISTAKES]],
    }
    gaps = [{"source": each.kind, "reason": " ".join(each.gaps)} for each in everything if each.gaps]
    gaps += _withheld([*found.withheld, *(source.kind for source in sources if source not in allowed)])
    notices = []
    # Retrieval returns its nearest passages even for a topic that the material never mentions.
    nearest = (
        [] if material["passages"] else [hit for hit in ranked if len(hit.item.key) > 2 and hit.kind == "knowledge"]
    )
    if nearest:
        material["nearest_by_meaning"] = [listing_of(call, hit) for hit in nearest[:MAX_NEAREST]]
        notices.append("No passage has these words. Use nearest_by_meaning only if it is really about the topic.")
    if not any(material.values()):
        where = " in what could be searched" if gaps else ""
        notices.append(f"DeepTutor holds nothing on this topic{where}. Teach from your own knowledge, and say so.")
    if len(data.topic_points) > MAX_POINTS:
        notices.append(f"These are the first {MAX_POINTS} of {len(data.topic_points)} points; see get_mastery_path.")
    return _reply(found, notices) | material | {"incomplete": gaps}


@planning.read("Draft a study plan")
async def create_study_plan(
    call: Call,
    topic: TopicName,
    days: Annotated[int, about("1-60; else to the deadline")] | None = None,
    minutes_per_day: Annotated[int, clamped(5, 600), about("5-600; else the goal's")] | None = None,
    brief: Annotated[bool, about("No ids or reasons")] = False,
) -> JsonObject:
    """Lay a topic out over days from today, with checks, spaced revision and milestones. It stores nothing."""
    service = await StudyService.open(call)
    found = await _topic_with_data(service, topic)
    lay_out = partial(
        study_plan,
        data=found.data,
        days=days,
        minutes=minutes_per_day,
        is_whole_subject=found.is_whole_subject,
        is_brief=brief,
    )
    plan, notices = await service.read_in(found.subject or Subject("", ""), lay_out)
    mastered = [point.stored.name for point in found.data.topic_points if point.is_mastered]
    return _reply(found, notices) | plan | {"skipped_as_mastered": mastered, "incomplete": _withheld(found.withheld)}


@planning.read("List what to revise")
async def generate_revision_checklist(
    call: Call, topic: TopicName, items: Annotated[int, clamped(1, 12), about("1-12")] = 8
) -> JsonObject:
    """List what to revise in a topic, weakest first, each with its evidence and ids."""
    found = await _topic_with_data(await StudyService.open(call), topic)
    ranked = checklist(found.data)
    reply = _reply(found, [] if ranked else ["Nothing in this topic is weak, due or unassessed."])
    return reply | {"items": ranked[:items], "total": len(ranked), "incomplete": _withheld(found.withheld)}


async def _topic_with_data(service: StudyService, topic: str) -> Topic:
    found = await find_topic(service, topic)
    if found.data.wanted or found.data.entries:
        return found
    if (subject := await service.read(lambda ledger: subject_named(ledger, topic))) and subject.is_archived:
        raise ToolError(Code.CONFLICT, f"{shown(subject.name)} is archived, so nothing is planned for it.", "topic")
    if found.withheld:
        raise ToolError(
            Code.FORBIDDEN, f"Nothing was found, and this connection may not read: {', '.join(found.withheld)}."
        )
    raise ToolError(
        Code.NOT_FOUND,
        f"DeepTutor holds no knowledge points or mistakes on {shown(topic)}. Choose from list_mastery_paths, or "
        "outline it with create_mastery_path.",
        "topic",
    )


def _reply(found: Topic, notices: list[str]) -> dict[str, Any]:
    return {"topic": found.name, "matched": found.matched} | ({"notice": " ".join(notices)} if notices else {})


def _withheld(kinds: list[str]) -> list[dict[str, str]]:
    return [{"source": kind, "reason": "This connection lacks its toolset."} for kind in kinds]


def _standing(point: Point, data: TopicData) -> dict[str, Any]:
    def brief(each: Point) -> dict[str, Any]:
        return each.reference() | {"status": each.stored.status, "mastery_source": each.stored.mastery_source}

    prerequisites = [brief(data.points[key]) for key in point.prerequisites if key in data.points]
    return brief(point) | {"evidence": point.evidence, "prerequisites": prerequisites}


def _mistake(entry: AskedQuestion) -> dict[str, Any]:
    said = {
        "question": entry.front,
        "user_answer": entry.learner_answer,
        "correct_answer": entry.back,
        "explanation": entry.explanation,
    }
    cut = {name: text[:PASSAGE_CHARS] for name, text in said.items()}
    return {"entry_id": entry.id, **cut, "resolved": entry.is_resolved}
