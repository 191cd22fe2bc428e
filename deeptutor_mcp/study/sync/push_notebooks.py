"""Brings a subject's notebook, its records and its focus into line with the ledger."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.study.courses.documents import share_documents
from deeptutor_mcp.study.courses.linking import LinkClues
from deeptutor_mcp.study.ledger.copies import NOTEBOOK_COPIES, NotebookCopy, cards_filed_in_focus, copy_of, notebooks_of
from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.items import IN_SUBJECT, items_by_id
from deeptutor_mcp.study.ledger.learners import calendar_of
from deeptutor_mcp.study.ledger.outbox import Operation
from deeptutor_mcp.study.ledger.records import (
    RECORDS,
    count_records,
    link_record,
    position_for,
    record_by_key,
    records_of_sitting,
)
from deeptutor_mcp.study.ledger.sittings import sitting_by_id
from deeptutor_mcp.study.ledger.subjects import SUBJECTS, subject_by_id
from deeptutor_mcp.study.ledger.table import AMONG, as_list
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.study.records import Activity, Bookkeeping, Debrief, Record
from deeptutor_mcp.study.sessions.practice import counts_of, latest_named, practised_in
from deeptutor_mcp.study.sync import categories
from deeptutor_mcp.study.sync.mirror import Mirror, is_fresh
from deeptutor_mcp.study.sync.notebook_format import (
    body_for,
    description_for,
    list_notebooks,
    notebook_in,
    our_rows,
    record_in,
    without_marks,
)
from deeptutor_mcp.study.sync.pull_notebooks import pull_notebooks
from deeptutor_mcp.upstream.api import if_found

_IN_WORDS = {
    "free": "used freely",
    "easy": "easy",
    "with_help": "needed help",
    "missed": "missed",
    "mistake": "logged as a mistake",
}


async def push_subject(mirror: Mirror, operation: Operation) -> None:
    if subject := await _subject(mirror, operation.details["subject"]):
        await categories.rename_deck_categories(mirror, subject)
    if not (subject and await _may_write(mirror)):
        return
    subject = await _subject(mirror, subject.id) or subject
    notebook = await _notebook_of(mirror, subject)
    named = replace(notebook, name=subject.name, description=description_for(subject, notebook.description))
    if named != notebook:
        async with _changing(mirror, named):
            body = {"name": named.name, "description": named.description}
            await mirror.api.put_unread("/api/notebooks/{}", notebook.id, body=body)


async def push_record(mirror: Mirror, operation: Operation) -> None:
    await _send_record(mirror, operation.details["record"])


async def erase_record(mirror: Mirror, operation: Operation) -> None:
    if not await _may_write(mirror):
        return
    details = operation.details
    for notebook in await mirror.read(NOTEBOOK_COPIES.where):
        if notebook.id == details["notebook"]:
            remote_ids = [details["remote_id"]]
        elif details["notebook"] is None and notebook.subject_id == details["subject"]:
            # An earlier attempt may have delivered it.
            copies = map(record_in, await our_rows(mirror.api, notebook.id))
            remote_ids = [copy.remote_id for copy in copies if copy and copy.key == details["key"]]
        else:
            continue
        for remote_id in remote_ids:
            async with _changing(mirror, notebook, records_added=-1):
                await if_found(mirror.api.delete("/api/notebooks/{}/records/{}", notebook.id, remote_id))


async def push_practice(mirror: Mirror, operation: Operation) -> None:
    """What a sitting has done so far, since many chats never send a finish."""
    if record := await mirror.write(partial(_save_activity, operation=operation)):
        await _send_record(mirror, record.id)


async def push_focus(mirror: Mirror, operation: Operation) -> None:
    """It also makes the subject's categories again, and fills them, if the learner has deleted them."""
    if (subject := await _subject(mirror, operation.details["subject"])) is None:
        return
    listed = await categories.list_categories(mirror.api)
    ids: dict[str, int] = {}
    for role in categories.ROLES:
        category = await categories.ensure_category(mirror, categories.deck_category(subject, role), listed)
        ids[role] = category.id
        if role != "focus" and not category.entry_count:
            entry_ids = await mirror.read(partial(_entries_for, subject=subject, role=role))
            await categories.file_under(mirror.api, category.id, entry_ids)
    wanted, filed = await mirror.read(partial(_focus_entries, subject=subject))
    await categories.file_under(mirror.api, ids["focus"], wanted)
    await categories.file_under(mirror.api, ids["focus"], [each for each in filed if each not in wanted], link=False)
    note = partial(_save_bookkeeping, subject=subject, category_ids=ids, filed=wanted, operation=operation)
    if record := await mirror.write(note):
        await _send_record(mirror, record.id)


