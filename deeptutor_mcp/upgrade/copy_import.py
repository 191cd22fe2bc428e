"""Reads the study data in DeepTutor into a ledger. This upgrades releases 0.1 and 0.2, and rebuilds a lost ledger.

The import only adds, so it can be interrupted and run again. Whatever the ledger has, or has erased, stays as it is.

Our mark is a tag with the subject's id in a notebook's description. The focus is the few cards that a subject practises
in conversation. Earlier releases kept it in a notebook record of the kind `bookkeeping`.
"""

import logging
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import partial

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.publish.app_changes import (
    copy_for,
    question_for,
    send_item_again,
    take_changes_to_entry,
    unknown_entries_among,
)
from deeptutor_mcp.publish.categories import IN_FOCUS, deck_category, list_categories
from deeptutor_mcp.publish.destination import Destination
from deeptutor_mcp.publish.entry_format import (
    Row,
    entry_pages,
    hidden_in,
    is_study_entry,
    study_item_in,
)
from deeptutor_mcp.publish.notebook_format import (
    METADATA_KEY,
    Notebook,
    aliases_in,
    description_for,
    is_archived_in,
    list_notebooks,
    our_rows,
    record_in,
)
from deeptutor_mcp.publish.stamp import ShownStamps, require_the_same_deeptutor
from deeptutor_mcp.publish.transcripts import chat_by_id, our_lines_in
from deeptutor_mcp.settings.values import check_timezone
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ids import CHAT_SOURCE, conversation_id_of, earlier_subject_id, is_item_id
from deeptutor_mcp.study.ledger import changes, copies, items
from deeptutor_mcp.study.ledger.copies import DELIVERIES, Delivery
from deeptutor_mcp.study.ledger.database import Transaction, Write
from deeptutor_mcp.study.ledger.learner import calendar_of, change_learner_settings, learner_settings
from deeptutor_mcp.study.ledger.records import (
    RECORDS,
    TRANSCRIPT_PARTS,
    data_of,
    latest_debriefs,
    record_by_key,
    save_record,
    transcript_of,
)
from deeptutor_mcp.study.ledger.reviews import REVIEWS, insert_review, reviews_of
from deeptutor_mcp.study.ledger.session_days import latest_finished
from deeptutor_mcp.study.ledger.subjects import SUBJECTS, all_subjects, subject_by_id
from deeptutor_mcp.study.model import DEFAULT_SUBJECT, Card, Item, Review, Schedule, Subject, TranscriptPart
from deeptutor_mcp.study.records import Activity, Focus, FocusPlace, Goal, GoalTerms, Record
from deeptutor_mcp.study.sessions.transcripts import MAX_PARTS, hashes_of
from deeptutor_mcp.study.subjects.editing import aliases_for, merge_subjects
from deeptutor_mcp.study.subjects.goals import change_goal
from deeptutor_mcp.text.likeness import identity_of, normal
from deeptutor_mcp.upgrade.earlier_entries import earlier_item, focus_in, schedule_in, without_marker
from deeptutor_mcp.upgrade.imported_sessions import file_record, session_day_of_item
from deeptutor_mcp.upgrade.places import adopt_media
from deeptutor_mcp.upstream.api import Api, if_found, if_offered

logger = logging.getLogger(__name__)

# How many notebooks without our mark are opened, in case the learner has edited the mark away.
MAX_UNMARKED = 20
# Release 0.1 imported its chats under this source.
FIRST_CHAT_SOURCE = "chatgpt"
# How many parts of a transcript in a row may be missing, because the learner deleted them.
MAX_GAP = 3


async def import_copy(destination: Destination, *, is_asked_for: bool = False) -> None:
    """Import whatever the ledger lacks. Unless the owner has asked for it, this happens once for each ledger."""
    await destination.confirm_account()
    async with destination.locked("copy"):
        file = destination.ledger
        if (await file.read(learner_settings)).is_imported and not is_asked_for:
            # Another process has done the import meanwhile.
            return
        api = destination.api
        categories = await list_categories(api)
        await require_the_same_deeptutor(destination, await file.read(copies.copy_state))
        write = partial(file.write, write=Write(tool="import"))

        notebooks = await _study_notebooks(api)
        for notebook, rows in notebooks:
            await write(partial(_add_notebook, notebook=notebook, rows=rows))
        entries_left = (await api.get("/api/question-notebook/stats"))["total"]
        async for rows in entry_pages(api, sort="oldest"):
            entries_left -= len(rows)
            await write(partial(_add_entries, rows=rows, entries_left=entries_left))
            for row in rows:
                judgment = without_marker(row["ai_judgment"])
                if judgment != row["ai_judgment"]:
                    await api.patch("/api/question-notebook/entries/{}", row["id"], body={"ai_judgment": judgment})
        await import_transcripts(destination)

        def finish(ledger: Transaction) -> None:
            for notebook, rows in notebooks:
                _take_focus(ledger, notebook, rows)
            _join_namesakes(ledger)
            _join_cards_added_again(ledger)
            adopt_media(ledger, destination.learner)
            change_learner_settings(ledger, is_imported=True, entries_to_import=0)
            # Other ledgers' stamps may be the lost ledger's. Only a stamp that moves later shows a second writer.
            others = ShownStamps(copies.copy_state(ledger), categories).others
            copies.change_copy_state(
                ledger, other_stamps=others, other_wrote_at=0, unknown_entries=set(), must_read_all=True
            )

        await write(finish, is_durable=True)
        if notebooks and not is_asked_for:
            logger.info("A new ledger was built from the study data in DeepTutor: %s", file.path)
        await _delete_bookkeeping_in(api, notebooks)


