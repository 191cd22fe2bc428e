"""Sends the ledger's changed rows to DeepTutor, a batch at a time.

A change stays listed until DeepTutor has it, so after a crash it may be sent twice, which does no harm. Each batch ends
by setting a new stamp: a number in DeepTutor by which we notice that DeepTutor was restored from a backup.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from deeptutor_mcp.publish import stamp
from deeptutor_mcp.publish.batch import Batch, Parcel
from deeptutor_mcp.publish.categories import Filing, list_categories
from deeptutor_mcp.publish.destination import Destination, UnexpectedStampError
from deeptutor_mcp.publish.entries import EntrySender
from deeptutor_mcp.publish.entry_format import entry_by_id
from deeptutor_mcp.publish.notebooks import NotebookSender, save_practice_record
from deeptutor_mcp.publish.transcripts import send_transcript
from deeptutor_mcp.state.locks import POLL_SECONDS
from deeptutor_mcp.study.ledger import changes, copies
from deeptutor_mcp.study.ledger.changes import Change
from deeptutor_mcp.study.ledger.copies import CATEGORY_COPIES, DELIVERIES, Delivery
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import ITEMS, first_id_of
from deeptutor_mcp.study.ledger.learner import learner_settings
from deeptutor_mcp.study.ledger.records import TRANSCRIPT_PARTS, record_by_key
from deeptutor_mcp.study.ledger.reviews import chat_reviews_after
from deeptutor_mcp.study.ledger.subjects import SUBJECTS

BATCH_SIZE = 100
# DeepTutor rewrites a whole notebook for each record, so a session's practice is sent when the learner pauses.
PAUSE_SECONDS = 10
_BELONGS_TO_ANOTHER = "Another installation made this copy and is writing to the same DeepTutor, so it was left alone."


@dataclass(frozen=True)
class Backlog:
    """What waits in the ledger. Failed changes wait for the owner, and are left out."""

    # Changes that can go now: those of a lesson, and those of an import or another large write.
    has_lesson_changes: bool = False
    has_bulk_changes: bool = False
    has_errands: bool = False
    # When to come back for these, for practice that waits for a pause, or to retry a change that was not taken.
    next_try_in_seconds: float = math.inf
    # The ledger is new, so the study data in DeepTutor must be imported before anything is sent.
    needs_import: bool = False


def backlog_of(ledger: Transaction) -> Backlog:
    has_lesson_changes = bool(changes.ready_changes(ledger, is_bulk=False, most=1))
    has_bulk_changes = bool(changes.ready_changes(ledger, is_bulk=True, most=1))
    waits = [_seconds_until_paused(change) for change in changes.practice_changes(ledger)]
    if has_lesson_changes:
        waits.append(0)
    elif has_bulk_changes:
        # Pause long enough for a process that polls for the lock, such as a backup, to get it.
        waits.append(2 * POLL_SECONDS)
    elif changes.has_waiting_changes(ledger):
        waits.append(1)
    has_errands = bool(changes.waiting_errands(ledger))
    return Backlog(has_lesson_changes, has_bulk_changes, has_errands, min(waits, default=math.inf))


def _seconds_until_paused(practice: Change) -> float:
    return max(0, PAUSE_SECONDS - abs(time.time() - practice.at))


async def deliver_batch(destination: Destination, *, is_ending: bool, must_give_way: Callable[[], bool]) -> Backlog:
    """Send one batch, and return what is left.

    A process that `is_ending` does not wait for the learner to pause. A bulk batch ends once `must_give_way` is true.
    """
    batch = await destination.write(_take_batch, destination, is_ending)
    if isinstance(batch, Backlog):
        return batch
    await stamp.require_the_same_deeptutor(destination, batch.state)
    entries = EntrySender(batch)
    notebooks = None
    sent: list[Parcel] = []
    for parcel in batch.parcels:
        if parcel.change.kind == "item":
            sending = entries.send(parcel)
        elif parcel.change.kind == "transcript":
            sending = send_transcript(batch, parcel)
        else:
            notebooks = notebooks or NotebookSender(batch)
            sending = notebooks.send(parcel)
        if await destination.attempt([parcel.change], sending):
            sent.append(parcel)
        if parcel.change.is_bulk and must_give_way():
            break
    if sent and await destination.attempt([parcel.change for parcel in sent], _file_and_stamp(batch)):
        return await destination.write(_save_delivered, batch, sent)
    return await destination.read(backlog_of)


async def _file_and_stamp(batch: Batch) -> None:
    """Put the batch's entries into their categories and set the new stamp. Raise if DeepTutor was restored."""
    api = batch.destination.api
    categories = await list_categories(api)
    await stamp.check_stamps(batch.destination, batch.state, categories)
    await batch.filing.carry_out(categories, [each.id for each in batch.subjects.values() if not each.merged_into])
    await stamp.set_next_stamp(api, batch.state, categories)
    # A restore in the middle of this batch leaves the old stamp in place, and takes the first entry away.
    if batch.first_entry:
        row = await entry_by_id(api, batch.first_entry["id"])
        if row is None or row["question_id"] != batch.first_entry["question_id"]:
            raise UnexpectedStampError


