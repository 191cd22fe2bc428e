"""Renames a subject, or merges it into another."""

from collections.abc import Sequence
from typing import Any

from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.material.decks.cards import identity_of
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import delete_item, items_in, save_item
from deeptutor_mcp.study.ledger.records import RECORDS, save_record
from deeptutor_mcp.study.ledger.session_days import count_finished
from deeptutor_mcp.study.ledger.subjects import SUBJECTS, all_subjects, subject_named
from deeptutor_mcp.study.model import DEFAULT_SUBJECT, Card, Mistake, Status, Subject
from deeptutor_mcp.study.records import Focus
from deeptutor_mcp.study.subjects.goals import has_goal, save_goal
from deeptutor_mcp.text.likeness import distinct, normal

MAX_ALIASES = 20
ARCHIVED = (
    "This subject is archived, so it is in no queue, count or default. edit_subject with archived false brings it back."
)


def stored_subject(ledger: Transaction, name: str) -> Subject:
    if subject := subject_named(ledger, name):
        return subject
    known = ", ".join(shown(each.name) for each in all_subjects(ledger)[:20]) or "none"
    raise ToolError(Code.NOT_FOUND, f"There is no subject {shown(name)}. The subjects are: {known}.", "subject")


def rename_subject(context: StudyContext, name: str | None, aliases: Sequence[str] | None) -> None:
    """The old name stays as an alias: a chat may still use it, and a course may be linked by it."""
    ledger, subject = context.ledger, context.subject
    taken = {normal(other) for each in all_subjects(ledger) if each.id != subject.id for other in each.all_names}
    for field, wanted in (("name", [name] if name else []), ("aliases", aliases or [])):
        if clashes := [each for each in wanted if normal(each) in taken]:
            message = f"Nothing was changed: {shown(clashes[0])} is another subject. To join the two, use merge_into."
            raise invalid(field, message)
    old_name, subject.name = subject.name, name or subject.name
    subject.aliases = aliases_for(subject.name, [*(subject.aliases if aliases is None else aliases), old_name])


def merge_subjects(source: StudyContext, target: StudyContext) -> dict[str, Any]:
    ledger, name = source.ledger, source.subject.name
    cards = items_in(ledger, source.subject.id, Card)[::-1]
    mistakes = items_in(ledger, source.subject.id, Mistake)[::-1]
    moved = {"sessions": count_finished(ledger, source.subject.id), "cards": len(cards), "mistakes": len(mistakes)}
    notices = []
    if has_goal(source) and has_goal(target):
        # Its own may have come by an earlier merge, and would then give way to this one's.
        save_goal(target, target.goal)
        notices.append(f"{shown(target.subject.name)} keeps its own goal.")
    left, twins = _join_twins(target, cards)
    if twins:
        notices.append(f"Cards that it now has twice, since each copy has reviews or notes of its own: {twins}.")
    for item in (*left, *mistakes):
        item.subject_id = target.subject.id
        save_item(ledger, item)
    _move_records(source, target)
    close_subject(ledger, source.subject, target.subject)
    receipt = {"subject": target.subject.name, "merged": name, "moved": moved}
    return receipt | ({"notice": " ".join(notices)} if notices else {})


def close_subject(ledger: Transaction, source: Subject, target: Subject) -> None:
    """From now on the source's id and names mean the target, which has all that is left of it."""
    for table in ("items", "session_days", "checks"):
        statement = f"UPDATE {table} SET subject_id = :new WHERE subject_id = :old"
        ledger.run(statement, old=source.id, new=target.id)
    target.aliases = aliases_for(target.name, [*target.aliases, *source.all_names])
    source.merged_into, source.focus = target.id, Focus()
    SUBJECTS.save(ledger, target)
    SUBJECTS.save(ledger, source)


def aliases_for(name: str, others: Sequence[str]) -> tuple[str, ...]:
    """General stays free, for what is next saved under it."""
    left_out = {normal(name), normal(DEFAULT_SUBJECT)}
    return distinct(each for each in others if normal(each) not in left_out)[-MAX_ALIASES:]


def _move_records(source: StudyContext, target: StudyContext) -> None:
    for record in RECORDS.where(source.ledger, "subject_id = :subject", "ORDER BY position", subject=source.subject.id):
        origin = record.data.first_subject or record.data.subject
        record.data = record.data.model_copy(update={"subject": target.subject.id, "first_subject": origin})
        record.position = 0
        save_record(source.ledger, record)


def _join_twins(target: StudyContext, cards: Sequence[Card]) -> tuple[list[Card], int]:
    """Of a card that both have, delete a copy that holds nothing more. The source's cards left, and how many twins."""
    ledger = target.ledger
    theirs = {identity_of(each.front, each.back): each for each in items_in(ledger, target.subject.id, Card)}
    left, twins = [], 0
    for card in cards:
        twin = theirs.pop(identity_of(card.front, card.back), None)
        if twin and _adds_nothing(ledger, card, twin):
            delete_item(ledger, card, target.now)
            continue
        if twin and _adds_nothing(ledger, twin, card):
            delete_item(ledger, twin, target.now)
        elif twin:
            twins += 1
        left.append(card)
    return left, twins


def _adds_nothing(ledger: Transaction, card: Card, twin: Card) -> bool:
    is_used = card.status is not Status.NEW or card.is_moved_on or card.is_suspended
    return not is_used and card.explanation in ("", twin.explanation) and set(card.tags) <= set(twin.tags)
