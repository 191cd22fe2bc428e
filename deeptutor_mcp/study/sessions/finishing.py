"""Saves a "finish": all that a call to `finish_session` reports. What is stored already is skipped, so it can repeat.

A session day is one day of work in one session and subject. A finish "covers" its own session day, and the recent
unfinished ones that it closes. An imported session day was read back from DeepTutor.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace

from deeptutor_mcp.errors import Code, Problem, ToolError, shown
from deeptutor_mcp.study.cards.adding import Addition, add_cards
from deeptutor_mcp.study.cards.focus import settle_focus
from deeptutor_mcp.study.cards.lookup import Lookup
from deeptutor_mcp.study.cards.reviews import record_review
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import is_same_day
from deeptutor_mcp.study.ids import digest
from deeptutor_mcp.study.inputs import CardResult, Report
from deeptutor_mcp.study.ledger.changes import add_errand
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.records import records_of_session_day, save_record
from deeptutor_mcp.study.ledger.reviews import reviews_of
from deeptutor_mcp.study.ledger.session_days import SESSION_DAYS
from deeptutor_mcp.study.mistakes import SavedMistake, save_mistake
from deeptutor_mcp.study.model import Card, Item, SessionDay
from deeptutor_mcp.study.records import Debrief, Record
from deeptutor_mcp.study.session_days import NAME_CHARS, covered_by_finish, latest_named, practised_in, which_are_new
from deeptutor_mcp.study.sessions.claiming import claim_session_day
from deeptutor_mcp.study.sessions.transcripts import SavedTranscript, save_transcript
from deeptutor_mcp.text.spacing import trimmed

MAX_PROBLEMS_LISTED = 20
_AN_ADDITION = "This adds to the session's earlier record."


@dataclass(frozen=True)
class ReviewedItem:
    item: Item
    is_counted: bool


@dataclass
class Finished:
    """What a finish has saved, and the items that it could not save."""

    debrief_status: str = "already_saved"
    transcript: SavedTranscript | None = None
    mistakes: list[SavedMistake] = field(default_factory=list)
    new_cards: list[Addition] | None = None
    card_results: list[ReviewedItem] = field(default_factory=list)
    next_focus: Sequence[Card] = ()
    problems: list[Problem] = field(default_factory=list)


def save_finish(context: StudyContext, session_id: str, report: Report) -> Finished:
    """Save what is new in the report under this session. `context` has the session id that the call gave, if any."""
    came_without_id = context.session is None
    context = replace(context, session=session_id)
    session_day = claim_session_day(context, report)
    covered = covered_by_finish(context.ledger, session_day)
    debriefs = [data for _, data in records_of_session_day(context.ledger, session_day.id, Debrief)]
    with_same_text = [each for each in debriefs if each.content == report.words_hash]
    session_name = f"{_ordinal(session_day.number)} session, {session_day.day}"
    done = Finished()

    if report.transcript:
        title = f"{context.subject.name[:30]}, {session_name}"
        done.transcript = save_transcript(context, session_day, title, report.transcript)
    # A mistake that is stored in another subject counts as a duplicate only if this session logged it.
    earlier = [each for each in covered if each.subject_id == context.subject.id or each.session == session_id]
    done.mistakes = [save_mistake(context, each, earlier, session_day) for each in report.mistakes]
    if report.new_cards:
        done.new_cards = add_cards(context, report.new_cards, session_day)
    results = _find_items(context, report.card_results, done.problems)
    # An imported finish has no single reviews to compare with, so a repeat of it is taken to have no new results.
    done.card_results = _review(
        context, results, covered, are_all_saved=session_day.is_imported and bool(with_same_text)
    )
    if report.point_results:
        sent = [each.model_dump() for each in report.point_results]
        key = digest(session_day.id, sent)
        add_errand(context.ledger, "find_points", key, key, session_day=session_day.id, results=sent)

    has_new_priorities = report.priorities and all(each.priorities != report.priorities for each in with_same_text)
    has_new_minutes = report.minutes is not None and all(each.minutes != report.minutes for each in with_same_text)
    if not with_same_text or has_new_priorities or has_new_minutes:
        debrief = Debrief(
            **context.stamp | {"day": session_day.day},
            session=session_id,
            content=report.words_hash,
            priorities=report.priorities,
            minutes=report.minutes,
            practised=latest_named(practised_in(context.ledger, session_day, with_mistakes=False)) or None,
            sent=None if done.problems else report.results_hash,
            came_without_id=came_without_id,
        )
        title = f"{context.subject.name}, {'more on the ' if debriefs else ''}{session_name}"
        # DeepTutor's memory reads a record only once, so an addition gets a new record, which omits the report.
        text = _text_of(debrief, _AN_ADDITION if with_same_text else report.report)
        save_record(context.ledger, Record(debrief, title, trimmed(report.debrief), text, session_day.id))
        done.debrief_status = "saved"
        if report.minutes is not None:
            # A later finish gives the total so far.
            session_day.minutes = report.minutes
            SESSION_DAYS.save(context.ledger, session_day)
    done.next_focus = settle_focus(context).in_focus
    return done


def latest_report(ledger: Transaction, session_day: SessionDay) -> str | None:
    """The `report` of the session day's latest finish, without the lines that `_text_of` has added to it."""
    records = records_of_session_day(ledger, session_day.id, Debrief)
    reports = [record.text.removesuffix(_text_of(debrief, "")) for record, debrief in records]
    return next((report for report in reversed(reports) if report != _AN_ADDITION), None)


