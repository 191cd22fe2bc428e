"""Runs errands: queued work that needs DeepTutor, such as grading, finding a knowledge point or an upgrade step.

Grading may wait for a model, so errands run in a task of their own and hold up no other write to DeepTutor.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

from deeptutor_mcp.courses.paths import NO_SUCH_POINT, PointFinder
from deeptutor_mcp.errors import Code, ToolError, shown
from deeptutor_mcp.publish.destination import BackgroundJob, Destination
from deeptutor_mcp.publish.grader import WHY, Graded, Grading
from deeptutor_mcp.publish.stamp import require_the_same_deeptutor
from deeptutor_mcp.study.check_model import Answer, Check, CheckQuestion, Mastery
from deeptutor_mcp.study.checks.answering import save_answer
from deeptutor_mcp.study.checks.observed import save_check_results, save_point_results
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.changes import ERRANDS, Change, drop_changes, waiting_errands
from deeptutor_mcp.study.ledger.checks import ANSWERS, CHECKS, answers_to
from deeptutor_mcp.study.ledger.copies import copy_state
from deeptutor_mcp.study.ledger.database import Transaction, Write
from deeptutor_mcp.study.ledger.items import item_by_id, save_item
from deeptutor_mcp.study.ledger.learner import calendar_of
from deeptutor_mcp.study.ledger.links import link_clues
from deeptutor_mcp.study.ledger.session_days import SESSION_DAYS, add_unknown_point
from deeptutor_mcp.study.ledger.subjects import subject_by_id
from deeptutor_mcp.study.model import Mistake
from deeptutor_mcp.study.subjects.choose_subject import remembered_subject

# Runs the step of the upgrade that an errand's details name.
UpgradeStep = Callable[[Destination, dict[str, Any]], Awaitable[None]]
# How often a call that waits for its errands checks them, while others keep the job running.
CHECK_SECONDS = 0.1


class Errands(BackgroundJob):
    def __init__(self, destination: Destination, upgrade: UpgradeStep, after_each: Callable[[], None]) -> None:
        super().__init__(destination)
        self.upgrade = upgrade
        self._after_each = after_each

    async def wait_for_points(self, seconds: float) -> None:
        """Wait until the knowledge points that mistakes and results name have been looked up."""
        await self.wait_while(lambda ledger: bool(waiting_errands(ledger, ["find_points"])), seconds)

    async def wait_while(self, are_waiting: Callable[[Transaction], bool], seconds: float) -> None:
        """Run the errands now, and wait until `are_waiting` is false, the errands have stopped or the time is up."""
        deadline = time.monotonic() + seconds
        if await self.destination.read(are_waiting):
            self.wake()
            while await self.destination.read(are_waiting) and self.task and time.monotonic() < deadline:
                await asyncio.wait([self.task], timeout=CHECK_SECONDS)

    async def _work(self) -> None:
        await self.run(ERRANDS)

    async def run(self, kinds: Collection[str]) -> None:
        """Run the errands of these kinds in order, until none is left that can go now."""
        destination = self.destination
        if await destination.read(_next_errand, kinds) is None:
            return
        await require_the_same_deeptutor(destination, await destination.read(copy_state))
        grading = Grading(destination.runtime, destination.api)
        while True:
            async with destination.locked("errands"):
                errand = await destination.read(_next_errand, kinds)
                if errand is None:
                    return
                if await destination.attempt([errand], self._carry_out(errand, grading)):
                    await destination.write(drop_changes, [errand])
            self._after_each()

    async def _carry_out(self, errand: Change, grading: Grading) -> None:
        if errand.kind == "grade":
            await _grade(self.destination, grading, errand)
        elif errand.kind == "void":
            await _void(self.destination, grading, errand)
        elif errand.kind == "upgrade":
            await self.upgrade(self.destination, errand.details)
        elif "item" in errand.details:
            await _find_point_of_mistake(self.destination, errand)
        else:
            await _find_points_of_results(self.destination, errand)


def _next_errand(ledger: Transaction, kinds: Collection[str]) -> Change | None:
    """The oldest errand that is not waiting for a retry, or behind one with the same `name` that is."""
    held_up = set()
    for errand in waiting_errands(ledger, kinds):
        if errand.name in held_up or errand.is_resting:
            held_up.add(errand.name)
        else:
            return errand
    return None


def _write_of(errand: Change) -> Write:
    """Attribute a write to the ledger to the tool call that made the errand."""
    return Write(errand.client, errand.tool, errand.at, errand.write_id)


async def _grade(destination: Destination, grading: Grading, errand: Change) -> None:
    """Have DeepTutor's grader record an answer, and judge it if nobody has."""
    answer = await destination.read(ANSWERS.get, errand.key)
    check = await destination.read(CHECKS.get, errand.name)
    if answer is None or check is None or not answer.outcome.is_pending:
        return
    question = check.question(answer.question_id)
    before = None if question.is_on_a_unit else await grading.mastery_of(question)
    is_unjudged = answer.outcome.verdict == "unjudged"
    if answer.is_repeat:
        graded = Graded(why=WHY["repeat"])
    elif before is None:
        graded = Graded(why=WHY["unit" if question.is_on_a_unit else "no_point"])
    elif is_unjudged and answer.text.casefold() == question.key.casefold():
        graded = Graded(why=WHY["case"])
    else:
        graded = await grading.grade(check, answer, None if is_unjudged else answer.outcome.verdict == "correct")
    if before and answer.outcome.is_assessed and not graded.verdict:
        # The key was corrected and there is no new verdict, so the verdict under the old key must not stay.
        _require_taken_back(await grading.void(check, question))
    after = before
    if before and (graded.verdict or answer.outcome.is_assessed):
        after = await grading.mastery_of(question)
    save = partial(_save_grade, asked=answer, key=question.key, graded=graded, before=before, after=after)
    await destination.ledger.write(save, _write_of(errand), is_durable=True)


