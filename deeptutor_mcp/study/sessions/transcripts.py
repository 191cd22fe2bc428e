"""Works out which lines of a transcript are new, and saves those."""

from typing import Any

from deeptutor_mcp.study.inputs import Message
from deeptutor_mcp.study.store.chats import Line, add_part, stored_parts
from deeptutor_mcp.study.store.subject import Study


def unsaved(lines: list[Line], parts: list[list[Line]]) -> list[Line]:
    """The lines that are new. A client may send everything again, a stretch that overlaps the end, or just those."""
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
    saved = [line for part in await stored_parts(study, session) for line in part.lines]
    return len(saved) > 1 and _lines_of(messages)[: len(saved)] == saved


async def save_transcript(study: Study, session: str, messages: list[Message]) -> dict[str, Any]:
    parts = await stored_parts(study, session)
    ids = [part.conversation_id for part in parts]
    if not (new := unsaved(_lines_of(messages), [part.lines for part in parts])):
        return {"status": "already_saved", "conversation_ids": ids}
    ids.append(await add_part(study, session, parts[-1].number + 1 if parts else 1, new))
    return {"status": "saved", "messages": len(new), "conversation_ids": ids}


def _lines_of(messages: list[Message]) -> list[Line]:
    roles = {"learner": "user", "tutor": "assistant"}
    return [(roles.get(each.role, each.role), each.content.strip()) for each in messages if each.content.strip()]
