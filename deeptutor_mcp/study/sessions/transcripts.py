"""Works out which lines of a transcript are new, and saves those.

A transcript is stored in parts: one for each call to `finish_session` that brought new lines.
"""

from dataclasses import dataclass
from typing import TypeVar

from deeptutor_mcp.errors import invalid
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import is_same_day
from deeptutor_mcp.study.ids import conversation_id_of, digest
from deeptutor_mcp.study.inputs import Message
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.records import TRANSCRIPT_PARTS, transcript_of
from deeptutor_mcp.study.model import SessionDay, TranscriptPart
from deeptutor_mcp.text.spacing import trimmed

MAX_PARTS = 1000

Line = TypeVar("Line")


@dataclass(frozen=True)
class SavedTranscript:
    new_messages: int
    # The chats in DeepTutor that hold the whole transcript.
    conversation_ids: list[str]


def unsaved(lines: list[Line], parts: list[list[Line]]) -> list[Line]:
    """The lines that the saved parts lack.

    A client may send the whole transcript again, lines that overlap the end of what is saved, or only the new lines.
    """
    saved = [line for part in parts for line in part]
    # A single matching line does not prove a repeat or an overlap: "Yes." may well have been said again.
    is_within = len(lines) > 1 and any(saved[start : start + len(lines)] == lines for start in range(len(saved)))
    if not lines or is_within or lines in parts:
        return []
    matches = [one == other for one, other in zip(lines, saved, strict=False)]
    common_prefix = [*matches, False].index(False)
    if common_prefix == len(saved):
        return lines[common_prefix:]
    for overlap in range(len(matches), 1, -1):
        if saved[-overlap:] == lines[:overlap]:
            return lines[overlap:]
    # The lines differ from the saved ones. They are the whole transcript with some rewording if most of them match, or
    # if a later part follows the common prefix. Otherwise they are new, and at most begin alike.
    rest = lines[common_prefix:]
    is_resent = 2 * sum(matches) > len(saved) or any(rest[: len(part)] == part for part in parts[1:] if common_prefix)
    if not is_resent:
        rest = lines
    for part in parts[1:]:
        if rest[: len(part)] == part and (is_resent or len(part) > 1):
            rest = rest[len(part) :]
    return rest


def is_continued_by(ledger: Transaction, session: str, messages: list[Message]) -> bool:
    """Whether `messages` begin with all that is stored of the session."""
    saved = [line for part in transcript_of(ledger, session) for line in part.line_hashes]
    return len(saved) > 1 and hashes_of(_lines_of(messages))[: len(saved)] == saved


def save_transcript(context: StudyContext, day: SessionDay, title: str, messages: list[Message]) -> SavedTranscript:
    """Save the messages that are new as the next part of the session's transcript."""
    session = str(day.session)
    lines = _lines_of(messages)
    hashes = hashes_of(lines)
    parts = transcript_of(context.ledger, session)
    ids = [part.conversation_id for part in parts]
    earlier = [
        part
        for part in parts
        if part.at < day.at and not is_same_day((context.calendar.day_of(part.at), part.at), (day.day, day.at))
    ]
    # A drill may repeat an earlier day's lines, so those are left out only where the whole chat is sent again.
    before = [line for part in earlier for line in part.line_hashes]
    if len(hashes) > len(before) and hashes[: len(before)] == before:
        hashes = hashes[len(before) :]
    count = len(unsaved(hashes, [part.line_hashes for part in parts if part not in earlier]))
    if not count:
        return SavedTranscript(0, ids)
    number = max((part.number for part in parts), default=0) + 1
    if number > MAX_PARTS:
        raise invalid("transcript", f"A session's transcript has at most {MAX_PARTS} parts. Start a new session.")
    first_subject = parts[-1].first_subject if parts else context.subject.id
    if number > 1:
        title += f", part {number}"
    part = TranscriptPart(
        session=session,
        first_subject=first_subject,
        number=number,
        at=context.now,
        client=context.client,
        title=f"{title}, as reported by {context.client}",
        conversation_id=conversation_id_of(first_subject, session, number),
        line_hashes=hashes[-count:],
        lines=lines[-count:],
    )
    TRANSCRIPT_PARTS.save(context.ledger, part)
    return SavedTranscript(count, [*ids, part.conversation_id])


def hashes_of(lines: list[tuple[str, str]]) -> list[str]:
    """A hash of each line, for comparing. Indentation is ignored, because release 0.1 stored lines without it."""
    return [digest(role, content.strip(), length=12) for role, content in lines]


def _lines_of(messages: list[Message]) -> list[tuple[str, str]]:
    roles = {"learner": "user", "tutor": "assistant"}
    return [(roles.get(each.role, each.role), trimmed(each.content)) for each in messages if each.content.strip()]
