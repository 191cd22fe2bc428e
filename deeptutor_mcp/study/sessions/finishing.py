"""Saves everything from a session. Each part checks what is there first, so the whole can be repeated at any point."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from deeptutor_mcp.errors import Code, ToolError, shown
from deeptutor_mcp.study.cards.adding import add_cards
from deeptutor_mcp.study.cards.deck import Deck, file_reviewed
from deeptutor_mcp.study.cards.focus import save_focus
from deeptutor_mcp.study.cards.lookup import CardFinder, card_view
from deeptutor_mcp.study.cards.reviews import review_from_finish
from deeptutor_mcp.study.checks.observed import save_point_results
from deeptutor_mcp.study.checks.points import PointFinder
from deeptutor_mcp.study.inputs import CardResult, Message, NewCard, NewMistake, PointResult
from deeptutor_mcp.study.mistakes.saving import MistakeSaver
from deeptutor_mcp.study.sessions.activity import clear_activity, practised_in
from deeptutor_mcp.study.sessions.transcripts import is_continued_by, save_transcript
from deeptutor_mcp.study.store.entries import Card, Entry
from deeptutor_mcp.study.store.formats import Debrief, Results
from deeptutor_mcp.study.store.ids import content_hash, is_derived, new_session_id
from deeptutor_mcp.study.store.subject import Study
from deeptutor_mcp.study.store.times import is_near, is_same_occasion
from deeptutor_mcp.text.spacing import trimmed

MAX_PROBLEMS_LISTED = 20

_TO_CORRECT = (Code.NOT_FOUND, Code.INVALID_ARGUMENT)

Problem = tuple[str, ToolError]
# Gives the subject that an entry belongs to.
HomeOf = Callable[[Entry], Awaitable[Study]]


@dataclass(frozen=True)
class Report:
    report: str
    debrief: str
    priorities: list[str] = field(default_factory=list)
    minutes: float | None = None
    transcript: list[Message] = field(default_factory=list)
    mistakes: list[NewMistake] = field(default_factory=list)
    new_cards: list[NewCard] = field(default_factory=list)
    card_results: list[CardResult] = field(default_factory=list)
    names_subject: bool = False
    point_results: list[PointResult] = field(default_factory=list)

    @property
    def content(self) -> str:
        return content_hash(self.report, self.debrief)


class Finish:
    def __init__(self, study: Study, report: Report, session: str, home_of: HomeOf | None = None) -> None:
        self._study = study
        self._home_of = home_of
        self._report = report
        self._session = session
        # On another day the same words are that day's. Format 1 never took them so, and a repeat must not either.
        self._same = [
            each
            for each in study.records(Debrief)
            if (each.session, each.content) == (session, report.content)
            and (each.write is None or is_same_occasion((each.day, each.at), (study.today, study.now.timestamp())))
        ]
        self._new = Debrief(
            **study.stamp, session=session, content=report.content, priorities=report.priorities, minutes=report.minutes
        )
        # Everything dates from the first sending, so that a repeat after midnight is not another day's work.
        self._first = next(iter(self._same), self._new)
        self._deck: Deck | None = None
        self._finder = CardFinder(study, is_subject_named=report.names_subject)
        self._used_freely: set[int] = set()
        self.receipt: dict[str, Any] = {}
        self.problems: list[Problem] = []

    async def run(self) -> None:
        """Fill `receipt` and `problems`. A failure that may pass is raised, and the whole is then run again."""
        report = self._report
        parts: dict[str, tuple[object, Callable[[], Awaitable[Any]]]] = {
            "debrief": (True, self._debrief),
            "transcript": (report.transcript, self._transcript),
            "mistakes": (report.mistakes, self._mistakes),
            "new_cards": (report.new_cards, self._new_cards),
            "card_results": (report.card_results, self._card_results),
            "point_results": (report.point_results, self._point_results),
            "next_focus": (True, self._focus),
        }
        for name, (is_wanted, save) in parts.items():
            try:
                if is_wanted:
                    self.receipt[name] = await save()
            except ToolError as error:
                if error.code not in (*_TO_CORRECT, Code.FORBIDDEN):
                    raise
                self.problems.append((name, error))
        await clear_activity(self._study, self._first)

    async def _debrief(self) -> dict[str, Any]:
        study, report, same = self._study, self._report, self._same
        await study.ensure_notebook()
        new_priorities = report.priorities and all(each.priorities != report.priorities for each in same)
        new_minutes = report.minutes is not None and all(each.minutes != report.minutes for each in same)
        if same and not new_priorities and not new_minutes:
            return {"status": "saved" if study.has_stored(Debrief) else "already_saved"}
        paragraphs = [
            # Memory reads a record once, so an addition is a record of its own, without the report again.
            "This adds to the session's earlier record." if same else report.report,
            report.priorities and f"Priorities for next time: {'; '.join(report.priorities)}",
            report.minutes is not None and f"Minutes observed by the client: {report.minutes:g}",
            f"Session {self._session}. This, and any transcript of it, is as {study.client} reported it.",
        ]
        sent = [(await self._front_of(each.card), each.result) for each in report.card_results]
        practised = practised_in(study, self._first, sent)
        await study.add(
            self._new.model_copy(update={"day": self._first.day, "practised": practised or None}),
            title=f"{study.subject.name} session, {self._first.day}",
            summary=trimmed(report.debrief),
            text="\n\n".join(str(each) for each in paragraphs if each),
        )
        return {"status": "saved"}

    async def _front_of(self, name: str) -> str:
        """For the history, in which an id would say nothing."""
        if name.removeprefix("id:").isdecimal():
            with suppress(ToolError):
                return (await self._finder.find(name)).question
        return name

    async def _transcript(self) -> dict[str, Any]:
        return await save_transcript(self._study, self._first, self._report.transcript)

    async def _mistakes(self) -> list[dict[str, Any]]:
        saver, receipts = MistakeSaver(self._study, self._session, self._first), []
        for index, mistake in enumerate(self._report.mistakes):
            try:
                point = await saver.links.point_for(mistake)
            except ToolError as error:
                if error.code not in _TO_CORRECT:
                    raise
                self.problems.append((f"the link of mistakes[{index}], which itself is saved", error))
                point = None
            receipts.append(await saver.save(mistake, point))
        return receipts

    async def _new_cards(self) -> dict[str, Any]:
        return await add_cards(
            await self._prepared_deck(), self._report.new_cards, self._session, self._finder, searches=False
        )

    async def _card_results(self) -> list[dict[str, Any]]:
        receipts = {}
        results = self._report.card_results
        reviewed = []
        for entry, places in await self._results_by_card():
            outcomes = await review_from_finish(self._study, entry, [results[n].result for n in places], self._first)
            for place, outcome in zip(places, outcomes, strict=True):
                receipts[place] = card_view(outcome.entry, with_answer=False) | {"counted": outcome.counted}
            if any(results[place].result == "free" for place in places):
                self._used_freely.add(entry.id)
            if self._home_of and (home := await self._home_of(entry)) is not self._study:
                await file_reviewed(home, outcomes[-1].entry)
            else:
                reviewed.append(outcomes[-1].entry)
        if any(isinstance(each, Card) for each in reviewed):
            await (await self._prepared_deck()).file_reviewed(reviewed)
        return [receipts[place] for place in sorted(receipts)]

    async def _results_by_card(self) -> list[tuple[Entry, list[int]]]:
        """Each card, with the places of its results in the list."""
        found: dict[int, tuple[Entry, list[int]]] = {}
        for place, each in enumerate(self._report.card_results):
            try:
                entry = await self._finder.find(each.card)
            except ToolError as error:
                if error.code not in _TO_CORRECT:
                    raise
                self.problems.append((f"the result for {shown(each.card)}", error))
            else:
                found.setdefault(entry.id, (entry, []))[1].append(place)
        return list(found.values())

    async def _point_results(self) -> list[dict[str, Any]]:
        finder, found = PointFinder(self._study), []
        for each in self._report.point_results:
            try:
                path, point = await finder.find(each.point, "point_results")
            except ToolError as error:
                if error.code not in _TO_CORRECT:
                    raise
                self.problems.append((f"the result for {shown(each.point)}", error))
            else:
                found.append(((path.id, point.id), point.name, each.result))
        counted = await save_point_results(self._study, self._first, found)
        return [
            {"point": name, "path_id": path_id, "knowledge_point_id": point_id, "counted": is_new}
            | ({} if is_new else {"why": "This session's checks or an earlier finish have it already."})
            for ((path_id, point_id), name, _), is_new in zip(found, counted, strict=True)
        ]

    async def _focus(self) -> list[dict[str, Any]]:
        deck = self._deck or await Deck.load(self._study)
        if not deck.categories and not self._study.bookkeeping.categories:
            return []
        plan = await save_focus(await self._prepared_deck(), used_freely=self._used_freely)
        return [card_view(card, with_answer=False) for card in plan.in_focus]

    async def _prepared_deck(self) -> Deck:
        self._deck = self._deck or await Deck.prepared(self._study)
        return self._deck


def partial_save(saved: str, problems: Sequence[Problem]) -> ToolError:
    """The error that says what is missing from a write of which the rest is saved."""
    missing = " ".join(f"{name}: {error.message}" for name, error in problems[:MAX_PROBLEMS_LISTED])
    if len(problems) > MAX_PROBLEMS_LISTED:
        missing += f" And {len(problems) - MAX_PROBLEMS_LISTED} more."
    advice = "Correct or leave out those items and call again; nothing is saved twice."
    if all(error.code is Code.FORBIDDEN for _, error in problems):
        advice = "Calling again will not help. Tell the learner which parts their account cannot keep."
    return ToolError(Code.PARTIAL_SAVE, f"{saved} Missing: {missing} {advice}")


async def session_for(study: Study, report: Report, given: str | None, placed_in: str | None = None) -> str:
    """The session that a finish belongs to. Clients leave the id out, or add it only when they try again."""
    if given and given in study.sessions:
        return given
    debriefs = study.records(Debrief)
    if study.has_stored(Debrief):
        return next(each.session for each in debriefs if each.write == study.write_id)
    recent = [each for each in reversed(debriefs) if is_near(each.at, study.now.timestamp())]
    for earlier in recent:
        if earlier.content == report.content and (not given or is_derived(earlier.session)):
            return earlier.session
    last = next((each.session for each in recent if each.client == study.client), None)
    if not given and last and report.transcript and await is_continued_by(study, last, report.transcript):
        return last
    if (
        not given
        and placed_in not in study.sessions
        and any(each.session == placed_in for each in study.records(Results))
    ):
        given = placed_in
    return given or new_session_id(study.subject.id, study.today, report.content)
