"""One call of a study tool: it reads the ledger or commits to it once, and asks DeepTutor only for what that owns."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypeVar

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.state.database import StorageError
from deeptutor_mcp.study.cards.lookup import split_name
from deeptutor_mcp.study.context import Study
from deeptutor_mcp.study.days import Calendar
from deeptutor_mcp.study.ids import is_local_id, is_number, new_write_id, subject_in
from deeptutor_mcp.study.ledger.copies import ENTRY_COPIES
from deeptutor_mcp.study.ledger.database import Book, Origin
from deeptutor_mcp.study.ledger.items import has_items, item_by_public_id
from deeptutor_mcp.study.ledger.learners import learner_of
from deeptutor_mcp.study.ledger.outbox import OPERATIONS, lanes_left
from deeptutor_mcp.study.ledger.records import has_records
from deeptutor_mcp.study.ledger.subjects import all_subjects, save_session, subject_by_id
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.study.subjects.archiving import ARCHIVED
from deeptutor_mcp.study.subjects.choose_subject import Choice, choose_subject, refuse_a_second_name
from deeptutor_mcp.study.sync.link import Link
from deeptutor_mcp.study.sync.resending import want_notebook
from deeptutor_mcp.study.sync.scan import take_entry
from deeptutor_mcp.study.sync.service import Sync

Value = TypeVar("Value")
Reply = dict[str, Any]

# For a delivery that is getting on, and for what a reply takes from DeepTutor.
DELIVERY_SECONDS, READ_SECONDS = 20, 15

_QUEUED = "It is saved, and DeepTutor will get its copy by itself, so do not send it again."
_ID_FIELDS = ("id", "entry_id", "mistake_id", "queued")


class StudyCall:
    def __init__(self, call: Call, name: str | None = None, session_id: str | None = None) -> None:
        """`name` and `session_id` are as the call gave them. Use `open`, unless the ledger alone is wanted."""
        self.call, self.name, self.session_id = call, name, session_id
        self.client, self.now = call.caller.name, call.made_at or time.time()
        self.calendar = Calendar(call.caller.timezone, call.runtime.settings.day_starts)
        self.link: Link = call.runtime.part(Sync).link_for(call.scope, call.caller.account, self.calendar)
        self.mirror = self.link.mirror
        self.mirror.account = call.caller.account
        # Why DeepTutor cannot be used just now, and what a reply lacks for that reason.
        self.outage: ToolError | None = None
        self.missing: list[str] = []

    @classmethod
    async def open(cls, call: Call, name: str | None = None, session_id: str | None = None) -> Self:
        """It takes in what was done in DeepTutor, if that is quick, and raises if DeepTutor refuses the account."""
        opened = cls(call, name, session_id)
        try:
            await opened._use_the_learners_timezone()
            if call.made_at is None:
                opened.outage = await opened.link.refresh()
                # A pull may have brought it.
                await opened._use_the_learners_timezone()
        except StorageError as error:
            raise opened._no_ledger(error) from None
        return opened

    async def read(self, work: Callable[[Book], Value]) -> Value:
        try:
            return await self.mirror.read(work)
        except StorageError as error:
            raise self._no_ledger(error) from None

    def study(self, book: Book, subject: Subject) -> Study:
        stored = subject_by_id(book, subject.id) or subject
        return Study(book, stored, self.client, self.now, self.calendar, self.session_id)

    def choose(self, book: Book) -> Choice:
        return choose_subject(book, self.client, self.name, self.session_id, self.now)

    async def choice(self) -> Choice:
        """The subject for a read. A chat that names its subject has settled it."""
        choice = await self.read(self.choose)
        if (session := choice.session) and choice.is_session_changed and self.call.made_at is None:
            await self.note(lambda book: save_session(book, session))
        return choice

    async def read_in(self, subject: Subject, work: Callable[[Study], Value]) -> Value:
        return await self.read(lambda book: work(self.study(book, subject)))

    async def report(self, work: Callable[[Study], Reply]) -> Reply:
        """A reply about the call's subject, from the ledger alone."""
        await self.require_a_record()
        choice = await self.choice()
        reply = {"subject": choice.subject.name} | await self.read_in(choice.subject, work)
        return await self.with_caveats(reply, choice.doubt, ARCHIVED if choice.subject.is_archived else None)

    async def require_a_record(self) -> None:
        """With DeepTutor away and never read, "nothing is due" would be a guess."""
        if self.outage and not await self.read(lambda book: learner_of(book).is_pulled or all_subjects(book)):
            raise self.outage

    async def with_caveats(self, reply: Reply, *notices: str | None) -> Reply:
        """Says what the reply lacks."""
        learner, caveats = await self.read(learner_of), list(notices)
        if not learner.is_pulled:
            caveats.append("DeepTutor's cards are being read for the first time, so the counts are not whole yet.")
            reply = reply | {"not_counted_yet": max(1, learner.bank_size - await self.read(ENTRY_COPIES.count))}
        if self.outage:
            lacking = [*self.missing, "anything done in DeepTutor since it last answered"]
            cause = self.outage.message if learner.is_held else "DeepTutor does not answer."
            caveats.append(
                f"{cause} Cards and saving work as usual, but no new check can begin. This lacks: {'; '.join(lacking)}."
            )
            reply = reply | {"missing": lacking}
        return with_notices(reply, *caveats)

    async def from_deeptutor(self, part: str, read: Callable[[], Awaitable[Value]]) -> Value | None:
        """None if DeepTutor is away, in which case `part` is named as missing."""
        if self.outage is None:
            try:
                async with asyncio.timeout(min(READ_SECONDS, self.call.seconds_left)):
                    return await read()
            except TimeoutError:
                self.outage = ToolError(Code.DEEPTUTOR_TIMEOUT, "DeepTutor is too slow just now. Try again shortly.")
            except ToolError as error:
                if not (error.is_outage or error.code is Code.DEEPTUTOR_ERROR):
                    raise
                self.outage = error
        self.missing.append(part)
        return None

    async def look_for(self, card_names: Iterable[str]) -> None:
        """An id that was just listed by DeepTutor may be one that a large bank's pull has yet to reach."""
        ids = [text.strip() for read_as, text in map(split_name, card_names) if read_as != "front"]

        def unknown(book: Book) -> list[str]:
            numbers = () if learner_of(book).has_small_bank else filter(is_number, ids)
            return [each for each in numbers if item_by_public_id(book, each) is None]

        for entry_id in [] if self.call.made_at else await self.read(unknown):
            await self.from_deeptutor("its newest questions", partial(self.reread, entry_id))

    async def reread(self, entry_id: int | str) -> None:
        async with self.mirror.locked():
            await take_entry(self.mirror, entry_id)

    async def save(self, work: Callable[[Study], Reply], choose: Callable[[Book], Choice] | None = None) -> Reply:
        """Commit work on the call's subject. A receipt that names a subject itself was not left to a guess."""

        def in_the_subject(book: Book) -> Reply:
            choice = (choose or self.choose)(book)
            study = self.study(book, choice.subject)
            if self.name:
                refuse_a_second_name(book, study.subject, self.session_id)
            if study.subject.is_stored:
                want_notebook(book, study.subject)
            receipt = work(study)
            if study.subject.is_stored or has_items(book, study.subject.id) or has_records(book, study.subject.id):
                keep_subject(study)
            self._settle_session(study, choice, is_over="debrief" in receipt)
            guesses = () if "subject" in receipt else (choice.doubt, choice.assumption)
            return with_notices(
                {"subject": study.subject.name} | receipt, *guesses, study.subject.is_archived and ARCHIVED
            )

        return await self.commit(in_the_subject)

    async def commit(self, work: Callable[[Book], Reply], *, then: Callable[[Book], Reply] | None = None) -> Reply:
        """All of it is on disk, or none. It then waits a little for DeepTutor, and adds what `then` reads."""
        origin = Origin(new_write_id(), self.client, self.call.tool, self.now)
        try:
            receipt = await self.mirror.write(work, origin, is_durable=True)
        except StorageError as error:
            raise self._no_ledger(error) from None
        if self.call.made_at:
            return receipt
        # It is saved, so nothing from here on may fail the call.
        with suppress(StorageError):
            if self.outage is None:
                await self.link.deliver(origin.write_id, min(DELIVERY_SECONDS, self.call.seconds_left))
            return await self.mirror.read(
                partial(_after_delivery, receipt=receipt, write_id=origin.write_id, then=then)
            )
        return _as_queued(receipt, origin.write_id, _QUEUED)

    async def note(self, work: Callable[[Book], object]) -> None:
        """Write something that a read can do without."""
        with suppress(StorageError):
            await self.mirror.write(work)

    def use_timezone(self, zone: str | None) -> None:
        self.calendar = self.mirror.calendar = replace(self.calendar, zone=zone or self.call.caller.timezone)

    async def _use_the_learners_timezone(self) -> None:
        self.use_timezone((await self.mirror.learner()).timezone)

    def _no_ledger(self, cause: StorageError) -> ToolError:
        self.link.log_once(cause)
        return ToolError(
            Code.INTERNAL_ERROR,
            "Nothing was saved: the service cannot use its study record, perhaps because its disk is full. Tell the "
            f"owner to run `{MANAGE} doctor`, and call again afterwards.",
        )

    def _settle_session(self, study: Study, choice: Choice, *, is_over: bool) -> None:
        if choice.session is None or self.call.made_at:
            return
        # A chat goes on after its finish.
        is_open = not is_over and (choice.session.is_open or subject_in(self.session_id) is not None)
        subject = {"subject_id": study.subject.id, "subject_name": study.subject.name}
        save_session(study.book, replace(choice.session, **subject, is_settled=True, is_open=is_open))  # type: ignore[arg-type]


