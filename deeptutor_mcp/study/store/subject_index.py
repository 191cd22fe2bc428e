"""Finds subjects, whatever the learner has renamed or deleted in DeepTutor."""

import heapq
import time
from dataclasses import dataclass, field
from typing import Self

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.study.store.formats import Bookkeeping, Goal, material_subject
from deeptutor_mcp.study.store.ids import subject_id_of
from deeptutor_mcp.study.store.notebooks import Contents, Notebook, StoredRecord, list_notebooks, read_contents
from deeptutor_mcp.study.store.subject import Remembered, Subject
from deeptutor_mcp.text.likeness import normal
from deeptutor_mcp.upstream.api import Api, if_offered

DEFAULT_SUBJECT = "General"
# Notebooks without our mark that are opened, in case the learner has edited the mark away.
MAX_UNMARKED = 5


@dataclass
class SubjectIndex:
    api: Api
    # Most recently changed first.
    notebooks: list[Notebook]
    barred: ToolError | None
    remembered: Remembered
    listed_at: float = field(default_factory=time.monotonic)

    @classmethod
    async def load(cls, api: Api, remembered: Remembered | None = None, latest_subject: str | None = None) -> Self:
        """List the subjects. `latest_subject`, the last that we wrote to, counts if DeepTutor's clock has gone back."""
        remembered = {} if remembered is None else remembered
        try:
            notebooks = await list_notebooks(api)
        except ToolError as error:
            if error.code is not Code.FORBIDDEN:
                raise
            return cls(api, [], error, remembered)
        if latest_subject and notebooks and notebooks[0].updated_at > time.time():
            notebooks.sort(key=lambda each: each.marked_subject != latest_subject)
        return cls(api, notebooks, None, remembered)

    @property
    def names(self) -> dict[str, str]:
        """Each subject's name by its id, the most recent first."""
        return {each.marked_subject: each.name for each in self.notebooks if each.marked_subject}

    @property
    def aliases(self) -> dict[str, str]:
        """By alias, its subject's id."""
        return {alias: each.marked_subject for each in self.notebooks if each.marked_subject for alias in each.aliases}

    async def all_names(self) -> dict[str, str]:
        """With those that have only cards or mistakes, as every subject of an account with no notebooks has."""
        rows = await if_offered(self.api.get("/api/question-notebook/materials")) or ()
        bare = {owner: row["material_title"] for row in rows if (owner := material_subject(row["material_id"]))}
        return self.names | {owner: name for owner, name in bare.items() if owner not in self.names}

    def id_of(self, name: str) -> str:
        """By a subject's present name, or else an alias, or else its first name."""
        present = [known for known, current in self.names.items() if normal(current) == normal(name)]
        aliased = [known for alias, known in self.aliases.items() if normal(alias) == normal(name)]
        first = subject_id_of(name)
        return first if first in present else next(iter(present + aliased), first)

    async def subject(self, name: str | None = None, subject_id: str | None = None) -> Subject | None:
        """The subject with that name, or else that id, or else the most recent. None only for an unknown id."""
        names = self.names
        if name:
            subject_id = self.id_of(name)
        owners = {each.id: each.marked_subject for each in self.notebooks}
        if subject_id not in names:
            owners |= await self._unmarked_owners(name, only_newer=subject_id is None)
        for notebook in self.notebooks:
            owner = owners[notebook.id]
            is_namesake = name and subject_id not in names and normal(notebook.name) == normal(name)
            if owner and (subject_id in (None, owner) or is_namesake):
                return await self._open(owner, [each for each in self.notebooks if owners[each.id] == owner])
        return await self._without_notebook(name, subject_id)

    async def _unmarked_owners(self, name: str | None, only_newer: bool) -> dict[str, str | None]:
        unmarked = []
        for notebook in self.notebooks:
            if notebook.marked_subject and only_newer:
                break
            if not notebook.marked_subject and notebook.record_count:
                unmarked.append(notebook)
        unmarked.sort(key=lambda each: normal(each.name) != normal(name or ""))
        contents = await together(*(self._saved_in_unmarked(each, name) for each in unmarked[:MAX_UNMARKED]))
        return {
            notebook.id: saved[0].data.subject
            for notebook, saved in zip(unmarked, contents, strict=False)
            if saved and _is_subjects_own(notebook, saved)
        }

    async def _saved_in_unmarked(self, notebook: Notebook, name: str | None) -> list[StoredRecord]:
        """Our records in a notebook that is probably the learner's own, whose faults must not stop a study call."""
        try:
            return await self._saved_in(notebook)
        except ToolError as error:
            is_too_slow = error.code is Code.DEEPTUTOR_TIMEOUT and normal(notebook.name) != normal(name or "")
            if error.code is Code.REPLY_TOO_LARGE or is_too_slow:
                self.remembered[notebook.id] = Contents(notebook.version, [])
            elif error.code not in (Code.NOT_FOUND, Code.CONFLICT):
                raise
            return []

    async def _saved_in(self, notebook: Notebook) -> list[StoredRecord]:
        contents: Contents | None = self.remembered.get(notebook.id)
        if not (contents and contents.is_current(notebook)):
            contents = self.remembered[notebook.id] = await read_contents(self.api, notebook)
        return contents.records

    async def _open(self, subject_id: str, notebooks: list[Notebook]) -> Subject:
        """Read a subject from its notebooks. Two processes may each have made one; the older is written to."""
        # The one that is written to goes last, so that its records are the latest.
        notebooks = sorted(notebooks, key=lambda each: -each.created_at)
        contents = await together(*map(self._saved_in, notebooks))
        saved = [each for content in contents for each in content if each.data.subject == subject_id]
        home = notebooks[-1]
        saved = _with_merged_in_place(saved)
        return Subject(
            subject_id,
            home.name,
            home,
            saved,
            is_latest=self.notebooks[0] in notebooks,
            remembered=self.remembered,
            confirmed_at=self.listed_at,
        )

    async def _without_notebook(self, name: str | None, subject_id: str | None) -> Subject | None:
        """A new subject, or one of which only cards and mistakes are left."""
        if name:
            # It may have been renamed before its notebook was deleted.
            rows = await if_offered(self.api.get("/api/question-notebook/materials")) or ()
            owners = [
                material_subject(row["material_id"]) for row in rows if normal(row["material_title"]) == normal(name)
            ]
            stranded = (
                each for each in owners if each and each not in self.names and subject_id_of(name) not in owners
            )
            return self._bare(next(stranded, subject_id_of(name)), name)
        latest = await self.api.get("/api/question-notebook/entries", source="import", limit=1)
        for row in [*latest["items"], *await self.api.get("/api/question-notebook/materials")]:
            if (owner := material_subject(row["material_id"])) and subject_id in (None, owner):
                return self._bare(owner, row["material_title"])
        default = self._bare(subject_id_of(DEFAULT_SUBJECT), DEFAULT_SUBJECT)
        return default if subject_id in (None, default.id) else None

    def _bare(self, subject_id: str, name: str) -> Subject:
        return Subject(subject_id, name, barred=self.barred, remembered=self.remembered)


def _with_merged_in_place(saved: list[StoredRecord]) -> list[StoredRecord]:
    """A merge appends its records. They belong among the others by their time, and their goals before all."""
    merged = [each for each in saved if each.data.first_subject]
    if not merged:
        return saved
    goals = [each for each in merged if isinstance(each.data, Goal)]
    rest = sorted((each for each in merged if not isinstance(each.data, Goal)), key=lambda each: each.data.at)
    own = (each for each in saved if not each.data.first_subject)
    return [*goals, *heapq.merge(own, rest, key=lambda each: each.data.at)]


def _is_subjects_own(notebook: Notebook, saved: list[StoredRecord]) -> bool:
    """Whether this is a subject's notebook, and not one of the learner's with a few of our records copied in."""
    return (
        subject_id_of(notebook.name) == saved[0].data.subject
        or any(isinstance(each.data, Bookkeeping) for each in saved)
        or 2 * len(saved) >= notebook.record_count
    )
