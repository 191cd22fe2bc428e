"""Brings a subject's notebook in DeepTutor, and the records in it, into line with the ledger.

Our mark is a tag with the subject's id in the notebook's description. A `parcel` is one changed subject or record.
"""

from dataclasses import dataclass, field, replace

from deeptutor_mcp.courses.documents import share_documents
from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.publish.batch import Batch, Parcel
from deeptutor_mcp.publish.entry_format import IN_WORDS
from deeptutor_mcp.publish.notebook_format import (
    Notebook,
    body_for,
    description_for,
    list_notebooks,
    notebook_in,
    our_rows,
    record_in,
    without_marks,
)
from deeptutor_mcp.study.ledger import copies
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.learner import calendar_of
from deeptutor_mcp.study.ledger.links import link_clues
from deeptutor_mcp.study.ledger.records import count_records, records_of_session_day, save_record
from deeptutor_mcp.study.ledger.session_days import SESSION_DAYS
from deeptutor_mcp.study.ledger.subjects import subject_by_id
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.study.records import Activity, Debrief, Record
from deeptutor_mcp.study.session_days import counts_of, latest_named, practised_in
from deeptutor_mcp.upstream.api import if_found, if_offered


@dataclass
class _Contents:
    """Our records in one notebook. Adding a record twice would double it, so the notebook is read first."""

    # By a record's key, its id in DeepTutor and what it says there.
    records: dict[str, tuple[str, Record]] = field(default_factory=dict)
    # The ids of all rows with our metadata, including those that cannot be read.
    row_ids: list[str] = field(default_factory=list)


