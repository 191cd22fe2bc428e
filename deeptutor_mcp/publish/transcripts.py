"""Sends transcripts to DeepTutor as imported chats. A chat cannot be added to, so each numbered part is a new chat."""

from collections.abc import Iterable
from functools import partial

from deeptutor_mcp.publish.batch import Batch, Parcel
from deeptutor_mcp.publish.entry_format import Row
from deeptutor_mcp.publish.notebook_format import METADATA_KEY
from deeptutor_mcp.study.ids import CHAT_SOURCE, chat_id_of, conversation_id_of
from deeptutor_mcp.study.ledger.records import renumber_transcript_part
from deeptutor_mcp.study.model import TranscriptPart
from deeptutor_mcp.study.sessions.transcripts import MAX_PARTS, hashes_of
from deeptutor_mcp.upstream.api import Api, if_found, if_offered, paged_through

MAX_CONVERSATIONS = 5000


async def send_transcript(batch: Batch, parcel: Parcel) -> None:
    """Import the part under the first number that is not taken, or delete its chat if the part was erased."""
    api = batch.destination.api
    if parcel.part is None:
        # Deleting a chat that the learner has gone on with would take their own messages too.
        if parcel.may_be_there and not await continued_among(api, [parcel.change.name]):
            await if_found(api.delete("/api/sessions/{}", parcel.change.name))
        return
    part = parcel.part
    if not part.lines or (parcel.may_be_there and await _is_there(api, part)):
        return
    # A ledger that was restored may not know that DeepTutor has other lines under this number.
    while await if_offered(_import_finds_number_taken(api, part)) and part.number < MAX_PARTS:
        part.number += 1
    if part.conversation_id != parcel.change.name:
        parcel.delivery.name = part.conversation_id
        batch.to_save.append(partial(renumber_transcript_part, part=part))


async def continued_among(api: Api, conversation_ids: Iterable[str]) -> set[str]:
    """Those of our chats that the learner has gone on with in DeepTutor."""
    found = [await chat_by_id(api, conversation_id) for conversation_id in conversation_ids]
    chats = [chat for chat in found if chat]
    if not chats:
        return set()
    parents = {each["preferences"].get("parent_session_id") for each in await list_conversations(api)}
    return {
        chat["id"]
        for chat in chats
        if chat["id"] in parents or chat["active_turns"] or not all(map(is_ours, chat["messages"]))
    }


def is_ours(message: Row) -> bool:
    """Whether we imported the message. The learner adds others by continuing the chat in DeepTutor."""
    return METADATA_KEY in (message.get("metadata") or {})


def our_lines_in(chat: Row) -> list[tuple[str, str]]:
    return [(message["role"], message["content"]) for message in chat["messages"] if is_ours(message)]


async def list_conversations(api: Api) -> list[Row]:
    listing = await paged_through(lambda **page: api.get("/api/sessions", **page), "sessions", MAX_CONVERSATIONS)
    return list(listing["sessions"])


async def chat_by_id(api: Api, conversation_id: str) -> Row | None:
    chat: Row | None = await if_found(api.get("/api/sessions/{}", conversation_id))
    return chat


async def _is_there(api: Api, part: TranscriptPart) -> bool:
    chat = await chat_by_id(api, part.conversation_id)
    return chat is not None and hashes_of(our_lines_in(chat)) == part.line_hashes


async def _import_finds_number_taken(api: Api, part: TranscriptPart) -> bool:
    """Try to import the part. Return True if that failed because DeepTutor has other lines under its number."""
    metadata = {METADATA_KEY: {"format": 1, "subject": part.first_subject, "session": part.session}}
    chat = {
        "external_id": chat_id_of(part.first_subject, part.session, part.number),
        "title": part.title,
        "source_cwd": part.client,
        "created_at": part.at,
        "updated_at": part.at,
        "messages": [{"role": role, "content": text, "metadata": metadata} for role, text in part.lines],
    }
    body = {"source": CHAT_SOURCE, "agent_id": part.client, "agent_name": part.client, "sessions": [chat]}
    (outcome,) = (await api.post("/api/imports/chat-history", body=body))["sessions"]
    # Set the id that the chat has now. A part from release 0.1 still has an id with another source in it.
    part.conversation_id = conversation_id_of(part.first_subject, part.session, part.number)
    return not (outcome["imported"] or await _is_there(api, part))
