"""A subject and its notebook: the records in it, and changing them."""

import time
from collections.abc import MutableMapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from typing import Any, TypeVar

from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.study.store.formats import Bookkeeping, Debrief, Goal, GoalTerms, StudyRecord, notebook_mark
from deeptutor_mcp.study.store.notebooks import Contents, Notebook, StoredRecord, list_notebooks
from deeptutor_mcp.study.store.times import OVERNIGHT_SECONDS, is_same_occasion
from deeptutor_mcp.upstream.api import Api
from deeptutor_mcp.upstream.verbatim import as_summary

Kind = TypeVar("Kind", bound=StudyRecord)

# What is remembered of one user's workspace between calls. It can be thrown away at any time.
Remembered = MutableMapping[str, Any]
# Two keys in it: the ids of the last write that this process knows of, and of the last that another process made.
LAST_WRITE, FOREIGN_WRITE = "last write", "foreign write"

# For this long after DeepTutor's list was read, a notebook is taken to be as it said.
FRESH_SECONDS = 1


@dataclass
class Subject:
    id: str
    name: str
    # None until something is saved, or if the learner has deleted it.
    notebook: Notebook | None = None
    # In the order in which they were stored. No clock decides it.
    saved: list[StoredRecord] = field(default_factory=list)
    is_latest: bool = False
    # Why this account cannot use notebooks.
    barred: ToolError | None = None
    remembered: Remembered = field(default_factory=dict)
    # On the monotonic clock, when DeepTutor last showed the notebook as `saved` has it. None if it has changed since.
    confirmed_at: float | None = field(default_factory=time.monotonic)
    # We have changed the notebook, and do not know the version that this gave it.
    has_unknown_version: bool = False

    @property
    def all_names(self) -> tuple[str, ...]:
        return self.name, *(self.notebook.aliases if self.notebook else ())


@dataclass(frozen=True)
class Sitting:
    """One day's work in a session. A chat that never ends keeps its session id for many."""

    debriefs: list[Debrief]

    @property
    def first(self) -> Debrief:
        return self.debriefs[0]

    @property
    def minutes(self) -> float | None:
        """The minutes last reported. A later finish gives the total so far."""
        return next((each.minutes for each in reversed(self.debriefs) if each.minutes is not None), None)


