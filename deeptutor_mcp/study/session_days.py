"""Which session day a result or a mistake belongs to."""

from datetime import timedelta

from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import is_same_day
from deeptutor_mcp.study.ledger.session_days import put_last, session_days_between
from deeptutor_mcp.study.model import SessionDay


def todays_session_days(context: StudyContext) -> list[SessionDay]:
    """Those of the subject, by any client."""
    day = timedelta(days=1)
    around = session_days_between(context.ledger, context.subject.id, context.today - day, context.today + day)
    return [each for each in around if is_same_day((each.day, each.at), context.moment)]


def current_session_day(context: StudyContext, *, is_practice: bool) -> SessionDay:
    """The unfinished session day of this chat and day, begun if need be. Many chats never send a finish."""
    own = (
        each
        for each in todays_session_days(context)
        if (each.client, each.session) == (context.client, context.session)
        and not (each.is_finished or each.closed_by or each.is_imported)
    )
    session_day = next(own, None) or SessionDay(
        context.subject.id, context.session, context.client, context.today, context.now
    )
    session_day.has_practice |= is_practice
    put_last(context.ledger, session_day, context.now)
    return session_day
