"""Takes a question out of its check, as when its key was wrong."""

from deeptutor_mcp.study.check_model import Answer, Check, CheckQuestion
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.changes import add_errand
from deeptutor_mcp.study.ledger.checks import ANSWERS, CHECKS, mistake_of
from deeptutor_mcp.study.ledger.items import delete_item


def void_question(context: StudyContext, check: Check, question: CheckQuestion, answer: Answer | None) -> None:
    """Its answer, its mistake and its attempt in DeepTutor go. It can then be asked anew with the right key."""
    question.is_void = True
    CHECKS.save(context.ledger, check)
    if answer is None:
        return
    ANSWERS.delete(context.ledger, "id = :id", id=answer.id)
    mistake = mistake_of(context.ledger, answer)
    if mistake and mistake.deleted_at is None:
        delete_item(context.ledger, mistake, context.now)
    if answer.outcome.is_assessed or answer.outcome.is_pending:
        details = {"question": question.id, "was_assessed": answer.outcome.is_assessed}
        add_errand(context.ledger, "void", f"{check.id} {question.id}", check.id, **details)
