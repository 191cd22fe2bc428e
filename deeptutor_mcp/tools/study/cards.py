"""Adding cards, and quizzing."""

import asyncio
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from deeptutor_mcp.catalog.arguments import Arguments
from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import Unlisted, about
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.errors import Code, ToolError, invalid
from deeptutor_mcp.study.inputs import (
    CardName,
    EarlierRound,
    IdentifiedAnswer,
    Label,
    ListedStatus,
    Listing,
    ListOrder,
    RoundRequest,
    Tag,
)
from deeptutor_mcp.study.model import Result
from deeptutor_mcp.study.service import cards as card_calls
from deeptutor_mcp.study.service import listing, rounds, shown_rounds
from deeptutor_mcp.study.service.call import Reply, StudyService
from deeptutor_mcp.study.service.checks import answer
from deeptutor_mcp.study.service.media import read_media
from deeptutor_mcp.tools.study.params import Ahead, CardNames, Cards, SessionId, SubjectName
from deeptutor_mcp.tools.support.params import Limit, Offset
from deeptutor_mcp.widgets.data import for_the_page, media_part, with_cards, with_verdict
from deeptutor_mcp.widgets.documents import CALLED_BY_A_WIDGET

MOST_CARDS_ON_A_PAGE = 200

card_tools = Toolset("study", is_verbatim=True, works_offline=True)


class WidgetRequest(Arguments):
    """What a widget or the review page reads. With none of `media`, `check_id` and `resume`, that is a new round."""

    # A picture or a sound, and which part of it.
    media: Label | None = None
    part: Annotated[int, Field(ge=0, le=1000)] = 0
    # The state of a quiz. answer_check gives that too, but a chat app may ask the learner before each call that writes.
    check_id: Label | None = None
    resume: EarlierRound | None = None
    # In place of `limit`, which is too low for the review page. 0 asks only for the counts.
    most_cards: Annotated[int, Field(ge=0, le=MOST_CARDS_ON_A_PAGE)] | None = None


@card_tools.read("Get what is due", meta=CALLED_BY_A_WIDGET)
async def get_due_cards(
    call: Call,
    subject: SubjectName | None = None,
    limit: Limit = 10,
    show_answers: bool = False,
    session_id: SessionId | None = None,
    all_subjects: bool = False,
    tag: Tag | None = None,
    only: Literal["cards", "mistakes"] | None = None,
    ahead: Ahead = False,
    for_widget: Annotated[WidgetRequest | None, Unlisted] = None,
) -> JsonObject:
    """Get the cards and mistakes to ask now, reviews before new ones, and how many are due. For "what is due today?"
    set all_subjects, which adds DeepTutor's own questions. Record each answer with review_card and the id."""
    service = await StudyService.open(call, subject, session_id)
    wanted = RoundRequest(limit, tag, all_subjects, only, in_words_only=for_widget is None, ahead=ahead)
    if for_widget:
        return await _read_for_widget(service, wanted, for_widget)
    deal = partial(rounds.due_cards, wanted=wanted, with_answers=show_answers)
    return await service.report(deal, is_on_all_subjects=all_subjects)


async def _read_for_widget(service: StudyService, wanted: RoundRequest, request: WidgetRequest) -> Reply:
    call = service.call
    if request.media:
        content = await read_media(service, request.media)
        if content is None:
            raise ToolError(Code.NOT_FOUND, "No card of this learner's has that picture or sound.", "for_widget")
        return media_part(request.media, content, request.part)
    if request.check_id:
        if call.caller.is_review_link:
            raise ToolError(Code.FORBIDDEN, "A review link opens no checks.", "for_widget")
        return with_verdict(await answer(service, request.check_id, ()))
    if request.most_cards is not None:
        wanted = replace(wanted, limit=request.most_cards)
    deal = partial(shown_rounds.new_round, wanted=wanted)
    if request.resume:
        deal = partial(shown_rounds.resumed_round, wanted=wanted, earlier=request.resume)
    found = await service.report(deal, is_on_all_subjects=wanted.all_subjects)
    if call.caller.is_review_link:
        return await asyncio.to_thread(for_the_page, found)
    return await asyncio.to_thread(with_cards, found | {"can_save": call.may_use("review_card")}, with_backs=True)


@card_tools.read("List cards")
async def list_cards(
    call: Call,
    subject: SubjectName | None = None,
    query: Label | None = None,
    tag: Tag | None = None,
    status: ListedStatus | None = None,
    sort: ListOrder = "newest",
    limit: Limit = 30,
    offset: Offset = 0,
    all_subjects: bool = False,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Find cards and mistakes, with their ids. To answer "what do I keep forgetting?", sort by most_missed."""
    service = await StudyService.open(call, subject, session_id)
    wanted = Listing(query, tag, status, sort, limit, offset, all_subjects)
    return await service.report(lambda context: listing.list_cards(context, wanted), is_on_all_subjects=all_subjects)


@card_tools.write("Record a card's result", destructive=False, meta=CALLED_BY_A_WIDGET)
async def review_card(
    call: Call,
    card: CardName,
    result: Result,
    subject: SubjectName | None = None,
    session_id: SessionId | None = None,
    correction: Annotated[bool, about("Replaces the last result, if that was recorded wrongly")] = False,
    for_widget: Annotated[IdentifiedAnswer | None, Unlisted] = None,
) -> JsonObject:
    """Record how the learner did on a card, mistake or question; id:<id> works in any subject. free: right with no
    help. hard: right with no help but much effort. easy: right at once. with_help: right after a hint, due tomorrow.
    missed: wrong or unknown, due in minutes."""
    service = await StudyService.open(call, subject, session_id)
    if for_widget:
        return await service.save(lambda context: shown_rounds.save_answer(context, card, result, for_widget))
    await card_calls.look_for_new_questions(service, [card])
    return await service.save(lambda context: card_calls.review_card(context, card, result, is_correction=correction))


@card_tools.write("Add flashcards", destructive=False, forgiving_lists=("cards",))
async def log_cards(
    call: Call,
    cards: Annotated[Cards, Field(min_length=1)],
    subject: SubjectName | None = None,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Add words, facts or rules to practise. A front that is there already is left as it is; edit_card changes one."""
    return await card_calls.log_cards(await StudyService.open(call, subject, session_id), cards)


@card_tools.write("Change the focus cards", destructive=True)
async def update_focus(
    call: Call,
    move_on: CardNames | None = None,
    practise_next: CardNames | None = None,
    subject: SubjectName | None = None,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Change the focus cards, the few that you work into the conversation, when the learner asks. Cards in move_on
    leave the focus but stay in review. Cards in practise_next come next."""
    if not (move_on or practise_next):
        raise invalid("move_on", "Name at least one card in move_on or practise_next.")
    service = await StudyService.open(call, subject, session_id)
    return await service.save(lambda context: card_calls.update_focus(context, move_on or (), practise_next or ()))
