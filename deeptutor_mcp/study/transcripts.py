"""A session's transcript, as imported chats. DeepTutor never adds to one, so each addition is a part of its own."""

from typing import Any

from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.study.formats import FORMAT, METADATA_KEY
from deeptutor_mcp.study.inputs import Message
from deeptutor_mcp.study.names import digest
from deeptutor_mcp.study.subject import Study

# DeepTutor knows three sources, and the source is part of the id. The real client is in the title and agent_name.
SOURCE = "chatgpt"
MAX_PARTS = 100
# How many numbers in a row may be missing, because the learner deleted those parts.
MAX_GAP = 3

Line = tuple[str, str]


async def stored_parts(study: Study, session: str) -> dict[int, dict[str, Any]]:
    parts: dict[int, dict[str, Any]] = {}
    for number in range(1, MAX_PARTS + 1):
        if number > max(parts, default=0) + MAX_GAP:
            break
        try:
            parts[number] = await study.api.get(
                "/api/sessions/{}", f"imported_{SOURCE}_{_external_id(study, session, number)}"
            )
        except ToolError as error:
            if error.code is not Code.NOT_FOUND:
                raise
    return parts


def is_ours(message: dict[str, Any]) -> bool:
    """False for what the learner added by continuing the chat in DeepTutor."""
    return METADATA_KEY in (message.get("metadata") or {})


def unsaved(lines: list[Line], parts: list[list[Line]]) -> list[Line]:
    """A client may send the whole transcript again, a stretch that overlaps the end, or only what is new."""
    saved = [line for part in parts for line in part]
    if any(saved[start : start + len(lines)] == lines for start in range(len(saved))):
        return []
    alike = next(
        (n for n, pair in enumerate(zip(lines, saved, strict=False)) if pair[0] != pair[1]), min(len(lines), len(saved))
    )
    overlap = next((n for n in range(min(len(lines), len(saved)), 0, -1) if saved[-n:] == lines[:n]), 0)
    rest = lines[max(alike, overlap) :]
    # After a reworded line, only whole parts count: a lone "Yes." may well have been said again.
    if alike < len(saved) and not overlap:
        for part in parts[1:]:
            rest = rest[len(part) :] if rest[: len(part)] == part else rest
    return [] if parts and rest == parts[-1] and alike < len(saved) else rest


async def is_continued_by(study: Study, session: str, messages: list[Message]) -> bool:
    """Whether `messages` begin with all that is stored of the session."""
    saved = [line for part in (await stored_parts(study, session)).values() for line in _lines_in(part)]
    return len(saved) > 1 and _lines_of(messages)[: len(saved)] == saved


async def save_transcript(study: Study, session: str, messages: list[Message]) -> dict[str, Any]:
    lines = _lines_of(messages)
    parts = await stored_parts(study, session)
    saved = [_lines_in(part) for part in parts.values()]
    ids = [part["id"] for part in parts.values()]
    if not (new := unsaved(lines, saved)):
        return {"status": "already_saved", "conversation_ids": ids}
    number = max(parts, default=0) + 1
    if number > MAX_PARTS:
        raise ToolError(
            Code.INVALID_ARGUMENT, f"A session's transcript has at most {MAX_PARTS} parts. Start a new session."
        )
    metadata = {METADATA_KEY: {"format": FORMAT, "subject": study.subject.id, "session": session}}
    part = f", part {number}" if number > 1 else ""
    chat = {
        "external_id": _external_id(study, session, number),
        "title": f"{study.subject.name[:30]}, {study.today}{part}, as reported by {study.client}",
        "created_at": study.now.timestamp(),
        "updated_at": study.now.timestamp(),
        "messages": [{"role": role, "content": content, "metadata": metadata} for role, content in new],
    }
    body = {"source": SOURCE, "agent_id": study.client, "agent_name": study.client, "sessions": [chat]}
    (outcome,) = (await study.api.post("/api/imports/chat-history", body=body))["sessions"]
    if not outcome["imported"]:
        raise ToolError(Code.CONFLICT, "DeepTutor skipped the import.")
    return {"status": "saved", "messages": len(new), "conversation_ids": [*ids, outcome["session_id"]]}


def _lines_of(messages: list[Message]) -> list[Line]:
    roles = {"learner": "user", "tutor": "assistant"}
    return [(roles.get(each.role, each.role), each.content.strip()) for each in messages if each.content.strip()]


def _lines_in(part: dict[str, Any]) -> list[Line]:
    return [(each["role"], each["content"]) for each in part["messages"] if is_ours(each)]


def _external_id(study: Study, session: str, number: int) -> str:
    return f"study-{digest(study.subject.id, session)}-{number}"
