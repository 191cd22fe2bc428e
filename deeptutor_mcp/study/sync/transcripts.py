"""A session's transcript, as imported chats. DeepTutor never adds to one, so each addition is a part of its own."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.study.ids import CHAT_SOURCE, chat_id_of, conversation_id_of
from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.outbox import Operation, operations_on
from deeptutor_mcp.study.ledger.records import TRANSCRIPT_PARTS, records_of_sitting, transcript_of
from deeptutor_mcp.study.ledger.sittings import SITTINGS, sittings_of_session
from deeptutor_mcp.study.model import TranscriptPart
from deeptutor_mcp.study.records import Debrief
from deeptutor_mcp.study.sessions.transcripts import MAX_PARTS, hashes_of
from deeptutor_mcp.study.sync.entry_format import Row
from deeptutor_mcp.study.sync.mirror import Mirror
from deeptutor_mcp.study.sync.notebook_format import METADATA_KEY
from deeptutor_mcp.upstream.api import Api, if_found, paged_through

# Release 0.1's source, which DeepTutor's web app never lists.
FIRST_SOURCE = "chatgpt"
# How many numbers in a row may be missing, because the learner deleted those parts.
MAX_GAP = 3
MAX_CONVERSATIONS_CHECKED = 5000


async def push_transcript(mirror: Mirror, operation: Operation) -> None:
    part = await mirror.read(lambda book: TRANSCRIPT_PARTS.first(book, "id = :id", id=operation.details["part"]))
    if part is None or part.undelivered_lines is None or (await mirror.learner()).is_barred:
        return
    while not await _import(mirror.api, part) and part.number < MAX_PARTS:
        # Another installation has used that number.
        part.number += 1
        part.conversation_id = conversation_id_of(part.first_subject, part.session, part.number)
    await mirror.write(
        lambda book: book.run(
            "UPDATE transcript_parts SET undelivered_lines = NULL, number = :number, conversation_id = :chat "
            "WHERE id = :id",
            id=part.id,
            number=part.number,
            chat=part.conversation_id,
        )
    )


async def erase_transcript(mirror: Mirror, operation: Operation) -> None:
    await if_found(mirror.api.delete("/api/sessions/{}", operation.details["conversation"]))


async def pull_transcript(mirror: Mirror, session: str) -> None:
    """Find the parts that an earlier release or another installation saved. No route lists them."""
    subject_ids, is_from_the_first_release = await mirror.read(partial(_where_unread, session=session))
    sources = (CHAT_SOURCE, FIRST_SOURCE) if is_from_the_first_release else (CHAT_SOURCE,)
    found: list[TranscriptPart] = []
    for subject_id in subject_ids:
        number = last = 0
        while (number := number + 1) <= min(last + MAX_GAP, MAX_PARTS):
            ids = (conversation_id_of(subject_id, session, number, source) for source in sources)
            for chat in filter(None, await together(*(_chat(mirror.api, each) for each in ids))):
                about = {
                    "title": chat["title"],
                    "conversation_id": chat["id"],
                    "line_hashes": hashes_of(_lines_in(chat)),
                }
                found.append(TranscriptPart(session, subject_id, number, chat["created_at"], "", **about))
                last = number
    if subject_ids:
        await mirror.write(partial(_note_parts, session=session, found=found))


async def lines_of(api: Api, parts: Iterable[TranscriptPart]) -> list[tuple[str, str]]:
    lines = []
    for part in parts:
        chat = None if part.undelivered_lines else await _chat(api, part.conversation_id)
        lines += part.undelivered_lines or (_lines_in(chat) if chat else [])
    return lines


async def continued_among(api: Api, parts: Iterable[TranscriptPart]) -> set[str]:
    """The conversations that the learner has gone on with in DeepTutor. Deleting one would take that too."""
    chats = [chat for part in parts if (chat := await _chat(api, part.conversation_id))]
    if not chats:
        return set()
    listing = await paged_through(
        lambda **page: api.get("/api/sessions", **page), "sessions", MAX_CONVERSATIONS_CHECKED
    )
    parents = {each["preferences"].get("parent_session_id") for each in listing["sessions"]}
    return {
        chat["id"]
        for chat in chats
        if chat["id"] in parents or chat["active_turns"] or not all(map(is_ours, chat["messages"]))
    }


def is_ours(message: Row) -> bool:
    """Whether we imported the message. The learner adds others by continuing the chat in DeepTutor."""
    return METADATA_KEY in (message.get("metadata") or {})


async def _import(api: Api, part: TranscriptPart) -> bool:
    """Whether DeepTutor now has these lines under the part's id."""
    metadata = {METADATA_KEY: {"format": 1, "subject": part.first_subject, "session": part.session}}
    chat = {
        "external_id": chat_id_of(part.first_subject, part.session, part.number),
        "title": part.title,
        "source_cwd": part.client,
        "created_at": part.at,
        "updated_at": part.at,
        "messages": [
            {"role": role, "content": text, "metadata": metadata} for role, text in part.undelivered_lines or ()
        ],
    }
    body = {"source": CHAT_SOURCE, "agent_id": part.client, "agent_name": part.client, "sessions": [chat]}
    (outcome,) = (await api.post("/api/imports/chat-history", body=body))["sessions"]
    if outcome["imported"]:
        return True
    stored = await api.get("/api/sessions/{}", part.conversation_id)
    return hashes_of(_lines_in(stored)) == part.line_hashes


async def _chat(api: Api, conversation_id: str) -> Row | None:
    chat: Row | None = await if_found(api.get("/api/sessions/{}", conversation_id))
    return chat


def _lines_in(chat: Row) -> list[tuple[str, str]]:
    return [(message["role"], message["content"]) for message in chat["messages"] if is_ours(message)]


def _where_unread(book: Book, session: str) -> tuple[list[str], bool]:
    """The subjects that its parts may be saved under, and whether release 0.1 may have saved any."""
    unread = (each for each in sittings_of_session(book, session) if each.has_unread_transcript)
    debriefs = [data for sitting in unread for _, data in records_of_sitting(book, sitting.id, Debrief)]
    subject_ids = dict.fromkeys(each.first_subject or each.subject for each in debriefs)
    return list(subject_ids), any(each.write is None for each in debriefs)


def _note_parts(book: Book, session: str, found: list[TranscriptPart]) -> None:
    known = {part.conversation_id for part in transcript_of(book, session)}
    known |= {each.details.get("conversation", "") for each in operations_on(book, f"transcript {session}")}
    for part in found:
        if part.conversation_id not in known:
            TRANSCRIPT_PARTS.save(book, part)
    for sitting in sittings_of_session(book, session):
        SITTINGS.save(book, replace(sitting, has_unread_transcript=False))
