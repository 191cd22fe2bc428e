"""Which session day a result or a mistake belongs to, and which of a finish's results its session has logged."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import TypeVar

from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import DAY_SECONDS, is_same_day
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.session_days import closed_by, put_last, session_days_between
from deeptutor_mcp.study.model import SessionDay

Key = TypeVar("Key")

# How long after a session has logged a result or a mistake its finish may list that again.
LATE_FINISH_SECONDS = 7 * DAY_SECONDS


def todays_session_days(context: StudyContext) -> list[SessionDay]:
    """Today's session days in the subject, by any client."""
    day = timedelta(days=1)
    around = session_days_between(context.ledger, context.subject.id, context.today - day, context.today + day)
    return [each for each in around if is_same_day((each.day, each.at), context.moment)]


def current_session_day(context: StudyContext, *, is_practice: bool) -> SessionDay:
    """The unfinished session day of this chat and day, begun if need be. Many chats never send a finish."""
    session_day = SessionDay(context.subject.id, context.session, context.client, context.today, context.now)
    for each in todays_session_days(context):
        is_over = each.is_finished or each.closed_by or each.is_imported
        if each.client == context.client and each.session == context.session and not is_over:
            session_day = each
            break
    session_day.has_practice |= is_practice
    put_last(context.ledger, session_day, context.now)
    return session_day


def covered_by_finish(ledger: Transaction, finished: SessionDay) -> list[SessionDay]:
    """The session days whose results a finish may list again. The finished one comes last."""
    recent = [each for each in closed_by(ledger, finished) if abs(finished.at - each.at) < LATE_FINISH_SECONDS]
    return [*recent, finished]


def which_are_new(sent: Sequence[tuple[Key, str]], logged: Mapping[Key, Sequence[str | None]]) -> list[bool]:
    """For each card or point with its result, in order, whether that result is not among those logged for it."""
    unmatched = dict(logged)
    previous: dict[Key, str] = {}
    are_new: list[bool] = []
    for key, result in sent:
        is_said_twice = previous.get(key) == result
        previous[key] = result
        are_new.append(not is_said_twice)
        earlier = unmatched.get(key, ())
        if not is_said_twice and result in earlier:
            unmatched[key] = earlier[earlier.index(result) + 1 :]
            # This result is logged, and the results before it cannot be put after it.
            are_new = [is_new and other != key for is_new, (other, _) in zip(are_new, sent, strict=False)]
    return are_new
