"""Keeps a learner's subject, cards and goal in step with one of the owner's subjects, and keeps their progress.

An "original" is one of the owner's cards, and a "copy" is the learner's card that was made of it.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from enum import Enum

from deeptutor_mcp.errors import Code, ToolError, shown
from deeptutor_mcp.material.decks.cards import AnkiNote
from deeptutor_mcp.study.cards.adding import new_card
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ids import digest, item_id_for, new_subject_id
from deeptutor_mcp.study.ledger.anki import ANKI_NOTES, NOTE_TYPES, StoredNoteType, erase_unused_notes
from deeptutor_mcp.study.ledger.assigned import (
    assigned_cards,
    ids_merged_into,
    save_origin,
    subject_assigned_from,
    unmarked_cards_added_by,
    was_assigned,
)
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import delete_item, first_ids, item_by_id, items_in, only, save_item, with_deleted
from deeptutor_mcp.study.ledger.reviews import own_reviews_in
from deeptutor_mcp.study.ledger.session_days import count_finished
from deeptutor_mcp.study.ledger.subjects import SUBJECTS, all_subjects, subject_by_id, subject_named
from deeptutor_mcp.study.material.exporting import as_deck_card
from deeptutor_mcp.study.material.importing import NEW_CARDS_PER_DAY
from deeptutor_mcp.study.material.matching import DeletedCards, sides_key
from deeptutor_mcp.study.material.updating import with_the_words_of
from deeptutor_mcp.study.model import Card, SchedulerSettings, Subject
from deeptutor_mcp.study.records import GoalTerms
from deeptutor_mcp.study.subjects.editing import aliases_for
from deeptutor_mcp.study.subjects.goals import change_goal
from deeptutor_mcp.text.likeness import normal
from deeptutor_mcp.text.media_marks import media_in

# What is to be learnt, and by when, is the owner's to say.
_ASSIGNED_TERMS = ("goal", "deadline", "mission", "phases", "milestones", "topic_weights")
# How to study is the learner's to say. The owner's value is used only if the learner has set none.
_SUGGESTED_TERMS = ("benchmark_weekday", "new_cards_per_day", "minutes_per_day", "target_score", "retention")


class AssignmentChange(Enum):
    """What assigning can do to a learner's subject, as a noun and a verb, in the order in which the owner is told."""

    OUTLINE_ADDED = ("outline", "added")
    OUTLINE_UPDATED = ("outline", "updated")
    GOAL_SET = ("goal", "set")
    CARD_ADDED = ("card", "added")
    CARD_UPDATED = ("card", "updated")
    CARD_WITHDRAWN = ("card", "withdrawn to their bin")
    CARD_RESTORED = ("card", "brought back")
    DOCUMENT_ADDED = ("document", "added")


@dataclass(frozen=True)
class OwnersSubject:
    subject: Subject
    # The subject's id, and those of the subjects that were merged into it.
    ids: list[str]
    # The names of all of the owner's subjects, by id.
    names: dict[str, str]
    # The cards that are neither deleted nor suspended, the oldest first.
    cards: list[Card]
    # By a card's id, the id that it was made with, if an earlier release made it.
    first_ids: dict[str, str]
    notes: list[AnkiNote]
    note_types: list[StoredNoteType]

    @property
    def media_names(self) -> set[str]:
        in_cards = {name for card in self.cards for name in media_in(card.front, card.back, card.explanation)}
        return in_cards | {name for note in self.notes for name in note.media.values()}

    def copy_id(self, original: Card, subject_id: str) -> str:
        """The id of the original's copy in that subject of the learner's. Every release has made it in this way."""
        return item_id_for("card", f"card-{subject_id}-{digest(self.first_ids.get(original.id, original.id))}")


def owners_subject(context: StudyContext) -> OwnersSubject:
    """Read the subject's cards, with the Anki notes that they were made of."""
    ledger = context.ledger
    subject = context.subject
    cards = [card for card in items_in(ledger, subject.id, Card)[::-1] if not card.is_suspended]
    note_ids = {card.note_id for card in cards if card.anki}
    notes = list(filter(None, (ANKI_NOTES.get(ledger, note_id) for note_id in note_ids)))
    used_types = {note.note_type for note in notes}
    note_types = [note_type for note_type in NOTE_TYPES.where(ledger) if note_type.key in used_types]
    ids = ids_merged_into(ledger, subject.id)
    names = {each: other.name for other in all_subjects(ledger) for each in ids_merged_into(ledger, other.id)}
    return OwnersSubject(subject, ids, names, cards, first_ids(ledger), notes, note_types)


