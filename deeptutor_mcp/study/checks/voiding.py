"""Takes a question out of its check, as when its key was wrong."""

from deeptutor_mcp.study.check_model import Answer, Check, Question
from deeptutor_mcp.study.context import Study
from deeptutor_mcp.study.ledger.checks import ANSWERS, CHECKS
from deeptutor_mcp.study.ledger.items import delete_item, item_by_public_id
from deeptutor_mcp.study.ledger.outbox import Lane, enqueue


def void_question(study: Study, check: Check, question: Question, answer: Answer | None) -> None:
    """Its answer, its mistake and its attempt in DeepTutor go. It can then be asked anew with the right key."""
    question.is_void = True
    CHECKS.save(study.book, check)
    if answer is None:
        return
    ANSWERS.delete(study.book, "id = :id", id=answer.id)
    mistake = item_by_public_id(study.book, answer.mistake or "")
    if mistake and mistake.deleted_at is None:
        delete_item(study.book, mistake, study.now)
    if answer.outcome.is_assessed or answer.outcome.is_pending:
        about = {"check": check.id, "question": question.id, "was_assessed": answer.outcome.is_assessed}
        enqueue(study.book, "void", f"check {check.id}", Lane.SLOW, **about)
