"""Adding cards, and quizzing."""

import asyncio
from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from deeptutor_mcp.catalog.arguments import Arguments
from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import about
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.study.actions.questions import look_for_questions
from deeptutor_mcp.study.cards.adding import add_cards
from deeptutor_mcp.study.cards.focus import choose_focus, save_focus
from deeptutor_mcp.study.cards.listing import Listing, Order, Shown, list_items
from deeptutor_mcp.study.cards.lookup import card_view, find_item, is_named_by_id, require_in_subject
from deeptutor_mcp.study.cards.reviews import answer_card, correct_card
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import LATEST_TIME
from deeptutor_mcp.study.inputs import (
    CardName,
    Label,
    Tag,
)
from deeptutor_mcp.study.ledger.items import items_by_id
from deeptutor_mcp.study.model import Result
from deeptutor_mcp.study.reports.due import Round, due_view, report_on_round
from deeptutor_mcp.study.reports.rounds import new_round, resumed_round
from deeptutor_mcp.study.service.call import Reply, StudyService
from deeptutor_mcp.study.service.media import read_media
from deeptutor_mcp.study.sessions.finishing import partial_save
from deeptutor_mcp.tools.study.params import CardNames, Cards, SessionId, Subject
from deeptutor_mcp.tools.support.params import Limit, Offset
from deeptutor_mcp.widgets.data import media_part, with_cards
from deeptutor_mcp.widgets.documents import CALLED_BY_A_WIDGET

card_tools = Toolset("study", is_verbatim=True, works_offline=True)


class WidgetRequest(Arguments):
    """With `media`, a part of that file. With `began_at`, the state of a round's `cards`. With neither, a new round."""

    cards: Annotated[list[Label], Field(max_length=100)] | None = None
    began_at: Annotated[float, Field(ge=0, le=LATEST_TIME)] | None = None
    media: Label | None = None
    part: Annotated[int, Field(ge=0, le=1000)] = 0


@card_tools.read("Get what is due", meta=CALLED_BY_A_WIDGET)
async def get_due_cards(
    call: Call,
    subject: Subject | None = None,
    limit: Limit = 10,
    show_answers: bool = False,
    session_id: SessionId | None = None,
    all_subjects: bool = False,
    tag: Tag | None = None,
    only: Literal["cards", "mistakes"] | None = None,
    for_widget: Annotated[WidgetRequest, about("Leave out")] | None = None,
) -> JsonObject:
    """The way to quiz: true counts, and a round of due cards and mistakes, reviews before new ones. For "what is due
    today?" set all_subjects, which adds DeepTutor's own questions. Record each answer with review_card and the id."""
    if for_widget and for_widget.media:
        if (content := await read_media(StudyService(call), for_widget.media)) is None:
            raise ToolError(Code.NOT_FOUND, "No card of this learner's has that picture or sound.", "for_widget")
        return media_part(for_widget.media, content, for_widget.part)
    service = await StudyService.open(call, subject, session_id)
    wanted = Round(limit, tag, all_subjects, in_words_only=for_widget is None, only=only)
    if for_widget is None:
        return await report_on_round(service, wanted, partial(due_view, wanted=wanted, with_answers=show_answers))
    work = partial(new_round, wanted=wanted)
    if for_widget.began_at is not None:
        work = partial(resumed_round, wanted=wanted, ids=for_widget.cards or (), began_at=for_widget.began_at)
    return await asyncio.to_thread(with_cards, await report_on_round(service, wanted, work), with_backs=True)


@card_tools.read("List cards")
async def list_cards(
    call: Call,
    subject: Subject | None = None,
    query: Label | None = None,
    tag: Tag | None = None,
    status: Shown | None = None,
    sort: Order = "newest",
    limit: Limit = 30,
    offset: Offset = 0,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Find cards and mistakes, with their ids. most_missed answers "what do I keep forgetting?"."""
    wanted = Listing(query, tag, status, sort, limit, offset)
    return await (await StudyService.open(call, subject, session_id)).report(partial(list_items, wanted=wanted))


@card_tools.write("Record a card's result", destructive=False, meta=CALLED_BY_A_WIDGET)
async def review_card(
    call: Call,
    card: CardName,
    result: Result,
    subject: Subject | None = None,
    session_id: SessionId | None = None,
    correction: Annotated[bool, about("Replace its last result, a slip")] = False,
) -> JsonObject:
    """Record how the learner did on a card, mistake or question; id:<id> works in any subject. free means
    unprompted, and counts once a day; easy is free with no effort."""

    def record(context: StudyContext) -> Reply:
        item = find_item(context, card, is_subject_named=subject is not None)
        home = context.home_of(item)
        receipt = correct_card(home, item, result) if correction else answer_card(home, item, result)
        return ({"subject": home.subject.name} if is_named_by_id(context, item, card) else {}) | receipt

    service = await StudyService.open(call, subject, session_id)
    await look_for_questions(service, [card])
    return await service.save(record)


@card_tools.write("Add flashcards", destructive=False, forgiving_lists=("cards",))
async def log_cards(
    call: Call,
    cards: Annotated[Cards, Field(min_length=1)],
    subject: Subject | None = None,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Add words, facts or rules to practise. A front that is there already is left as it is; edit_card changes one."""

    def add(context: StudyContext) -> Reply:
        receipt = add_cards(context, cards)
        save_focus(context)
        return receipt

    receipt = await (await StudyService.open(call, subject, session_id)).save(add)
    if call.skipped:
        raise partial_save(f"Saved under {shown(receipt['subject'])}: the other cards.", call.skipped)
    return receipt


@card_tools.write("Change the focus cards", destructive=True)
async def update_focus(
    call: Call,
    move_on: CardNames | None = None,
    practise_next: CardNames | None = None,
    subject: Subject | None = None,
    session_id: SessionId | None = None,
) -> JsonObject:
    """When the learner says so, move on from cards (they stay in review) or practise others next."""
    if not (move_on or practise_next):
        raise invalid("move_on", "Name at least one card in move_on or practise_next.")

    def change(context: StudyContext) -> Reply:
        leaving, coming = (
            [find_item(context, name, is_subject_named=True) for name in names or ()]
            for names in (move_on, practise_next)
        )
        for field, items in (("move_on", leaving), ("practise_next", coming)):
            for item in items:
                require_in_subject(context, item, field)
        plan = choose_focus(context, leaving, coming)
        queued = [card.id for card in items_by_id(context.ledger, plan.focus.queued)]
        return {"focus": [card_view(card, with_answer=False) for card in plan.in_focus], "queued": queued}

    return await (await StudyService.open(call, subject, session_id)).save(change)
