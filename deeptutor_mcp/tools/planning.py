import asyncio
from typing import Annotated, Any

from pydantic import Field

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import about, clamped
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.search.ranking import best_hits, listing_of, search_in
from deeptutor_mcp.search.sources import SOURCES
from deeptutor_mcp.search.sources.knowledge import is_passage
from deeptutor_mcp.study.model import AskedQuestion
from deeptutor_mcp.study.service.call import StudyService, with_notices
from deeptutor_mcp.study.service.planning import as_gaps, find_topic, plan_topic, revision_checklist
from deeptutor_mcp.text.query import Query

planning = Toolset("planning", is_verbatim=True)

TopicName = Annotated[str, Field(max_length=160), about("A subject, course, path or point, by name or id")]

MAX_POINTS = 30
PASSAGE_CHARS = 1000


@planning.read("Gather material on a topic")
async def explain_topic(call: Call, topic: TopicName) -> JsonObject:
    """Call this before you explain a topic. It gives how well the learner knows it, passages to cite, and their own
    notes and past mistakes."""
    found = await call.runtime.presence.unless_hung(find_topic(await StudyService.open(call), topic))
    sources = [source for source in SOURCES if source.kind in ("knowledge", "reading", "book", "note")]
    allowed = [source for source in sources if source.audience_of(call)]
    query = Query(found.match.name)
    searched = await asyncio.gather(*(search_in(source, call, query, PASSAGE_CHARS) for source in allowed))
    ranked = best_hits(searched)
    hits = [hit for hit in ranked if hit.share > 0.5]
    passages = [hit for hit in hits if hit.kind != "note"][:5]
    notes = [hit for hit in hits if hit.kind == "note" and "study_record" not in hit.item.metadata][:4]
    points = found.points_view()
    material = {
        "knowledge_points": points[:MAX_POINTS],
        "passages": [listing_of(call, hit) | ({"is_partial_match": True} if hit.share < 1 else {}) for hit in passages],
        "notes": [listing_of(call, hit) for hit in notes],
        "mistakes": list(map(_mistake_view, found.mistakes[:8])),
    }
    gaps = [{"source": each.kind, "reason": " ".join(each.gaps)} for each in searched if each.gaps]
    gaps += as_gaps(found.withheld + [source.kind for source in sources if source not in allowed])
    notices = []
    # Retrieval returns its nearest passages even for a topic that the material never mentions.
    nearest = [hit for hit in ranked if is_passage(hit)][:2]
    if nearest and not passages:
        material["nearest_by_meaning"] = [listing_of(call, hit) for hit in nearest]
        notices.append(
            "No passage has the topic's words. Use a passage in nearest_by_meaning only if it is really about "
            "the topic."
        )
    if not any(material.values()):
        where = " in what could be searched" if gaps else ""
        notices.append(f"DeepTutor holds nothing on this topic{where}. Teach from your own knowledge, and say so.")
    if len(points) > MAX_POINTS:
        notices.append(f"These are the first {MAX_POINTS} of {len(points)} points; see get_mastery_path.")
    return with_notices(found.view() | material | {"incomplete": gaps}, *notices)


@planning.read("Draft a study plan")
async def create_study_plan(
    call: Call,
    topic: TopicName,
    days: Annotated[int, about("1-60; default: until the deadline")] | None = None,
    minutes_per_day: Annotated[int, clamped(5, 600), about("5-600; default: the goal's")] | None = None,
    brief: Annotated[bool, about("Leaves out ids and reasons")] = False,
) -> JsonObject:
    """Plan a topic day by day from today, with checks, spaced revision and milestones. The plan is not stored."""
    service = await StudyService.open(call)
    return await call.runtime.presence.unless_hung(plan_topic(service, topic, days, minutes_per_day, brief))


@planning.read("List what to revise")
async def generate_revision_checklist(
    call: Call, topic: TopicName, items: Annotated[int, clamped(1, 12), about("1-12")] = 8
) -> JsonObject:
    """List what to revise in a topic, weakest first, each with its evidence and ids."""
    return await call.runtime.presence.unless_hung(revision_checklist(await StudyService.open(call), topic, items))


def _mistake_view(mistake: AskedQuestion) -> dict[str, Any]:
    return {
        "entry_id": mistake.id,
        "question": mistake.front[:PASSAGE_CHARS],
        "user_answer": mistake.learner_answer[:PASSAGE_CHARS],
        "correct_answer": mistake.back[:PASSAGE_CHARS],
        "explanation": mistake.explanation[:PASSAGE_CHARS],
        "resolved": mistake.is_resolved,
    }
