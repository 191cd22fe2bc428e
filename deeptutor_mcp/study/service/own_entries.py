"""Lets the Question Bank's tools work on our cards and mistakes, whose only master is the ledger."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.publish.entry_format import ORIGIN, RATINGS, RESULTS_BY_RATING, own_explanation
from deeptutor_mcp.study.cards.editing import Editor
from deeptutor_mcp.study.cards.reviews import answer_with_id
from deeptutor_mcp.study.checks.questions import label_in
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import DAY_SECONDS
from deeptutor_mcp.study.ids import is_item_id, is_number
from deeptutor_mcp.study.inputs import CardChange
from deeptutor_mcp.study.ledger.copies import entry_id_of
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import delete_item, item_by_id, item_with_entry, items_known_as, save_item
from deeptutor_mcp.study.model import BankQuestion, Item, Mistake, Status
from deeptutor_mcp.study.service.call import LOOK_SECONDS, Reply, StudyService
from deeptutor_mcp.study.subjects.choose_subject import latest_subject

# The arguments of upsert_question_entry that a card or a mistake has too, with edit_card's name for each.
_EDITABLE = {"question": "front", "correct_answer": "back", "explanation": "example"}


@dataclass(frozen=True)
class Entry:
    """An entry that a tool of the Question Bank has named: by DeepTutor's number, or by one of our ids."""

    # None if the learner has no ledger. The plain tools never begin one.
    service: StudyService | None
    # Set if the entry is the copy of a card or a mistake.
    own_item: Item | None
    _number: str | None

    @classmethod
    async def named(cls, call: Call, name: str) -> Self:
        service = await StudyService.open(call) if call.learner.ledger_path.exists() else None
        item, entry_id = await service.read(partial(_find, name=name)) if service else (None, None)
        if is_number(name):
            is_own = item is not None and item.deleted_at is None and not isinstance(item, BankQuestion)
            return cls(service, item if is_own else None, name)
        if item is None or item.deleted_at is not None:
            raise ToolError(Code.NOT_FOUND, f"No card, mistake or question has the id {shown(name)}.")
        return cls(service, None if isinstance(item, BankQuestion) else item, str(entry_id) if entry_id else None)

    @classmethod
    async def with_question_id(cls, call: Call, question_id: str, origin_ref: str) -> Self | None:
        """The card or mistake whose entry has this key, if there is one."""
        if is_number(question_id) or not call.learner.ledger_path.exists():
            return None
        try:
            entry = await cls.named(call, question_id)
        except ToolError as error:
            if error.code is not Code.NOT_FOUND or (origin_ref == ORIGIN["origin_ref"] and is_item_id(question_id)):
                raise
            return None
        return entry if entry.own_item else None

    @property
    def number(self) -> str:
        """The entry's id in DeepTutor."""
        if self._number is None:
            message = "DeepTutor has no copy of that card yet. list_cards shows the card itself."
            raise ToolError(Code.DEEPTUTOR_UNREACHABLE, message)
        return self._number

    async def review(self, request_id: str, rating: str, answer: str, *, is_self_report: bool) -> Reply:
        """Record a review in the ledger. The reply has the fields of DeepTutor's, with our figures."""

        def record(ledger: Transaction) -> Reply:
            context, item = self._open(ledger)
            correct = None
            if item.options and not is_self_report:
                correct = item.options.get(label_in(answer, item.options) or "") == item.back
            if correct is False and rating != "again":
                raise invalid("rating", "Nothing was recorded: that answer is wrong, so its rating must be again.")
            review = answer_with_id(context, item, RESULTS_BY_RATING[rating], request_id)
            schedule = item.schedule
            return {
                "entry_id": self._reply_id(item),
                "rating": RATINGS[review.result] if review.result else rating,
                "correct": correct,
                "self_report": is_self_report,
                "due_at": schedule.due_at,
                "last_review_at": review.at,
                "interval_days": round(((schedule.due_at or review.at) - review.at) / DAY_SECONDS, 3),
                "review_count": schedule.reviews,
                "lapses": schedule.lapses,
                "streak": schedule.free_days,
                "version": schedule.reviews,
                "is_mistake": isinstance(item, Mistake) or schedule.lapses > 0,
                "mastered": item.status is Status.SECURE,
            }

        assert self.service
        return await self.service.commit(record)

    async def mark_resolved(self, is_resolved: bool) -> Reply:
        def mark(ledger: Transaction) -> Reply:
            _, item = self._open(ledger)
            if not isinstance(item, Mistake):
                raise invalid("resolved", "Nothing was changed: that is a card, and only a mistake can be resolved.")
            item.is_marked_resolved = is_resolved
            save_item(ledger, item)
            return {"updated": True, "id": self._reply_id(item)}

        assert self.service
        return await self.service.commit(mark)

    async def move_to_the_bin(self) -> Reply:
        def delete(ledger: Transaction) -> Reply:
            context, item = self._open(ledger)
            delete_item(ledger, item, context.now)
            return {"deleted": True, "id": self._reply_id(item)}

        assert self.service
        return await self.service.commit(delete)

    async def reword(self, changes: dict[str, str]) -> Reply:
        """Change the item's words. `changes` has upsert_question_entry's names. Returns what was replaced."""

        def edit(ledger: Transaction) -> Reply:
            context, item = self._open(ledger)
            others = sorted(changes.keys() - _EDITABLE.keys())
            if others:
                message = f"Nothing was changed: a study card or mistake takes only {', '.join(_EDITABLE)}."
                raise invalid(others[0], message)
            words: dict[str, Any] = {_EDITABLE[name]: text for name, text in changes.items()}
            if "example" in words:
                words["example"] = own_explanation(item, words["example"])
            return Editor(context, CardChange(**words)).edit_one(f"id:{item.id}").report

        assert self.service
        replaced = await self.service.commit(edit)
        await self.service.publisher.catch_up(LOOK_SECONDS)
        return replaced

    def _open(self, ledger: Transaction) -> tuple[StudyContext, Item]:
        """The item as it is now, and the context of its subject."""
        assert self.service
        item = item_by_id(ledger, self.own_item.id) if self.own_item else None
        if item is None or item.deleted_at is not None:
            raise ToolError(Code.NOT_FOUND, "That card or mistake has just been deleted.")
        return self.service.context(ledger, latest_subject(ledger)).home_of(item), item

    def _reply_id(self, item: Item) -> int | str:
        return int(self._number) if self._number else item.id


async def look_if_studying(call: Call) -> None:
    """After a tool has changed one of DeepTutor's own questions, let the ledger see that, if there is a ledger."""
    if call.learner.ledger_path.exists():
        await StudyService(call).look_at_deeptutor()


def _find(ledger: Transaction, name: str) -> tuple[Item | None, int | None]:
    """The item and its entry's number. Here a number means the entry that has it in DeepTutor now."""
    item = item_with_entry(ledger, int(name)) if is_number(name) else next(iter(items_known_as(ledger, name)), None)
    return item, entry_id_of(ledger, item.position) if item else None