def _take_batch(ledger: Transaction, destination: Destination, is_ending: bool) -> Batch | Backlog:
    """The next batch, or the backlog if nothing can go now."""
    if not learner_settings(ledger).is_imported:
        return Backlog(needs_import=True)
    for change in changes.practice_changes(ledger):
        if is_ending or not _seconds_until_paused(change):
            save_practice_record(ledger, change.key)
            changes.drop_changes(ledger, [change])
    ready = changes.ready_changes(ledger, is_bulk=False, most=BATCH_SIZE)
    ready = ready or changes.ready_changes(ledger, is_bulk=True, most=BATCH_SIZE)
    # Entries are made in the order of their items, so that a ledger rebuilt from DeepTutor has that order too.
    ready.sort(key=lambda change: change.key if change.kind == "item" else 0)
    parcels = []
    is_shared = copies.copy_state(ledger).is_shared(time.time())
    for change in ready:
        if is_shared and copies.is_adopted(ledger, change.kind, change.key):
            changes.save_attempt(ledger, replace(change, has_failed=True, reason=_BELONGS_TO_ANOTHER))
        else:
            parcels.append(_parcel_for(ledger, change))
    if not parcels:
        return backlog_of(ledger)
    subjects = {subject.id: subject for subject in SUBJECTS.where(ledger)}
    state = stamp.choose_next_stamp(ledger)
    filing = Filing(destination, CATEGORY_COPIES.where(ledger))
    return Batch(destination, parcels, state, subjects, filing)


def _parcel_for(ledger: Transaction, change: Change) -> Parcel:
    earlier = copies.DELIVERIES.get(ledger, change.kind, change.key)
    delivery = earlier or DELIVERIES.save(ledger, Delivery(change.kind, change.key, change.name, change.subject_id))
    parcel = Parcel(change, delivery, may_be_there=earlier is not None)
    if change.kind == "record":
        parcel.record = record_by_key(ledger, change.key)
    elif change.kind == "transcript":
        parcel.part = TRANSCRIPT_PARTS.get(ledger, change.key)
    elif change.kind == "item":
        parcel.question_id = first_id_of(ledger, change.name)
        parcel.item = ITEMS.get(ledger, change.key)
        parcel.copy = copies.ENTRY_COPIES.get(ledger, change.key)
        if parcel.item:
            last_sent = parcel.copy.last_review_id if parcel.copy else 0
            parcel.unsent_reviews = chat_reviews_after(ledger, parcel.item, last_sent)
    return parcel


def _save_delivered(ledger: Transaction, batch: Batch, sent: list[Parcel]) -> Backlog:
    """Record in the ledger that DeepTutor has the `sent` parcels and the new stamp, and return what is left."""
    state = copies.copy_state(ledger)
    if (state.author, state.next_stamp) != (batch.state.author, batch.state.next_stamp):
        # The ledger was lost or replaced while the batch was under way, and knows nothing of it.
        return backlog_of(ledger)
    changes.drop_changes(ledger, [parcel.change for parcel in sent])
    for parcel in sent:
        DELIVERIES.save(ledger, replace(parcel.delivery, stamp=state.next_stamp, subject_id=parcel.change.subject_id))
    batch.filing.save(ledger)
    for save in batch.to_save:
        save(ledger)
    copies.change_copy_state(
        ledger, stamp=state.next_stamp, is_barred=batch.state.is_barred, reviews_by_day=batch.state.reviews_by_day
    )
    return backlog_of(ledger)
