"""A session's transcript, as imported chats. DeepTutor never adds to one, so each addition is a part of its own."""

from dataclasses import dataclass
from typing import Any

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.study.store.formats import FORMAT, METADATA_KEY, Debrief
from deeptutor_mcp.study.store.ids import digest
from deeptutor_mcp.study.store.subject import Study
from deeptutor_mcp.upstream.api import if_found, paged_through

# DeepTutor knows three sources, and the source is part of the id. Its web app lists this one's chats. The real client
# is named in the title, and as the folder and the agent.
SOURCE = "claude_code"
# Format 1's source, which the web app never lists.
FIRST_SOURCE = "chatgpt"
MAX_PARTS = 1000
# How many numbers in a row may be missing, because the learner deleted those parts.
MAX_GAP = 3
MAX_CONVERSATIONS_CHECKED = 5000

# A role, and what was said.
Line = tuple[str, str]


@dataclass(frozen=True)
class Part:
    # The subject that it was saved under, which a merge does not change.
    subject_id: str
    number: int
    conversation_id: str
    title: str
    created_at: float
    lines: list[Line]
    # The learner has gone on with this chat in DeepTutor.
    is_continued: bool


async def stored_parts(study: Study, session: str) -> list[Part]:
    earlier = [each for each in study.records(Debrief) if each.session == session]
    # A session's first finish can have nothing behind a gap.
    gap = MAX_GAP if any(each.write is None or each.write != study.write_id for each in earlier) else 1
    sources = (SOURCE, FIRST_SOURCE) if not earlier or any(each.write is None for each in earlier) else (SOURCE,)
    parts: list[Part] = []
    for subject_id in dict.fromkeys(each.first_subject or each.subject for each in earlier) or [study.subject.id]:
        number = last = 0
        while (number := number + 1) <= min(last + gap, MAX_PARTS):
            for part in await together(*(_part(study, subject_id, session, source, number) for source in sources)):
                if part:
                    parts.append(part)
                    last = number
    return parts


async def _part(study: Study, subject_id: str, session: str, source: str, number: int) -> Part | None:
    conversation_id = f"imported_{source}_{_external_id(subject_id, session, number)}"
    if (chat := await if_found(study.api.get("/api/sessions/{}", conversation_id))) is None:
        return None
    lines = [(each["role"], each["content"]) for each in chat["messages"] if is_ours(each)]
    return Part(
        subject_id,
        number,
        chat["id"],
        chat["title"],
        chat["created_at"],
        lines,
        bool(chat["active_turns"]) or len(lines) < len(chat["messages"]),
    )


def is_ours(message: dict[str, Any]) -> bool:
    """Whether we imported the message. The learner adds others by continuing the chat in DeepTutor."""
    return METADATA_KEY in (message.get("metadata") or {})


async def add_part(study: Study, debrief: Debrief, last: Part | None, lines: list[Line]) -> str:
    """Import the lines after the last part, and return the new conversation's id."""
    session, number = debrief.session, last.number + 1 if last else 1
    subject_id = last.subject_id if last else debrief.first_subject or debrief.subject
    if number > MAX_PARTS:
        raise ToolError(
            Code.INVALID_ARGUMENT, f"A session's transcript has at most {MAX_PARTS} parts. Start a new session."
        )
    metadata = {METADATA_KEY: {"format": FORMAT, "subject": study.subject.id, "session": session}}
    part = f", part {number}" if number > 1 else ""
    chat = {
        "external_id": _external_id(subject_id, session, number),
        "title": f"{study.subject.name[:30]}, {study.today}{part}, as reported by {study.client}",
        "source_cwd": study.client,
        "created_at": study.now.timestamp(),
        "updated_at": study.now.timestamp(),
        "messages": [{"role": role, "content": content, "metadata": metadata} for role, content in lines],
    }
    body = {"source": SOURCE, "agent_id": study.client, "agent_name": study.client, "sessions": [chat]}
    (outcome,) = (await study.api.post("/api/imports/chat-history", body=body))["sessions"]
    if not outcome["imported"]:
        raise ToolError(Code.CONFLICT, "DeepTutor skipped the import.")
    return str(outcome["session_id"])


async def delete_part(study: Study, part: Part) -> None:
    await study.api.delete("/api/sessions/{}", part.conversation_id)


async def conversations_with_threads(study: Study) -> set[str]:
    listing = await paged_through(
        lambda **page: study.api.get("/api/sessions", **page), "sessions", MAX_CONVERSATIONS_CHECKED
    )
    return {each["preferences"].get("parent_session_id") for each in listing["sessions"]}


def _external_id(subject_id: str, session: str, number: int) -> str:
    return f"study-{digest(subject_id, session)}-{number}"
