from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import NotBlank, about
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.memory.consolidation import USUAL_DOCUMENTS
from deeptutor_mcp.memory.evidence import facts_citing
from deeptutor_mcp.study.cards.adding import add_cards
from deeptutor_mcp.study.cards.deck import Deck, file_reviewed
from deeptutor_mcp.study.cards.focus import save_focus
from deeptutor_mcp.study.cards.lookup import CardFinder, card_view
from deeptutor_mcp.study.cards.reviews import review
from deeptutor_mcp.study.inputs import (
    CardName,
    CardResult,
    Day,
    Hints,
    Line,
    Measure,
    Message,
    Milestone,
    Misconception,
    NewCard,
    NewMistake,
    OneLine,
    Passage,
    Phase,
    Reference,
    Result,
    Weekday,
)
from deeptutor_mcp.study.mistakes.misconceptions import misconceptions_in
from deeptutor_mcp.study.mistakes.saving import MistakeSaver
from deeptutor_mcp.study.sessions.activity import note_activity
from deeptutor_mcp.study.sessions.current_subject import (
    about_subject,
    open_study,
    other_subjects,
    place_of,
    studies_with,
    writing,
)
from deeptutor_mcp.study.sessions.finishing import Finish, Problem, Report, partial_save, session_for
from deeptutor_mcp.study.sessions.forgetting import Forgotten, forget
from deeptutor_mcp.study.sessions.goals import goal_view, save_benchmark, save_goal
from deeptutor_mcp.study.sessions.placing import place_write
from deeptutor_mcp.study.sessions.progress import SECONDS_FOR_THE_REST, linked_paths, newest_first, progress_of
from deeptutor_mcp.study.sessions.starting import start
from deeptutor_mcp.study.store import bank, entry_index
from deeptutor_mcp.study.store.entries import Card, Status
from deeptutor_mcp.study.store.formats import Goal, GoalTerms, StoredMeasure
from deeptutor_mcp.tools.courses import find_course
from deeptutor_mcp.tools.support.edits import Clear, required_changes
from deeptutor_mcp.tools.support.params import CourseId, Limit, PathId, Text

study_loop = Toolset("study", is_verbatim=True)

Subject = Annotated[str, Field(max_length=60), OneLine]
SessionId = Annotated[str, Field(max_length=100), NotBlank, OneLine]
Cards = Annotated[list[NewCard], Field(max_length=100)]
CardNames = Annotated[list[CardName], Field(max_length=20)]
GoalField = Literal[
    "goal", "deadline", "mission", "phases", "milestones", "benchmark_weekday", "rules", "end_words", "course_id",
    "path_id",
]  # fmt: skip


