"""The one pull: it takes in what was done in DeepTutor or by another installation.

The first pull is also the upgrade from earlier releases, and the rebuild of a lost ledger.
"""

import json
import logging
import time

from deeptutor_mcp.runtime import Runtime
from deeptutor_mcp.study.cards.focus import focus_inputs
from deeptutor_mcp.study.cards.focus_rules import follow_category
from deeptutor_mcp.study.context import Study
from deeptutor_mcp.study.ledger.copies import (
    CATEGORY_COPIES,
    ENTRY_COPIES,
    NOTEBOOK_COPIES,
    cards_filed_in_focus,
    category_for,
    conversation_courses,
    note_course,
    notebooks_of,
)
from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.items import item_by_id, item_by_public_id, items_by_id
from deeptutor_mcp.study.ledger.learners import Learner, calendar_of, change_learner, learner_of
from deeptutor_mcp.study.ledger.outbox import OPERATIONS, subject_target
from deeptutor_mcp.study.ledger.records import RECORDS, record_by_key
from deeptutor_mcp.study.ledger.subjects import SUBJECTS, all_subjects
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.study.records import Bookkeeping, Goal, GoalTerms
from deeptutor_mcp.study.subjects.editing import merge_subjects
from deeptutor_mcp.study.subjects.goals import change_goal
from deeptutor_mcp.study.sync import signs
from deeptutor_mcp.study.sync.categories import deck_purpose, list_categories
from deeptutor_mcp.study.sync.entry_format import key_of_row
from deeptutor_mcp.study.sync.mirror import Mirror
from deeptutor_mcp.study.sync.notebook_format import list_notebooks
from deeptutor_mcp.study.sync.pull_notebooks import pull_notebooks
from deeptutor_mcp.study.sync.scan import scan
from deeptutor_mcp.text.likeness import normal
from deeptutor_mcp.upstream.api import if_found, if_offered, paged_through

logger = logging.getLogger(__name__)

# An edit shows no sign, so a large bank is also read this often while it is in use, unless that would keep DeepTutor
# busy for more than a twelfth of the time.
SCAN_SECONDS, SCAN_SHARE = 40, 12
IN_USE_SECONDS = 900
COURSES_SECONDS = 60
MAX_CONVERSATIONS = 5000


async def pull(mirror: Mirror) -> None:
    """The caller has confirmed the account."""
    began, learner = time.monotonic(), await mirror.learner()
    if not await is_the_same_deeptutor(mirror, learner):
        return
    async with mirror.locked():
        has_changed = await pull_notebooks(mirror)
    if has_changed or not learner.is_pulled:
        await mirror.write(_join_namesakes)
    if await _is_worth_a_scan(mirror, learner):
        has_changed |= await scan(mirror, learner)
    if has_changed or not learner.is_pulled:
        async with mirror.locked():
            await _follow_focus(mirror)
    await _look_up_courses(mirror)
    if has_changed or not learner.is_pulled:
        await mirror.write(_end_pull)
    mirror.pulled_at = began


async def is_the_same_deeptutor(mirror: Mirror, learner: Learner) -> bool:
    """At a new address or under a new user, it must have some of our copy. Otherwise the owner has to say so."""
    target = _target_of(mirror.runtime)
    if learner.target == target and not learner.is_held:
        return True
    is_held = learner.target not in (None, target) and not await _has_our_copy(mirror)
    if is_held and not learner.is_held:
        logger.error("The settings name another DeepTutor or user than the ledger was kept for. Run the doctor.")
    if not (is_held and learner.is_held):
        await mirror.write(
            lambda book: change_learner(book, is_held=is_held, target=learner.target if is_held else target)
        )
    return not is_held


def _target_of(runtime: Runtime) -> str:
    """The address and the owner's user name. An embedded DeepTutor's port can change, and its user cannot."""
    address = runtime.settings.base_url.replace("//localhost", "//127.0.0.1")
    return json.dumps([None, None] if runtime.instance else [address, runtime.settings.username])


async def _has_our_copy(mirror: Mirror) -> bool:
    """Whether DeepTutor has any of our copy. True as well if no copy was ever made."""

    def some_copies(book: Book) -> tuple[set[str], dict[int, str]]:
        copies = ENTRY_COPIES.where(book, "true", "ORDER BY item_id DESC LIMIT 5")
        keys = {copy.entry_id: item.key for copy in copies if (item := item_by_id(book, copy.item_id))}
        return {each.id for each in NOTEBOOK_COPIES.where(book)}, keys

    notebook_ids, keys = await mirror.read(some_copies)
    if not (notebook_ids or keys):
        return True
    if any(each.id in notebook_ids for each in await if_offered(list_notebooks(mirror.api)) or ()):
        return True
    for entry_id, key in keys.items():
        if (row := await if_found(mirror.api.get("/api/question-notebook/entries/{}", entry_id))) and key_of_row(
            row
        ) == key:
            return True
    return False


