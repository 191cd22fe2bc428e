"""Saves everything from a session. Each part looks at what its sitting has, so a finish can be sent again."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from deeptutor_mcp.errors import Code, Problem, ToolError, shown
from deeptutor_mcp.study.cards.adding import add_cards
from deeptutor_mcp.study.cards.focus import save_focus
from deeptutor_mcp.study.cards.lookup import card_view, due_at_view, find_item
from deeptutor_mcp.study.cards.reviews import record_review
from deeptutor_mcp.study.checks.observed import save_point_results
from deeptutor_mcp.study.context import Study
from deeptutor_mcp.study.days import is_same_day
from deeptutor_mcp.study.ledger.items import reviews_of
from deeptutor_mcp.study.ledger.outbox import enqueue, subject_target
from deeptutor_mcp.study.ledger.records import records_of_sitting, save_record
from deeptutor_mcp.study.ledger.sittings import SITTINGS
from deeptutor_mcp.study.mistakes.links import link_later
from deeptutor_mcp.study.mistakes.saving import save_mistake
from deeptutor_mcp.study.model import Item, PointKey, PointOutcome
from deeptutor_mcp.study.records import Debrief, Record
from deeptutor_mcp.study.repeats import which_are_new
from deeptutor_mcp.study.sessions.claiming import Report, claim_sitting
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
    def __init__(self, study: Study, report: Report, *, came_without_id: bool, is_subject_named: bool) -> None:
        """`study` has the finish's session."""
        self._study, self._report = study, report
        self._came_without_id, self._is_subject_named = came_without_id, is_subject_named
        self._claim = claim_sitting(study, report)
        self._sitting = self._claim.sitting
        debriefs = records_of_sitting(study.book, self._sitting.id, Debrief)
        self._is_first = not debriefs
        self._same_words = [data for _, data in debriefs if data.content == report.words_hash]
        self.problems: list[Problem] = []

    def save(self, points: FoundPoints | None) -> dict[str, Any]:
        """The receipt. With no `points`, because DeepTutor is away, they are looked up when it is back."""
        study, report = self._study, self._report
        self.problems += points.problems if points else []
        receipt: dict[str, Any] = {}
        if report.transcript:
            receipt["transcript"] = save_transcript(study, self._sitting, self._title("", 30), report.transcript)
        if report.mistakes:
            receipt["mistakes"] = self._mistakes(points)
        if report.new_cards:
            receipt["new_cards"] = add_cards(study, report.new_cards, self._sitting)
        if report.card_results:
            receipt["card_results"] = self._card_results()
        if report.point_results:
            receipt["point_results"] = self._point_results(points)
        receipt = {"debrief": {"status": self._debrief()}} | receipt
        return receipt | {"next_focus": [card_view(card, with_answer=False) for card in save_focus(study).in_focus]}

    def _debrief(self) -> str:
        study, report, same = self._study, self._report, self._same_words
        new_priorities = report.priorities and all(each.priorities != report.priorities for each in same)
        new_minutes = report.minutes is not None and all(each.minutes != report.minutes for each in same)
        if same and not new_priorities and not new_minutes:
            return "already_saved"
        paragraphs = [
            # Memory reads a record once, so an addition is a record of its own, without the report again.
            "This adds to the session's earlier record." if same else report.report,
            report.priorities and f"Priorities for next time: {'; '.join(report.priorities)}",
            report.minutes is not None and f"Minutes observed by the client: {report.minutes:g}",
            f"As {study.client} reported it.",
        ]
        debrief = Debrief(
            **study.stamp | {"day": self._sitting.day},
            session=str(study.session),
            content=report.words_hash,
            priorities=report.priorities,
            minutes=report.minutes,
            practised=latest_named(practised_in(study.book, self._sitting, with_mistakes=False)) or None,
            sent=None if self.problems else report.results_hash,
            came_without_id=self._came_without_id,
        )
        title = self._title("" if self._is_first else "more on the ")
        text = "\n\n".join(str(each) for each in paragraphs if each)
        save_record(study.book, Record(debrief, title, trimmed(report.debrief), text, self._sitting.id))
        if report.minutes is not None:
            # A later finish gives the total so far.
            self._sitting.minutes = report.minutes
            SITTINGS.save(study.book, self._sitting)
        return "saved"

    def _title(self, prefix: str, name_chars: int | None = None) -> str:
        name, sitting = self._study.subject.name[:name_chars], self._sitting
        return f"{name}, {prefix}{_ordinal(sitting.number)} session, {sitting.day}"

    def _mistakes(self, points: FoundPoints | None) -> list[dict[str, Any]]:
        receipts = []
        # A mistake in another subject is the same one only if this very session logged it.
        earlier = [
            each
            for each in self._claim.sittings
            if each.subject_id == self._study.subject.id or each.session == self._study.session
        ]
        for place, sent in enumerate(self._report.mistakes):
            mistake, receipt = save_mistake(
                self._study, sent, points.links.get(place) if points else None, earlier, self._sitting
            )
            if points is None:
                link_later(self._study, mistake, sent)
            receipts.append(receipt)
        return receipts

    def _card_results(self) -> list[dict[str, Any]]:
        study, results, receipts = self._study, self._report.card_results, {}
        for item, places in self._places_by_card():
            sent = [results[place].result for place in places]
            for place, result, is_new in zip(places, sent, which_are_new(sent, self._logged(item, sent)), strict=True):
                counted = is_new and record_review(study, item, result, self._sitting)
                receipts[place] = card_view(item, with_answer=False) | {"counted": counted} | due_at_view(study, item)
        return [receipts[place] for place in sorted(receipts)]

    def _places_by_card(self) -> list[tuple[Item, list[int]]]:
        found: dict[int, tuple[Item, list[int]]] = {}
        for place, each in enumerate(self._report.card_results):
            try:
                item = find_item(self._study, each.card, is_subject_named=self._is_subject_named)
            except ToolError as error:
                self.problems.append((f"the result for {shown(each.card)}", error))
            else:
                found.setdefault(item.id, (item, []))[1].append(place)
        return list(found.values())

    def _logged(self, item: Item, sent: Sequence[str]) -> Sequence[str | None]:
        """The results that this session has for the item already, with slips that were corrected."""
        study, sittings = self._study, self._claim.sittings
        if self._same_words and self._sitting.is_pulled:
            # The ledger has only the outcome of that finish's reviews.
            return sent
        # What a sitting has reported is known only by its front, and another subject may have the same front.
        at_home = [each for each in sittings if each.subject_id == study.home_of(item).subject.id]
        reported = [result for each in at_home for name, result in each.reported if name == item.front[:NAME_CHARS]]
        ids, reviews = {each.id for each in sittings}, reviews_of(study.book, item)
        own = [each.result for each in reviews if each.sitting_id in ids]
        if not (reported or own) and reviews and (last := reviews[-1]).source == "snapshot":
            # Release 0.1 kept no record of a chat before its finish.
            return [last.result] if is_same_day((study.calendar.day_of(last.at), last.at), study.moment) else []
        return [*reported, *own]

    def _point_results(self, points: FoundPoints | None) -> list[dict[str, Any]]:
        if points:
            return save_point_results(self._study, self._claim.sittings, points.outcomes)
        results = [each.model_dump() for each in self._report.point_results]
        target = subject_target(self._study.subject.id)
        enqueue(self._study.book, "find_points", f"points of {target}", sitting=self._sitting.id, results=results)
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
