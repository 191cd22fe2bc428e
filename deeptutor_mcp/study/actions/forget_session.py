"""Erases a session, an import or a whole subject, here, in DeepTutor and in the search index."""

import asyncio
import shutil
from collections import Counter
from contextlib import suppress
from functools import partial

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.material.uploads import waiting_folder
from deeptutor_mcp.memory.evidence import facts_citing
from deeptutor_mcp.publish.entry_format import entry_by_id
from deeptutor_mcp.publish.transcripts import continued_among
from deeptutor_mcp.publish.watching import entry_pages
from deeptutor_mcp.state.search_index import erase_everywhere
from deeptutor_mcp.study.ids import is_import_id
from deeptutor_mcp.study.ledger.copies import entry_ids_of_session
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.records import transcript_of
from deeptutor_mcp.study.ledger.session_days import count_finished
from deeptutor_mcp.study.media_files import tidy_up
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.study.service.call import Reply, StudyService, with_notices
from deeptutor_mcp.study.sessions.forgetting import Forgotten, InUse, forget, forget_subject, sessions_of_subject
from deeptutor_mcp.study.subjects.choose_subject import named_or_new
from deeptutor_mcp.study.subjects.editing import stored_subject
from deeptutor_mcp.upstream.api import if_offered

# Of an import's thousands.
MAX_LISTED = 20
# Of a session's entries, so many are read to see whether the learner has worked on them in DeepTutor.
MAX_ENTRIES_READ = 100


async def forget_everywhere(service: StudyService, session: str) -> Reply:
    in_use = await _in_use(service, [session], with_entries=True)
    done = Forgotten()

    def erase(ledger: Transaction) -> Reply:
        # An import's id is enough, and its cards may have moved.
        subject = named_or_new(ledger, service.name) if service.name and not is_import_id(session) else None
        forget(ledger, session, subject.id if subject else None, in_use, done)
        if not done.was_known:
            raise ToolError(Code.NOT_FOUND, f"Nothing is stored for the session {shown(session)}.")
        if not is_import_id(session):
            return {"removed": done.removed, "kept": done.kept}
        counts = {"cards_removed": len(done.removed), "cards_kept": len(done.kept)}
        return {"removed": done.removed[:MAX_LISTED], "kept": done.kept[:MAX_LISTED]} | counts

    receipt = await service.commit(erase)
    waiting = waiting_folder(service.call.runtime.settings.state_dir, service.call.scope, session)
    await asyncio.to_thread(shutil.rmtree, waiting, ignore_errors=True)
    what_stays = "What it updated stays." if is_import_id(session) else "Reviews of cards stay."
    return await _after_erasing(service, receipt, done, what_stays)


async def delete_subject(service: StudyService, name: str) -> Reply:
    def archived(ledger: Transaction) -> Subject:
        subject = stored_subject(ledger, name)
        if not subject.is_archived:
            advice = f"Set archived to true for {shown(subject.name)} first."
            raise invalid("delete", f"Nothing was deleted: only an archived subject can be. {advice}")
        return subject

    def erase(ledger: Transaction) -> Reply:
        subject = archived(ledger)
        sessions = count_finished(ledger, subject.id)
        forget_subject(ledger, subject.id, in_use, done)
        went = Counter(row["kind"] for row in done.removed)
        removed = {"sessions": sessions} | {
            f"{kind}s": went[kind] for kind in ("card", "mistake", "check", "transcript", "goal", "benchmark")
        }
        return {"subject": subject.name, "deleted": True, "removed": removed, "kept": done.kept[:MAX_LISTED]}

    sessions = await service.read(lambda ledger: sessions_of_subject(ledger, archived(ledger).id))
    in_use = await _in_use(service, sessions, with_entries=False)
    done = Forgotten()
    return await _after_erasing(
        service, await service.commit(erase), done, "Its documents, courses and mastery paths stay in DeepTutor."
    )


async def _after_erasing(service: StudyService, receipt: Reply, done: Forgotten, what_stays: str) -> Reply:
    call, receipt = service.call, receipt | {"memory_facts": []}
    # The erasing is done, so a failure to tidy up must not be reported as "nothing was changed".
    with suppress(ToolError, OSError):
        await tidy_up(service)
    for kind, titles in done.indexed.items():
        await asyncio.to_thread(erase_everywhere, call.runtime.settings.state_dir, kind, titles)
    notices = [what_stays]
    if any(row["kind"] == "check" for row in done.removed):
        notices.append("So do the attempts that its grader recorded.")
    if not call.may_use("get_deeptutor_memory_doc"):
        notices.append("This connection may not read DeepTutor's memory, where facts from what was erased may remain.")
    elif (facts := await service.from_deeptutor("memory", partial(facts_citing, call.api, done.citations))) is None:
        notices.append("DeepTutor's memory could not be read, and facts from what was erased may remain there.")
    elif facts:
        receipt["memory_facts"] = facts
        notices.append("The learner can delete memory facts on DeepTutor's Memory page.")
    return with_notices(receipt, *notices)


async def _in_use(service: StudyService, sessions: list[str], *, with_entries: bool) -> InUse:
    """Ask DeepTutor what the learner has gone on with there.

    If DeepTutor does not answer, nothing counts as in use. The publisher asks again before it deletes a chat.
    """
    api = service.call.api

    def delivered(ledger: Transaction) -> tuple[list[str], list[int]]:
        parts = [part for session in sessions for part in transcript_of(ledger, session)]
        entry_ids = [each for session in sessions for each in entry_ids_of_session(ledger, session)]
        return [part.conversation_id for part in parts], entry_ids if with_entries else []

    async def ask() -> InUse:
        rows = await together(*(entry_by_id(api, each) for each in entry_ids[:MAX_ENTRIES_READ]))
        if len(entry_ids) > MAX_ENTRIES_READ:
            rows += [row async for page in entry_pages(api, bookmarked=True) for row in page]
        signs = ("bookmarked", "ai_judgment", "followup_session_id", "user_answer_images")
        worked_on = {row["id"] for row in rows if row and any(row[sign] for sign in signs)}
        return InUse(await if_offered(continued_among(api, conversation_ids)) or (), worked_on)

    conversation_ids, entry_ids = await service.read(delivered)
    if not (conversation_ids or entry_ids):
        return InUse()
    return await service.from_deeptutor("what was used in DeepTutor's app", ask) or InUse()