async def finish_merge(mirror: Mirror, operation: Operation) -> None:
    """Its items and records have gone before it."""
    source, target, clues = await mirror.read(partial(_merged, source_id=operation.details["source"]))
    await share_documents(mirror.api, source, target, clues)
    await _retire(mirror, source.id)


async def erase_subject(mirror: Mirror, operation: Operation) -> None:
    """Its items and records have gone before it."""
    await _retire(mirror, operation.details["subject"])


async def _retire(mirror: Mirror, subject_id: str) -> None:
    await categories.delete_empty_categories(mirror, categories.deck_purpose(subject_id, ""))
    if not await _may_write(mirror):
        return
    for notebook in await mirror.read(lambda book: notebooks_of(book, subject_id)):
        if notebook.record_count:
            # It stays, as a plain one, with the learner's own notes.
            body = {"description": without_marks(notebook.description)}
            await mirror.api.put_unread("/api/notebooks/{}", notebook.id, body=body)
        else:
            await if_found(mirror.api.delete("/api/notebooks/{}", notebook.id))
        await mirror.write(partial(NOTEBOOK_COPIES.delete, condition="id = :id", id=notebook.id))


async def _subject(mirror: Mirror, subject_id: str) -> Subject | None:
    return await mirror.read(lambda book: subject_by_id(book, subject_id))


async def _may_write(mirror: Mirror) -> bool:
    """It first takes in any edit, which our own change would hide, and any record whose reply was lost."""
    if not is_fresh(mirror.notebooks_pulled_at):
        await pull_notebooks(mirror)
    return not (await mirror.learner()).is_barred


async def _notebook_of(mirror: Mirror, subject: Subject) -> NotebookCopy:
    if known := await mirror.read(lambda book: notebooks_of(book, subject.id)):
        return known[0]
    body = {"name": subject.name, "description": description_for(subject, None)}
    notebook = notebook_in((await mirror.api.post("/api/notebooks", body=body))["notebook"])
    return await mirror.write(lambda book: NOTEBOOK_COPIES.save(book, notebook))


@asynccontextmanager
async def _changing(mirror: Mirror, notebook: NotebookCopy, records_added: int = 0) -> AsyncIterator[None]:
    """Notes the version that our change gives the notebook, so that it need not be read again."""
    yield
    listed = next((each for each in await list_notebooks(mirror.api) if each.id == notebook.id), None)
    if listed and listed.record_count == notebook.record_count + records_added:
        changed = replace(notebook, updated_at=listed.updated_at, record_count=listed.record_count)
        await mirror.write(lambda book: NOTEBOOK_COPIES.save(book, changed))


async def _send_record(mirror: Mirror, record_id: int) -> None:
    if not await _may_write(mirror):
        return
    record = await mirror.read(lambda book: RECORDS.first(book, "id = :id", id=record_id))
    if not (record and (subject := await _subject(mirror, record.data.subject))):
        return
    api, home = mirror.api, await _notebook_of(mirror, subject)
    place = await mirror.read(lambda book: NOTEBOOK_COPIES.first(book, "id = :id", id=record.notebook_id))
    if place is None or record.remote_id is None:
        await _add_record(mirror, record, home)
        return
    is_moving = place.subject_id != subject.id
    async with _changing(mirror, place, records_added=-is_moving):
        await api.put("/api/notebooks/{}/records/{}", place.id, record.remote_id, body=body_for(record))
        if is_moving:
            async with _changing(mirror, home, records_added=1):
                body = {"target_notebook_id": home.id}
                moved = await api.post(
                    "/api/notebooks/{}/records/{}/actions/move", place.id, record.remote_id, body=body
                )
                await mirror.write(lambda book: link_record(book, record_id, home.id, moved["record"]["id"]))


