"""The calls that add, review, edit and focus on cards."""

from collections.abc import Sequence
from dataclasses import replace

from deeptutor_mcp.errors import shown
from deeptutor_mcp.study.cards.adding import Addition, add_cards
from deeptutor_mcp.study.cards.editing import MOST_LISTED, MOST_REPLACED, Editor, EditOutcome, selected_items
from deeptutor_mcp.study.cards.focus import choose_focus, settle_focus
from deeptutor_mcp.study.cards.lookup import Lookup, card_view, due_at_view, require_in_subject, shortened
from deeptutor_mcp.study.cards.reversing import REVERSE_TAG, add_reverses, tag_reverses
from deeptutor_mcp.study.cards.reviews import answer_card, correct_card
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ids import is_item_id, is_number
from deeptutor_mcp.study.inputs import CardChange, NewCard
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import DELETED_DAYS_KEPT, cards_like, item_with_entry, items_known_as
from deeptutor_mcp.study.model import Item, Mistake, Result, is_unaided
from deeptutor_mcp.study.service.call import Reply, StudyService, with_notices
from deeptutor_mcp.study.sessions.finishing import partial_save
from deeptutor_mcp.study.views import unless_empty
from deeptutor_mcp.text.media_marks import in_words

_ABOUT_REVERSES = f"To quiz the reverses now, call get_due_cards with the tag {REVERSE_TAG} and with ahead."
_NOT_COUNTED = "The card was answered today already, so knowing it now does not change when it is due."
_A_REPEAT = "This same result was the last to be recorded, so it is taken as a repeat and is not counted again."
_RESCHEDULED = "The card is now scheduled as if the replaced result had never been recorded."
_HOW_TO_UNDO = f"For {DELETED_DAYS_KEPT} days, edit_card with restore brings it back, with its reviews."


async def log_cards(service: StudyService, cards: list[NewCard]) -> Reply:
    def add(context: StudyContext) -> Reply:
        additions = add_cards(context, cards)
        settle_focus(context)
        return receipt_for_additions(additions)

    receipt = await service.save(add)
    if service.call.skipped:
        raise partial_save(f"The valid cards were saved under {shown(receipt['subject'])}.", service.call.skipped)
    return receipt


def receipt_for_additions(additions: list[Addition]) -> Reply:
    receipt: Reply = {"added": [], "already_there": []}
    for each in additions:
        line: Reply = {"id": each.card.id, "front": each.card.front}
        if each.has_other_back:
            line["kept_back"] = each.card.back
        if each.near_twin:
            line["near_twin"] = {"id": each.near_twin.id, "front": in_words(each.near_twin.front)}
            receipt["notice"] = (
                "A new card with near_twin is much like that earlier card. If the two are the same, delete the "
                "new one with edit_card."
            )
        receipt["added" if each.is_new else "already_there"].append(line)
    return receipt


async def look_for_new_questions(service: StudyService, card_names: Sequence[str]) -> None:
    """Look at DeepTutor if one of these names is a number that the ledger does not know.

    Such a number may be that of a question which was added in DeepTutor's app since the last look.
    """
    names = (name.removeprefix("id:").strip() for name in card_names)
    numbers = [name for name in names if is_number(name)]

    def are_all_known(ledger: Transaction) -> bool:
        return all(
            items_known_as(ledger, number) or item_with_entry(ledger, int(number)) or cards_like(ledger, number)
            for number in numbers
        )

    if numbers and not await service.read(are_all_known):
        await service.sync_from_deeptutor()


def review_card(context: StudyContext, name: str, result: Result, *, is_correction: bool) -> Reply:
    lookup = Lookup(context, name)
    item = lookup.to_practise()
    item_context = context.for_subject_of(item)
    outcome: Reply
    if is_correction:
        replaced = correct_card(item_context, item, result)
        outcome = {"counted": replaced is not None}
        if replaced:
            outcome |= {"replaced": replaced, "schedule": _RESCHEDULED}
    elif answer_card(item_context, item, result):
        outcome = {"counted": True}
    else:
        outcome = {"counted": False, "notice": _NOT_COUNTED if is_unaided(result) else _A_REPEAT}
    # An id leaves no doubt about the subject.
    receipt: Reply = {"subject": item_context.subject.name} if item is lookup.by_id else {}
    receipt |= card_view(item, with_answer=False) | outcome
    return receipt | {"free_days": item.schedule.free_days} | due_at_view(item_context, item)


