"""What to quiz now, and recording how it went."""

from itertools import chain, zip_longest
from typing import Any

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.concurrency import together
from deeptutor_mcp.study.cards.deck import Deck, file_reviewed
from deeptutor_mcp.study.cards.due import Bank
from deeptutor_mcp.study.cards.focus import save_focus, todays_focus
from deeptutor_mcp.study.cards.lookup import card_view
from deeptutor_mcp.study.cards.reviews import correct, review
from deeptutor_mcp.study.sessions.activity import note_activity
from deeptutor_mcp.study.sessions.current_subject import study_of
from deeptutor_mcp.study.store.entries import Entry, Status, StudyEntry
from deeptutor_mcp.study.store.subject import Study, Subject
from deeptutor_mcp.study.store.subject_index import SubjectIndex
from deeptutor_mcp.study.store.times import is_near


async def due_in_subject(study: Study, limit: int, tag: str | None, *, with_answers: bool) -> dict[str, Any]:
    bank, plan = await together(Bank.counted(study), todays_focus(study))
    bank.note(plan.cards.values())
    now, settled = study.now.timestamp(), plan.focus.settled_at or 0
    # One that was just asked waits until it is due, or a quiz would never end.
    resting = {
        card.id for card in plan.in_focus if card.reviews.last_at > settled and is_near(card.reviews.last_at, now)
    }
    places = [place for place in plan.focus.places if place.card not in resting]
    due = bank.due_in(study.subject.id, places, study.goal.new_cards_per_day, tag)
    lists = {"cards": await bank.entries(due.cards[:limit]), "mistakes": await bank.entries(due.mistakes[:limit])}
    views = {name: [card_view(each, with_answer=with_answers) for each in found] for name, found in lists.items()}
    return {"due": due.counts | bank.caveat} | views


async def due_everywhere(
    call: Call, index: SubjectIndex, limit: int, tag: str | None, *, with_answers: bool
) -> dict[str, Any]:
    """The subjects take turns, so that one backlog hides no other."""
    bank = await Bank.counted(study_of(call, Subject("", "", remembered=index.remembered)))
    opened = await together(*(index.subject(None, each) for each in list(bank.by_subject) if each))
    names, dues = {}, {}
    for each in (study_of(call, subject) for subject in opened if subject):
        summaries = bank.by_subject[each.subject.id]
        # As last saved: working it out anew would take several requests for each subject.
        places = [
            place
            for place in each.bookkeeping.focus.places
            if (card := summaries.get(place.card))
            and (card.is_waiting or (card.status is Status.SHAKY and place.card in bank.due_ids({place.card: card})))
        ]
        names[each.subject.id] = each.subject.name
        dues[each.subject.id] = bank.due_in(each.subject.id, places, each.goal.new_cards_per_day, tag)
    is_new = {card for due in dues.values() for card in due.new}
    old = _in_turns([[card for card in due.cards if card not in is_new] for due in dues.values()])
    new = _in_turns([[card for card in due.cards if card in is_new] for due in dues.values()])
    own = [] if tag else bank.own_questions()
    ids = {"cards": old + new, "mistakes": _in_turns([due.mistakes for due in dues.values()]), "questions": own}

    def view(entry: Entry) -> dict[str, Any]:
        home = {"subject": names.get(entry.subject_id)} if isinstance(entry, StudyEntry) else {}
        return card_view(entry, with_answer=with_answers) | home

    counts = [{"subject": names[subject_id]} | due.counts for subject_id, due in dues.items()]
    lists = {name: [view(each) for each in await bank.entries(found[:limit])] for name, found in ids.items()}
    return {"subjects": counts, "questions_due": len(own)} | bank.caveat | lists


def _in_turns(lists: list[list[int]]) -> list[int]:
    return [each for each in chain.from_iterable(zip_longest(*lists)) if each is not None]


async def record_result(
    study: Study, entry: Entry, result: str, session: str | None, *, is_correction: bool, is_late: bool
) -> dict[str, Any]:
    """`study` is the entry's own subject."""
    done = await (correct(study, entry, result) if is_correction else review(study, entry, result, session))
    entry = done.entry
    await file_reviewed(study, entry)
    # One of DeepTutor's own questions is no reason to begin a subject.
    has_subject = isinstance(entry, StudyEntry) or study.subject.notebook
    if has_subject and (not done.is_repeat or (is_late and not is_correction)):
        await note_activity(study, session, result, entry.question, done.replaced)
    # A use that does not count leaves no trace by which the focus could drop the card later.
    if result == "free" and not done.counted and any(each.card == entry.id for each in study.bookkeeping.focus.places):
        await save_focus(await Deck.prepared(study), used_freely=[entry.id])
    receipt = card_view(entry, with_answer=False) | {"counted": done.counted, "free_days": entry.reviews.free_days}
    return receipt | ({"replaced": done.replaced, "schedule": done.notice} if done.replaced else {})
