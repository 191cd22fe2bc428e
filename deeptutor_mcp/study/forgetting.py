"""Removes a session's records, except what has been used since."""

from dataclasses import dataclass, field
from typing import Any

from deeptutor_mcp.memory.document import parse_document
from deeptutor_mcp.study import bank
from deeptutor_mcp.study.formats import Benchmark, Debrief, Signature
from deeptutor_mcp.study.rules import Entry, reviews_of
from deeptutor_mcp.study.subject import Study
from deeptutor_mcp.study.transcripts import is_ours, stored_parts
from deeptutor_mcp.upstream.api import Api, if_offered, paged_through, together

MAX_CONVERSATIONS_CHECKED = 5000


@dataclass
class Forgotten:
    removed: list[dict[str, str]] = field(default_factory=list)
    kept: list[dict[str, str]] = field(default_factory=list)
    # How a memory fact's citation of a removed item ends.
    citations: set[tuple[str, str]] = field(default_factory=set)


async def forget(study: Study, session: str, done: Forgotten) -> None:
    """The debriefs go last, so that a call that was cut off still finds the session when repeated."""
    api = study.api
    for kind in ("mistakes", "cards"):
        for entry in await bank.all_entries(study, kind, search=session):
            if (signature := Signature.split(entry["explanation"])[1]) and signature.session == session:
                row = {"kind": kind.removesuffix("s"), "id": str(entry["id"]), "text": entry["question"][:100]}
                if reason := _use_of(entry):
                    done.kept.append(row | {"reason": reason})
                else:
                    await api.delete("/api/question-notebook/entries/{}", entry["id"])
                    done.removed.append(row)
                    done.citations.add(("quiz", entry["question_id"]))
    parts = list((await stored_parts(study, session)).values())
    parents = await _parents_of_threads(api) if parts else set()
    for part in reversed(parts):
        row = {"kind": "transcript", "id": part["id"], "text": part["title"]}
        # DeepTutor would delete the continuation, and every side thread, with it.
        if part["id"] in parents or part["active_turns"] or not all(map(is_ours, part["messages"])):
            done.kept.append(row | {"reason": "The learner has continued this chat in DeepTutor."})
        else:
            await api.delete("/api/sessions/{}", part["id"])
            done.removed.append(row)
            done.citations.add(("chat", part["id"]))
    for saved in study.subject.saved:
        if isinstance(saved.data, Debrief | Benchmark) and saved.data.session == session:
            await api.delete("/api/notebooks/{}/records/{}", saved.notebook_id, saved.record["id"])
            done.removed.append({"kind": saved.data.kind, "id": saved.record["id"], "text": saved.record["title"]})
            done.citations.add(("notebook", saved.record["id"]))


async def facts_citing(api: Api, citations: set[tuple[str, str]]) -> list[dict[str, Any]]:
    surfaces = sorted({surface for surface, _ in citations})
    stored = await together(*(if_offered(api.get("/api/memory/doc/{}/{}", "L2", surface)) for surface in surfaces))
    return [
        {"id": fact.id, "document": f"L2/{surface}", "text": fact.text}
        for surface, document in zip(surfaces, stored, strict=True)
        for fact in (parse_document(document["content"]).facts if document else ())
        if any((surface, ref.rpartition(":")[2]) in citations for ref in fact.refs)
    ]


def _use_of(entry: Entry) -> str | None:
    if reviews_of(entry):
        return "It has been reviewed, and DeepTutor cannot undo a review."
    if entry["bookmarked"] or entry["followup_session_id"] or entry["ai_judgment"] or entry["user_answer_images"]:
        return "It has been bookmarked or worked on in DeepTutor."
    return None


async def _parents_of_threads(api: Api) -> set[str]:
    listing = await paged_through(
        lambda **page: api.get("/api/sessions", **page), "sessions", MAX_CONVERSATIONS_CHECKED
    )
    return {each["preferences"].get("parent_session_id") for each in listing["sessions"]}