async def _wherever_it_is(call: Call, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Forgetting looks in every subject, so nothing is settled as the call arrives."""
    return {}


@study_loop.read("Start a study session")
async def start_session(call: Call, subject: Subject | None = None, session_id: SessionId | None = None) -> JsonObject:
    """Call this first when the learner wants to study. It gives a session_id, the goal, what happened last time, open
    misconceptions and today's cards. Pass that session_id to every study tool. With no subject, it takes the most
    recent."""
    return await start(call, subject, session_id)


@study_loop.write(
    "Finish a study session",
    destructive=False,
    on_arrival=place_write,
    forgiving_lists=("next_priorities", "transcript", "mistakes", "new_cards", "card_results"),
)
async def finish_session(
    call: Call,
    report: Annotated[Text, NotBlank, about("What was done and how it went")],
    debrief: Annotated[Passage, NotBlank, about("What the next tutor should know")],
    session_id: SessionId | None = None,
    subject: Subject | None = None,
    next_priorities: Annotated[list[Line], Field(max_length=3)] | None = None,
    transcript: Annotated[list[Message], Field(max_length=1000)] | None = None,
    mistakes: Annotated[list[NewMistake], Field(max_length=50)] | None = None,
    new_cards: Cards | None = None,
    card_results: Annotated[list[CardResult], Field(max_length=100)] | None = None,
    minutes_observed: Annotated[float, Field(ge=0, le=1440), about("Only if measured")] | None = None,
) -> JsonObject:
    """Save a whole study session in one call when it ends. Safe to repeat, and to include what was already logged:
    nothing is saved twice."""
    whole = Report(
        report,
        debrief,
        next_priorities or [],
        minutes_observed,
        transcript or [],
        mistakes or [],
        new_cards or [],
        card_results or [],
    )
    async with writing(call, subject, session_id) as study:
        session = await session_for(study, whole, session_id)
        finish = Finish(study, whole, session)
        await finish.run()
    if problems := [*finish.problems, *_skipped(call)]:
        raise partial_save(f"Session {session}. Saved: {', '.join(finish.receipt) or 'nothing'}.", problems)
    receipt = {"session_id": session} | about_subject(study, place_of(call)) | finish.receipt
    # Memory spans workspaces, so it is closed to a caller that is tied to one.
    if call.backend.settings.memory_after_session and not call.caller.workspace:
        call.backend.consolidations.start(call.api, call.caller.username, USUAL_DOCUMENTS, report_due=False)
        receipt["memory"] = "An update has been started."
    return receipt


@study_loop.write("Log a mistake", destructive=False, on_arrival=place_write)
async def log_mistake(
    call: Call,
    question: Annotated[Passage, NotBlank],
    learner_answer: Passage,
    correct_answer: Annotated[Passage, NotBlank],
    misconception: Misconception | None = None,
    explanation: Passage | None = None,
    hints_used: Hints | None = None,
    corrected: bool | None = None,
    path_id: Reference | None = None,
    knowledge_point_id: Annotated[Reference, about("An id or name from get_mastery_path")] | None = None,
    subject: Subject | None = None,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Save a wrong answer as it happens, in the learner's words, so that it returns in practice and in later chats."""
    mistake = NewMistake(
        question=question,
        learner_answer=learner_answer,
        correct_answer=correct_answer,
        misconception=misconception,
        explanation=explanation,
        hints_used=hints_used,
        corrected=corrected,
        path_id=path_id,
        knowledge_point_id=knowledge_point_id,
    )
    async with writing(call, subject, session_id) as study:
        saver = MistakeSaver(study, session_id)
        point = await saver.links.point_for(mistake)
        await study.ensure_notebook()
        receipt = await saver.save(mistake, point)
        if receipt["status"] == "saved" or _is_late(call):
            await note_activity(study, session_id, "mistake", question)
    return about_subject(study, place_of(call)) | receipt


@study_loop.write("Add flashcards", destructive=False, on_arrival=place_write, forgiving_lists=("cards",))
async def log_cards(
    call: Call,
    cards: Annotated[Cards, Field(min_length=1)],
    subject: Subject | None = None,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Add words, facts or rules to practise. A front that is already there, letter for letter, is left as it is."""
    async with writing(call, subject, session_id) as study:
        deck = await Deck.prepared(study)
        receipt = await add_cards(deck, cards, session_id)
        await save_focus(deck)
    if skipped := _skipped(call):
        raise partial_save(f"Saved under {shown(study.subject.name)}: the other cards.", skipped)
    return about_subject(study, place_of(call)) | receipt


@study_loop.write("Record a card's result", destructive=False, on_arrival=place_write)
async def review_card(
    call: Call, card: CardName, result: Result, subject: Subject | None = None, session_id: SessionId | None = None
) -> JsonObject:
    """Record how the learner did on a card, or on a mistake by its entry_id. free means unprompted, and counts once a
    day; a miss counts even after that."""
    async with writing(call, subject, session_id) as study:
        done = await review(study, await CardFinder(study).find(card), result, session_id)
        entry = done.entry
        await file_reviewed(study, entry)
        if not done.is_repeat or _is_late(call):
            await note_activity(study, session_id, result, entry.question)
        # A use that does not count leaves no trace by which the focus could drop the card later.
        if (
            result == "free"
            and not done.counted
            and any(each.card == entry.id for each in study.bookkeeping.focus.places)
        ):
            await save_focus(await Deck.prepared(study), used_freely=[entry.id])
    standing = {"counted": done.counted, "free_days": entry.reviews.free_days}
    return about_subject(study, place_of(call)) | card_view(entry, with_answer=False) | standing


@study_loop.read("Get due cards")
async def get_due_cards(
    call: Call,
    subject: Subject | None = None,
    limit: Limit = 10,
    show_answers: bool = False,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Get cards to quiz: those due for review, then new ones."""
    _, study, place = await open_study(call, subject, session_id)
    deck = await Deck.load(study)
    cards = await deck.candidates(due_limit=limit, new_limit=100)
    new = [card for _, card in sorted(cards.items()) if card.status is Status.NEW]
    due = [*deck.due_among(cards), *new][:limit]
    return about_subject(study, place) | {"cards": [card_view(card, with_answer=show_answers) for card in due]}


@study_loop.write("Change the focus cards", destructive=True, on_arrival=place_write)
async def update_focus(
    call: Call,
    move_on: CardNames | None = None,
    practise_next: CardNames | None = None,
    subject: Subject | None = None,
    session_id: SessionId | None = None,
) -> JsonObject:
    """When the learner says so, move on from cards (they stay in review) or practise others next. It holds for later
    sessions."""
    if not (move_on or practise_next):
        raise invalid("move_on", "Name at least one card in move_on or practise_next.")
    async with writing(call, subject, session_id) as study:
        finder = CardFinder(study)
        named = [[await finder.find(name) for name in names or ()] for names in (move_on, practise_next)]
        leaving, coming = ([each for each in found if isinstance(each, Card)] for found in named)
        if any(card in leaving for card in coming) or [leaving, coming] != named:
            raise invalid("practise_next", "Name only cards, not mistakes, and each in only one of the two lists.")
        deck = await Deck.prepared(study)
        for card in leaving:
            await bank.save_standing(study, card, is_moved_on=True)
        plan = await save_focus(
            deck, first=[await bank.save_standing(study, card, is_moved_on=False) for card in coming]
        )
    focus = [card_view(card, with_answer=False) for card in plan.in_focus]
    return about_subject(study, place_of(call)) | {"focus": focus, "queued": [str(card) for card in plan.focus.queued]}


@study_loop.write("Set the study goal", destructive=True, on_arrival=place_write)
async def set_study_goal(
    call: Call,
    subject: Subject | None = None,
    goal: Annotated[str, Field(max_length=500)] | None = None,
    deadline: Day | None = None,
    mission: Annotated[Text, about("A longer text on what and why")] | None = None,
    phases: Annotated[list[Phase], Field(max_length=30)] | None = None,
    milestones: Annotated[list[Milestone], Field(max_length=50)] | None = None,
    benchmark_weekday: Weekday | None = None,
    focus_size: Annotated[int, Field(ge=1, le=12), about("Cards in focus; 4 at first")] | None = None,
    rotation_sessions: Annotated[int, Field(ge=1, le=30), about("Sessions a card stays; 3 at first")] | None = None,
    rules: Annotated[list[Line], Field(max_length=10), about("The learner's rules for tutors")] | None = None,
    end_words: Annotated[list[Line], Field(max_length=5), about("Words that end a session")] | None = None,
    course_id: CourseId | None = None,
    path_id: PathId | None = None,
    clear: Clear[GoalField] = None,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Begin a subject, or change its goal and how it is taught. Omitted fields keep their values."""
    changes = required_changes(
        clear,
        goal=goal,
        deadline=deadline,
        mission=mission,
        phases=phases or None,
        milestones=milestones or None,
        benchmark_weekday=benchmark_weekday,
        focus_size=focus_size,
        rotation_sessions=rotation_sessions,
        rules=rules or None,
        end_words=end_words or None,
        course_id=course_id,
        path_id=path_id,
    )
    if course_id:
        await find_course(call, course_id)
    if path_id:
        await call.api.get("/api/mastery-paths/topics/{}", path_id)
    async with writing(call, subject, session_id) as study:
        terms = GoalTerms.model_validate(dict(study.goal) | changes | dict.fromkeys(clear or ()), from_attributes=True)
        if (doubt := place_of(call).doubt) and study.records(Goal) and terms != study.goal:
            raise invalid("session_id", f"Nothing was changed, because this would overwrite a goal on a guess. {doubt}")
        status = await save_goal(study, terms)
    stored = terms.model_dump(mode="json", exclude_none=True, exclude={"mission"})
    return about_subject(study, place_of(call)) | {"status": status} | stored | goal_view(terms, study.today)


@study_loop.write("Log a benchmark", destructive=False, on_arrival=place_write)
async def log_benchmark(
    call: Call,
    measures: Annotated[list[Measure], Field(min_length=1, max_length=30)],
    note: Passage | None = None,
    subject: Subject | None = None,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Save the weekly scorecard. Reuse the names in get_progress, and never estimate a value."""
    async with writing(call, subject, session_id) as study:
        status = await save_benchmark(study, [StoredMeasure(**dict(each)) for each in measures], note, session_id)
    return about_subject(study, place_of(call)) | {"date": str(study.today), "status": status}


@study_loop.read("Get study progress")
async def get_progress(call: Call, subject: Subject | None = None, session_id: SessionId | None = None) -> JsonObject:
    """Count a subject's sessions, cards and benchmarks. For each knowledge point it keeps apart what DeepTutor
    assessed, the learner declared and chats observed: do not merge them."""
    index, study, place = await open_study(call, subject, session_id)
    cards, mistakes = await entry_index.count(study, call.wrap_up_at - SECONDS_FOR_THE_REST)
    progress = await progress_of(study, cards, mistakes, linked_paths(study, newest_first(mistakes)))
    return progress | about_subject(study, place) | {"other_subjects": other_subjects(index, study)}


@study_loop.read("List misconceptions")
async def list_misconceptions(
    call: Call,
    subject: Subject | None = None,
    status: Literal["open", "resolved"] | None = None,
    session_id: SessionId | None = None,
) -> JsonObject:
    """List logged mistakes by misconception, latest first, with what was said, where, and how often it came back.
    One is resolved when its latest mistake is answered freely: see review_card."""
    _, study, place = await open_study(call, subject, session_id)
    found = misconceptions_in(study, await bank.mistakes(study))
    rows = [each.summary() | {"history": [one.view() for one in each.history]} for each in found]
    return about_subject(study, place) | {"misconceptions": [row for row in rows if status in (None, row["status"])]}


@study_loop.write("Forget a study session", destructive=True, on_arrival=_wherever_it_is)
async def forget_session(
    call: Call, session_id: Annotated[SessionId, about("From get_progress")], subject: Subject | None = None
) -> JsonObject:
    """Delete a session's debrief, transcript, mistakes and new cards for good. What has been used since is kept, and
    memory facts that cite the rest are not removed."""
    done = Forgotten()
    for study in await studies_with(call, subject, session_id):
        await forget(study, session_id, done)
    if not (done.removed or done.kept or _is_late(call)):
        raise ToolError(Code.NOT_FOUND, f"Nothing is stored for the session {shown(session_id)}.")
    result: dict[str, Any] = {"removed": done.removed, "kept": done.kept, "memory_facts": []}
    notice = "Reviews of cards stay, because DeepTutor cannot undo them."
    if call.may_use("get_deeptutor_memory_doc"):
        result["memory_facts"] = await facts_citing(call.api, done.citations)
        if result["memory_facts"]:
            notice += " The learner can delete memory facts on DeepTutor's Memory page."
    else:
        notice += " This connection may not read DeepTutor's memory, where facts from the session may remain."
    return result | {"notice": notice}


def _is_late(call: Call) -> bool:
    return call.write is not None and call.write.is_late


def _skipped(call: Call) -> list[Problem]:
    """The malformed items. For a queued write, the reply has named them already."""
    return call.write.skipped if call.write and not call.write.is_late else []
