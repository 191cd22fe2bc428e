"""Adding cards, and quizzing."""

from typing import Annotated

from pydantic import Field

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import about
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.errors import invalid, shown
from deeptutor_mcp.study.cards.adding import add_cards
from deeptutor_mcp.study.cards.deck import Deck
from deeptutor_mcp.study.cards.focus import choose_focus, save_focus
from deeptutor_mcp.study.cards.lookup import CardFinder, card_view
from deeptutor_mcp.study.inputs import (
    CardName,
    Result,
    Tag,
)
from deeptutor_mcp.study.sessions.current_subject import (
    about_subject,
    home_of,
    load_index,
    open_study,
    place_of,
    writing,
)
from deeptutor_mcp.study.sessions.finishing import partial_save
from deeptutor_mcp.study.sessions.placing import place_write
from deeptutor_mcp.study.sessions.quizzing import due_everywhere, due_in_subject, record_result
from deeptutor_mcp.study.store.entries import Card
from deeptutor_mcp.tools.study.params import CardNames, Cards, SessionId, Subject
from deeptutor_mcp.tools.support.params import Limit
from deeptutor_mcp.widgets.documents import CALLED_BY_A_WIDGET

card_tools = Toolset("study", is_verbatim=True)


@card_tools.read("Get what is due", meta=CALLED_BY_A_WIDGET)
async def get_due_cards(
    call: Call,
    subject: Subject | None = None,
    limit: Limit = 10,
    show_answers: bool = False,
    session_id: SessionId | None = None,
    all_subjects: bool = False,
    tag: Tag | None = None,
) -> JsonObject:
    """The way to quiz: true counts, cards (focus, reviews, then new) and due mistakes. For "what is due today?" set
    all_subjects, which adds DeepTutor's own questions. Record each answer with review_card and the id."""
    if all_subjects:
        await call.backend.courier.catch_up(call.scope)
        return await due_everywhere(call, await load_index(call), limit, tag, with_answers=show_answers)
    _, study, place = await open_study(call, subject, session_id)
    return about_subject(study, place) | await due_in_subject(study, limit, tag, with_answers=show_answers)


@card_tools.write("Record a card's result", destructive=False, on_arrival=place_write, meta=CALLED_BY_A_WIDGET)
async def review_card(
    call: Call,
    card: CardName,
    result: Result,
    subject: Subject | None = None,
    session_id: SessionId | None = None,
    correction: Annotated[bool, about("Replace its last result, a slip")] = False,
) -> JsonObject:
    """Record how the learner did on a card, mistake or question; an id works in any subject. free means unprompted,
    and counts once a day; a miss counts even after that."""
    async with writing(call, subject, session_id) as study:
        entry = await CardFinder(study, is_subject_named=subject is not None).find(card)
        home = await home_of(call, study, entry)
        receipt = await record_result(home, entry, result, session_id, is_correction=correction, is_late=call.is_late)
    return (about_subject(study, place_of(call)) if home is study else {"subject": home.subject.name}) | receipt


@card_tools.write("Add flashcards", destructive=False, on_arrival=place_write, forgiving_lists=("cards",))
async def log_cards(
    call: Call,
    cards: Annotated[Cards, Field(min_length=1)],
    subject: Subject | None = None,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Add words, facts or rules to practise. A front that is there already is left as it is; edit_card changes one."""
    async with writing(call, subject, session_id) as study:
        deck = await Deck.prepared(study)
        receipt = await add_cards(deck, cards, session_id)
        await save_focus(deck)
    if skipped := call.skipped:
        raise partial_save(f"Saved under {shown(study.subject.name)}: the other cards.", skipped)
    return about_subject(study, place_of(call)) | receipt


@card_tools.write("Change the focus cards", destructive=True, on_arrival=place_write)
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
    async with writing(call, subject, session_id) as study:
        finder = CardFinder(study, is_subject_named=True)
        named = [[await finder.find(name) for name in names or ()] for names in (move_on, practise_next)]
        leaving, coming = (
            [each for each in found if isinstance(each, Card) and each.subject_id == study.subject.id]
            for found in named
        )
        if any(card in leaving for card in coming) or [leaving, coming] != named:
            message = (
                f"Name only cards of {shown(study.subject.name)}, not mistakes, and each in only one of the lists."
            )
            raise invalid("practise_next", message)
        plan = await choose_focus(study, leaving, coming)
    focus = [card_view(card, with_answer=False) for card in plan.in_focus]
    return about_subject(study, place_of(call)) | {"focus": focus, "queued": [str(card) for card in plan.focus.queued]}
