"""Works out which lines of a transcript are new, and saves those."""

from typing import Any

from deeptutor_mcp.study.inputs import Message
from deeptutor_mcp.study.store.chats import Line, add_part, stored_parts
from deeptutor_mcp.study.store.formats import Debrief
from deeptutor_mcp.study.store.subject import Study
from deeptutor_mcp.study.store.times import is_same_occasion
from deeptutor_mcp.text.spacing import trimmed


def unsaved(lines: list[Line], parts: list[list[Line]]) -> list[Line]:
    """The lines that are new. A client may send everything again, a stretch that overlaps the end, or just those."""
    saved = [line for part in parts for line in part]
    # A lone "Yes." may well have been said again, so one line shows no repeat and no overlap.
    is_within = len(lines) > 1 and any(saved[start : start + len(lines)] == lines for start in range(len(saved)))
    if not lines or is_within or lines in parts:
        return []
    matches = [one == other for one, other in zip(lines, saved, strict=False)]
    alike = next((n for n, is_same in enumerate(matches) if not is_same), len(matches))
    if alike == len(saved):
        return lines[alike:]
    if overlap := next((n for n in range(len(matches), 1, -1) if saved[-n:] == lines[:n]), 0):
        return lines[overlap:]
    # It was sent whole again with a line reworded, or else it only happens to begin alike.
    rest = lines[alike:]
    is_resent = 2 * sum(matches) > len(saved) or any(rest[: len(part)] == part for part in parts[1:] if alike)
    if not is_resent:
        rest = lines
    for part in parts[1:]:
        rest = rest[len(part) :] if rest[: len(part)] == part and (is_resent or len(part) > 1) else rest
    return rest


async def is_continued_by(study: Study, session: str, messages: list[Message]) -> bool:
    """Whether `messages` begin with all that is stored of the session."""
    saved = [line for part in await stored_parts(study, session) for line in part.lines]
    return len(saved) > 1 and _bare(_lines_of(messages)[: len(saved)]) == _bare(saved)


async def save_transcript(study: Study, debrief: Debrief, messages: list[Message]) -> dict[str, Any]:
    session, lines = debrief.session, _lines_of(messages)
    parts = await stored_parts(study, session)
    ids = [part.conversation_id for part in parts]
    earlier = [
        part
        for part in parts
        if part.created_at < debrief.at
        and not is_same_occasion((study.day_of(part.created_at), part.created_at), (debrief.day, debrief.at))
    ]
    # A drill may repeat an earlier day's lines, so those are left out only where the whole chat is sent again.
    before = [line for part in earlier for line in _bare(part.lines)]
    if len(lines) > len(before) and _bare(lines[: len(before)]) == before:
        lines = lines[len(before) :]
    if not (count := len(unsaved(_bare(lines), [_bare(part.lines) for part in parts if part not in earlier]))):
        return {"status": "already_saved", "conversation_ids": ids}
    ids.append(await add_part(study, debrief, parts[-1] if parts else None, lines[-count:]))
    return {"status": "saved", "messages": count, "conversation_ids": ids}


def _lines_of(messages: list[Message]) -> list[Line]:
    roles = {"learner": "user", "tutor": "assistant"}
    return [(roles.get(each.role, each.role), trimmed(each.content)) for each in messages if each.content.strip()]


def _bare(lines: list[Line]) -> list[Line]:
    """The lines as they are compared. Format 1 stripped their indentation."""
    return [(role, content.strip()) for role, content in lines]
