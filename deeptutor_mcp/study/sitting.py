"""Which sitting a result or a mistake belongs to."""

from datetime import timedelta

from deeptutor_mcp.study.context import Study
from deeptutor_mcp.study.days import is_same_day
from deeptutor_mcp.study.ledger.outbox import Lane, enqueue
from deeptutor_mcp.study.ledger.sittings import put_last, sittings_between
from deeptutor_mcp.study.model import Sitting


def todays_sittings(study: Study) -> list[Sitting]:
    """Those of the subject, by any client."""
    day = timedelta(days=1)
    around = sittings_between(study.book, study.subject.id, study.today - day, study.today + day)
    return [each for each in around if is_same_day((each.day, each.at), study.moment)]


def current_sitting(study: Study, *, is_practice: bool) -> Sitting:
    """The unfinished sitting of this chat and day, begun if need be. Many chats never send a finish."""
    own = (
        each
        for each in todays_sittings(study)
        if (each.client, each.session) == (study.client, study.session)
        and not (each.is_finished or each.closed_by or each.is_pulled)
    )
    sitting = next(own, None) or Sitting(study.subject.id, study.session, study.client, study.today, study.now)
    sitting.has_practice |= is_practice
    put_last(study.book, sitting, study.now)
    if is_practice:
        enqueue(study.book, "practice", f"sitting {sitting.id}", Lane.AFTER_A_PAUSE, sitting=sitting.id)
    return sitting
