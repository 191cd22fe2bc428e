"""Gives DeepTutor again what it has lost. The ledger is never emptied to match it."""

import logging
import time

from deeptutor_mcp.study.ledger.copies import CATEGORY_COPIES, notebooks_of
from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.items import ITEMS
from deeptutor_mcp.study.ledger.learners import change_learner, learner_of
from deeptutor_mcp.study.ledger.outbox import OPERATIONS, enqueue, item_target, lane_for, subject_target
from deeptutor_mcp.study.ledger.records import RECORDS
from deeptutor_mcp.study.ledger.subjects import all_subjects
from deeptutor_mcp.study.model import Subject

logger = logging.getLogger(__name__)


def resend_everything(book: Book) -> None:
    """An entry that waits to be sent is not taken for a deleted one."""
    if OPERATIONS.first(book, "kind = 'item' AND json_extract(details, '$.is_resent') AND NOT has_failed"):
        return
    logger.warning("DeepTutor has lost study data, or is another one. It is being given all of it again.")
    CATEGORY_COPIES.delete(book, "true")
    change_learner(book, signs={}, resent_at=time.time())
    for subject in all_subjects(book):
        want_notebook(book, subject)
    items = ITEMS.where(book, "kind != 'question' AND deleted_at IS NULL", "ORDER BY id")
    for item in items:
        enqueue(book, "item", item_target(item.key), lane_for(len(items)), item=item.id, is_resent=True)


def want_notebook(book: Book, subject: Subject) -> None:
    """If the subject has none in DeepTutor, have one made with all of its records."""
    if notebooks_of(book, subject.id) or learner_of(book).is_barred:
        return
    target = subject_target(subject.id)
    if not OPERATIONS.first(book, "target = :target AND kind = 'subject'", target=target):
        enqueue(book, "subject", target, subject=subject.id)
        waiting = records_on_their_way(book)
        for record in RECORDS.where(book, "subject_id = :id AND remote_id IS NULL", "ORDER BY position", id=subject.id):
            if record.id not in waiting:
                enqueue(book, "record", target, record=record.id)


def records_on_their_way(book: Book) -> set[int]:
    return {operation.details["record"] for operation in OPERATIONS.each(book, "kind = 'record'")}
