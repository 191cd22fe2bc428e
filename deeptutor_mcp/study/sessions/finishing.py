"""Saves everything from a session. Each part checks what is there first, so the whole can be repeated at any point."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from deeptutor_mcp.errors import Code, ToolError, shown
from deeptutor_mcp.study.cards.adding import add_cards
from deeptutor_mcp.study.cards.deck import Deck
from deeptutor_mcp.study.cards.focus import save_focus
from deeptutor_mcp.study.cards.lookup import card_view, find_card
from deeptutor_mcp.study.cards.reviews import review
from deeptutor_mcp.study.inputs import CardResult, Message, NewCard, NewMistake
from deeptutor_mcp.study.mistakes.links import Links
from deeptutor_mcp.study.mistakes.saving import save_mistake
from deeptutor_mcp.study.sessions.transcripts import is_continued_by, save_transcript
from deeptutor_mcp.study.store.formats import Debrief
from deeptutor_mcp.study.store.ids import digest, is_derived, new_session_id, normal
from deeptutor_mcp.study.store.subject import Study

# Within this, the same words with no session id are a retry; after it, they are another session.
RETRY_SECONDS = 6 * 3600
MAX_PROBLEMS_LISTED = 20

_TO_CORRECT = (Code.NOT_FOUND, Code.INVALID_ARGUMENT)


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

    @property
    def content(self) -> str:
        return digest(normal(self.report), normal(self.debrief))


class Finish:
    def __init__(self, study: Study, report: Report, session: str) -> None:
        self._study = study
        self._report = report
        self._session = session
        self._deck: Deck | None = None
        self._used_freely: set[int] = set()
        self._receipt: dict[str, Any] = {}
        self._problems: list[tuple[str, ToolError]] = []

    async def run(self, seconds: float) -> dict[str, Any]:
        """The receipt, or an error that says what is missing."""
        report = self._report
        parts: dict[str, Callable[[], Awaitable[Any]] | None] = {
            "debrief": self._debrief,
            "transcript": partial(save_transcript, self._study, self._session, report.transcript)
            if report.transcript
            else None,
            "mistakes": self._mistakes if report.mistakes else None,
            "new_cards": self._new_cards if report.new_cards else None,
            "card_results": self._card_results if report.card_results else None,
            "next_focus": self._focus,
        }
        deadline = asyncio.get_running_loop().time() + seconds
        for name, save in parts.items():
            try:
                async with asyncio.timeout_at(deadline):
                    if save:
                        self._receipt[name] = await save()
            except TimeoutError:
                self._problems.append((name, ToolError(Code.DEEPTUTOR_TIMEOUT, "Time ran out.")))
            except ToolError as error:
                self._problems.append((name, error))
        if self._problems:
            raise self._partial_save()
        return {"session_id": self._session, "subject": self._study.subject.name} | self._receipt

    async def _debrief(self) -> dict[str, Any]:
        study, report = self._study, self._report
        await study.ensure_notebook()
        same = [
            each for each in study.records(Debrief) if (each.session, each.content) == (self._session, report.content)
        ]
        new_priorities = report.priorities and all(each.priorities != report.priorities for each in same)
        new_minutes = report.minutes is not None and all(each.minutes != report.minutes for each in same)
        if same and not new_priorities and not new_minutes:
            return {"status": "already_saved"}
        data = Debrief(
            **study.stamp,
            session=self._session,
            content=report.content,
            priorities=report.priorities,
            minutes=report.minutes,
        )
        paragraphs = [
            # Memory reads a record once, so an addition is a record of its own, without the report again.
            "This adds to the session's earlier record." if same else report.report,
            report.priorities and f"Priorities for next time: {'; '.join(report.priorities)}",
            report.minutes is not None and f"Minutes observed by the client: {report.minutes:g}",
            f"Session {self._session}. This, and any transcript of it, is as {study.client} reported it.",
        ]
        title = f"{study.subject.name} session, {study.today}"
        await study.add(
            data, title=title, summary=report.debrief, text="\n\n".join(str(each) for each in paragraphs if each)
        )
        return {"status": "saved"}

    async def _mistakes(self) -> list[dict[str, Any]]:
        links, receipts = Links(self._study), []
        for index, mistake in enumerate(self._report.mistakes):
            try:
                point = await links.point_for(mistake)
            except ToolError as error:
                if error.code not in _TO_CORRECT:
                    raise
                self._problems.append((f"the link of mistakes[{index}], which itself is saved", error))
                point = None
            receipts.append(await save_mistake(self._study, links, mistake, point, self._session))
        return receipts

    async def _new_cards(self) -> dict[str, Any]:
        return await add_cards(await self._prepared_deck(), self._report.new_cards, self._session)

    async def _card_results(self) -> list[dict[str, Any]]:
        # On a retry, a result may be for a card that could not be added yet, and must keep its place in the order.
        self._wait_for("new_cards")
        deck, receipts = await self._prepared_deck(), []
        # A retry after midnight must not count as another day's use.
        finished = self._study.sessions.get(self._session)
        day = finished.day if finished else self._study.today
        for each in self._report.card_results:
            try:
                card = await find_card(self._study, each.card)
            except ToolError as error:
                if error.code not in _TO_CORRECT:
                    raise
                self._problems.append((f"the result for {shown(each.card)}", error))
                continue
            card, counted = await review(deck, card, each.result, self._session, day, is_summary=True)
            if each.result == "free":
                self._used_freely.add(card.id)
            receipts.append(card_view(card, with_answer=False) | {"counted": counted})
        return receipts

    async def _focus(self) -> list[dict[str, Any]]:
        # Settled on half a session, it would come out differently.
        self._wait_for("debrief", "new_cards", "card_results")
        deck = self._deck or await Deck.load(self._study)
        if not deck.categories and not self._study.bookkeeping.categories:
            return []
        plan = await save_focus(await self._prepared_deck(), used_freely=self._used_freely)
        return [card_view(card, with_answer=False) for card in plan.in_focus]

    async def _prepared_deck(self) -> Deck:
        if self._deck is None:
            # A notebook whose creation went unanswered may exist, and must not be made again.
            if self._study.subject.notebook is None:
                self._wait_for("debrief")
            self._deck = await Deck.prepared(self._study)
        return self._deck

    def _wait_for(self, *parts: str) -> None:
        for name, error in self._problems:
            if name in parts and error.code is not Code.FORBIDDEN:
                raise ToolError(Code.CONFLICT, f"It has to wait for {name}.")

    def _partial_save(self) -> ToolError:
        def reason(error: ToolError) -> str:
            return "DeepTutor did not confirm it." if error.code is Code.WRITE_OUTCOME_UNKNOWN else error.message

        problems = self._problems[:MAX_PROBLEMS_LISTED]
        missing = " ".join(f"{name}: {reason(error)}" for name, error in problems)
        codes = {error.code for _, error in self._problems}
        advice = "Call again with the same arguments; nothing is saved twice."
        if codes <= {Code.FORBIDDEN}:
            advice = "Calling again will not help. Tell the learner which parts their account cannot keep."
        elif codes & set(_TO_CORRECT):
            advice = "Correct or leave out those items and call again; nothing is saved twice."
        saved = ", ".join(self._receipt) or "nothing"
        return ToolError(Code.PARTIAL_SAVE, f"Session {self._session}. Saved: {saved}. Missing: {missing} {advice}")


async def session_for(study: Study, report: Report, given: str | None) -> str:
    """The session that a finish belongs to. Clients leave the id out, or add it only when they try again."""
    if given in study.sessions and given:
        return given
    recent = [each for each in reversed(study.records(Debrief)) if study.now.timestamp() - each.at <= RETRY_SECONDS]
    for earlier in recent:
        if earlier.content == report.content and (not given or is_derived(earlier.session)):
            return earlier.session
    last = next((each.session for each in recent if each.client == study.client), None)
    if not given and last and report.transcript and await is_continued_by(study, last, report.transcript):
        return last
    return given or new_session_id(study.subject.id, study.today, report.content)
