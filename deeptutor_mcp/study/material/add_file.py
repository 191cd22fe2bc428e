"""Makes cards or a reading of a file that has arrived, or a preview of a table whose sides are not certain."""

import asyncio
import hashlib
import shutil
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from deeptutor_mcp.material.decks.cards import Deck
from deeptutor_mcp.material.decks.jobs import MEDIA_FOLDER, Job, Kind, Outcome, ReadJob, Sides, run_deck_worker
from deeptutor_mcp.material.formats import deck_format_of, suffix_by_content
from deeptutor_mcp.material.uploads import ONE_DECK_AT_A_TIME, suffix_of, waiting_folder
from deeptutor_mcp.study.ids import digest
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.receipts import FileReceipt, latest_receipts, save_receipt
from deeptutor_mcp.study.material.add_document import add_document
from deeptutor_mcp.study.material.importing import import_deck
from deeptutor_mcp.study.media_files import delete_unused_media, media_lock, move_media_in
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.study.service.call import StudyService
from deeptutor_mcp.study.subjects.choose_subject import remembered_subject
from deeptutor_mcp.text.spacing import one_line

# For a file that comes with no link, as after a lost reply.
SAME_IMPORT_SECONDS = 600


@dataclass(frozen=True)
class FileRequest:
    # The subject's name is kept too, since the subject may not exist yet.
    subject_id: str
    subject_name: str
    title: str | None = None
    kind: Kind | None = None
    # The hash of the upload link that it came by.
    link: str | None = None
    sides: Sides | None = None

    def subject_in(self, ledger: Transaction) -> Subject:
        return remembered_subject(ledger, self.subject_id, self.subject_name) or Subject(
            self.subject_id, self.subject_name
        )


async def add_file(
    service: StudyService, wanted: FileRequest, about: FileReceipt, path: Path, name: str
) -> FileReceipt:
    """`about` begins its receipt. A deck that is sent twice gets its first receipt, with that one's id."""
    suffix, content = suffix_of(name), await asyncio.to_thread(_hash_of, path)
    if await asyncio.to_thread(deck_format_of, path, suffix, wanted.kind):
        async with service.call.lock(ONE_DECK_AT_A_TIME):
            about = about | {"content": digest(content, wanted.subject_name, wanted.kind)}
            if not wanted.sides and (first := await service.read(lambda ledger: _same_import(ledger, wanted, about))):
                return first
            job = ReadJob(suffix, wanted.kind, wanted.sides, service.calendar.starting_hour)
            outcome = await run_deck_worker(path.parent, Job(read=job), service.calendar.zone)
            if outcome.deck:
                return await _add_deck(service, wanted, about, outcome.deck, path.parent)
            if outcome.preview:
                return await _keep_for_a_choice(service, wanted, about | {"file_name": name}, outcome, path.parent)
    stem = wanted.title or name[: len(name) - len(suffix)].replace("\\", "/").rpartition("/")[2]
    suffix = await asyncio.to_thread(suffix_by_content, path, suffix)
    return await add_document(
        service, await service.read(wanted.subject_in), path, one_line(stem) or "Reading", suffix, content
    )


def _hash_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _same_import(ledger: Transaction, wanted: FileRequest, about: FileReceipt) -> FileReceipt | None:
    has_subject = wanted.subject_in(ledger).is_stored
    for each in latest_receipts(ledger, link=wanted.link):
        is_recent = wanted.link or abs(about["at"] - each["at"]) < SAME_IMPORT_SECONDS
        # A subject that has been deleted since took the import's cards with it.
        still_stands = each["status"] == "needs_choice" or (each["status"] == "done" and has_subject)
        if each.get("content") == about["content"] and still_stands and is_recent:
            return each | {"is_repeat": True}
    return None


async def _keep_for_a_choice(
    service: StudyService, wanted: FileRequest, about: FileReceipt, outcome: Outcome, folder: Path
) -> FileReceipt:
    assert outcome.preview
    call = service.call
    await asyncio.to_thread(
        shutil.move, folder, waiting_folder(call.runtime.settings.state_dir, call.scope, about["id"])
    )
    receipt = about | {
        "kind": "table",
        "status": "needs_choice",
        "wanted": asdict(wanted),
        "preview": asdict(outcome.preview),
    }
    await service.write_if_possible(lambda ledger: save_receipt(ledger, wanted.link, receipt))
    return receipt


async def _add_deck(
    service: StudyService, wanted: FileRequest, about: FileReceipt, deck: Deck, folder: Path
) -> FileReceipt:
    """Its receipt is committed with its cards."""

    def store(ledger: Transaction) -> FileReceipt:
        context = replace(service.context(ledger, wanted.subject_in(ledger)), session=about["id"])
        receipt.update({"subject": context.subject.name} | import_deck(context, deck))
        save_receipt(ledger, wanted.link, receipt)
        return {}

    receipt = about | {"status": "done"}
    try:
        async with media_lock(service):
            kept = service.learner.media_folder
            receipt["media_kept"] = await asyncio.to_thread(move_media_in, folder / MEDIA_FOLDER, kept)
            await service.commit(store)
    finally:
        await delete_unused_media(service)
    return receipt