def follow_subject(ledger: Transaction, owners: OwnersSubject, client: str) -> Subject:
    """Find or make the learner's subject for the owner's, and tie the two together. `client` is the owner's name."""
    tied = filter(None, (subject_assigned_from(ledger, each) for each in owners.ids))
    subject = next(tied, None) or _adopt_earlier_copy(ledger, owners, client) or _namesake_or_new(ledger, owners)
    name = owners.subject.name
    holder = subject_named(ledger, name)
    is_name_free = holder is None or holder.id == subject.id
    if not subject.assigned_name:
        # If the owner's name is one of the subject's aliases, its present name is the learner's choice.
        subject.assigned_name = name if holder and is_name_free else subject.name
    is_renamed_by_the_learner = normal(subject.name) != normal(subject.assigned_name)
    if is_name_free and not (is_renamed_by_the_learner or subject.merged_into):
        subject.aliases = aliases_for(name, subject.all_names)
        subject.name = name
        subject.assigned_name = name
    subject.assigned_from = owners.subject.id
    owners_settings = owners.subject.deck_settings
    if owners_settings and not subject.deck_settings:
        # FSRS's parameters were fitted to the owner's memory, so the learner gets only the deck's retention.
        subject.deck_settings = SchedulerSettings(owners_settings.retention)
    SUBJECTS.save(ledger, subject)
    return subject_by_id(ledger, subject.id) or subject


def _adopt_earlier_copy(ledger: Transaction, owners: OwnersSubject, client: str) -> Subject | None:
    """Find what was assigned before the ledger marked such things, as in release 0.3, and mark its cards now.

    That release made a second subject after a rename. The one that the learner has studied most is returned.
    """
    owners_names = set(map(normal, owners.subject.all_names))
    found = []
    for subject in SUBJECTS.where(ledger, "assigned_from = ''"):
        originals = {owners.copy_id(original, subject.id): original for original in owners.cards}
        copies = only(Card, with_deleted(ledger, originals))
        # A card that the owner has moved here may have a copy in the learner's other subject.
        has_copies = any(originals[copy.id].first_subject_id in owners.ids for copy in copies)
        has_a_name = not owners_names.isdisjoint(map(normal, subject.all_names))
        if has_copies or (has_a_name and was_assigned(ledger, subject, client)):
            found.append(subject)
            for copy in copies:
                save_origin(ledger, replace(copy, assigned_from=owners.subject.id, original_id=originals[copy.id].id))
            # The originals of these are deleted or suspended.
            for copy in unmarked_cards_added_by(ledger, client, subject.id):
                save_origin(ledger, replace(copy, assigned_from=owners.subject.id))

    def work_done_in(subject: Subject) -> int:
        return len(own_reviews_in(ledger, subject.id)) + count_finished(ledger, subject.id)

    return max(found, key=work_done_in, default=None)


def _namesake_or_new(ledger: Transaction, owners: OwnersSubject) -> Subject:
    name = owners.subject.name
    subject = subject_named(ledger, name) or Subject(new_subject_id(), name)
    if subject.assigned_from in owners.names:
        if normal(subject.name) != normal(name):
            # The name is only an alias, left from before the owner's other subject was renamed.
            subject.aliases = tuple(alias for alias in subject.aliases if normal(alias) != normal(name))
            SUBJECTS.save(ledger, subject)
            return Subject(new_subject_id(), name)
        other = shown(owners.names[subject.assigned_from])
        raise ToolError(Code.CONFLICT, f"Their {shown(name)} is the subject that you call {other}. Assign that first.")
    if subject.assigned_from:
        # The owner has deleted that subject, and made this one in its place.
        for copy in assigned_cards(ledger):
            if copy.assigned_from == subject.assigned_from:
                save_origin(ledger, replace(copy, assigned_from=owners.subject.id))
    return subject


def give_goal(context: StudyContext, owners: GoalTerms, course_id: str | None, path_id: str | None) -> bool:
    """Give the learner the owner's goal, tied to their own course and path. Return whether their goal has changed."""
    own = context.goal
    terms = {name: getattr(owners, name) for name in _ASSIGNED_TERMS}
    terms |= {name: getattr(owners, name) for name in _SUGGESTED_TERMS if getattr(own, name) is None}
    terms |= {"course_id": course_id, "path_id": path_id}
    if own.new_cards_per_day is None and not owners.new_cards_per_day:
        terms["new_cards_per_day"] = NEW_CARDS_PER_DAY
    changes = {name: value for name, value in terms.items() if value is not None}
    return change_goal(context, GoalTerms.model_validate(dict(own) | changes)) == "saved"


