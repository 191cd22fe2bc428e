"""All that belongs to a session or a subject, across the tables: for erasing it, or merging it into another."""

from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import ERASED_KEYS, ITEMS
from deeptutor_mcp.study.ledger.records import RECORDS
from deeptutor_mcp.study.model import Item
from deeptutor_mcp.study.records import Record

# Here and in each function that uses it, None stands for any session or any subject.
_BELONGS = "(:session IS NULL OR session = :session) AND subject_id = coalesce(:subject, subject_id)"


def items_of(ledger: Transaction, session: str | None, subject_id: str | None) -> list[Item]:
    """The mistakes and then the cards, each newest first, including any that are in the bin."""
    return ITEMS.where(ledger, _BELONGS, "ORDER BY kind DESC, position DESC", session=session, subject=subject_id)


def records_of(ledger: Transaction, session: str | None, subject_id: str | None) -> list[Record]:
    return RECORDS.where(ledger, _BELONGS, "ORDER BY position", session=session, subject=subject_id)


def erase_checks(ledger: Transaction, session: str | None, subject_id: str | None) -> list[str]:
    """Erase the checks with their answers, and return the checks' ids."""
    query = f"SELECT id FROM checks WHERE {_BELONGS}"
    ids = ledger.column(query, session=session, subject=subject_id)
    ledger.run(f"DELETE FROM answers WHERE check_id IN ({query})", session=session, subject=subject_id)
    ledger.run(f"DELETE FROM checks WHERE {_BELONGS}", session=session, subject=subject_id)
    return ids


def erase_keys_of_deleted_items(ledger: Transaction, session: str | None, subject_id: str | None) -> None:
    ERASED_KEYS.delete(ledger, _BELONGS, session=session, subject=subject_id)


def erase_subject(ledger: Transaction, subject_id: str) -> None:
    """Erase a subject whose items, records and checks are gone, with the subjects that were merged into it."""
    for table in ("session_days", "sessions", "documents", "bases", "imported_settings"):
        ledger.run(f"DELETE FROM {table} WHERE subject_id = :subject", subject=subject_id)
    ledger.run("DELETE FROM subjects WHERE :subject IN (id, merged_into)", subject=subject_id)


def move_to_subject(ledger: Transaction, old_id: str, new_id: str) -> None:
    """Give a subject's items, session days and checks to another."""
    for table in ("items", "session_days", "checks"):
        ledger.run(f"UPDATE {table} SET subject_id = :new WHERE subject_id = :old", old=old_id, new=new_id)
    ledger.run("UPDATE OR REPLACE erased_keys SET subject_id = :new WHERE subject_id = :old", old=old_id, new=new_id)


def recent_labels(ledger: Transaction, subject_id: str) -> list[str]:
    """The misconception labels of the subject's latest 500 mistakes, each once."""
    return ledger.column(
        "SELECT DISTINCT misconception FROM (SELECT misconception FROM items WHERE "
        "subject_id = :subject AND kind = 'mistake' AND deleted_at IS NULL ORDER BY position DESC LIMIT 500)",
        subject=subject_id,
    )
