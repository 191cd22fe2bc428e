"""Erases a session, an import or a whole subject, here, in DeepTutor and in the search index."""

import asyncio
import shutil
from collections import Counter
from functools import partial

from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.material.uploads import waiting_folder
from deeptutor_mcp.memory.evidence import facts_citing
from deeptutor_mcp.state.search_index import erase_everywhere
from deeptutor_mcp.study.ids import is_import_id
from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.records import transcript_of
from deeptutor_mcp.study.ledger.sittings import count_finished, sittings_of_session
from deeptutor_mcp.study.media_files import tidy_up
from deeptutor_mcp.study.model import Subject, TranscriptPart
from deeptutor_mcp.study.sessions.forgetting import Forgotten, forget, forget_subject, sessions_of_subject
from deeptutor_mcp.study.study_call import Reply, StudyCall, with_notices
from deeptutor_mcp.study.subjects.choose_subject import named_or_new
from deeptutor_mcp.study.subjects.editing import stored_subject
from deeptutor_mcp.study.sync.transcripts import continued_among, pull_transcript

# Of an import's thousands.
MAX_LISTED = 20


async def forget_everywhere(opened: StudyCall, session: str) -> Reply:
    continued, done = await _continued_chats(opened, [session]), Forgotten()

    def erase(book: Book) -> Reply:
        # An import's id is enough, and its cards may have moved.
        subject = named_or_new(book, opened.name) if opened.name and not is_import_id(session) else None
        forget(book, session, subject.id if subject else None, continued, done)
        if not done.was_known:
            raise ToolError(Code.NOT_FOUND, f"Nothing is stored for the session {shown(session)}.")
        if not is_import_id(session):
            return {"removed": done.removed, "kept": done.kept}
        counts = {"cards_removed": len(done.removed), "cards_kept": len(done.kept)}
        return {"removed": done.removed[:MAX_LISTED], "kept": done.kept[:MAX_LISTED]} | counts

    receipt = await opened.commit(erase)
    waiting = waiting_folder(opened.call.runtime.settings.state_dir, opened.call.scope, session)
    await asyncio.to_thread(shutil.rmtree, waiting, ignore_errors=True)
    what_stays = "What it updated stays." if is_import_id(session) else "Reviews of cards stay."
    return await _after_erasing(opened, receipt, done, what_stays)


async def delete_subject(opened: StudyCall, name: str) -> Reply:
    def archived(book: Book) -> Subject:
        subject = stored_subject(book, name)
        if not subject.is_archived:
            advice = f"Set archived to true for {shown(subject.name)} first."
            raise invalid("delete", f"Nothing was deleted: only an archived subject can be. {advice}")
        return subject

    def erase(book: Book) -> Reply:
        subject = archived(book)
        sessions = count_finished(book, subject.id)
        forget_subject(book, subject.id, continued, done)
        went = Counter(row["kind"] for row in done.removed)
        removed = {"sessions": sessions} | {
            f"{kind}s": went[kind] for kind in ("card", "mistake", "check", "transcript", "goal", "benchmark")
        }
        return {"subject": subject.name, "deleted": True, "removed": removed, "kept": done.kept[:MAX_LISTED]}

    sessions = await opened.read(lambda book: sessions_of_subject(book, archived(book).id))
    continued, done = await _continued_chats(opened, sessions), Forgotten()
    return await _after_erasing(
        opened, await opened.commit(erase), done, "Its documents, courses and mastery paths stay in DeepTutor."
    )


async def _after_erasing(opened: StudyCall, receipt: Reply, done: Forgotten, what_stays: str) -> Reply:
    call, receipt = opened.call, receipt | {"memory_facts": []}
    await tidy_up(opened)
    for kind, titles in done.indexed.items():
        await asyncio.to_thread(erase_everywhere, call.runtime.settings.state_dir, kind, titles)
    notices = [what_stays]
    if any(row["kind"] == "check" for row in done.removed):
        notices.append("So do the attempts that its grader recorded.")
    if not call.may_use("get_deeptutor_memory_doc"):
        notices.append("This connection may not read DeepTutor's memory, where facts from what was erased may remain.")
    elif (facts := await opened.from_deeptutor("memory", partial(facts_citing, call.api, done.citations))) is None:
        notices.append("DeepTutor's memory could not be read, and facts from what was erased may remain there.")
    elif facts:
        receipt["memory_facts"] = facts
        notices.append("The learner can delete memory facts on DeepTutor's Memory page.")
    return with_notices(receipt, *notices)


async def _continued_chats(opened: StudyCall, sessions: list[str]) -> set[str]:
    def parts(book: Book) -> list[TranscriptPart]:
        return [part for session in sessions for part in transcript_of(book, session)]

    async def find() -> set[str]:
        for session in sessions:
            await pull_transcript(opened.mirror, session)
        return await continued_among(opened.call.api, await opened.read(parts))

    def may_have_some(book: Book) -> bool:
        is_unread = any(
            each.has_unread_transcript for session in sessions for each in sittings_of_session(book, session)
        )
        return is_unread or any(part.undelivered_lines is None for part in parts(book))

    if not await opened.read(may_have_some):
        return set()
    if (continued := await opened.from_deeptutor("transcripts", find)) is None:
        assert opened.outage
        reason = "Nothing was erased, because DeepTutor must first say whether the learner has continued that chat."
        raise ToolError(opened.outage.code, f"{reason} {opened.outage.message}")
    return continued