def _save_grade(
    ledger: Transaction, asked: Answer, key: str, graded: Graded, before: Mastery | None, after: Mastery | None
) -> None:
    """Save the grader's result with the mastery before and after. `asked` and `key` are what the grader was given."""
    answer = ANSWERS.get(ledger, asked.id)
    check = CHECKS.get(ledger, asked.check_id)
    if answer is None or check is None:
        return
    outcome = answer.outcome
    question = check.question(answer.question_id)
    outcome.is_assessed = graded.verdict is not None
    if question.key != key or outcome.verdict not in (asked.outcome.verdict, graded.verdict):
        # The client has corrected the key or judged the answer meanwhile, and that has an errand of its own.
        ANSWERS.save(ledger, answer)
        return
    if graded.verdict and outcome.verdict == "unjudged":
        outcome.verdict = graded.verdict
        outcome.graded_by = "deeptutor"
    if outcome.graded_by == "deeptutor":
        outcome.feedback = graded.feedback or None
    outcome.is_pending = False
    outcome.is_repeat = graded.why == WHY["repeat"]
    outcome.why = graded.why
    outcome.before = before
    outcome.after = after
    subject = remembered_subject(ledger, check.subject_id, check.subject_name)
    assert subject
    assert ledger.write
    context = StudyContext(ledger, subject, ledger.write.client, answer.at, calendar_of(ledger), check.session)
    save_answer(context, check, answer)
    save_check_results(context, check)
    _save_mastery_now(ledger, check, question, after)


def _save_mastery_now(ledger: Transaction, check: Check, question: CheckQuestion, mastery: Mastery | None) -> None:
    """Update the mastery that the check's score shows for a point, which is kept with the last answer on that point."""
    on_the_point = [
        each for each in answers_to(ledger, check) if check.question(each.question_id).point == question.point
    ]
    if on_the_point and on_the_point[-1].outcome.after not in (None, mastery):
        on_the_point[-1].outcome.after = mastery
        ANSWERS.save(ledger, on_the_point[-1])


async def _void(destination: Destination, grading: Grading, errand: Change) -> None:
    """Take back the attempt that DeepTutor's grader has recorded for a question that was voided."""
    check = await destination.read(CHECKS.get, errand.name)
    if check is None:
        return
    question = check.question(errand.details["question"])
    # The grader checks no rights. Reading the point's mastery proves that this account may use the point.
    if question.is_on_a_unit or await grading.mastery_of(question) is None:
        return
    why_not = await grading.void(check, question)
    if errand.details["was_assessed"]:
        _require_taken_back(why_not)
    await destination.write(_save_mastery_now, check, question, await grading.mastery_of(question))


def _require_taken_back(why_not: str | None) -> None:
    """Raise, so that the errand is tried again, if DeepTutor still holds an attempt that should be gone."""
    if why_not:
        raise ToolError(Code.CONFLICT, f"The attempt could not be taken back. {why_not}")


async def _find_point_of_mistake(destination: Destination, errand: Change) -> None:
    """Look up the knowledge point that was named for a mistake. Save an unknown name for the briefing."""
    details = errand.details
    mistake = await destination.read(item_by_id, details["item"])
    finder = await _finder_for(destination, mistake.subject_id) if mistake else None
    if mistake is None or finder is None:
        return
    try:
        point = await finder.for_a_mistake(details["path"], details["point"])
    except ToolError as error:
        if error.code not in NO_SUCH_POINT:
            raise
        problem = f"The mistake {shown(mistake.front)} is linked to no point. {error.message}"
        await destination.write(add_unknown_point, mistake.session_day_id, problem)
        return

    def link(ledger: Transaction) -> None:
        current = item_by_id(ledger, mistake.id)
        if point and isinstance(current, Mistake):
            save_item(ledger, replace(current, path_id=point[0], point_id=point[1]))

    await destination.ledger.write(link, _write_of(errand))


async def _find_points_of_results(destination: Destination, errand: Change) -> None:
    """Look up the knowledge points that a session's results name. Save unknown names for the briefing."""
    reported_on = await destination.read(SESSION_DAYS.get, errand.details["session_day"])
    finder = await _finder_for(destination, reported_on.subject_id) if reported_on else None
    if finder is None:
        return
    named = [(each["point"], each["result"]) for each in errand.details["results"]]
    outcomes, problems = await finder.outcomes_of(named)

    def save(ledger: Transaction) -> None:
        day = SESSION_DAYS.get(ledger, errand.details["session_day"])
        subject = subject_by_id(ledger, day.subject_id) if day else None
        if day and subject:
            context = StudyContext(ledger, subject, errand.client, errand.at, calendar_of(ledger), day.session)
            save_point_results(context, day, outcomes)
            for result, error in problems:
                problem = f"In the session {day.session}, {result} was not saved. {error.message}"
                add_unknown_point(ledger, day.id, problem)

    await destination.ledger.write(save, _write_of(errand))


async def _finder_for(destination: Destination, subject_id: str) -> PointFinder | None:
    """Make a finder for the subject's knowledge points. None if the subject has been deleted."""
    subject = await destination.read(subject_by_id, subject_id)
    if subject is None:
        return None
    return PointFinder(destination.api, await destination.read(link_clues, subject))
