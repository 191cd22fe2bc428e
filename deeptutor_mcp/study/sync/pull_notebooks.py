"""Takes subjects and their records from DeepTutor's notebooks into the ledger."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.settings.values import check_timezone
from deeptutor_mcp.study.ids import earlier_subject_id
from deeptutor_mcp.study.ledger.copies import NOTEBOOK_COPIES, NotebookCopy, notebooks_of
from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.learners import change_learner, learner_of
from deeptutor_mcp.study.ledger.outbox import OPERATIONS, enqueue, subject_target
from deeptutor_mcp.study.ledger.records import RECORDS, TRANSCRIPT_PARTS, link_record, position_for, record_by_key
from deeptutor_mcp.study.ledger.subjects import SUBJECTS, all_subjects, subject_by_id
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.study.records import Activity, Bookkeeping, Goal, Record
from deeptutor_mcp.study.subjects.editing import aliases_for, close_subject
from deeptutor_mcp.study.sync.categories import note_deck_categories
from deeptutor_mcp.study.sync.entry_format import Row
from deeptutor_mcp.study.sync.mirror import Mirror
from deeptutor_mcp.study.sync.notebook_format import aliases_in, is_archived_in, list_notebooks, our_rows, record_in
from deeptutor_mcp.study.sync.pull_sittings import file_in_sitting, pulled_subject, withdraw_from_sitting
from deeptutor_mcp.study.sync.resending import records_on_their_way, resend_everything
from deeptutor_mcp.text.likeness import normal
from deeptutor_mcp.upstream.api import Api, if_offered

# Notebooks without our mark that the first pull opens, in case the learner has edited the mark away.
MAX_UNMARKED = 20


async def pull_notebooks(mirror: Mirror) -> bool:
    """Whether anything had changed. Hold the lock for this."""
    api, began = mirror.api, time.monotonic()
    learner, known = await mirror.read(lambda book: (learner_of(book), NOTEBOOK_COPIES.where(book)))
    being_erased = await mirror.read(_subjects_being_erased)
    listed: list[NotebookCopy] | None = await if_offered(list_notebooks(api))
    if learner.is_barred != (listed is None):
        await mirror.write(lambda book: _note_bar(book, is_barred=listed is None))
    copies, changed = {each.id: each for each in known}, []
    for notebook in listed or ():
        copy = copies.get(notebook.id)
        notebook.subject_id = copy.subject_id if copy else notebook.subject_id
        if notebook.subject_id and notebook.subject_id not in being_erased and notebook != copy:
            changed.append((notebook, await our_rows(api, notebook.id)))
    if not learner.is_pulled:
        unmarked = [each for each in listed or () if each.record_count and not each.subject_id]
        changed += filter(None, [await _if_a_subjects(api, each) for each in unmarked[:MAX_UNMARKED]])
    gone = copies.keys() - {each.id for each in listed} if listed is not None else set()
    if changed or gone:
        await mirror.write(lambda book: _take_notebooks(book, changed, gone))
    mirror.notebooks_pulled_at = began
    return bool(changed or gone)


async def _if_a_subjects(api: Api, notebook: NotebookCopy) -> tuple[NotebookCopy, list[Row]] | None:
    """It is probably the learner's own, perhaps with a few of our records copied in. Its faults stop nothing."""
    try:
        rows = await our_rows(api, notebook.id)
    except ToolError as error:
        if error.code is Code.DEEPTUTOR_UNREACHABLE:
            raise
        return None
    ours = [record.data for record in map(record_in, rows) if record]
    is_a_subjects = ours and (
        earlier_subject_id(notebook.name) == ours[0].subject
        or any(isinstance(data, Bookkeeping) for data in ours)
        or 2 * len(ours) >= notebook.record_count
    )
    return (replace(notebook, subject_id=ours[0].subject), rows) if is_a_subjects else None


def _subjects_being_erased(book: Book) -> set[str]:
    return {operation.details["subject"] for operation in OPERATIONS.each(book, "kind = 'erase_subject'")}


def _note_bar(book: Book, *, is_barred: bool) -> None:
    change_learner(book, is_barred=is_barred)
    for part in [] if is_barred else TRANSCRIPT_PARTS.where(book, "undelivered_lines IS NOT NULL", "ORDER BY id"):
        enqueue(book, "transcript", f"transcript {part.session}", part=part.id)


def _take_notebooks(book: Book, changed: Sequence[tuple[NotebookCopy, list[Row]]], gone: set[str]) -> None:
    """All at once, since a merge in another installation moves records from one notebook to another."""
    earlier = {each.id: each for each in NOTEBOOK_COPIES.where(book)}
    for notebook_id in gone:
        # Its records stay in the ledger, and go into a new notebook with the subject's next write.
        NOTEBOOK_COPIES.delete(book, "id = :id", id=notebook_id)
        for record in RECORDS.where(book, "notebook_id = :id", id=notebook_id):
            link_record(book, record.id, None, None)
    for notebook, _ in changed:
        NOTEBOOK_COPIES.save(book, notebook)
    # DeepTutor was restored from a backup, so the ledger has the newer state of these.
    gone_back = {each.id for each, _ in changed if each.id in earlier and each.updated_at < earlier[each.id].updated_at}
    for notebook, rows in sorted(changed, key=lambda each: -each[0].created_at):
        if notebook.id in gone_back:
            _write_again(book, notebook)
        subject = _take_names(book, notebook, earlier.get(notebook.id))
        records = filter(None, (record_in(row, notebook.id) for row in rows))
        # An Activity was changed in place, so it is later than its place says.
        _take_records(book, subject, sorted(records, key=lambda record: isinstance(record.data, Activity)))
    for notebook, rows in changed:
        _drop_deleted(book, notebook, {row["id"] for row in rows})


