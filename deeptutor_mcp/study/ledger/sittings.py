"""Sittings: what each session did on each day."""

from collections import Counter
from datetime import date

from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.table import Table
from deeptutor_mcp.study.model import Sitting

SITTINGS = Table("sittings", Sitting, key=("id",))

_FINISHED = "subject_id = :subject AND is_finished = 1"
_UNFINISHED = "subject_id = :subject AND is_finished = 0"


def sitting_by_id(book: Book, sitting_id: int | None) -> Sitting | None:
    return SITTINGS.first(book, "id = :id", id=sitting_id)


def sittings_of_session(book: Book, session: str | None) -> list[Sitting]:
    return SITTINGS.where(book, "session = :session", "ORDER BY +position", session=session)


def sittings_between(book: Book, subject_id: str, first: date, last: date) -> list[Sitting]:
    condition = "subject_id = :subject AND day BETWEEN :first AND :last"
    return SITTINGS.where(book, condition, "ORDER BY +at", subject=subject_id, first=str(first), last=str(last))


def unclaimed_sittings(book: Book, client: str, since: float) -> list[Sitting]:
    """The client's, in any subject, that no finish has spoken for."""
    condition = "is_finished = 0 AND closed_by IS NULL AND at >= :since AND client = :client"
    return SITTINGS.where(book, condition, "ORDER BY at", client=client, since=since)


def closed_by(book: Book, sitting: Sitting) -> list[Sitting]:
    return SITTINGS.where(book, "is_finished = 0 AND closed_by = :id", "ORDER BY at", id=sitting.id)


def latest_finished(book: Book, subject_id: str, most: int) -> list[Sitting]:
    return SITTINGS.where(book, _FINISHED, "ORDER BY position DESC LIMIT :most", subject=subject_id, most=most)


def since_last_finish(book: Book, subject_id: str, most: int) -> list[Sitting]:
    """Those with practice and no debrief, the latest first."""
    after = _last_position(book, subject_id, _FINISHED)
    condition = f"{_UNFINISHED} AND position > :after AND has_practice AND closed_by IS NULL"
    return SITTINGS.where(
        book, condition, "ORDER BY position DESC LIMIT :most", subject=subject_id, after=after, most=most
    )


def put_last(book: Book, sitting: Sitting, at: float) -> None:
    """Store it as its subject's latest, even if the clock has gone back."""
    latest = max(_last_position(book, sitting.subject_id, each) for each in (_FINISHED, _UNFINISHED))
    sitting.position = max(at, latest + 0.001)
    SITTINGS.save(book, sitting)


def next_number(book: Book, subject_id: str) -> int:
    query = f"SELECT max(count(*), coalesce(max(number), 0)) + 1 FROM sittings WHERE learner = :learner AND {_FINISHED}"
    return int(book.value(query, subject=subject_id))


def count_finished(book: Book, subject_id: str) -> int:
    return SITTINGS.count(book, _FINISHED, subject=subject_id)


def minutes_reported(book: Book, subject_id: str) -> tuple[float | None, int]:
    """Their sum, and how many sittings have any."""
    query = f"SELECT sum(minutes), count(minutes) FROM sittings WHERE learner = :learner AND {_FINISHED}"
    minutes, count = book.run(query, subject=subject_id).fetchone()
    return minutes, count


def study_days(book: Book, subject_id: str, today: date) -> Counter[date]:
    """The number of sessions on each day. Practice with no finish counts as one, and a future date as none."""
    rows = book.run(
        "SELECT day, max(1, sum(is_finished)) FROM sittings WHERE learner = :learner AND subject_id = :subject "
        # A client further east is a day ahead.
        "AND day <= date(:today, '+1 day') AND (is_finished OR has_practice) GROUP BY day",
        subject=subject_id,
        today=str(today),
    )
    return Counter({date.fromisoformat(day): sessions for day, sessions in rows})


def days_of_sittings(book: Book, subject_id: str, since: date) -> list[date]:
    """In order, the day of each sitting from then on that was finished or has a mistake."""
    has_mistake = "SELECT 1 FROM items WHERE learner = :learner AND sitting_id = sittings.id AND kind = 'mistake'"
    days = book.column(
        "SELECT day FROM sittings WHERE learner = :learner AND subject_id = :subject AND day >= :since "
        f"AND (is_finished OR EXISTS ({has_mistake})) ORDER BY day",
        subject=subject_id,
        since=str(since),
    )
    return list(map(date.fromisoformat, days))


def remove_sitting(book: Book, sitting: Sitting, heir: Sitting | None) -> None:
    """What belonged to it goes to `heir`, or else to no sitting."""
    values = {"old": sitting.id, "new": heir and heir.id}
    for table in ("items", "reviews", "records"):
        book.run(f"UPDATE {table} SET sitting_id = :new WHERE learner = :learner AND sitting_id = :old", **values)
    SITTINGS.delete(book, "id = :id", id=sitting.id)


def _last_position(book: Book, subject_id: str, condition: str) -> float:
    query = f"SELECT max(position) FROM sittings WHERE learner = :learner AND {condition}"
    return book.value(query, subject=subject_id) or 0
