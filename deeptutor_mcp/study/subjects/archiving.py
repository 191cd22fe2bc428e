"""Puts a subject away, and brings it back."""

from deeptutor_mcp.study.context import Study
from deeptutor_mcp.study.ledger.outbox import enqueue, subject_target
from deeptutor_mcp.study.ledger.subjects import SUBJECTS

ARCHIVED = (
    "This subject is archived, so it is in no queue, count or default. edit_subject with archived false brings it back."
)


def set_archived(study: Study, *, is_archived: bool) -> None:
    """Nothing of it changes, so it comes back whole."""
    book, subject = study.book, study.subject
    subject.is_archived = is_archived
    SUBJECTS.save(book, subject)
    enqueue(book, "subject", subject_target(subject.id), subject=subject.id)