def _write_again(book: Book, notebook: NotebookCopy) -> None:
    target = subject_target(notebook.subject_id)
    enqueue(book, "subject", target, subject=notebook.subject_id)
    for record in RECORDS.where(book, "notebook_id = :id", "ORDER BY position", id=notebook.id):
        enqueue(book, "record", target, record=record.id)
    resend_everything(book)


def _take_names(book: Book, notebook: NotebookCopy, before: NotebookCopy | None) -> Subject:
    subject = pulled_subject(book, notebook.subject_id, notebook.name, notebook.updated_at)
    is_renamed_here = OPERATIONS.first(book, "target = :target AND kind = 'subject'", target=subject_target(subject.id))
    if (
        subject.id != notebook.subject_id
        or notebook != notebooks_of(book, subject.id)[0]
        or (before and is_renamed_here)
    ):
        return subject
    aliases = subject.aliases
    if before is None or aliases_in(notebook.description) not in ((), aliases_in(before.description)):
        aliases = aliases_in(notebook.description) or aliases
    taken = {normal(each.name) for each in all_subjects(book) if each.id != subject.id}
    if (
        (before is None or notebook.name != before.name)
        and notebook.name.strip()
        and normal(notebook.name) not in taken
    ):
        aliases, subject.name = (*aliases, subject.name), notebook.name
    subject.aliases = aliases_for(subject.name, aliases)
    if before is None or is_archived_in(notebook.description) != is_archived_in(before.description):
        subject.is_archived = is_archived_in(notebook.description)
    subject.written_at = max(subject.written_at, notebook.updated_at) if before is None else subject.written_at
    if before and (notebook.name, notebook.description) != (before.name, before.description):
        # The learner may have edited the mark away.
        enqueue(book, "subject", subject_target(subject.id), subject=subject.id)
    return SUBJECTS.save(book, subject)


def _take_records(book: Book, subject: Subject, records: Sequence[Record]) -> None:
    on_their_way = records_on_their_way(book)
    being_erased = {each.details["key"] for each in OPERATIONS.each(book, "kind = 'erase_record'")}
    for record in records:
        owner = subject_by_id(book, record.data.subject)
        if record.key in being_erased or owner is None or owner.id != subject.id:
            continue
        stored = record_by_key(book, record.key)
        if stored and stored.id in on_their_way:
            link_record(book, stored.id, record.notebook_id, record.remote_id)
            continue
        record.data = record.data.model_copy(update={"subject": subject.id})
        _follow_merge(book, record.data.first_subject, subject)
        if stored:
            record.id, record.sitting_id = stored.id, stored.sitting_id
            record.position = stored.position if stored.data.subject == subject.id else 0
        if record != stored:
            _take_record(book, subject, record, is_new=stored is None)


def _take_record(book: Book, subject: Subject, record: Record, *, is_new: bool) -> None:
    data = record.data
    # The same record of DeepTutor's may have been read before with other data.
    RECORDS.delete(
        book,
        "notebook_id = :notebook AND remote_id = :remote AND id != :id AND subject_id = :subject",
        notebook=record.notebook_id,
        remote=record.remote_id,
        id=record.id,
        subject=subject.id,
    )
    record.position = record.position or position_for(book, record)
    file_in_sitting(book, record, is_new=is_new)
    RECORDS.save(book, record)
    if isinstance(data, Goal) and not RECORDS.first(book, "kind = 'goal' AND position > :at", at=data.at + 1):
        change_learner(book, timezone=data.timezone and _if_a_timezone(data.timezone))
    if isinstance(data, Bookkeeping):
        note_deck_categories(book, subject, data.categories)
    elif is_new and data.at >= subject.written_at - 60:
        subject.written_at, subject.last_client = max(data.at, subject.written_at), data.client
        SUBJECTS.save(book, subject)


def _follow_merge(book: Book, source_id: str | None, target: Subject) -> None:
    """One that another installation made. An earlier release gave a merged subject's id to the next of its name."""
    source = SUBJECTS.first(book, "id = :id AND merged_into IS NULL", id=source_id)
    if source and source.id != target.id and not notebooks_of(book, source.id):
        close_subject(book, source, target)


def _drop_deleted(book: Book, notebook: NotebookCopy, present: set[str]) -> None:
    on_their_way = records_on_their_way(book)
    missing = [
        each for each in RECORDS.where(book, "notebook_id = :id", id=notebook.id) if each.remote_id not in present
    ]
    for record in missing:
        if record.id in on_their_way:
            link_record(book, record.id, None, None)
        else:
            RECORDS.delete(book, "id = :id", id=record.id)
            withdraw_from_sitting(book, record)


def _if_a_timezone(name: str) -> str | None:
    with suppress(ValueError):
        return check_timezone(name)
    return None
