"""Renames a subject, or merges it into another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.belongings import move_to_subject, records_of
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import count_cards_in, delete_item, items_in
from deeptutor_mcp.study.ledger.records import save_record
from deeptutor_mcp.study.ledger.session_days import count_finished
from deeptutor_mcp.study.ledger.subjects import SUBJECTS, all_subjects, subject_named
from deeptutor_mcp.study.model import DEFAULT_SUBJECT, Card, Mistake, Status, Subject
from deeptutor_mcp.study.records import Focus
from deeptutor_mcp.study.subjects.goals import has_goal, save_goal
from deeptutor_mcp.text.likeness import distinct, identity_of, normal

MAX_ALIASES = 20
ARCHIVED = (
    "This subject is archived: nothing in it comes due, and it is used only when named. edit_subject with archived "
    "false brings it back."
)


@dataclass(frozen=True)
class Merged:
    # How many sessions, cards and mistakes the merged subject had.
    moved: dict[str, int]
    notices: list[str]


def stored_subject(ledger: Transaction, name: str) -> Subject:
    subject = subject_named(ledger, name)
    if subject:
        return subject
    known = ", ".join(shown(each.name) for each in all_subjects(ledger)[:20]) or "none"
    raise ToolError(Code.NOT_FOUND, f"There is no subject {shown(name)}. The subjects are: {known}.", "subject")


def rename_subject(context: StudyContext, name: str | None, aliases: Sequence[str] | None) -> None:
    """Change the name or the aliases. The old name stays as an alias, since a chat or a course may still go by it."""
    subject = context.subject
    taken = {normal(text) for each in all_subjects(context.ledger) if each.id != subject.id for text in each.all_names}
    for field, wanted in (("name", [name] if name else []), ("aliases", aliases or [])):
        clashes = [each for each in wanted if normal(each) in taken]
        if clashes:
            message = f"Nothing was changed: {shown(clashes[0])} is another subject. To join the two, use merge_into."
            raise invalid(field, message)
    others = [*(subject.aliases if aliases is None else aliases), subject.name]
    subject.name = name or subject.name
    subject.aliases = aliases_for(subject.name, others)


def merge_subjects(source: StudyContext, target: StudyContext) -> Merged:
    """Move everything to the target. From then on the source's id and names mean the target."""
    ledger = source.ledger
    old = source.subject
    new = target.subject
    cards = items_in(ledger, old.id, Card)
    mistakes = items_in(ledger, old.id, Mistake)
    merged = Merged({"sessions": count_finished(ledger, old.id), "cards": len(cards), "mistakes": len(mistakes)}, [])
    if has_goal(source) and has_goal(target):
        # Save the target's goal again. The latest goal counts, and after the merge that could be the source's.
        save_goal(target, target.goal)
        merged.notices.append(f"Both subjects had a goal. The goal of {shown(new.name)} was kept.")
    twins = _delete_duplicates(target, cards[::-1])
    if twins:
        merged.notices.append(
            f"Cards that are now in the subject twice, because each copy has reviews or notes of its own: {twins}."
        )
    for record in records_of(ledger, None, old.id):
        origin = record.data.first_subject or record.data.subject
        data = record.data.model_copy(update={"subject": new.id, "first_subject": origin})
        save_record(ledger, replace(record, data=data, position=0))
    if count_cards_in(ledger, old.id) > count_cards_in(ledger, new.id):
        # A subject is scheduled as most of its cards were.
        new.deck_settings = old.deck_settings
    move_to_subject(ledger, old.id, new.id)
    new.aliases = aliases_for(new.name, [*new.aliases, *old.all_names])
    old.merged_into = new.id
    old.focus = Focus()
    SUBJECTS.save(ledger, new)
    SUBJECTS.save(ledger, old)
    return merged


def aliases_for(name: str, others: Sequence[str]) -> tuple[str, ...]:
    """The other names, as aliases of `name`. The default subject's name is left out, so that it stays available."""
    left_out = {normal(name), normal(DEFAULT_SUBJECT)}
    return distinct(each for each in others if normal(each) not in left_out)[-MAX_ALIASES:]


def _delete_duplicates(target: StudyContext, cards: Sequence[Card]) -> int:
    """Where both subjects have a card, delete a copy that adds nothing. Return how many cards stay duplicated."""
    ledger = target.ledger
    theirs = {identity_of(each.front, each.back): each for each in items_in(ledger, target.subject.id, Card)}
    pairs = 0
    for card in cards:
        twin = theirs.pop(identity_of(card.front, card.back), None)
        if twin and _adds_nothing(card, twin):
            delete_item(ledger, card, target.now)
        elif twin and _adds_nothing(twin, card):
            delete_item(ledger, twin, target.now)
        elif twin:
            pairs += 1
    return pairs


def _adds_nothing(card: Card, twin: Card) -> bool:
    """Whether `card` is unused, and has no example or tag that `twin` lacks."""
    is_used = card.status is not Status.NEW or card.is_moved_on or card.is_suspended
    return not is_used and card.explanation in ("", twin.explanation) and set(card.tags) <= set(twin.tags)