def keep_subject(study: Study) -> None:
    """Store the subject as the latest, and see that it gets a notebook in DeepTutor."""
    study.mark_written()
    want_notebook(study.book, study.subject)


def with_notices(reply: Reply, *notices: object) -> Reply:
    text = " ".join(str(each) for each in (reply.get("notice"), *notices) if each)
    return {name: value for name, value in reply.items() if name != "notice"} | ({"notice": text} if text else {})


def _after_delivery(book: Book, receipt: Reply, write_id: str, then: Callable[[Book], Reply] | None) -> Reply:
    receipt = dict(_with_public_ids(book, receipt))
    if then:
        receipt |= then(book)
    if not lanes_left(book, write_id):
        return receipt
    if failed := OPERATIONS.first(book, "write_id = :id AND has_failed", id=write_id):
        notice = f"It is saved, but DeepTutor did not take its copy: {failed.reason} The owner should run the doctor."
        return _as_queued(receipt, write_id, notice)
    return _as_queued(receipt, write_id, _QUEUED)


def _as_queued(receipt: Reply, write_id: str, notice: str) -> Reply:
    """A receipt's own status makes way."""
    own = (
        {"card_status" if "front" in receipt else "outcome": receipt["status"]}
        if receipt.get("status", "queued") != "queued"
        else {}
    )
    return with_notices(receipt | own | {"status": "queued", "write_id": write_id}, notice)


def _with_public_ids(book: Book, value: Any, field: str = "") -> Any:
    """What was new when the receipt was made has its id in DeepTutor by now."""
    if isinstance(value, dict):
        return {name: _with_public_ids(book, each, name) for name, each in value.items()}
    if isinstance(value, list):
        return [_with_public_ids(book, each, field) for each in value]
    if (
        field in _ID_FIELDS
        and isinstance(value, str)
        and is_local_id(value)
        and (item := item_by_public_id(book, value))
    ):
        return item.public_id
    return value
