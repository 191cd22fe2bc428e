"""What to quiz now, in one subject or in all."""

from itertools import chain, zip_longest
from typing import Any

from deeptutor_mcp.study.cards.due import (
    due_counts,
    due_in_subject,
    own_questions,
    own_questions_due,
    without_just_asked,
)
from deeptutor_mcp.study.cards.focus import todays_focus
from deeptutor_mcp.study.cards.lookup import card_view
from deeptutor_mcp.study.context import Study
from deeptutor_mcp.study.ledger.items import has_items
from deeptutor_mcp.study.ledger.subjects import active_subjects
from deeptutor_mcp.study.model import Item, Status


def due_view(study: Study, limit: int, tag: str | None, *, with_answers: bool) -> dict[str, Any]:
    due = due_in_subject(study, without_just_asked(study, todays_focus(study)), limit, tag)
    lists = {"cards": due.cards[:limit], "mistakes": due.mistakes[:limit]}
    views = {name: [card_view(item, with_answer=with_answers) for item in items] for name, items in lists.items()}
    return {"due": due_counts(study, tag)} | views


def due_everywhere(study: Study, limit: int, tag: str | None, *, with_answers: bool) -> dict[str, Any]:
    """The subjects take turns, so that one backlog hides no other. `study` may be on any of them."""
    book = study.book
    subjects = sorted((each for each in active_subjects(book) if has_items(book, each.id)), key=lambda each: each.name)
    names, counts, known, new, mistakes = {each.id: each.name for each in subjects}, [], [], [], []
    for own in map(study.on, subjects):
        due = due_in_subject(own, todays_focus(own), limit, tag)
        counts.append({"subject": own.subject.name} | due_counts(own, tag))
        known.append([card for card in due.cards if card.schedule.is_due(study.now) or card in due.last_review])
        new.append([card for card in due.cards if card.status is Status.NEW])
        mistakes.append(due.mistakes)
    questions = [] if tag else own_questions_due(book, study.now, limit)
    lists = {"cards": _in_turns(known) + _in_turns(new), "mistakes": _in_turns(mistakes), "questions": questions}

    def view(item: Item) -> dict[str, Any]:
        return card_view(item, with_answer=with_answers) | (
            {"subject": names[item.subject_id]} if item.subject_id else {}
        )

    totals = {"subjects": counts, "questions_due": 0 if tag else own_questions(book).count_due(study.now)}
    return totals | {name: [view(item) for item in items[:limit]] for name, items in lists.items()}


def _in_turns(lists: list[list[Item]]) -> list[Item]:
    return [item for item in chain.from_iterable(zip_longest(*lists)) if item is not None]
