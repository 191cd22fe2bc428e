"""Lets the tools for DeepTutor's Question Bank work on our cards and mistakes.

Each card and mistake has a numbered copy there, its "entry". A change must go to the ledger, which updates the entry.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.publish.entry_format import (
    ORIGIN,
    RESULTS_BY_RATING,
    entry_by_id,
    entry_by_key,
    is_study_entry,
    item_id_of,
    without_added_lines,
)
from deeptutor_mcp.publish.publisher import CATCH_UP_SECONDS
from deeptutor_mcp.study.cards.editing import Editor
from deeptutor_mcp.study.cards.reviews import answer_with_id
from deeptutor_mcp.study.checks.questions import label_in
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ids import is_number
from deeptutor_mcp.study.inputs import CardChange
from deeptutor_mcp.study.ledger.copies import entry_id_of
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import delete_item, first_id_of, item_by_id, live_item_known_as, save_item
from deeptutor_mcp.study.model import BankQuestion, Item, Mistake, Status
from deeptutor_mcp.study.service.call import Reply, StudyService, Value
from deeptutor_mcp.study.service.practice_figures import practice_state
from deeptutor_mcp.study.views import unless_empty

# The arguments of upsert_question_entry that a card or a mistake has too, with edit_card's name for each.
_EDITABLE = {"question": "front", "correct_answer": "back", "explanation": "example"}


@dataclass(frozen=True)
class OwnEntry:
    """A card or a mistake that a Question Bank tool has named. Each method replies with the fields DeepTutor would."""

    service: StudyService
    item_id: str
    # The number of the item's entry, or the item's id until DeepTutor has an entry.
    reply_id: int | str

    async def review(self, request_id: str, rating: str, answer: str, *, is_self_report: bool) -> Reply:
        def record(context: StudyContext, item: Item) -> Reply:
            correct = None
            if item.options and not is_self_report:
                correct = item.options.get(label_in(answer, item.options) or "") == item.back
            if correct is False and rating != "again":
                raise invalid("rating", "Nothing was recorded: that answer is wrong, so send the rating 'again'.")
            answer_with_id(context, item, RESULTS_BY_RATING[rating], request_id)
            receipt = {"entry_id": self.reply_id, "rating": rating, "correct": correct, "self_report": is_self_report}
            return receipt | practice_state(context, item) | {"mastered": item.status is Status.SECURE}

        return await self._commit(record)

    async def mark_resolved(self, is_resolved: bool) -> Reply:
        def mark(context: StudyContext, item: Item) -> Reply:
            if not isinstance(item, Mistake):
                raise invalid("resolved", "Nothing was changed: that is a card, and only a mistake can be resolved.")
            save_item(context.ledger, replace(item, is_marked_resolved=is_resolved))
            return {"updated": True, "id": self.reply_id}

        return await self._commit(mark)

    async def move_to_the_bin(self) -> Reply:
        await self._commit(lambda context, item: delete_item(context.ledger, item, context.now))
        return {"deleted": True, "id": self.reply_id}

    async def reword(self, changes: dict[str, str]) -> Reply:
        """Change the item's words, and return what was replaced. `changes` has upsert_question_entry's names."""

        def edit(context: StudyContext, item: Item) -> Reply:
            others = sorted(changes.keys() - _EDITABLE.keys())
            if others:
                message = (
                    "Nothing was changed: on a study card or mistake, this tool can change only "
                    f"{', '.join(_EDITABLE)}."
                )
                raise invalid(others[0], message)
            words: dict[str, Any] = {_EDITABLE[name]: text for name, text in changes.items()}
            if "example" in words:
                words["example"] = without_added_lines(item, words["example"])
            return unless_empty(replaced=Editor(context, CardChange(**words)).edit_one(f"id:{item.id}").replaced)

        replaced = await self._commit(edit)
        await self.service.publisher.catch_up(CATCH_UP_SECONDS)
        return replaced

    async def _commit(self, work: Callable[[StudyContext, Item], Value]) -> Value:
        def on_the_item(ledger: Transaction) -> Value:
            item = item_by_id(ledger, self.item_id)
            if item is None or item.deleted_at is not None:
                raise ToolError(Code.NOT_FOUND, "That card or mistake has just been deleted.")
            return work(self.service.context(ledger).for_subject_of(item), item)

        return await self.service.commit(on_the_item)


async def own_entry(call: Call, name: str) -> OwnEntry | None:
    """The card or mistake that an entry's number or one of our ids means, if it means one."""
    # Opening the service would create a ledger, and a learner who uses no study tool should not get one.
    if not call.learner.ledger_path.exists():
        return None
    item_id = name
    if is_number(name):
        # Only DeepTutor knows which entry has the number now, since it gives numbers out again after a restore.
        row = await entry_by_id(call.api, name)
        if row and not is_study_entry(row):
            return None
        item_id = item_id_of(row) if row else name
    service = await StudyService.open(call)

    def find(ledger: Transaction) -> OwnEntry | None:
        item = live_item_known_as(ledger, item_id)
        if item is None or isinstance(item, BankQuestion):
            return None
        # An earlier release may have given the same number out as another item's id.
        earlier = live_item_known_as(ledger, name)
        if earlier and earlier.id != item.id:
            both = " or ".join(f"{shown(each.front)} ({each.id})" for each in (earlier, item))
            message = f"Nothing was changed: {name} could mean {both}. Call again with one of those ids."
            raise invalid("entry_id", message)
        return OwnEntry(service, item.id, entry_id_of(ledger, item.position) or item.id)

    return await service.read(find)


async def entry_number(call: Call, name: str) -> str:
    """DeepTutor's number for an entry that was named by that number or by one of our ids."""
    if is_number(name):
        return name
    not_found = ToolError(Code.NOT_FOUND, f"No card, mistake or question has the id {shown(name)}.")
    if not call.learner.ledger_path.exists():
        raise not_found
    service = await StudyService.open(call)
    item = await service.read(lambda ledger: live_item_known_as(ledger, name))
    if item is None:
        raise not_found
    if isinstance(item, BankQuestion):
        return str(await service.read(lambda ledger: entry_id_of(ledger, item.position)))
    question_id = await service.read(lambda ledger: first_id_of(ledger, item.id))
    row = await entry_by_key(call.api, ORIGIN | {"question_id": question_id})
    if row is None:
        message = "DeepTutor has no copy of that card yet. Try again in a minute."
        raise ToolError(Code.DEEPTUTOR_UNREACHABLE, message)
    return str(row["id"])


async def sync_ledger_if_any(call: Call) -> None:
    """Bring the ledger, if there is one, up to date after a tool has changed one of DeepTutor's own questions."""
    if call.learner.ledger_path.exists():
        await StudyService(call).sync_from_deeptutor()