class NotebookSender:
    """Sends the subjects and records of one batch. It lists the notebooks once, and reads each at most once."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._api = batch.destination.api
        self._is_listed = False
        self._notebooks: list[Notebook] = []
        # By subject id, the notebook that was last written to.
        self._known_ids: dict[str, str] = {}
        self._contents: dict[str, _Contents] = {}

    async def send(self, parcel: Parcel) -> None:
        if not self._is_listed:
            await self._list_notebooks()
        if parcel.change.kind == "subject":
            await self._send_subject(parcel)
        elif parcel.record is None:
            await self._erase(parcel)
        elif not self._batch.state.is_barred:
            notebook = await self._ensure_notebook(self._batch.subjects[parcel.record.data.subject], may_rename=False)
            parcel.delivery.remote_id = await self._write(notebook, parcel.record)

    async def _list_notebooks(self) -> None:
        """List the notebooks, unless DeepTutor bars this user from them. If the bar has gone, have all sent again."""
        listed = await if_offered(list_notebooks(self._api))
        if self._batch.state.is_barred and listed is not None:
            self._batch.to_save.append(copies.send_notebooks_and_chats_again)
        self._batch.state.is_barred = listed is None
        self._notebooks = listed or []
        self._known_ids = await self._batch.destination.read(copies.notebook_ids)
        self._is_listed = True

    async def _send_subject(self, parcel: Parcel) -> None:
        subject = self._batch.subjects.get(parcel.change.key)
        if subject is None or subject.merged_into:
            await self._retire(parcel.change.key, subject)
            return
        self._batch.filing.changed_subjects.append(subject)
        if not self._batch.state.is_barred:
            parcel.delivery.remote_id = (await self._ensure_notebook(subject, may_rename=True)).id

    def _notebooks_of(self, subject_id: str) -> list[Notebook]:
        """List the subject's notebooks: the one last written to, and then any others with its mark."""
        known_id = self._known_ids.get(subject_id)
        own = [each for each in self._notebooks if each.id == known_id or each.subject_id == subject_id]
        return sorted(own, key=lambda notebook: (notebook.id != known_id, notebook.created_at))

    async def _ensure_notebook(self, subject: Subject, *, may_rename: bool) -> Notebook:
        """Find or make the subject's notebook, and put our marks back, by which a lost ledger is rebuilt."""
        own = self._notebooks_of(subject.id)
        notebook = own[0] if own else await self._create_notebook(subject)
        name = subject.name if may_rename else notebook.name
        description = description_for(subject, notebook.description)
        if (name, description) != (notebook.name, notebook.description):
            body = {"name": name, "description": description}
            await self._api.put_unread("/api/notebooks/{}", notebook.id, body=body)
            notebook.name = name
            notebook.description = description
        return notebook

    async def _create_notebook(self, subject: Subject) -> Notebook:
        """Make the subject's notebook, and have the subject's records sent again."""
        body = {"name": subject.name, "description": description_for(subject, None)}
        notebook = notebook_in((await self._api.post("/api/notebooks", body=body))["notebook"])
        self._notebooks.append(notebook)
        self._contents[notebook.id] = _Contents()

        def save(ledger: Transaction) -> None:
            copies.save_notebook_id(ledger, subject.id, notebook.id)
            copies.send_records_again(ledger, subject.id, already_there=self._contents[notebook.id].records)

        self._batch.to_save.append(save)
        return notebook

    async def _contents_of(self, notebook: Notebook) -> _Contents:
        if notebook.id not in self._contents:
            contents = _Contents()
            for row in await our_rows(self._api, notebook.id):
                contents.row_ids.append(row["id"])
                record = record_in(row)
                if record:
                    contents.records[record.key] = (row["id"], record)
            self._contents[notebook.id] = contents
        return self._contents[notebook.id]

    async def _write(self, notebook: Notebook, record: Record) -> str:
        """Add the record, or change its copy if the data differs. Return the copy's id."""
        contents = await self._contents_of(notebook)
        if record.key in contents.records:
            remote_id, stored = contents.records[record.key]
            if stored.data != record.data:
                await self._api.put("/api/notebooks/{}/records/{}", notebook.id, remote_id, body=body_for(record))
            return remote_id
        body = body_for(record) | {"notebook_ids": [notebook.id], "record_type": "chat"}
        added = await self._api.post("/api/notebooks/actions/add-record", body=body)
        if notebook.id not in added["added_to_notebooks"]:
            raise ToolError(Code.CONFLICT, "The subject's notebook has just been deleted.")
        contents.records[record.key] = (added["record"]["id"], record)
        return str(added["record"]["id"])

    async def _erase(self, parcel: Parcel) -> None:
        if not parcel.may_be_there:
            return
        for notebook in self._notebooks_of(parcel.change.subject_id):
            contents = await self._contents_of(notebook)
            if parcel.change.name in contents.records:
                remote_id, _ = contents.records.pop(parcel.change.name)
                await if_found(self._api.delete("/api/notebooks/{}/records/{}", notebook.id, remote_id))

    async def _retire(self, subject_id: str, merged: Subject | None) -> None:
        """Delete a removed subject's notebook. If it has the learner's own notes, remove only what is ours."""
        self._batch.filing.may_leave_empty_categories = True
        if merged:
            await self._share_documents(merged)
        for notebook in self._notebooks_of(subject_id):
            row_ids = (await self._contents_of(notebook)).row_ids
            if len(row_ids) == notebook.record_count:
                await if_found(self._api.delete("/api/notebooks/{}", notebook.id))
                continue
            for row_id in row_ids:
                await if_found(self._api.delete("/api/notebooks/{}/records/{}", notebook.id, row_id))
            body = {"description": without_marks(notebook.description)}
            await self._api.put_unread("/api/notebooks/{}", notebook.id, body=body)

    async def _share_documents(self, merged: Subject) -> None:
        """Give the documents of a merged subject to the subject that it was merged into."""
        target = await self._batch.destination.read(subject_by_id, merged.id)
        if target:
            clues = await self._batch.destination.read(link_clues, target)
            await if_offered(share_documents(self._api, merged, target, clues))


def save_practice_record(ledger: Transaction, session_day_id: int) -> None:
    """Save a record of what a session has practised so far, since many chats never finish their session."""
    session_day = SESSION_DAYS.get(ledger, session_day_id)
    subject = subject_by_id(ledger, session_day.subject_id) if session_day else None
    if session_day is None or session_day.is_finished or subject is None:
        return
    practised = practised_in(ledger, session_day, with_mistakes=True)
    if not practised:
        return
    data = Activity(
        subject=subject.id,
        client=session_day.client,
        session=session_day.session,
        day=session_day.day,
        at=session_day.at,
        write=f"sitting-{session_day.id}",
        counts=counts_of(session_day, practised),
        latest=latest_named(practised),
        debriefs=count_records(ledger, subject.id, Debrief),
    )
    summary = f"Questions: {', '.join(f'{count} {IN_WORDS[result]}' for result, count in data.counts.items())}."
    earlier = records_of_session_day(ledger, session_day.id, Activity)
    if earlier:
        record, earlier_data = earlier[0]
        data.write = earlier_data.write
        save_record(ledger, replace(record, data=data, summary=summary))
        return
    title = f"{subject.name} practice, {session_day.day} at {calendar_of(ledger).local_time(session_day.at):%H:%M}"
    text = f"The learner practised through {session_day.client}, and that chat has sent no debrief."
    save_record(ledger, Record(data, title, summary, text, session_day.id))