def update_focus(context: StudyContext, move_on: Sequence[str], practise_next: Sequence[str]) -> Reply:
    leaving = _own_items_named(context, move_on, "move_on")
    plan = choose_focus(context, leaving, _own_items_named(context, practise_next, "practise_next"))
    return {"focus": [card_view(card, with_answer=False) for card in plan.in_focus], "queued": plan.focus.queued}


def edit_cards(
    context: StudyContext, change: CardChange, name: str | None, ids: Sequence[str] | None, tag: str | None
) -> Reply:
    """Change the one item with `name`, the items with `ids`, or the items with `tag`."""
    editor = Editor(context, change)
    if name and not change.restore:
        return _receipt_for_one(context, editor.edit_one(name), change)
    outcome = editor.edit_many(name, ids, tag)
    receipt = _receipt_for_many(outcome, change)
    # Ids can name cards of any subject, so the receipt gives the subject that the cards are really in.
    subjects = {context.for_subject_of(item).subject.name for item in outcome.changed}
    is_by_id = bool(ids) or is_item_id((name or "").removeprefix("id:"))
    if is_by_id and len(subjects) == 1 and not change.move_to:
        receipt["subject"] = subjects.pop()
    return receipt


def reverse_cards(context: StudyContext, name: str | None, ids: Sequence[str] | None, tag: str | None) -> Reply:
    """Add the reverse of the card with `name`, of the cards with `ids` or `tag`, or else of all the subject's cards."""
    named = [Lookup(context, name).to_change()] if name else selected_items(context, ids, tag)
    items = [item for item in named if item.deleted_at is None]
    if context.is_subject_named:
        for item in items:
            require_in_subject(context, item, "cards")
    earlier = tag_reverses(context, items)
    reversal = add_reverses(context, items, tags=[REVERSE_TAG])
    receipt: Reply = {"matched": len(items), "added": len(reversal.added), "cards": _in_brief(reversal.added)}
    receipt |= {"had_a_reverse": reversal.had_one, "not_reversible": reversal.not_reversible}
    return with_notices(
        receipt,
        None if items else "No card matches, so nothing was added.",
        _ABOUT_REVERSES if reversal.added or earlier else None,
        "Cloze cards, multiple-choice cards and mistakes cannot be reversed." if reversal.not_reversible else None,
    )


def _own_items_named(context: StudyContext, names: Sequence[str], field: str) -> list[Item]:
    """The items with these names, which must be in the context's subject whether or not the call has named that."""
    items = [Lookup(replace(context, is_subject_named=True), name).to_practise() for name in names]
    for item in items:
        require_in_subject(context, item, field)
    return items


def _in_brief(items: Sequence[Item]) -> list[Reply]:
    return [{"id": item.id, "front": shortened(item.front)} for item in items[:MOST_LISTED]]


def _receipt_for_one(context: StudyContext, outcome: EditOutcome, change: CardChange) -> Reply:
    (item,) = outcome.changed
    receipt: Reply = {"subject": context.for_subject_of(item).subject.name}
    if change.delete:
        return receipt | {"id": item.id, "front": in_words(item.front), "deleted": True, "notice": _HOW_TO_UNDO}
    receipt |= card_view(item, with_answer=True)
    if isinstance(item, Mistake):
        receipt["misconception"] = item.misconception or None
    if outcome.mirror:
        receipt["notice"] = f"Its reverse, {outcome.mirror.id}, was reworded too."
    if change.ask_tutor is not None:
        receipt["ask_tutor"] = item.ask_tutor
    return receipt | {"suspended": item.is_suspended} | unless_empty(replaced=outcome.replaced)


def _receipt_for_many(outcome: EditOutcome, change: CardChange) -> Reply:
    receipt = {"matched": outcome.matched, "changed": len(outcome.changed), "cards": _in_brief(outcome.changed)}
    notices = []
    if not outcome.matched:
        notices.append(
            "No card matches, so nothing was changed. If this call is a repeat, the first call has made the "
            "change already."
        )
    if change.delete and outcome.changed:
        notices.append(_HOW_TO_UNDO)
    if outcome.replaced and len(outcome.changed) > MOST_REPLACED:
        notices.append(f"The field replaced has the old values of only the first {MOST_REPLACED} cards.")
    if outcome.twins:
        receipt["left_alone"] = _in_brief(outcome.twins)
        notices.append("The cards in left_alone were not moved, because that subject has them already.")
    return with_notices(receipt | unless_empty(replaced=outcome.replaced), *notices)
