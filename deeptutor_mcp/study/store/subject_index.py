"""Finds subjects, whatever the learner has renamed or deleted in DeepTutor."""

from dataclasses import dataclass
from typing import Any, Self

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.study.store.formats import Bookkeeping, marked_subject, material_subject, parse_record
from deeptutor_mcp.study.store.ids import normal, subject_id_of
from deeptutor_mcp.study.store.subject import StoredRecord, Subject
from deeptutor_mcp.upstream.api import Api, if_offered

DEFAULT_SUBJECT = "General"
# Notebooks without our mark that are opened, in case the learner has edited the mark away.
MAX_UNMARKED = 5


@dataclass
class SubjectIndex:
    api: Api
    # Most recently changed first.
    notebooks: list[dict[str, Any]]
    barred: ToolError | None
    _opened: dict[str, list[StoredRecord]]

    @classmethod
    async def load(cls, api: Api) -> Self:
        try:
            notebooks = (await api.get("/api/notebooks"))["notebooks"]
        except ToolError as error:
            if error.code is not Code.FORBIDDEN:
                raise
            return cls(api, [], error, {})
        return cls(api, sorted(notebooks, key=lambda each: -each["updated_at"]), None, {})

    @property
    def names(self) -> dict[str, str]:
        """Each subject's name by its id, the most recent first."""
        marked = ((marked_subject(each.get("description")), each["name"]) for each in self.notebooks)
        return {subject_id: name for subject_id, name in marked if subject_id}

    async def subject(self, name: str | None = None, subject_id: str | None = None) -> Subject | None:
        """The subject with that name, or else that id, or else the most recent. None only for an unknown id."""
        if name:
            subject_id = subject_id_of(name)
            if subject_id not in self.names:
                renamed = (known for known, current in self.names.items() if normal(current) == normal(name))
                subject_id = next(renamed, subject_id)
        owners = {each["id"]: marked_subject(each.get("description")) for each in self.notebooks}
        if subject_id not in self.names:
            owners |= await self._unmarked_owners(owners, name, only_newer=subject_id is None)
        for notebook in self.notebooks:
            owner = owners[notebook["id"]]
            if owner and (
                subject_id in (None, owner)
                or (name and subject_id not in self.names and normal(notebook["name"]) == normal(name))
            ):
                return await self._open(owner, [each for each in self.notebooks if owners[each["id"]] == owner])
        return await self._without_notebook(name, subject_id)

    async def _unmarked_owners(
        self, owners: dict[str, str | None], name: str | None, only_newer: bool
    ) -> dict[str, str | None]:
        unmarked = []
        for notebook in self.notebooks:
            if owners[notebook["id"]] and only_newer:
                break
            if not owners[notebook["id"]] and notebook.get("record_count"):
                unmarked.append(notebook)
        unmarked.sort(key=lambda each: normal(each["name"]) != normal(name or ""))
        ids = [notebook["id"] for notebook in unmarked[:MAX_UNMARKED]]
        contents = await together(*(self._saved_in(each, is_ours=False) for each in ids))
        return {
            notebook["id"]: saved[0].data.subject
            for notebook, saved in zip(unmarked, contents, strict=False)
            if saved and _is_subjects_own(notebook, saved)
        }

    async def _saved_in(self, notebook_id: str, *, is_ours: bool = True) -> list[StoredRecord]:
        if notebook_id not in self._opened:
            try:
                records = (await self.api.get("/api/notebooks/{}", notebook_id))["records"]
            except ToolError as error:
                if is_ours or error.code not in (Code.NOT_FOUND, Code.CONFLICT):
                    raise
                records = []
            self._opened[notebook_id] = [
                StoredRecord.of(notebook_id, each, data) for each in records if (data := parse_record(each))
            ]
        return self._opened[notebook_id]

    async def _open(self, subject_id: str, notebooks: list[dict[str, Any]]) -> Subject:
        """Read a subject from its notebooks. Two processes may each have made one; the older is written to."""
        contents = await together(*(self._saved_in(each["id"]) for each in notebooks))
        saved = sorted(
            (each for content in contents for each in content if each.data.subject == subject_id),
            key=lambda each: each.data.at,
        )
        home = min(notebooks, key=lambda each: each["created_at"])
        return Subject(subject_id, home["name"], home, saved, is_latest=self.notebooks[0] in notebooks)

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
            return Subject(next(stranded, subject_id_of(name)), name, barred=self.barred)
        latest = await self.api.get("/api/question-notebook/entries", source="import", limit=1)
        for row in [*latest["items"], *await self.api.get("/api/question-notebook/materials")]:
            if (owner := material_subject(row["material_id"])) and subject_id in (None, owner):
                return Subject(owner, row["material_title"], barred=self.barred)
        default = Subject(subject_id_of(DEFAULT_SUBJECT), DEFAULT_SUBJECT, barred=self.barred)
        return default if subject_id in (None, default.id) else None


def _is_subjects_own(notebook: dict[str, Any], saved: list[StoredRecord]) -> bool:
    """Whether this is a subject's notebook, and not one of the learner's with a few of our records copied in."""
    return (
        subject_id_of(notebook["name"]) == saved[0].data.subject
        or any(isinstance(each.data, Bookkeeping) for each in saved)
        or 2 * len(saved) >= int(notebook["record_count"])
    )
