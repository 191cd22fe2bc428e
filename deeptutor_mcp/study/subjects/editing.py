"""Renames a subject, or merges it into another."""

from collections.abc import Sequence
from typing import Any

from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.material.decks.cards import identity_of
from deeptutor_mcp.study.context import Study
from deeptutor_mcp.study.ledger.copies import copy_of, notebooks_of
from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.items import delete_item, items_in, save_item
from deeptutor_mcp.study.ledger.outbox import Lane, enqueue, item_target, lane_for, subject_target
from deeptutor_mcp.study.ledger.records import RECORDS, erase_record, save_record
from deeptutor_mcp.study.ledger.sittings import count_finished
from deeptutor_mcp.study.ledger.subjects import SUBJECTS, all_subjects, subject_named
from deeptutor_mcp.study.model import DEFAULT_SUBJECT, Item, Status, Subject
from deeptutor_mcp.study.records import Bookkeeping, Focus
from deeptutor_mcp.study.subjects.goals import has_goal, save_goal
from deeptutor_mcp.text.likeness import distinct, normal

MAX_ALIASES = 20


def stored_subject(book: Book, name: str) -> Subject:
    if subject := subject_named(book, name):
        return subject
    known = ", ".join(shown(each.name) for each in all_subjects(book)[:20]) or "none"
    raise ToolError(Code.NOT_FOUND, f"There is no subject {shown(name)}. The subjects are: {known}.", "subject")


def rename_subject(study: Study, name: str | None, aliases: Sequence[str] | None) -> None:
    """The old name stays as an alias: a chat may still use it, and a course may be linked by it."""
    book, subject = study.book, study.subject
    taken = {normal(other) for each in all_subjects(book) if each.id != subject.id for other in each.all_names}
    for field, wanted in (("name", [name] if name else []), ("aliases", aliases or [])):
        if clashes := [each for each in wanted if normal(each) in taken]:
            message = f"Nothing was changed: {shown(clashes[0])} is another subject. To join the two, use merge_into."
            raise invalid(field, message)
    old_name, subject.name = subject.name, name or subject.name
    subject.aliases = aliases_for(subject.name, [*(subject.aliases if aliases is None else aliases), old_name])
    enqueue(book, "subject", subject_target(subject.id), subject=subject.id)
    if subject.name != old_name:
        # Each entry shows its subject's name in DeepTutor.
        items = [*items_in(book, subject.id, "card"), *items_in(book, subject.id, "mistake")]
        for item in items:
            enqueue(book, "item", item_target(item.key), lane_for(len(items)), item=item.id)


def merge_subjects(source: Study, target: Study) -> dict[str, Any]:
    book, name = source.book, source.subject.name
    cards, mistakes = (items_in(book, source.subject.id, kind)[::-1] for kind in ("card", "mistake"))
    moved = {"sessions": count_finished(book, source.subject.id), "cards": len(cards), "mistakes": len(mistakes)}
    lane, notices = lane_for(len(cards) + len(mistakes)), []
    if has_goal(source) and has_goal(target):
        # Its own may have come by an earlier merge, and would then give way to this one's.
        save_goal(target, target.goal)
        notices.append(f"{shown(target.subject.name)} keeps its own goal.")
    left, twins = _join_twins(target, cards, lane)
    if twins:
        notices.append(f"Cards that it now has twice, since each copy has reviews or notes of its own: {twins}.")
    for item in (*left, *mistakes):
        item.subject_id = target.subject.id
        save_item(book, item, lane)
    for notebook in notebooks_of(book, source.subject.id):
        if notebook.record_count > RECORDS.count(book, "notebook_id = :id", id=notebook.id):
            notices.append(f"The notebook {shown(notebook.name)} stays, with the learner's own notes.")
    _move_records(source, target, lane)
    close_subject(book, source.subject, target.subject)
    enqueue(book, "subject", subject_target(target.subject.id), subject=target.subject.id)
    enqueue(book, "merge", subject_target(target.subject.id), lane, source=source.subject.id)
    receipt = {"subject": target.subject.name, "merged": name, "moved": moved}
    return receipt | ({"notice": " ".join(notices)} if notices else {})


def close_subject(book: Book, source: Subject, target: Subject) -> None:
    """From now on the source's id and names mean the target, which has all that is left of it."""
    for table in ("items", "sittings", "checks"):
        statement = f"UPDATE {table} SET subject_id = :new WHERE learner = :learner AND subject_id = :old"
        book.run(statement, old=source.id, new=target.id)
    target.aliases = aliases_for(target.name, [*target.aliases, *source.all_names])
    source.merged_into, source.focus = target.id, Focus()
    SUBJECTS.save(book, target)
    SUBJECTS.save(book, source)


def aliases_for(name: str, others: Sequence[str]) -> tuple[str, ...]:
    """General stays free, for what is next saved under it."""
    left_out = {normal(name), normal(DEFAULT_SUBJECT)}
    return distinct(each for each in others if normal(each) not in left_out)[-MAX_ALIASES:]


def _move_records(source: Study, target: Study, lane: Lane) -> None:
    for record in RECORDS.where(source.book, "subject_id = :subject", "ORDER BY position", subject=source.subject.id):
        if isinstance(record.data, Bookkeeping):
            erase_record(source.book, record)
            continue
        origin = record.data.first_subject or record.data.subject
        record.data = record.data.model_copy(update={"subject": target.subject.id, "first_subject": origin})
        record.position = 0
        save_record(source.book, record, lane)


def _join_twins(target: Study, cards: Sequence[Item], lane: Lane) -> tuple[list[Item], int]:
    """Of a card that both have, delete a copy that holds nothing more. The source's cards left, and how many twins."""
    book = target.book
    theirs = {identity_of(each.front, each.back): each for each in items_in(book, target.subject.id, "card")}
    left, twins = [], 0
    for card in cards:
        twin = theirs.pop(identity_of(card.front, card.back), None)
        if twin and _adds_nothing(book, card, twin):
            delete_item(book, card, target.now, lane)
            continue
        if twin and _adds_nothing(book, twin, card):
            delete_item(book, twin, target.now, lane)
        elif twin:
            twins += 1
        left.append(card)
    return left, twins


def _adds_nothing(book: Book, card: Item, twin: Item) -> bool:
    copy = copy_of(book, card.id)
    is_used = card.status is not Status.NEW or card.is_moved_on or card.is_suspended or (copy and copy.was_worked_on)
    return not is_used and card.note in ("", twin.note) and set(card.tags) <= set(twin.tags)