async def import_transcripts(destination: Destination) -> None:
    """Fetch the transcripts of the finished sessions. A part's id follows from its session, so ids are tried."""
    debriefs_by_session = defaultdict(list)
    for _, debrief in await destination.read(latest_debriefs, subject_id=None):
        debriefs_by_session[debrief.session].append(debrief)
    for session, debriefs in sorted(debriefs_by_session.items()):
        # A debrief with no `write` is from release 0.1.
        sources = [CHAT_SOURCE, FIRST_CHAT_SOURCE] if any(each.write is None for each in debriefs) else [CHAT_SOURCE]
        parts: list[TranscriptPart] = []
        for subject_id in dict.fromkeys(each.first_subject or each.subject for each in debriefs):
            parts += await if_offered(_parts_in_deeptutor(destination.api, subject_id, session, sources)) or []
        if parts:
            await destination.write(_add_parts, session, parts)


async def delete_bookkeeping(destination: Destination) -> None:
    """Delete the record in which earlier releases kept a subject's focus. It would mislead a later import."""
    await _delete_bookkeeping_in(destination.api, await _study_notebooks(destination.api))


async def _delete_bookkeeping_in(api: Api, notebooks: list[tuple[Notebook, list[Row]]]) -> None:
    for notebook, rows in notebooks:
        for row in filter(_is_bookkeeping, rows):
            await if_found(api.delete("/api/notebooks/{}/records/{}", notebook.id, row["id"]))


def _is_bookkeeping(row: Row) -> bool:
    data = row["metadata"][METADATA_KEY]
    return isinstance(data, dict) and data.get("kind") == "bookkeeping"


async def _study_notebooks(api: Api) -> list[tuple[Notebook, list[Row]]]:
    """Each subject's notebook with our records in it, the oldest first."""
    listed: list[Notebook] = await if_offered(list_notebooks(api)) or []
    found = [(notebook, await our_rows(api, notebook.id)) for notebook in listed if notebook.subject_id]
    unmarked = [notebook for notebook in listed if notebook.record_count and not notebook.subject_id]
    for notebook in unmarked[:MAX_UNMARKED]:
        try:
            rows = await our_rows(api, notebook.id)
        except ToolError as error:
            # The notebook is probably the learner's own, so a fault in it stops nothing.
            if error.code is Code.DEEPTUTOR_UNREACHABLE:
                raise
            continue
        subject_id = _subject_of_unmarked(notebook, rows)
        if subject_id:
            found.append((replace(notebook, subject_id=subject_id), rows))
    return sorted(found, key=lambda pair: pair[0].created_at)


def _subject_of_unmarked(notebook: Notebook, rows: list[Row]) -> str | None:
    """The subject whose notebook this is. None for the learner's own, which may hold copies of a few of our records."""
    subject_id = next((record.data.subject for record in map(record_in, rows) if record), None)
    is_mostly_ours = 2 * len(rows) >= notebook.record_count
    if is_mostly_ours or earlier_subject_id(notebook.name) == subject_id or any(map(_is_bookkeeping, rows)):
        return subject_id
    return None


def _adopt(
    ledger: Transaction, kind: str, key: object, name: str, subject_id: str, remote_id: str | None = None
) -> None:
    """Record that DeepTutor has this row already, and that another ledger wrote it there."""
    DELIVERIES.save(ledger, Delivery(kind, key, name, subject_id, remote_id=remote_id, is_adopted=True))


def _subject_for(ledger: Transaction, subject_id: str, name: str, written_at: float) -> Subject | None:
    """The subject with this id, added if need be. None if the learner has deleted it."""
    subject = subject_by_id(ledger, subject_id)
    if subject or copies.was_erased(ledger, "subject", subject_id):
        return subject
    _adopt(ledger, "subject", subject_id, subject_id, subject_id)
    return SUBJECTS.save(ledger, Subject(subject_id, name.strip() or DEFAULT_SUBJECT, written_at=max(1, written_at)))


