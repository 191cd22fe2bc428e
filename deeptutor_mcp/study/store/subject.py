"""A subject and its notebook: the records in it, and adding to them."""

from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any, Self, TypeVar

from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.study.store.formats import (
    Bookkeeping,
    Debrief,
    Goal,
    GoalTerms,
    StudyRecord,
    marked_subject,
    notebook_mark,
)
from deeptutor_mcp.upstream.api import Api

Kind = TypeVar("Kind", bound=StudyRecord)


@dataclass
class StoredRecord:
    notebook_id: str
    id: str
    # The learner may have edited these two.
    title: str
    summary: str
    data: StudyRecord

    @classmethod
    def of(cls, notebook_id: str, row: dict[str, Any], data: StudyRecord) -> Self:
        return cls(notebook_id, row["id"], row["title"], row.get("summary") or row["output"], data)


@dataclass
class Subject:
    id: str
    name: str
    # As DeepTutor lists it. None until something is saved, or if the learner has deleted it.
    notebook: dict[str, Any] | None = None
    saved: list[StoredRecord] = field(default_factory=list)
    is_latest: bool = False
    # Why this account cannot use notebooks.
    barred: ToolError | None = None


@dataclass(frozen=True)
class Study:
    """One call's work on one subject."""

    api: Api
    client: str
    # In the learner's time zone.
    now: datetime
    subject: Subject

    @property
    def today(self) -> date:
        return self.now.date()

    @property
    def stamp(self) -> dict[str, Any]:
        """The fields that every record has."""
        return {"subject": self.subject.id, "client": self.client, "day": self.today, "at": self.now.timestamp()}

    def records(self, kind: type[Kind]) -> list[Kind]:
        return [saved.data for saved in self.subject.saved if isinstance(saved.data, kind)]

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
    def bookkeeping(self) -> Bookkeeping:
        return next(iter(self.records(Bookkeeping)), None) or Bookkeeping(**self.stamp)

    async def ensure_notebook(self) -> None:
        """Make this the most recent subject, with a notebook that says whose it is."""
        subject = self.subject
        if subject.barred:
            return
        mark = notebook_mark(subject.id)
        if subject.notebook is None:
            description = f"Goals, debriefs and benchmarks from outside chats. {mark}"
            body = {"name": subject.name, "description": description}
            subject.notebook = (await self.api.post("/api/notebooks", body=body))["notebook"]
        elif not marked_subject(description := subject.notebook.get("description") or ""):
            subject.notebook["description"] = f"{description} {mark}".strip()
            body = {"description": subject.notebook["description"]}
            await self.api.put("/api/notebooks/{}", subject.notebook["id"], body=body)
        elif not subject.is_latest:
            await self.api.put("/api/notebooks/{}", subject.notebook["id"], body={})
        subject.is_latest = True

    async def add(self, data: StudyRecord, *, title: str, summary: str, text: str) -> None:
        if self.subject.barred:
            raise self.subject.barred
        await self.ensure_notebook()
        assert self.subject.notebook
        notebook_id = self.subject.notebook["id"]
        record = {"title": title, "summary": summary, "user_query": "", "output": text, "metadata": data.as_metadata()}
        body = record | {"notebook_ids": [notebook_id], "record_type": "chat"}
        added = await self.api.post("/api/notebooks/actions/add-record", body=body)
        if notebook_id not in added["added_to_notebooks"]:
            raise ToolError(Code.CONFLICT, "The subject's notebook has just been deleted. Call again.")
        self.subject.saved.append(StoredRecord.of(notebook_id, added["record"], data))

    async def remove(self, record: StoredRecord) -> None:
        await self.api.delete("/api/notebooks/{}/records/{}", record.notebook_id, record.id)

    async def save_bookkeeping(self, **changes: Any) -> None:
        before = self.bookkeeping
        after = before.model_copy(update=changes)
        if after == before or self.subject.barred:
            return
        for saved in self.subject.saved:
            if saved.data is before:
                body = {"metadata": after.as_metadata()}
                await self.api.put("/api/notebooks/{}/records/{}", saved.notebook_id, saved.id, body=body)
                saved.data = after
                return
        text = "It remembers which flashcards are in focus. It says nothing about the learner."
        await self.add(after, title="Bookkeeping", summary="Kept by deeptutor-mcp.", text=text)