async def _add_record(mirror: Mirror, record: Record, notebook: NotebookCopy) -> None:
    body = body_for(record) | {"notebook_ids": [notebook.id], "record_type": "chat"}
    added = await mirror.api.post("/api/notebooks/actions/add-record", body=body)
    if notebook.id not in added["added_to_notebooks"]:
        raise ToolError(Code.CONFLICT, "The subject's notebook has just been deleted.")

    def note(book: Book) -> None:
        link_record(book, record.id, notebook.id, added["record"]["id"])
        # DeepTutor gives the notebook the new record's time.
        version = {"updated_at": added["record"]["created_at"], "record_count": notebook.record_count + 1}
        NOTEBOOK_COPIES.save(book, replace(notebook, **version))

    await mirror.write(note)


def _save_activity(book: Book, operation: Operation) -> Record | None:
    sitting = sitting_by_id(book, operation.details["sitting"])
    if sitting is None or sitting.is_finished or (subject := subject_by_id(book, sitting.subject_id)) is None:
        return None
    practised = practised_in(book, sitting, with_mistakes=True)
    if not practised:
        return None
    stored = next(iter(records_of_sitting(book, sitting.id, Activity)), None)
    when = {"day": sitting.day, "at": sitting.at, "write": f"sitting-{sitting.id}"}
    data = Activity(subject=subject.id, client=sitting.client, session=sitting.session, **when)
    data.counts, data.latest = counts_of(sitting, practised), latest_named(practised)
    data.debriefs = count_records(book, subject.id, Debrief)
    summary = f"Questions: {', '.join(f'{count} {_IN_WORDS[result]}' for result, count in data.counts.items())}."
    if stored:
        return RECORDS.save(book, replace(stored[0], data=data, summary=summary))
    began = f"{calendar_of(book).local_time(sitting.at):%H:%M}"
    text = f"The learner practised through {sitting.client}, and that chat has sent no debrief."
    record = Record(data, f"{subject.name} practice, {sitting.day} at {began}", summary, text, sitting.id)
    return RECORDS.save(book, replace(record, position=position_for(book, record)))


def _entries_for(book: Book, subject: Subject, role: categories.Role) -> list[int]:
    is_wanted = "status != 'new'" if role == "in review" else "true"
    query = f"SELECT number FROM items WHERE learner = :learner AND {IN_SUBJECT} AND number AND {is_wanted}"
    return book.column(query, subject=subject.id, kind="card")


def _focus_entries(book: Book, subject: Subject) -> tuple[list[int], list[int]]:
    """Those that belong in the focus category, and those that are in it."""
    in_focus = [
        card.id
        for card in items_by_id(book, (place.card for place in subject.focus.places))
        if card.subject_id == subject.id
    ]
    wanted, filed = (
        [copy.entry_id for card in cards if (copy := copy_of(book, card))]
        for cards in (in_focus, cards_filed_in_focus(book, subject.id))
    )
    return wanted, filed


def _save_bookkeeping(
    book: Book, subject: Subject, category_ids: dict[str, int], filed: list[int], operation: Operation
) -> Record | None:
    """None if it has not changed."""
    before = cards_filed_in_focus(book, subject.id)
    book.run(f"UPDATE entry_copies SET is_in_focus = 0 WHERE item_id IN {AMONG}", among=as_list(before))
    book.run(
        f"UPDATE entry_copies SET is_in_focus = 1 WHERE learner = :learner AND entry_id IN {AMONG}",
        among=as_list(filed),
    )
    focus = subject.focus.with_ids(lambda card: copy.entry_id if (copy := copy_of(book, card)) else None)
    record = record_by_key(book, f"bookkeeping-{subject.id}")
    if (
        record
        and record.remote_id
        and isinstance(record.data, Bookkeeping)
        and (record.data.focus, record.data.categories) == (focus, category_ids)
    ):
        return None
    day = calendar_of(book).day_of(operation.at)
    data = Bookkeeping(
        subject=subject.id, client=operation.client, day=day, at=operation.at, categories=category_ids, focus=focus
    )
    text = "It remembers which flashcards are in focus. It says nothing about the learner."
    new = Record(data, "Bookkeeping", "Kept by deeptutor-mcp.", text)
    return RECORDS.save(book, replace(record, data=data) if record else new)


def _merged(book: Book, source_id: str) -> tuple[Subject, Subject, LinkClues]:
    source, target = SUBJECTS.first(book, "id = :id", id=source_id), subject_by_id(book, source_id)
    assert source and target  # noqa: PT018 (not a test)
    return source, target, LinkClues.of(book, target)
