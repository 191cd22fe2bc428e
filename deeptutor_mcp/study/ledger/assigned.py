"""Finds the subjects and cards that the owner has assigned to the learner."""

from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import ITEMS, only
from deeptutor_mcp.study.ledger.subjects import SUBJECTS
from deeptutor_mcp.study.model import Card, Subject


def subject_assigned_from(ledger: Transaction, owners_subject_id: str) -> Subject | None:
    """The learner's subject that follows this one of the owner's. It may have been merged into another since."""
    return SUBJECTS.first(ledger, "assigned_from = :source", source=owners_subject_id)


def assigned_cards(ledger: Transaction) -> list[Card]:
    """The learner's copies of the owner's cards, in any subject, and including any that are in the bin."""
    return only(Card, ITEMS.each(ledger, "assigned_from != ''", "ORDER BY position"))


def unmarked_cards_added_by(ledger: Transaction, client: str, subject_id: str) -> list[Card]:
    """The cards that this client added to the subject and that are not marked as assigned, wherever they are now."""
    condition = "client = :client AND first_subject_id = :subject AND assigned_from = ''"
    return only(Card, ITEMS.each(ledger, condition, client=client, subject=subject_id))


def was_assigned(ledger: Transaction, subject: Subject, client: str) -> bool:
    """Whether the owner, as this client, gave the subject. Release 0.3 left no mark but the goal that it saved."""
    query = "SELECT 1 FROM records WHERE subject_id = :subject AND json_extract(data, '$.client') = :client LIMIT 1"
    return bool(subject.assigned_from or ledger.value(query, subject=subject.id, client=client))


def save_origin(ledger: Transaction, card: Card) -> None:
    """Store only which card this is a copy of, so that DeepTutor is not sent the card again."""
    ITEMS.update(ledger, card, ["assigned_from", "original_id"])


def ids_merged_into(ledger: Transaction, subject_id: str) -> list[str]:
    """The subject's id, and then the ids of all subjects that have become a part of it."""
    merged = SUBJECTS.where(ledger, "merged_into = :subject", subject=subject_id)
    return [subject_id, *(each for subject in merged for each in ids_merged_into(ledger, subject.id))]
