"""Checks (quizzes), with their answer keys and the first answer to each question. DeepTutor gets only the results."""

from deeptutor_mcp.study.check_model import Answer, Check
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import live_item_known_as
from deeptutor_mcp.study.ledger.table import Table
from deeptutor_mcp.study.model import Item

CHECKS = Table("checks", Check, derived={"size": lambda check: len(check.standing_questions)})
ANSWERS = Table(
    "answers", Answer, is_numbered=True, derived={"is_unjudged": lambda answer: answer.outcome.verdict == "unjudged"}
)


def answers_to(ledger: Transaction, check: Check) -> list[Answer]:
    """The check's answers, in the order in which they were given."""
    return ANSWERS.where(ledger, "check_id = :id", "ORDER BY id", id=check.id)


def unfinished_checks(ledger: Transaction, most: int, subject_id: str | None = None) -> list[tuple[Check, int]]:
    """The latest checks that have unanswered questions, each with the number of those."""
    answered = "SELECT count(*) FROM answers WHERE check_id = checks.id"
    condition = f"subject_id = coalesce(:subject, subject_id) AND size > ({answered})"
    found = CHECKS.where(ledger, condition, "ORDER BY rowid DESC LIMIT :most", subject=subject_id, most=most)
    return [
        (each, len(each.standing_questions) - ANSWERS.count(ledger, "check_id = :id", id=each.id)) for each in found
    ]


def unjudged_answers(ledger: Transaction, subject_id: str, most: int) -> list[Answer]:
    own = "SELECT 1 FROM checks WHERE id = check_id AND subject_id = :subject"
    return ANSWERS.where(
        ledger, f"is_unjudged AND EXISTS ({own})", "ORDER BY +id LIMIT :most", subject=subject_id, most=most
    )


def first_answered_at(ledger: Transaction, fingerprint: str) -> float | None:
    query = "SELECT min(at) FROM answers WHERE fingerprint = :fingerprint"
    at: float | None = ledger.value(query, fingerprint=fingerprint)
    return at


def answer_to(ledger: Transaction, check: Check, question_id: str) -> Answer | None:
    return ANSWERS.first(ledger, "check_id = :id AND question_id = :question", id=check.id, question=question_id)


def mistake_of(ledger: Transaction, answer: Answer) -> Item | None:
    """The mistake that a wrong answer became, unless it has been deleted."""
    return live_item_known_as(ledger, answer.mistake)