def _add_notebook(ledger: Transaction, notebook: Notebook, rows: list[Row]) -> None:
    is_new = subject_by_id(ledger, notebook.subject_id) is None
    # Our records that can be read, by their ids in DeepTutor.
    parsed = {row["id"]: record_in(row) for row in rows}
    records = {remote_id: record for remote_id, record in parsed.items() if record}
    with changes.without_sending(ledger):
        subject = _subject_for(ledger, notebook.subject_id, notebook.name, notebook.updated_at)
        if subject is None:
            return
        # An Activity was changed in place, so it is later than its place in the notebook says.
        for remote_id, record in sorted(records.items(), key=lambda pair: isinstance(pair[1].data, Activity)):
            _add_record(ledger, subject, record, remote_id)
        if is_new:
            subject.aliases = aliases_for(subject.name, aliases_in(notebook.description))
            subject.is_archived = is_archived_in(notebook.description)
            if records:
                subject.last_client = max(records.values(), key=lambda record: record.data.at).data.client
            SUBJECTS.save(ledger, subject)
            copies.save_notebook_id(ledger, subject.id, notebook.id)
    if is_new and notebook.description != description_for(subject, notebook.description):
        changes.mark_changed(ledger, "subject", subject.id, subject.id, subject.id)


def _add_record(ledger: Transaction, subject: Subject, record: Record, remote_id: str) -> None:
    """Add the record, unless the ledger has had it or it is another subject's."""
    owner = subject_by_id(ledger, record.data.subject)
    is_known = record_by_key(ledger, record.key) or copies.was_erased(ledger, "record", record.key)
    if is_known or owner is None or owner.id != subject.id:
        return
    record.data = record.data.model_copy(update={"subject": subject.id})
    file_record(ledger, record)
    save_record(ledger, record)
    _adopt(ledger, "record", record.key, record.key, subject.id, remote_id)
    data = record.data
    # The latest goal gives the learner's time zone. A record's `position` is its time.
    if isinstance(data, Goal) and not RECORDS.first(ledger, "kind = 'goal' AND position > :at", at=data.at + 1):
        with suppress(ValueError):
            change_learner_settings(ledger, timezone=data.timezone and check_timezone(data.timezone))


def _add_entries(ledger: Transaction, rows: list[Row], entries_left: int) -> None:
    unknown_ids = {row["id"] for row in unknown_entries_among(ledger, rows)}
    for row in rows:
        if row["id"] in unknown_ids:
            _add_study_item(ledger, row)
        elif not (is_study_entry(row) or items.item_with_entry(ledger, row["id"])):
            _add_question(ledger, row)
    change_learner_settings(ledger, entries_to_import=max(0, entries_left))


def _add_study_item(ledger: Transaction, row: Row) -> None:
    hidden = hidden_in(row)
    item = study_item_in(row) if hidden else earlier_item(row, calendar_of(ledger))
    with changes.without_sending(ledger):
        subject = _subject_for(ledger, item.subject_id, row["material_title"], item.made_at)
        assert subject
        item.subject_id = subject.id
        item.session_day_id = session_day_of_item(ledger, item, is_dated_on_arrival=hidden is None)
        items.save_item(ledger, item)
        if deck_category(subject, IN_FOCUS).name in [category["name"] for category in row["categories"] or ()]:
            _put_in_focus(ledger, subject, item)
    # Until release 0.4, a client knew an item by its entry's number.
    items.save_former_ids(ledger, item.id, row["question_id"], [] if is_item_id(row["question_id"]) else [row["id"]])
    _take_history(ledger, item, row)
    _adopt(ledger, "item", item.position, item.id, item.subject_id)
    if hidden is None:
        # The entry is written again without the markers that releases 0.1 and 0.2 kept in its text.
        send_item_again(ledger, item)


def _add_question(ledger: Transaction, row: Row) -> None:
    """Add one of DeepTutor's own questions, with what an earlier release has noted of its reviews in chats."""
    question = question_for(ledger, row)
    question.schedule, question.used_at = schedule_in(row, Schedule())
    items.save_item(ledger, question)
    _take_history(ledger, question, row)


def _take_history(ledger: Transaction, item: Item, row: Row) -> None:
    """Save the item's schedule as one review, since DeepTutor lacks the real ones. Then add the app's later ones."""
    if item.schedule != Schedule():
        calendar = str(calendar_of(ledger))
        snapshot = Review(item.id, item.schedule.last_result, item.used_at, calendar, "snapshot", item.schedule)
        REVIEWS.save(ledger, snapshot)
    take_changes_to_entry(ledger, copy_for(item, None, row), row)