def give_cards(context: StudyContext, owners: OwnersSubject) -> Counter[AssignmentChange]:
    """Add, update and withdraw the learner's copies, and count each kind of change.

    The learner's own cards are never changed. An original gets no copy if the learner has that card, or has deleted it.
    """
    ledger = context.ledger
    counts = Counter[AssignmentChange]()
    copies_by_original, orphans = _match_copies(ledger, owners)
    for orphan in orphans:
        if orphan.deleted_at is None:
            delete_item(ledger, replace(orphan, is_withdrawn=True), context.now)
            counts[AssignmentChange.CARD_WITHDRAWN] += 1
    present = set(map(sides_key, items_in(ledger, context.subject.id, Card)))
    deleted = DeletedCards(ledger, context.subject.id)
    for original in owners.cards:
        is_present = sides_key(original) in present
        copies = copies_by_original[original.id]
        for copy in copies:
            counts.update(_update_copy(context, owners, original, copy, may_restore=not is_present))
        copy_id = owners.copy_id(original, context.subject.id)
        if not (copies or is_present or deleted.has(as_deck_card(original), copy_id, original.id)):
            _add_copy(context, owners, original, copy_id)
            counts[AssignmentChange.CARD_ADDED] += 1
    for note_type in owners.note_types:
        NOTE_TYPES.save(ledger, note_type)
    for note in owners.notes:
        ANKI_NOTES.save(ledger, note)
    erase_unused_notes(ledger)
    return counts


def copies_edited_later(ledger: Transaction, owners: OwnersSubject) -> list[Card]:
    """Return the copies whose sides differ from an edited original's, because the learner's own edit is later."""
    edited = {original.id: sides_key(original) for original in owners.cards if original.edited_at}
    copies = (copy for copy in assigned_cards(ledger) if copy.deleted_at is None and copy.original_id in edited)
    return [copy for copy in copies if sides_key(copy) != edited[copy.original_id]]


def _match_copies(ledger: Transaction, owners: OwnersSubject) -> tuple[dict[str, list[Card]], list[Card]]:
    """Return each original's copies by its id, and the orphans: this subject's copies that have no original now.

    An original with no copy takes over an orphan with the same sides, as when the owner has imported a deck anew.
    """
    copies_by_original: dict[str, list[Card]] = defaultdict(list)
    original_ids = {original.id for original in owners.cards}
    orphans = {}
    for copy in assigned_cards(ledger):
        if copy.original_id in original_ids:
            copies_by_original[copy.original_id].append(copy)
        elif copy.assigned_from in owners.ids or copy.is_withdrawn:
            orphans[copy.id] = copy
    orphans_by_identity = {sides_key(copy): copy for copy in orphans.values()}
    for original in owners.cards:
        identity = sides_key(original)
        if not copies_by_original[original.id] and identity in orphans_by_identity:
            copies_by_original[original.id].append(orphans.pop(orphans_by_identity.pop(identity).id))
    return copies_by_original, [copy for copy in orphans.values() if copy.assigned_from in owners.ids]


def _update_copy(
    context: StudyContext, owners: OwnersSubject, original: Card, copy: Card, *, may_restore: bool
) -> list[AssignmentChange]:
    """Bring one copy up to date, and name the change, if there is one that the learner will see."""
    marked = replace(copy, assigned_from=owners.subject.id, original_id=original.id)
    is_restored = copy.deleted_at is not None and copy.is_withdrawn and may_restore
    updated = marked
    if copy.deleted_at is None or is_restored:
        updated = replace(with_the_words_of(original, marked), deleted_at=None, is_withdrawn=False)
        if copy.assigned_from not in owners.ids:
            # The owner has moved the original here from another assigned subject.
            updated.subject_id = context.subject.id
    if updated != marked:
        save_item(context.ledger, updated)
        return [AssignmentChange.CARD_RESTORED if is_restored else AssignmentChange.CARD_UPDATED]
    if marked != copy:
        save_origin(context.ledger, marked)
    return []


def _add_copy(context: StudyContext, owners: OwnersSubject, original: Card, copy_id: str) -> None:
    copy = new_card(context, "", "", None)
    # The id is taken if another original has taken over this one's earlier copy.
    if item_by_id(context.ledger, copy_id) is None:
        copy.id = copy_id
    copy = replace(copy, came_in_bulk=True, assigned_from=owners.subject.id, original_id=original.id)
    copy = replace(copy, note_id=original.note_id, ordinal=original.ordinal, anki=original.anki)
    save_item(context.ledger, with_the_words_of(original, copy))
