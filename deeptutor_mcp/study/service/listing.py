"""The call that lists cards and mistakes, in a line each."""

from deeptutor_mcp.study.cards.lookup import shortened
from deeptutor_mcp.study.cards.spoken import MOST_NEAREST, SpokenIndex
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.inputs import Listing
from deeptutor_mcp.study.ledger.items import items_at, listed_texts
from deeptutor_mcp.study.ledger.subjects import active_subjects
from deeptutor_mcp.study.model import Item
from deeptutor_mcp.study.queue import Queue
from deeptutor_mcp.study.service.call import Reply
from deeptutor_mcp.study.timetable import Timetable
from deeptutor_mcp.study.views import unless_empty
from deeptutor_mcp.text.folding import fold
from deeptutor_mcp.text.media_marks import in_words
from deeptutor_mcp.text.styling import unstyled


def list_cards(context: StudyContext, wanted: Listing) -> Reply:
    subjects = list(map(context.for_subject, active_subjects(context.ledger))) if wanted.all_subjects else [context]
    timetables = {each.subject.id: Timetable(each) for each in subjects}
    positions = _matching_positions(context, subjects, wanted)
    end = wanted.offset + wanted.limit
    items = items_at(context.ledger, positions[wanted.offset : end])
    reply: Reply = {"total": len(positions), "cards": [_line_of(item, timetables, wanted) for item in items]}
    if end < len(positions):
        reply["next_offset"] = end
    if wanted.query and not positions:
        nearest = [item for each in subjects for item in SpokenIndex(each).nearest(wanted.query)]
        if nearest:
            reply["nearest"] = [_line_of(item, timetables, wanted) for item in nearest[: 2 * MOST_NEAREST]]
    if wanted.sort == "most_missed" and not positions:
        reply["notice"] = "None of these has been missed."
    return reply


def _matching_positions(context: StudyContext, subjects: list[StudyContext], wanted: Listing) -> list[int]:
    words = fold(wanted.query or "").split()
    texts = listed_texts(context.ledger, (each.subject.id for each in subjects), wanted, context.now)
    if wanted.status == "due":
        due_today = {position for each in subjects for position in Queue(each).positions_due()}
        texts = ((position, text) for position, text in texts if position in due_today)
    return [position for position, text in texts if _has_every_word(text, words)]


def _has_every_word(text: str, folded_words: list[str]) -> bool:
    folded = fold(unstyled(in_words(text)))
    return all(word in folded for word in folded_words)


def _line_of(item: Item, timetables: dict[str, Timetable], wanted: Listing) -> Reply:
    timetable = timetables[item.subject_id]
    context = timetable.context
    due_at = timetable.next_asked_at(item)
    line: Reply = {
        "id": item.id,
        "front": shortened(item.front),
        "back": shortened(item.back),
        "status": item.status.value,
        "lapses": item.schedule.lapses,
        "due": None if due_at is None else str(context.calendar.day_of(due_at)),
    }
    return line | unless_empty(
        subject=context.subject.name if wanted.all_subjects else None,
        mistake=item.kind == "mistake",
        suspended=item.is_suspended,
        deleted=item.deleted_at is not None,
        # The tags are never shortened, since a model may send them back to edit_card as the whole list.
        tags=list(item.tags),
    )