async def _is_worth_a_scan(mirror: Mirror, learner: Learner) -> bool:
    if learner.has_small_bank or not learner.is_pulled:
        return True
    is_old = abs(time.time() - learner.scanned_at) > max(SCAN_SECONDS, SCAN_SHARE * learner.scan_seconds)
    if is_old and time.monotonic() - mirror.called_at < IN_USE_SECONDS:
        return True
    counts = await signs.counts_in_deeptutor(mirror.api)
    return await mirror.read(lambda book: signs.show_a_change(book, counts))


def _end_pull(book: Book) -> None:
    _join_namesakes(book)
    if not learner_of(book).is_pulled:
        for subject in all_subjects(book):
            _keep_waiting_goal(_study_of(book, subject), _goal_terms(book, subject, is_delivered=False))
    change_learner(book, is_pulled=True)


def _join_namesakes(book: Book) -> None:
    """A subject that was begun here, before DeepTutor's of the same name was known, is that subject."""
    for subject in all_subjects(book):
        if notebooks_of(book, subject.id):
            continue
        for other in all_subjects(book):
            is_older = notebooks_of(book, other.id) or other.written_at < subject.written_at
            if other.id != subject.id and is_older and normal(subject.name) in map(normal, other.all_names):
                target, waiting = _study_of(book, other), _goal_terms(book, subject, is_delivered=False)
                merge_subjects(target.on(subject), target)
                _keep_waiting_goal(target, waiting)
                break


def _keep_waiting_goal(study: Study, waiting: GoalTerms | None) -> None:
    """It was set without sight of the stored goal, whose other fields therefore stay."""
    if waiting and (stored := _goal_terms(study.book, study.subject, is_delivered=True)):
        change_goal(study, stored.model_copy(update={name: value for name, value in waiting if value is not None}))


def _goal_terms(book: Book, subject: Subject, *, is_delivered: bool) -> GoalTerms | None:
    condition = f"subject_id = :id AND kind = 'goal' AND remote_id IS {'NOT' if is_delivered else ''} NULL"
    record = RECORDS.first(book, condition, "ORDER BY position DESC", id=subject.id)
    return record.data.terms if record and isinstance(record.data, Goal) else None


async def _follow_focus(mirror: Mirror) -> None:
    """Take over another installation's focus, and what the learner has filed in the focus category or taken out."""
    await mirror.write(_take_stored_focus)
    if not await mirror.read(_with_another_focus_filed):
        return
    existing = {each.id for each in await list_categories(mirror.api)}

    def follow(book: Book) -> None:
        for subject in _with_another_focus_filed(book):
            purpose = deck_purpose(subject.id, "focus")
            if (category := category_for(book, purpose)) and category.category_id in existing:
                filed = cards_filed_in_focus(book, subject.id)
                subject.focus = follow_category(subject.focus, filed, focus_inputs(_study_of(book, subject), filed))
                SUBJECTS.save(book, subject)
            else:
                # A deleted category is no wish for an empty focus.
                CATEGORY_COPIES.delete(book, "purpose = :purpose", purpose=purpose)

    await mirror.write(follow)


def _take_stored_focus(book: Book) -> None:
    def id_here(entry_id: int) -> int | None:
        item = item_by_public_id(book, str(entry_id))
        return item.id if item else None

    for subject in all_subjects(book):
        record = record_by_key(book, f"bookkeeping-{subject.id}")
        if record and isinstance(record.data, Bookkeeping):
            stored = record.data.focus
            if (stored.settled_at or 0) > (subject.focus.settled_at or -1):
                subject.focus = stored.with_ids(id_here)
                SUBJECTS.save(book, subject)


def _with_another_focus_filed(book: Book) -> list[Subject]:
    def differs(subject: Subject) -> bool:
        if OPERATIONS.first(book, "target = :target AND kind = 'focus'", target=subject_target(subject.id)):
            return False
        cards = items_by_id(book, (place.card for place in subject.focus.places))
        wanted = {card.id for card in cards if card.subject_id == subject.id}
        has_category = category_for(book, deck_purpose(subject.id, "focus")) is not None
        return has_category and wanted != set(cards_filed_in_focus(book, subject.id))

    return list(filter(differs, all_subjects(book)))


async def _look_up_courses(mirror: Mirror) -> None:
    """DeepTutor counts a question for a course through its conversation."""
    known = await mirror.read(conversation_courses)
    now = time.monotonic()
    is_due = now - mirror.courses_pulled_at > COURSES_SECONDS and now - mirror.called_at < IN_USE_SECONDS
    if not (None in known.values() or (known and is_due)):
        return
    mirror.courses_pulled_at = now
    listing = await if_offered(
        paged_through(lambda **page: mirror.api.get("/api/sessions", **page), "sessions", MAX_CONVERSATIONS)
    )
    courses = {
        each["id"]: each["preferences"].get("course_id") or "" for each in (listing or {"sessions": []})["sessions"]
    }

    def note(book: Book) -> None:
        for conversation_id in changed:
            note_course(book, conversation_id, courses.get(conversation_id, ""))

    if changed := [each for each, course_id in known.items() if course_id != courses.get(each, "")]:
        await mirror.write(note)


def _study_of(book: Book, subject: Subject) -> Study:
    return Study(book, subject, subject.last_client or "DeepTutor", time.time(), calendar_of(book))
