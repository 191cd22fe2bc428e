"""Saves everything from a session. Each part looks at what its session day has, so a finish can be sent again."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from deeptutor_mcp.errors import Code, Problem, ToolError, shown
from deeptutor_mcp.study.cards.adding import add_cards
from deeptutor_mcp.study.cards.focus import save_focus
from deeptutor_mcp.study.cards.lookup import card_view, due_at_view, find_item
from deeptutor_mcp.study.cards.reviews import record_review
from deeptutor_mcp.study.checks.observed import save_point_results
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import is_same_day
from deeptutor_mcp.study.ids import digest
from deeptutor_mcp.study.ledger.changes import add_errand
from deeptutor_mcp.study.ledger.items import reviews_of
from deeptutor_mcp.study.ledger.records import records_of_session_day, save_record
from deeptutor_mcp.study.ledger.session_days import SESSION_DAYS
from deeptutor_mcp.study.mistakes.saving import link_later, save_mistake
from deeptutor_mcp.study.model import Item, PointKey, PointOutcome
from deeptutor_mcp.study.records import Debrief, Record
from deeptutor_mcp.study.repeats import which_are_new
from deeptutor_mcp.study.sessions.claiming import Report, claim_session_day
from deeptutor_mcp.study.sessions.practice import NAME_CHARS, latest_named, practised_in
from deeptutor_mcp.study.sessions.transcripts import save_transcript
from deeptutor_mcp.text.spacing import trimmed

MAX_PROBLEMS_LISTED = 20


@dataclass
class FoundPoints:
    """What DeepTutor has said of the knowledge points that a finish names."""

    # By a mistake's place in the list.
    links: dict[int, PointKey] = field(default_factory=dict)
    outcomes: list[PointOutcome] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


class Finish:
    def __init__(self, context: StudyContext, report: Report, *, came_without_id: bool, is_subject_named: bool) -> None:
        """`context` has the finish's session."""
        self._context, self._report = context, report
        self._came_without_id, self._is_subject_named = came_without_id, is_subject_named
        self._claim = claim_session_day(context, report)
        self._session_day = self._claim.session_day
        debriefs = records_of_session_day(context.ledger, self._session_day.id, Debrief)
        self._is_first = not debriefs
        self._same_words = [data for _, data in debriefs if data.content == report.words_hash]
        self.problems: list[Problem] = []

    def save(self, points: FoundPoints | None) -> dict[str, Any]:
        """The receipt. With no `points`, because DeepTutor is away, they are looked up when it is back."""
        context, report = self._context, self._report
        self.problems += points.problems if points else []
        receipt: dict[str, Any] = {}
        if report.transcript:
            receipt["transcript"] = save_transcript(context, self._session_day, self._title("", 30), report.transcript)
        if report.mistakes:
            receipt["mistakes"] = self._mistakes(points)
        if report.new_cards:
            receipt["new_cards"] = add_cards(context, report.new_cards, self._session_day)
        if report.card_results:
            receipt["card_results"] = self._card_results()
        if report.point_results:
            receipt["point_results"] = self._point_results(points)
        receipt = {"debrief": {"status": self._debrief()}} | receipt
        return receipt | {"next_focus": [card_view(card, with_answer=False) for card in save_focus(context).in_focus]}

    def _debrief(self) -> str:
        context, report, same = self._context, self._report, self._same_words
        new_priorities = report.priorities and all(each.priorities != report.priorities for each in same)
        new_minutes = report.minutes is not None and all(each.minutes != report.minutes for each in same)
        if same and not new_priorities and not new_minutes:
            return "already_saved"
        paragraphs = [
            # Memory reads a record once, so an addition is a record of its own, without the report again.
            "This adds to the session's earlier record." if same else report.report,
            report.priorities and f"Priorities for next time: {'; '.join(report.priorities)}",
            report.minutes is not None and f"Minutes observed by the client: {report.minutes:g}",
            f"As {context.client} reported it.",
        ]
        debrief = Debrief(
            **context.stamp | {"day": self._session_day.day},
            session=str(context.session),
            content=report.words_hash,
            priorities=report.priorities,
            minutes=report.minutes,
            practised=latest_named(practised_in(context.ledger, self._session_day, with_mistakes=False)) or None,
            sent=None if self.problems else report.results_hash,
            came_without_id=self._came_without_id,
        )
        title = self._title("" if self._is_first else "more on the ")
        text = "\n\n".join(str(each) for each in paragraphs if each)
        save_record(context.ledger, Record(debrief, title, trimmed(report.debrief), text, self._session_day.id))
        if report.minutes is not None:
            # A later finish gives the total so far.
            self._session_day.minutes = report.minutes
            SESSION_DAYS.save(context.ledger, self._session_day)
        return "saved"

    def _title(self, prefix: str, name_chars: int | None = None) -> str:
        name, session_day = self._context.subject.name[:name_chars], self._session_day
        return f"{name}, {prefix}{_ordinal(session_day.number)} session, {session_day.day}"

    def _mistakes(self, points: FoundPoints | None) -> list[dict[str, Any]]:
        receipts = []
        # A mistake in another subject is the same one only if this very session logged it.
        earlier = [
            each
            for each in self._claim.session_days
            if each.subject_id == self._context.subject.id or each.session == self._context.session
        ]
        for place, sent in enumerate(self._report.mistakes):
            mistake, receipt = save_mistake(
                self._context, sent, points.links.get(place) if points else None, earlier, self._session_day
            )
            if points is None:
                link_later(self._context, mistake, sent)
            receipts.append(receipt)
        return receipts

    def _card_results(self) -> list[dict[str, Any]]:
        context, results, receipts = self._context, self._report.card_results, {}
        for item, places in self._places_by_card():
            sent = [results[place].result for place in places]
            for place, result, is_new in zip(places, sent, which_are_new(sent, self._logged(item, sent)), strict=True):
                counted = is_new and record_review(context, item, result, self._session_day)
                receipts[place] = card_view(item, with_answer=False) | {"counted": counted} | due_at_view(context, item)
        return [receipts[place] for place in sorted(receipts)]

    def _places_by_card(self) -> list[tuple[Item, list[int]]]:
        found: dict[str, tuple[Item, list[int]]] = {}
        for place, each in enumerate(self._report.card_results):
            try:
                item = find_item(self._context, each.card, is_subject_named=self._is_subject_named)
            except ToolError as error:
                self.problems.append((f"the result for {shown(each.card)}", error))
            else:
                found.setdefault(item.id, (item, []))[1].append(place)
        return list(found.values())

    def _logged(self, item: Item, sent: Sequence[str]) -> Sequence[str | None]:
        """The results that this session has for the item already, with slips that were corrected."""
        context, session_days = self._context, self._claim.session_days
        if self._same_words and self._session_day.is_imported:
            # The ledger has only the outcome of that finish's reviews.
            return sent
        # What a session day has reported is known only by its front, and another subject may have the same front.
        at_home = [each for each in session_days if each.subject_id == context.home_of(item).subject.id]
        reported = [result for each in at_home for name, result in each.reported if name == item.front[:NAME_CHARS]]
        ids, reviews = {each.id for each in session_days}, reviews_of(context.ledger, item)
        own = [each.result for each in reviews if each.session_day_id in ids]
        if not (reported or own) and reviews and (last := reviews[-1]).source == "snapshot":
            # Release 0.1 kept no record of a chat before its finish.
            return [last.result] if is_same_day((context.calendar.day_of(last.at), last.at), context.moment) else []
        return [*reported, *own]

    def _point_results(self, points: FoundPoints | None) -> list[dict[str, Any]]:
        if points:
            return save_point_results(self._context, self._claim.session_days, points.outcomes)
        results = [each.model_dump() for each in self._report.point_results]
        key = digest(self._session_day.id, results)
        add_errand(self._context.ledger, "find_points", key, key, session_day=self._session_day.id, results=results)
        return [
            {"point": each["point"], "counted": None, "why": "It is looked up when DeepTutor is back."}
            for each in results
        ]


def partial_save(saved: str, problems: Sequence[Problem]) -> ToolError:
    """The error that says what is missing from a write of which the rest is saved."""
    missing = " ".join(f"{name}: {error.message}" for name, error in problems[:MAX_PROBLEMS_LISTED])
    if len(problems) > MAX_PROBLEMS_LISTED:
        missing += f" And {len(problems) - MAX_PROBLEMS_LISTED} more."
    advice = "Correct or leave out those items and call again; nothing is saved twice."
    return ToolError(Code.PARTIAL_SAVE, f"{saved} Missing: {missing} {advice}")


def _ordinal(number: int) -> str:
    suffix = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{suffix}"
