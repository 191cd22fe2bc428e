"""What to quiz now, in one subject or in all."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any, Literal

from deeptutor_mcp.study.cards.due import (
    MOST_REVIEWS_BEFORE_NEW,
    due_counts,
    due_in_subject,
    own_questions,
    own_questions_due,
    without_just_asked,
    without_repeats,
)
from deeptutor_mcp.study.cards.focus import todays_focus
from deeptutor_mcp.study.cards.lookup import card_view
from deeptutor_mcp.study.cards.siblings import one_of_each_note
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.items import has_items
from deeptutor_mcp.study.ledger.subjects import active_subjects
from deeptutor_mcp.study.model import Item
from deeptutor_mcp.study.service.call import Reply, StudyService
from deeptutor_mcp.study.subjects.choose_subject import latest_subject

_NEEDS_MEDIA = (
    "Left out, because they need a picture or a sound: {}. They can be studied only as cards shown in the chat."
)


@dataclass(frozen=True)
class Round:
    limit: int
    tag: str | None = None
    all_subjects: bool = False
    # A widget can show pictures, and a model cannot.
    in_words_only: bool = True
    only: Literal["cards", "mistakes"] | None = None


async def report_on_round(service: StudyService, wanted: Round, work: Callable[[StudyContext], Reply]) -> Reply:
    if not wanted.all_subjects:
        return await service.report(work)
    return service.with_caveats(
        await service.read(lambda ledger: work(service.context(ledger, latest_subject(ledger))))
    )


def subjects_of(context: StudyContext, wanted: Round) -> list[StudyContext]:
    if not wanted.all_subjects:
        return [context]
    subjects = (each for each in active_subjects(context.ledger) if has_items(context.ledger, each.id))
    return [context.on(each) for each in sorted(subjects, key=lambda each: each.name)]


def items_to_ask(context: StudyContext, wanted: Round) -> list[Item]:
    """In the order of asking."""
    if not wanted.all_subjects:
        return _in_one_subject(context, wanted)[: wanted.limit]
    # The subjects take turns, so that one backlog hides no other.
    each_subjects = [_in_one_subject(own, wanted) for own in subjects_of(context, wanted)]
    questions = [] if wanted.tag or wanted.only else list(own_questions_due(context.ledger, context.now, wanted.limit))
    lists = [*each_subjects, questions]
    reviews = _in_turns([[item for item in items if item.kind == "mistake" or item.is_met] for items in lists])
    new = _in_turns([[item for item in items if item.kind != "mistake" and not item.is_met] for items in lists])
    return [*reviews, *new][: wanted.limit]


def due_view(context: StudyContext, wanted: Round, *, with_answers: bool) -> dict[str, Any]:
    """With `all_subjects`, `context` may be on any of them."""
    subjects, items = subjects_of(context, wanted), items_to_ask(context, wanted)
    counts = [due_counts(own, wanted.tag) for own in subjects]
    names = {own.subject.id: own.subject.name for own in subjects if wanted.all_subjects}

    def views(kind: str) -> list[dict[str, Any]]:
        return [
            card_view(item, with_answer=with_answers)
            | ({"subject": names[item.subject_id]} if item.subject_id in names else {})
            for item in items
            if item.kind == kind
        ]

    left_out = sum(each.get("needs_picture_or_sound", 0) for each in counts)
    reply = {
        "cards": views("card"),
        "mistakes": views("mistake"),
        "notice": _NEEDS_MEDIA.format(left_out) if left_out else "",
    }
    if not wanted.all_subjects:
        return {"due": counts[0]} | reply
    by_subject = [{"subject": own.subject.name} | each for own, each in zip(subjects, counts, strict=True)]
    questions_due = 0 if wanted.tag else own_questions(context.ledger).count_due(context.now)
    return {"subjects": by_subject, "questions_due": questions_due} | reply | {"questions": views("question")}


def _in_one_subject(context: StudyContext, wanted: Round) -> list[Item]:
    """New cards in focus come early only if every review still fits into the round."""
    focus = without_just_asked(context, todays_focus(context))
    due = due_in_subject(
        context, focus, max(wanted.limit, MOST_REVIEWS_BEFORE_NEW + 1), wanted.tag, in_words_only=wanted.in_words_only
    )
    if wanted.only == "mistakes":
        return due.mistakes
    reviews = _in_turns([due.reviews, [] if wanted.only else due.mistakes])
    has_backlog = (
        len(due.reviews) > MOST_REVIEWS_BEFORE_NEW or len(without_repeats([*due.first, *reviews])) > wanted.limit
    )
    first = [card for card in due.first if not (has_backlog and card.is_waiting)]
    return one_of_each_note(without_repeats([*first, *reviews, *due.last_review, *due.first, *due.new]))


def _in_turns(lists: list[list[Item]]) -> list[Item]:
    return [item for item in chain.from_iterable(zip_longest(*lists)) if item is not None]