def partial_save(saved: str, problems: Sequence[Problem]) -> ToolError:
    """The error that says what is missing from a write of which the rest is saved."""
    missing = " ".join(f"{name}: {error.message}" for name, error in problems[:MAX_PROBLEMS_LISTED])
    if len(problems) > MAX_PROBLEMS_LISTED:
        missing += f" And {len(problems) - MAX_PROBLEMS_LISTED} more."
    advice = "Correct or leave out those items and call again; nothing is saved twice."
    return ToolError(Code.PARTIAL_SAVE, f"{saved} Not saved: {missing} {advice}")


def _text_of(debrief: Debrief, opening: str) -> str:
    paragraphs = [opening]
    if debrief.priorities:
        paragraphs.append(f"Priorities for next time: {'; '.join(debrief.priorities)}")
    if debrief.minutes is not None:
        paragraphs.append(f"Minutes observed by the client: {debrief.minutes:g}")
    return "\n\n".join([*paragraphs, f"As {debrief.client} reported it."])


def _find_items(
    context: StudyContext, results: Sequence[CardResult], problems: list[Problem]
) -> list[tuple[Item, CardResult]]:
    """Each result with the item that it names. A name that fits no item is added to `problems`."""
    found = []
    for each in results:
        try:
            found.append((Lookup(context, each.card).to_practise(), each))
        except ToolError as error:
            problems.append((f"the result for {shown(each.card)}", error))
    return found


def _review(
    context: StudyContext, results: list[tuple[Item, CardResult]], covered: list[SessionDay], *, are_all_saved: bool
) -> list[ReviewedItem]:
    """Record the results that the covered session days do not have yet."""
    # An item that is named twice must be one object, so that its second review builds on its first.
    items = {item.id: item for item, _ in results}
    logged = {item.id: _logged_results(context, item, covered) for item in items.values()}
    are_new = which_are_new([(item.id, each.result) for item, each in results], logged)
    reviewed = []
    for (found, each), is_new in zip(results, are_new, strict=True):
        item = items[found.id]
        is_counted = is_new and not are_all_saved and record_review(context, item, each.result, covered[-1])
        reviewed.append(ReviewedItem(copy(item), is_counted))
    return reviewed


def _logged_results(context: StudyContext, item: Item, covered: list[SessionDay]) -> list[str | None]:
    """The results that these session days have for the item already, including those that were corrected later."""
    # An imported session day names a card only by its front, and another subject may have the same front.
    at_home = [each for each in covered if each.subject_id == context.for_subject_of(item).subject.id]
    reported = [result for each in at_home for name, result in each.reported if name == item.front[:NAME_CHARS]]
    reviews = reviews_of(context.ledger, item)
    session_day_ids = {each.id for each in covered}
    logged = [*reported, *(each.result for each in reviews if each.session_day_id in session_day_ids)]
    if logged or not reviews:
        return logged
    # Release 0.1 kept no record of a chat before its finish, only each card's last result.
    last = reviews[-1]
    is_today = is_same_day((context.calendar.day_of(last.at), last.at), context.moment)
    return [last.result] if last.source == "snapshot" and is_today else []


def _ordinal(number: int) -> str:
    suffix = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{suffix}"
