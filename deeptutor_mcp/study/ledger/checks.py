"""Checks, with their keys and first answers. DeepTutor gets the results, and never a question that is still open."""

from deeptutor_mcp.study.check_model import Answer, Check
from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.table import Table

CHECKS = Table("checks", Check, derived={"size": lambda check: len(check.standing_questions)})
ANSWERS = Table(
    "answers", Answer, key=("id",), derived={"is_unjudged": lambda answer: answer.outcome.verdict == "unjudged"}
)


def check_by_id(book: Book, check_id: str) -> Check | None:
    return CHECKS.first(book, "id = :id", id=check_id)


def answers_to(book: Book, check: Check) -> list[Answer]:
    """In the order in which they were given."""
    return ANSWERS.where(book, "check_id = :id", "ORDER BY id", id=check.id)


def unfinished_checks(book: Book, most: int, subject_id: str | None = None) -> list[tuple[Check, int]]:
    """The latest that have questions left, each with how many."""
    answered = "SELECT count(*) FROM answers WHERE learner = :learner AND check_id = checks.id"
    condition = f"subject_id = coalesce(:subject, subject_id) AND size > ({answered})"
    found = CHECKS.where(book, condition, "ORDER BY rowid DESC LIMIT :most", subject=subject_id, most=most)
    return [(each, len(each.standing_questions) - ANSWERS.count(book, "check_id = :id", id=each.id)) for each in found]


def unjudged_answers(book: Book, subject_id: str, most: int) -> list[Answer]:
    own = "SELECT 1 FROM checks WHERE learner = :learner AND id = check_id AND subject_id = :subject"
    return ANSWERS.where(
        book, f"is_unjudged AND EXISTS ({own})", "ORDER BY +id LIMIT :most", subject=subject_id, most=most
    )


def was_answered(book: Book, fingerprint: str) -> bool:
    return bool(ANSWERS.count(book, "fingerprint = :fingerprint", fingerprint=fingerprint))


def first_answered_at(book: Book, fingerprint: str) -> float | None:
    query = "SELECT min(at) FROM answers WHERE learner = :learner AND fingerprint = :fingerprint"
    at: float | None = book.value(query, fingerprint=fingerprint)
    return at


def erase_checks(book: Book, condition: str, **values: object) -> list[str]:
    """Returns their ids."""
    ids = [each.id for each in CHECKS.where(book, condition, "", **values)]
    for check_id in ids:
        ANSWERS.delete(book, "check_id = :id", id=check_id)
        CHECKS.delete(book, "id = :id", id=check_id)
    return ids