@dataclass(frozen=True)
class Study:
    """One call's work on one subject."""

    api: Api
    client: str
    # When the call was made, in the learner's time zone. A queued write is delivered later.
    now: datetime
    subject: Subject
    day_starts: timedelta = timedelta()
    write_id: str | None = None

    @property
    def today(self) -> date:
        return self.day_of(self.now.timestamp())

    def day_of(self, moment: float) -> date:
        return (datetime.fromtimestamp(moment, self.now.tzinfo) - self.day_starts).date()

    @property
    def stamp(self) -> dict[str, Any]:
        """The fields that every record has."""
        when = {"day": self.today, "at": self.now.timestamp()}
        return {"subject": self.subject.id, "client": self.client, "write": self.write_id} | when

    def records(self, kind: type[Kind]) -> list[Kind]:
        return [saved.data for saved in self.subject.saved if isinstance(saved.data, kind)]

    def has_stored(self, kind: type[StudyRecord]) -> bool:
        """Whether an earlier attempt at this very write stored a record of that kind."""
        return self.write_id is not None and any(each.write == self.write_id for each in self.records(kind))

    @property
    def goal(self) -> GoalTerms:
        return next((goal.terms for goal in reversed(self.records(Goal))), GoalTerms())

    @property
    def sessions(self) -> dict[str, Debrief]:
        """Each finished session's first debrief, oldest first."""
        first: dict[str, Debrief] = {}
        for debrief in self.records(Debrief):
            first.setdefault(debrief.session, debrief)
        return first

    @property
    def sittings(self) -> list[Sitting]:
        """The finished sittings, oldest first."""
        found: list[Sitting] = []
        latest: dict[str, Sitting] = {}
        for debrief in self.records(Debrief):
            sitting = latest.get(debrief.session)
            if sitting and is_same_occasion((sitting.first.day, sitting.first.at), (debrief.day, debrief.at)):
                sitting.debriefs.append(debrief)
            else:
                latest[debrief.session] = Sitting([debrief])
                found.append(latest[debrief.session])
        return found

    def was_left_open(self, debrief: Debrief, since: float) -> bool:
        """Whether a debrief is the late end of what its session did at `since`, as when "done" comes next morning."""
        finishes = (each.at for each in self.records(Debrief) if each.session == debrief.session)
        return 0 <= debrief.at - since < OVERNIGHT_SECONDS and not any(since <= at < debrief.at for at in finishes)

    @property
    def bookkeeping(self) -> Bookkeeping:
        return next(iter(self.records(Bookkeeping)), None) or Bookkeeping(**self.stamp)

    async def ensure_notebook(self) -> None:
        """Give the subject a notebook that says whose it is."""
        subject = self.subject
        if subject.barred:
            return
        mark = notebook_mark(subject.id)
        if subject.notebook is None:
            body = {"name": subject.name, "description": f"Goals, debriefs and benchmarks from outside chats. {mark}"}
            subject.notebook = Notebook.of((await self.api.post("/api/notebooks", body=body))["notebook"])
            subject.remembered[subject.notebook.id] = Contents(subject.notebook.version, [])
            subject.is_latest = True
        elif not subject.notebook.marked_subject:
            subject.notebook.description = f"{subject.notebook.description} {mark}".strip()
            subject.confirmed_at, subject.is_latest = None, True
            await self.api.put_unread(
                "/api/notebooks/{}", subject.notebook.id, body={"description": subject.notebook.description}
            )

    async def add(self, data: StudyRecord, *, title: str, summary: str, text: str) -> None:
        if self.subject.barred:
            raise self.subject.barred
        await self.ensure_notebook()
        notebook = await self._about_to_change()
        record = {"title": title, "summary": as_summary(summary), "user_query": "", "output": text}
        body = record | {"metadata": data.as_metadata(), "notebook_ids": [notebook.id], "record_type": "chat"}
        added = await self.api.post("/api/notebooks/actions/add-record", body=body)
        if notebook.id not in added["added_to_notebooks"]:
            raise ToolError(Code.CONFLICT, "The subject's notebook has just been deleted. Call again.")
        self.subject.saved.append(StoredRecord.of(notebook.id, added["record"], data))
        # DeepTutor gives the notebook the new record's time.
        notebook.updated_at, notebook.record_count = added["record"]["created_at"], notebook.record_count + 1
        self.subject.has_unknown_version = False

    async def change(self, record: StoredRecord, data: StudyRecord, **texts: str) -> None:
        await self._about_to_change()
        body = {"metadata": data.as_metadata(), **texts}
        await self.api.put("/api/notebooks/{}/records/{}", record.notebook_id, record.id, body=body)
        changed = replace(record, data=data, summary=texts.get("summary", record.summary))
        self.subject.saved[:] = [changed if each is record else each for each in self.subject.saved]

    async def remove(self, record: StoredRecord) -> None:
        notebook = await self._about_to_change()
        await self.api.delete("/api/notebooks/{}/records/{}", record.notebook_id, record.id)
        self.subject.saved[:] = [each for each in self.subject.saved if each is not record]
        notebook.record_count -= 1

    async def save_bookkeeping(self, **changes: Any) -> None:
        before = self.bookkeeping
        after = before.model_copy(update=changes)
        if after == before or self.subject.barred:
            return
        if stored := next((each for each in self.subject.saved if each.data is before), None):
            await self.change(stored, after)
        else:
            text = "It remembers which flashcards are in focus. It says nothing about the learner."
            await self.add(after, title="Bookkeeping", summary="Kept by deeptutor-mcp.", text=text)

    async def close_write(self) -> None:
        """Make this the most recent subject, and remember the notebook as the write has left it."""
        subject = self.subject
        if (notebook := subject.notebook) is None:
            return
        if not subject.is_latest and subject.saved:
            # Changing the notebook itself would send all of it back.
            last = subject.saved[-1]
            await self._about_to_change()
            await self.api.put("/api/notebooks/{}/records/{}", last.notebook_id, last.id, body={"metadata": {}})
        if subject.has_unknown_version and subject.confirmed_at is not None:
            listed = await self._as_listed(notebook)
            if listed is None or listed.record_count != notebook.record_count:
                return
            notebook.updated_at = listed.updated_at
        if subject.confirmed_at is not None and (before := subject.remembered.get(notebook.id)):
            records = [each for each in subject.saved if each.notebook_id == notebook.id]
            subject.remembered[notebook.id] = replace(before, version=notebook.version, records=records)

    async def _about_to_change(self) -> Notebook:
        """The notebook, after a look for edits made in DeepTutor meanwhile, which our own change would hide."""
        subject, notebook = self.subject, self.subject.notebook
        assert notebook
        is_stale = subject.confirmed_at is not None and time.monotonic() - subject.confirmed_at > FRESH_SECONDS
        if is_stale and not subject.has_unknown_version:
            listed = await self._as_listed(notebook)
            subject.confirmed_at = time.monotonic() if listed and listed.version == notebook.version else None
        subject.is_latest = subject.has_unknown_version = True
        return notebook

    async def _as_listed(self, notebook: Notebook) -> Notebook | None:
        return next((each for each in await list_notebooks(self.api) if each.id == notebook.id), None)
