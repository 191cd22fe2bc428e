"""Erases a session, an import or a whole subject: here, in DeepTutor and in the search index.

Erasing cannot be undone, so DeepTutor is asked first what is "in use": chats that the learner has continued in its
app, and entries (the copies of cards and mistakes) that they have bookmarked or worked on there. Those are kept.
"""

import asyncio
import shutil
from collections import Counter
from contextlib import suppress
from functools import partial

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.errors import ToolError, invalid, shown
from deeptutor_mcp.material.uploads import waiting_folder
from deeptutor_mcp.memory.evidence import facts_citing
from deeptutor_mcp.publish.entry_format import entry_by_id, entry_pages
from deeptutor_mcp.publish.transcripts import continued_among
from deeptutor_mcp.state.search_index import erase_everywhere
from deeptutor_mcp.study.ids import is_import_id
from deeptutor_mcp.study.ledger.copies import entry_ids_of_session
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.records import transcript_of
from deeptutor_mcp.study.ledger.session_days import count_finished, sessions_only_in
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.study.service.call import Reply, StudyService, with_notices
from deeptutor_mcp.study.service.media import tidy_up
from deeptutor_mcp.study.sessions.forgetting import Forgotten, InUse, forget_session, forget_subject
from deeptutor_mcp.study.subjects.choose_subject import named_or_new
from deeptutor_mcp.study.subjects.editing import stored_subject
from deeptutor_mcp.upstream.api import if_offered

# An import may have thousands of cards.
MAX_LISTED = 20
# How many of a session's entries are read one by one. Of the rest, only the bookmarked ones are found to be in use.
MAX_ENTRIES_READ = 100


async def forget_everywhere(service: StudyService, session: str) -> Reply:
    """Erase a session or undo an import, except what has been used since."""

    def erase(in_use: InUse, ledger: Transaction) -> Forgotten:
        # An import's id is enough, and its cards may have moved to another subject.
        subject_id = named_or_new(ledger, service.name).id if service.name and not is_import_id(session) else None
        return forget_session(ledger, session, subject_id, in_use)

    entry_ids = await service.read(lambda ledger: entry_ids_of_session(ledger, session))
    if entry_ids:
        # A card that was just reviewed in DeepTutor's app must be kept too.
        await service.sync_from_deeptutor()
    in_use = await _in_use(service, [session], entry_ids)
    done = await service.commit(partial(erase, in_use))
    if not is_import_id(session):
        receipt: Reply = {"removed": done.removed, "kept": done.kept}
        return await _after_erasing(service, receipt, done, "The session's reviews of cards are kept.")
    waiting = waiting_folder(service.call.runtime.settings.state_dir, service.call.scope, session)
    await asyncio.to_thread(shutil.rmtree, waiting, ignore_errors=True)
    receipt = {"removed": done.removed[:MAX_LISTED], "kept": done.kept[:MAX_LISTED]}
    receipt |= {"cards_removed": len(done.removed), "cards_kept": len(done.kept)}
    return await _after_erasing(service, receipt, done, "Changes that the import made to existing cards are kept.")


async def delete_subject(service: StudyService, name: str) -> Reply:
    def archived_subject(ledger: Transaction) -> Subject:
        subject = stored_subject(ledger, name)
        if not subject.is_archived:
            advice = f"Set archived to true for {shown(subject.name)} first."
            raise invalid("delete", f"Nothing was deleted, because only an archived subject can be deleted. {advice}")
        return subject

    def erase(in_use: InUse, ledger: Transaction) -> tuple[Reply, Forgotten]:
        subject = archived_subject(ledger)
        removed = {"sessions": count_finished(ledger, subject.id)}
        done = forget_subject(ledger, subject.id, in_use)
        counts = Counter(row["kind"] for row in done.removed)
        for kind in ("card", "mistake", "check", "transcript", "goal", "benchmark"):
            removed[f"{kind}s"] = counts[kind]
        return {"subject": subject.name, "deleted": True, "removed": removed, "kept": done.kept[:MAX_LISTED]}, done

    sessions = await service.read(lambda ledger: sessions_only_in(ledger, archived_subject(ledger).id))
    in_use = await _in_use(service, sessions, entry_ids=[])
    receipt, done = await service.commit(partial(erase, in_use))
    return await _after_erasing(
        service, receipt, done, "The subject's documents, courses and mastery paths stay in DeepTutor."
    )


async def _in_use(service: StudyService, sessions: list[str], entry_ids: list[int]) -> InUse:
    """Ask DeepTutor which of these entries, and which of the sessions' chats, are in use.

    If DeepTutor does not answer, nothing counts as in use. The publisher asks again before it deletes a chat.
    """
    api = service.call.api
    chat_ids = await service.read(
        lambda ledger: [part.conversation_id for session in sessions for part in transcript_of(ledger, session)]
    )
    if not (chat_ids or entry_ids):
        return InUse()

    async def ask() -> InUse:
        rows = await together(*(entry_by_id(api, each) for each in entry_ids[:MAX_ENTRIES_READ]))
        if len(entry_ids) > MAX_ENTRIES_READ:
            rows += [row async for page in entry_pages(api, bookmarked=True) for row in page]
        signs = ("bookmarked", "ai_judgment", "followup_session_id", "user_answer_images")
        worked_on = {row["id"] for row in rows if row and any(row[sign] for sign in signs)}
        return InUse(await if_offered(continued_among(api, chat_ids)) or (), worked_on)

    return await service.from_deeptutor("what was used in DeepTutor's app", ask) or InUse()


async def _after_erasing(service: StudyService, receipt: Reply, done: Forgotten, what_stays: str) -> Reply:
    """Remove what was erased from the media folder and the search index, and add to the receipt what remains."""
    call = service.call
    notices = [what_stays]
    # The erasing is done, so a failure to tidy up must not be reported as "nothing was changed".
    with suppress(ToolError, OSError):
        await tidy_up(service)
    for kind, titles in done.indexed.items():
        await asyncio.to_thread(erase_everywhere, call.runtime.settings.state_dir, kind, titles)
    if any(row["kind"] == "check" for row in done.removed):
        notices.append("Answers in checks that DeepTutor has recorded still count towards its mastery.")
    if service.outage:
        notices.append(
            "DeepTutor did not answer, so cards and mistakes were deleted even if the learner had bookmarked "
            "them there."
        )
    facts = None
    if call.may_use("get_deeptutor_memory_doc"):
        facts = await service.from_deeptutor("memory", partial(facts_citing, call.api, done.citations))
        if facts is None:
            notices.append("DeepTutor's memory could not be read, and facts from what was erased may remain there.")
    else:
        notices.append("This connection may not read DeepTutor's memory, where facts from what was erased may remain.")
    if facts:
        notices.append(
            "DeepTutor still remembers the facts in memory_facts. The learner can delete them on DeepTutor's "
            "Memory page."
        )
    return with_notices(receipt | {"memory_facts": facts or []}, *notices)