def _put_in_focus(ledger: Transaction, subject: Subject, card: Item) -> None:
    """Give a card its place in the focus again, unless this ledger has worked out a focus of its own."""
    if subject.focus.settled_at is None:
        since = max((day.position for day in latest_finished(ledger, subject.id, 1)), default=0)
        subject.focus = Focus(places=[*subject.focus.places, FocusPlace(card=card.id, since=since)])
        SUBJECTS.save(ledger, subject)


def _take_focus(ledger: Transaction, notebook: Notebook, rows: list[Row]) -> None:
    """Take over the focus from the notebook's `bookkeeping` record, which names cards by their entry ids."""
    subject = subject_by_id(ledger, notebook.subject_id)
    stored = next((row["metadata"][METADATA_KEY].get("focus") for row in rows if _is_bookkeeping(row)), None)
    if subject is None or not stored or subject.focus.settled_at:
        return

    def id_of(entry_id: int) -> str | None:
        item = items.item_with_entry(ledger, entry_id)
        return item.id if item else None

    # A damaged record costs only the focus, which is then worked out anew.
    with suppress(LookupError, TypeError, ValueError, AttributeError, OverflowError):
        subject.focus = focus_in(stored, id_of)
        SUBJECTS.save(ledger, subject)


def _join_namesakes(ledger: Transaction) -> None:
    """Merge each subject that was begun while the import waited into the imported subject of the same name."""
    is_adopted = partial(copies.is_adopted, ledger, "subject")
    for subject in all_subjects(ledger):
        imported = [other for other in all_subjects(ledger) if other.id != subject.id and is_adopted(other.id)]
        namesake = next((other for other in imported if normal(subject.name) in map(normal, other.all_names)), None)
        if namesake is None or (is_adopted(subject.id) and namesake.written_at > subject.written_at):
            continue
        target = StudyContext(ledger, namesake, subject.last_client or "DeepTutor", time.time(), calendar_of(ledger))
        new_goals = data_of(ledger, subject.id, Goal, latest=1)
        stored_terms = target.goal
        merge_subjects(target.for_subject(subject), target)
        if new_goals:
            # The new goal was set without sight of the stored one, whose other fields therefore stay.
            changed = {name: value for name, value in new_goals[0].terms if value is not None}
            change_goal(target, GoalTerms.model_validate(dict(stored_terms) | changed))


def _join_cards_added_again(ledger: Transaction) -> None:
    """Merge each card that was added while the import waited into an equal imported card, with its reviews and id."""
    for card in items.only(Card, items.items_by_id(ledger, copies.never_delivered_item_ids(ledger))):
        for imported in items.cards_like(ledger, card.front):
            if copies.ENTRY_COPIES.get(ledger, imported.position) and _says_all_of(imported, card):
                for review in reviews_of(ledger, card):
                    insert_review(ledger, imported, replace(review, id=0, item_id=imported.id), time.time())
                items.erase_item(ledger, card)
                items.save_former_ids(ledger, imported.id, None, [card.id])
                break


def _says_all_of(imported: Card, card: Card) -> bool:
    return (
        imported.deleted_at is None
        and imported.subject_id == card.subject_id
        and identity_of(imported.front, imported.back) == identity_of(card.front, card.back)
        and card.explanation in ("", imported.explanation)
        and set(card.tags) <= set(imported.tags)
    )


async def _parts_in_deeptutor(api: Api, subject_id: str, session: str, sources: list[str]) -> list[TranscriptPart]:
    parts: list[TranscriptPart] = []
    last_found = 0
    for number in range(1, MAX_PARTS + 1):
        if number > last_found + MAX_GAP:
            break
        ids = [conversation_id_of(subject_id, session, number, source) for source in sources]
        for chat in filter(None, await together(*(chat_by_id(api, each) for each in ids))):
            lines = our_lines_in(chat)
            client = chat["preferences"].get("import", {}).get("agent_name") or "a chat"
            about = {"title": chat["title"], "conversation_id": chat["id"], "line_hashes": hashes_of(lines)}
            parts.append(TranscriptPart(session, subject_id, number, chat["created_at"], client, lines=lines, **about))
            last_found = number
    return parts


def _add_parts(ledger: Transaction, session: str, parts: list[TranscriptPart]) -> None:
    known = {part.conversation_id: part for part in transcript_of(ledger, session)}
    ever_delivered = {each.name for each in DELIVERIES.where(ledger, "kind = 'transcript'")}
    with changes.without_sending(ledger):
        for part in parts:
            stored = known.get(part.conversation_id)
            if stored and not stored.lines:
                TRANSCRIPT_PARTS.save(ledger, replace(stored, lines=part.lines))
            elif stored is None and part.conversation_id not in ever_delivered:
                TRANSCRIPT_PARTS.save(ledger, part)
                _adopt(ledger, "transcript", part.id, part.conversation_id, part.first_subject)
