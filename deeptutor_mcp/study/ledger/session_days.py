"""Session days: one chat's work in one subject on one day. A "finish", a call of `finish_session`, ends one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.table import Table
from deeptutor_mcp.study.model import SessionDay

SESSION_DAYS = Table("session_days", SessionDay, is_numbered=True)

_FINISHED = "subject_id = :subject AND is_finished = 1"
_UNFINISHED = "subject_id = :subject AND is_finished = 0"


@dataclass(frozen=True)
class SessionDaySearch:
    """The session days from `first` to `last`, perhaps only those of one subject or one session."""

    first: date
    last: date
    subject_id: str | None
    session: str | None

    def latest_first(self, ledger: Transaction) -> Iterator[SessionDay]:
        return SESSION_DAYS.each(ledger, self._condition, "ORDER BY day DESC, at DESC", **self._values)

    def count(self, ledger: Transaction) -> int:
        return SESSION_DAYS.count(ledger, self._condition, **self._values)

    @property
    def _condition(self) -> str:
        within = "day BETWEEN :first AND :last AND (:subject IS NULL OR +subject_id = :subject)"
        return f"{within} AND session = :session" if self.session else within

    @property
    def _values(self) -> dict[str, object]:
        return {"first": str(self.first), "last": str(self.last), "subject": self.subject_id, "session": self.session}


def session_days_of_session(ledger: Transaction, session: str | None) -> list[SessionDay]:
    return SESSION_DAYS.where(ledger, "session = :session", "ORDER BY +position", session=session)


def session_days_between(ledger: Transaction, subject_id: str, first: date, last: date) -> list[SessionDay]:
    condition = "subject_id = :subject AND day BETWEEN :first AND :last"
    return SESSION_DAYS.where(ledger, condition, "ORDER BY +at", subject=subject_id, first=str(first), last=str(last))


def unclaimed_session_days(ledger: Transaction, client: str, since: float) -> list[SessionDay]:
    """The client's session days since that time, in any subject, that no finish has ended."""
    condition = "is_finished = 0 AND closed_by IS NULL AND at >= :since AND client = :client"
    return SESSION_DAYS.where(ledger, condition, "ORDER BY at", client=client, since=since)


def session_days_closed_by(ledger: Transaction, session_day: SessionDay) -> list[SessionDay]:
    """The other session days, of earlier dates or other subjects, that this session day's finish has ended too."""
    return SESSION_DAYS.where(ledger, "is_finished = 0 AND closed_by = :id", "ORDER BY at", id=session_day.id)


def latest_finished(ledger: Transaction, subject_id: str, most: int) -> list[SessionDay]:
    return SESSION_DAYS.where(ledger, _FINISHED, "ORDER BY position DESC LIMIT :most", subject=subject_id, most=most)


def since_last_finish(ledger: Transaction, subject_id: str, most: int) -> list[SessionDay]:
    """The session days after the last finish that have practice and no debrief, the latest first."""
    after = _last_position(ledger, subject_id, _FINISHED)
    condition = f"{_UNFINISHED} AND position > :after AND has_practice AND closed_by IS NULL"
    return SESSION_DAYS.where(
        ledger, condition, "ORDER BY position DESC LIMIT :most", subject=subject_id, after=after, most=most
    )


def put_last(ledger: Transaction, session_day: SessionDay, at: float, only: Sequence[str] = ()) -> None:
    """Store the session day as its subject's latest, even if the clock has gone back.

    If `only` these fields have changed since it was stored, the others and their indexes are not written.
    """
    latest = max(_last_position(ledger, session_day.subject_id, each) for each in (_FINISHED, _UNFINISHED))
    session_day.position = max(at, latest + 0.001)
    if only and session_day.id:
        SESSION_DAYS.update(ledger, session_day, [*only, "position"])
    else:
        SESSION_DAYS.save(ledger, session_day)


def next_number(ledger: Transaction, subject_id: str) -> int:
    """The number of the subject's next finished session. A merge can raise the count above the highest number."""
    query = f"SELECT max(count(*), coalesce(max(number), 0)) + 1 FROM session_days WHERE {_FINISHED}"
    return int(ledger.value(query, subject=subject_id))


def count_finished(ledger: Transaction, subject_id: str) -> int:
    return SESSION_DAYS.count(ledger, _FINISHED, subject=subject_id)


def minutes_reported(ledger: Transaction, subject_id: str) -> tuple[float | None, int]:
    """The sum of the minutes that finishes have reported, and how many finishes have reported any."""
    query = f"SELECT sum(minutes), count(minutes) FROM session_days WHERE {_FINISHED}"
    minutes, count = ledger.run(query, subject=subject_id).fetchone()
    return minutes, count


def study_days(ledger: Transaction, subject_id: str, today: date) -> Counter[date]:
    """The number of finished sessions on each day, or 1 if the day has only practice. Future days are left out."""
    rows = ledger.run(
        "SELECT day, max(1, sum(is_finished)) FROM session_days WHERE subject_id = :subject "
        # Tomorrow is allowed, since a client further east is a day ahead.
        "AND day <= date(:today, '+1 day') AND (is_finished OR has_practice) GROUP BY day",
        subject=subject_id,
        today=str(today),
    )
    return Counter({date.fromisoformat(day): sessions for day, sessions in rows})


def days_of_session_days(ledger: Transaction, subject_id: str, since: date) -> list[date]:
    """The date of each session day, from `since` on, that was finished or has a mistake. The earliest comes first."""
    has_mistake = "SELECT 1 FROM items WHERE session_day_id = session_days.id AND kind = 'mistake'"
    days = ledger.column(
        "SELECT day FROM session_days WHERE subject_id = :subject AND day >= :since "
        f"AND (is_finished OR EXISTS ({has_mistake})) ORDER BY day",
        subject=subject_id,
        since=str(since),
    )
    return list(map(date.fromisoformat, days))


def remove_session_day(ledger: Transaction, session_day: SessionDay, heir: SessionDay | None) -> None:
    """Erase the session day. Its items, reviews and records pass to `heir`, or else to no session day."""
    values = {"old": session_day.id, "new": heir and heir.id}
    for table in ("items", "reviews", "records"):
        ledger.run(f"UPDATE {table} SET session_day_id = :new WHERE session_day_id = :old", **values)
    SESSION_DAYS.erase(ledger, session_day)


def sessions_only_in(ledger: Transaction, subject_id: str) -> list[str]:
    """The sessions that have been finished in this subject and in no other."""
    finished = "SELECT session FROM session_days WHERE is_finished"
    return ledger.column(f"{finished} AND subject_id = :id EXCEPT {finished} AND subject_id != :id", id=subject_id)


def add_unknown_point(ledger: Transaction, session_day_id: int | None, problem: str) -> None:
    session_day = SESSION_DAYS.get(ledger, session_day_id)
    if session_day and problem not in session_day.unknown_points:
        session_day.unknown_points.append(problem)
        SESSION_DAYS.update(ledger, session_day, ["unknown_points"])


def unknown_points(ledger: Transaction, subject_id: str, most: int) -> list[str]:
    """The messages about knowledge points that DeepTutor lacks, from the last finished session and any work since."""
    latest = since_last_finish(ledger, subject_id, most)
    for finished in latest_finished(ledger, subject_id, 1):
        latest += [finished, *session_days_closed_by(ledger, finished)]
    return [problem for each in latest for problem in each.unknown_points][:most]


def _last_position(ledger: Transaction, subject_id: str, condition: str) -> float:
    query = f"SELECT max(position) FROM session_days WHERE {condition}"
    return ledger.value(query, subject=subject_id) or 0
