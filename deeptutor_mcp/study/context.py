"""What the rules of study are given: one call's work on one subject, within one transaction."""

from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any, Self

from deeptutor_mcp.study.days import Calendar, Moment
from deeptutor_mcp.study.ids import digest
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.records import goal_of, scheduler_settings_of
from deeptutor_mcp.study.ledger.subjects import mark_written, subject_by_id
from deeptutor_mcp.study.model import Item, SchedulerSettings, SessionDay, Subject
from deeptutor_mcp.study.records import GoalTerms


@dataclass(frozen=True)
class StudyContext:
    ledger: Transaction
    subject: Subject
    client: str
    now: float
    calendar: Calendar
    # The session id that the call gave, if any.
    session: str | None = None
    # The call has named its subject, so it must not touch another's cards by accident.
    is_subject_named: bool = False

    @cached_property
    def today(self) -> date:
        return self.calendar.day_of(self.now)

    @property
    def moment(self) -> Moment:
        return self.today, self.now

    @property
    def goal(self) -> GoalTerms:
        return goal_of(self.ledger, self.subject.id)

    @property
    def scheduler_settings(self) -> SchedulerSettings | None:
        """The settings by which the subject's cards are scheduled, or None for the defaults."""
        return scheduler_settings_of(self.ledger, self.subject)

    @property
    def stamp(self) -> dict[str, Any]:
        """The fields that every record (a goal, a debrief and so on) has: who saved it, when, and in which subject."""
        write_id = self.ledger.write and self.ledger.write.id
        return {"subject": self.subject.id, "client": self.client, "day": self.today, "at": self.now, "write": write_id}

    def origin_of_an_item(self, session_day: SessionDay | None) -> dict[str, Any]:
        """The fields that say where and when a new card or mistake was made."""
        return {
            "subject_id": self.subject.id,
            "client": self.client,
            "session": self.session,
            "session_day_id": session_day.id if session_day else None,
            "day": session_day.day if session_day else self.today,
            "made_at": self.now,
        }

    def call_key(self, *arguments: object) -> str:
        """A hash by which a call is recognised when the same client sends it again in the same subject."""
        return digest(self.client, self.subject.id, *arguments)

    def for_subject(self, subject: Subject) -> Self:
        return self if subject.id == self.subject.id else replace(self, subject=subject)

    def for_subject_of(self, item: Item) -> Self:
        """This context, switched to the item's subject. DeepTutor's own questions have none, and switch nothing."""
        return self.for_subject(subject_by_id(self.ledger, item.subject_id) or self.subject)

    def mark_written(self) -> None:
        """Store the subject as the most recently used. A later call that names no subject goes to that one."""
        mark_written(self.ledger, self.subject, self.client, self.now)
