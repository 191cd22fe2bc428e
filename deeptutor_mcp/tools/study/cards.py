"""Adding cards, and quizzing."""

import asyncio
from typing import Annotated, Literal

from pydantic import Field

from deeptutor_mcp.catalog.arguments import Arguments
from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import Unlisted, about
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.errors import Code, ToolError, invalid
from deeptutor_mcp.study.inputs import CardName, Label, ListedStatus, Listing, ListOrder, RoundRequest, Tag, Timestamp
from deeptutor_mcp.study.model import Result
from deeptutor_mcp.study.service import cards as card_calls
from deeptutor_mcp.study.service import listing, rounds
from deeptutor_mcp.study.service.call import StudyService
from deeptutor_mcp.study.service.media import read_media
from deeptutor_mcp.tools.study.params import Ahead, CardNames, Cards, SessionId, Subject
from deeptutor_mcp.tools.support.params import Limit, Offset
from deeptutor_mcp.widgets.data import media_part, with_cards
from deeptutor_mcp.widgets.documents import CALLED_BY_A_WIDGET

card_tools = Toolset("study", is_verbatim=True, works_offline=True)


class WidgetRequest(Arguments):
    """With `media`, a part of that file. With `began_at`, the state of a round's `cards`. With neither, a new round."""

    cards: Annotated[list[Label], Field(max_length=100)] | None = None
    began_at: Timestamp | None = None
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
    ahead: Ahead = False,
    for_widget: Annotated[WidgetRequest | None, Unlisted] = None,
) -> JsonObject:
    """The way to quiz: true counts, and a round of due cards and mistakes, reviews before new ones. For "what is due
    today?" set all_subjects, which adds DeepTutor's own questions. Record each answer with review_card and the id."""
    if for_widget and for_widget.media:
        content = await read_media(StudyService(call), for_widget.media)
        if content is None:
            raise ToolError(Code.NOT_FOUND, "No card of this learner's has that picture or sound.", "for_widget")
        return media_part(for_widget.media, content, for_widget.part)
    service = await StudyService.open(call, subject, session_id)
    wanted = RoundRequest(limit, tag, all_subjects, only, in_words_only=for_widget is None, ahead=ahead)
    if for_widget is None:
        return await rounds.due_cards(service, wanted, with_answers=show_answers)
    if for_widget.began_at is None:
        found = await rounds.new_round(service, wanted)
    else:
        found = await rounds.resumed_round(service, wanted, for_widget.cards or (), for_widget.began_at)
    return await asyncio.to_thread(with_cards, found, with_backs=True)


@card_tools.read("List cards")
async def list_cards(
    call: Call,
    subject: Subject | None = None,
    query: Label | None = None,
    tag: Tag | None = None,
    status: ListedStatus | None = None,
    sort: ListOrder = "newest",
    limit: Limit = 30,
    offset: Offset = 0,
    all_subjects: bool = False,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Find cards and mistakes, with their ids. most_missed answers "what do I keep forgetting?"."""
    service = await StudyService.open(call, subject, session_id)
    return await listing.list_cards(service, Listing(query, tag, status, sort, limit, offset, all_subjects))


@card_tools.write("Record a card's result", destructive=False, meta=CALLED_BY_A_WIDGET)
async def review_card(
    call: Call,
    card: CardName,
    result: Result,
    subject: Subject | None = None,
    session_id: SessionId | None = None,
    correction: Annotated[bool, about("Replace its last result, a slip")] = False,
) -> JsonObject:
    """Record how the learner did on a card, mistake or question; id:<id> works in any subject. free: right, with no
    help. hard: the same, but with much effort. easy: with none. with_help: right only after a hint; back tomorrow.
    missed: wrong or unknown; back in minutes."""
    service = await StudyService.open(call, subject, session_id)
    return await card_calls.review_card(service, card, result, is_correction=correction)


@card_tools.write("Add flashcards", destructive=False, forgiving_lists=("cards",))
async def log_cards(
    call: Call,
    cards: Annotated[Cards, Field(min_length=1)],
    subject: Subject | None = None,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Add words, facts or rules to practise. A front that is there already is left as it is; edit_card changes one."""
    return await card_calls.log_cards(await StudyService.open(call, subject, session_id), cards)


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
    service = await StudyService.open(call, subject, session_id)
    return await card_calls.update_focus(service, move_on or (), practise_next or ())
