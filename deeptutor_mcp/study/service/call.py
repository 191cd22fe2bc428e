"""One call of a study tool: its transactions on the ledger, and its brief waits for DeepTutor.

The ledger is the learner's study record in SQLite. DeepTutor owns courses, mastery paths and memory, and the publisher
syncs with it in the background. A `Choice` is the subject that a call is for, with warnings if that was a guess.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, Self, TypeVar

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.publish.publisher import Publishers
from deeptutor_mcp.state.database import StorageError
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import Calendar
from deeptutor_mcp.study.ids import subject_in
from deeptutor_mcp.study.ledger.database import Transaction, Write
from deeptutor_mcp.study.ledger.items import has_items
from deeptutor_mcp.study.ledger.learner import LearnerSettings, change_learner_settings, learner_settings
from deeptutor_mcp.study.ledger.records import has_records
from deeptutor_mcp.study.ledger.subjects import save_session, subject_by_id
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.study.subjects.choose_subject import (
    Choice,
    choose_subject,
    close_name_warning,
    did_you_mean,
    latest_subject,
    refuse_a_second_name,
)
from deeptutor_mcp.study.subjects.editing import ARCHIVED

Value = TypeVar("Value")
Reply = dict[str, Any]

# How long a reply waits for what DeepTutor owns, and how long if DeepTutor did not answer the last time.
READ_SECONDS = 5.0
READ_AGAIN_SECONDS = 1.5
# How long a report waits to learn what was just done in DeepTutor's app.
LOOK_SECONDS = 2.0

_NOT_IMPORTED = "The learner's earlier cards have not all been read from DeepTutor yet, so the counts may be too low."


class StudyService:
    def __init__(self, call: Call, name: str | None = None, session_id: str | None = None) -> None:
        """`name` and `session_id` are the call's `subject` and `session_id` arguments. Most callers want `open`."""
        self.call = call
        self.name = name
        self.session_id = session_id
        # The review page is a client of its own in the ledger, so that it never joins or redirects a chat's session.
        self.client = call.caller.name
        if call.caller.is_review_link:
            self.client += " (review page)"
        self.now = call.now
        self.learner = call.learner
        self.publisher = call.runtime.part(Publishers).publisher_for(self.learner, call.caller)
        # Each transaction brings these two up to date.
        self.settings = LearnerSettings()
        self.calendar = Calendar(call.caller.timezone, call.runtime.settings.day_starts)
        # Why DeepTutor could not be asked, and what the reply lacks for that reason.
        self.outage: ToolError | None = None
        self.missing: list[str] = []

    @classmethod
    async def open(cls, call: Call, name: str | None = None, session_id: str | None = None) -> Self:
        """Begin a call. If the learner has no ledger yet, this waits a little for DeepTutor's copy to be imported."""
        service = cls(call, name, session_id)
        with service._explaining_storage_errors():
            await service.publisher.wait_for_import()
        return service

    def context(self, ledger: Transaction, subject: Subject | None = None) -> StudyContext:
        """The context for work on a subject that was read in an earlier transaction, or is not stored yet.

        Work that is on no one subject leaves `subject` out, and begins on the one that was last written to.
        """
        subject = subject or latest_subject(ledger)
        stored = subject_by_id(ledger, subject.id) or subject
        is_named = self.name is not None
        return StudyContext(ledger, stored, self.client, self.now, self.calendar, self.session_id, is_named)

    def choose(self, ledger: Transaction) -> Choice:
        return choose_subject(ledger, self.client, self.name, self.session_id, self.now)

    def use_settings(self, settings: LearnerSettings) -> None:
        self.settings = settings
        self.calendar = Calendar(settings.timezone or self.call.caller.timezone, self.calendar.day_starts)

    async def read(self, work: Callable[[Transaction], Value]) -> Value:
        def with_settings(ledger: Transaction) -> Value:
            self.use_settings(learner_settings(ledger))
            return work(ledger)

        with self._explaining_storage_errors():
            return await self.publisher.destination.ledger.read(with_settings)

    async def read_in(self, subject: Subject, work: Callable[[StudyContext], Value]) -> Value:
        return await self.read(lambda ledger: work(self.context(ledger, subject)))

    async def choice(self) -> Choice:
        """Choose the subject for a call that only reads. If the call names one, its session remembers that."""
        choice = await self.read(self.choose)
        await self._save_session_of(choice)
        return choice

    async def warnings_about(self, choice: Choice) -> list[str | None]:
        """The warnings about the subject that `save` gives, for a write that bypasses `save`. Call this first."""
        close_name = await self.read(lambda ledger: close_name_warning(ledger, choice.subject))
        return [choice.doubt, choice.assumption, close_name, ARCHIVED if choice.subject.is_archived else None]

    async def report(self, work: Callable[[StudyContext], Reply], *, is_on_all_subjects: bool = False) -> Reply:
        """Run `work`, which only reads, on the call's subject. Its reply gets the subject's name and any caveats.

        Work on all subjects begins with the context of the latest, and its reply names none.
        """
        if is_on_all_subjects:
            return self.with_caveats(await self.read(lambda ledger: work(self.context(ledger))))

        def in_the_subject(ledger: Transaction) -> tuple[Choice, Reply]:
            choice = self.choose(ledger)
            reply = {"subject": choice.subject.name} | work(self.context(ledger, choice.subject))
            return choice, with_notices(reply, did_you_mean(ledger, choice.subject))

        choice, reply = await self.read(in_the_subject)
        await self._save_session_of(choice)
        return self.with_caveats(reply, choice.doubt, ARCHIVED if choice.subject.is_archived else None)

    def with_caveats(self, reply: Reply, *notices: str | None) -> Reply:
        """Add these notices to the reply, and warn if DeepTutor did not answer or its cards are not imported yet."""
        caveats = list(notices)
        if not self.settings.is_imported:
            caveats.append(_NOT_IMPORTED)
            # Until DeepTutor has said how many entries it has, 1 stands for "some".
            reply = reply | {"not_counted_yet": max(1, self.settings.entries_to_import)}
        if self.outage:
            is_refused = self.outage.code is Code.DEEPTUTOR_SIGN_IN_FAILED
            caveats.append(self.outage.message if is_refused else "DeepTutor does not answer.")
            caveats.append("Cards and saving work as usual, but no new check can begin.")
            caveats.append(f"Missing from this reply: {'; '.join(self.missing)}.")
            reply = reply | {"missing": self.missing}
        return with_notices(reply, *caveats)

    async def from_deeptutor(self, part: str, read: Callable[[], Awaitable[Value]]) -> Value | None:
        """Ask for something that DeepTutor owns. If DeepTutor is away, name `part` as missing and return None."""
        if self.outage is None:
            seconds = READ_AGAIN_SECONDS if self.publisher.problem else READ_SECONDS
            try:
                async with asyncio.timeout(min(seconds, self.call.seconds_left)):
                    return await read()
            except TimeoutError:
                self.outage = ToolError(Code.DEEPTUTOR_TIMEOUT, "DeepTutor is too slow just now. Try again shortly.")
            except ToolError as error:
                if not (error.is_outage or error.code in (Code.DEEPTUTOR_ERROR, Code.DEEPTUTOR_SIGN_IN_FAILED)):
                    raise
                self.outage = error
        self.missing.append(part)
        return None

    async def sync_from_deeptutor(self) -> None:
        """Have the publisher fetch new questions and reviews from DeepTutor's app now, and wait briefly for that."""
        await self.publisher.look(LOOK_SECONDS)

    async def wait_for_points(self) -> None:
        """Wait briefly until the results and mistakes that were just saved are matched with their knowledge points."""
        await self.publisher.errands.wait_for_points(LOOK_SECONDS)

    async def save(
        self,
        work: Callable[[StudyContext], Reply],
        choose: Callable[[Transaction], Choice] | None = None,
        *,
        ends_the_session: bool = False,
    ) -> Reply:
        """Run `work` on the call's subject and commit it. The reply warns if that subject was only a guess.

        If the work's own reply has a `subject`, the work has found it for certain, so there is no such warning.
        """

        def in_the_subject(ledger: Transaction) -> Reply:
            choice = (choose or self.choose)(ledger)
            context = self.context(ledger, choice.subject)
            subject = context.subject
            if self.name:
                refuse_a_second_name(ledger, subject, self.session_id)
            close_name = close_name_warning(ledger, subject)
            receipt = work(context)
            # A new subject is stored only once something has been saved under it.
            if subject.is_stored or has_items(ledger, subject.id) or has_records(ledger, subject.id):
                context.mark_written()
                receipt = with_notices(receipt, close_name)
            self._settle_session(context, choice, ends_the_session=ends_the_session)
            if "subject" not in receipt:
                receipt = with_notices(receipt, choice.doubt, choice.assumption)
            return with_notices({"subject": subject.name} | receipt, ARCHIVED if subject.is_archived else None)

        return await self.commit(in_the_subject)

    async def commit(self, work: Callable[[Transaction], Value]) -> Value:
        """Put all of the work on disk, or none of it. DeepTutor gets its copy afterwards."""
        with self._explaining_storage_errors():
            result = await self._write(work, is_durable=True)
        self.publisher.announce_changes()
        return result

    async def write_if_possible(self, work: Callable[[Transaction], object]) -> None:
        """Write something that the call can do without, and ignore a storage error."""
        with suppress(StorageError):
            await self._write(work, is_durable=False)

    async def _write(self, work: Callable[[Transaction], Value], *, is_durable: bool) -> Value:
        def with_settings(ledger: Transaction) -> Value:
            self.use_settings(learner_settings(ledger))
            result = work(ledger)
            # Background work has no caller to take a time zone from, so it uses that of the latest write.
            if self.settings.calendar != str(self.calendar):
                change_learner_settings(ledger, calendar=str(self.calendar))
            return result

        write = Write(self.client, self.call.tool, self.now)
        return await self.publisher.destination.ledger.write(with_settings, write, is_durable=is_durable)

    async def _save_session_of(self, choice: Choice) -> None:
        session = choice.session
        if session and choice.is_session_changed:
            await self.write_if_possible(lambda ledger: save_session(ledger, session))

    def _settle_session(self, context: StudyContext, choice: Choice, *, ends_the_session: bool) -> None:
        """Tie the call's session to the subject that was saved to, and mark the session as open or ended."""
        if choice.session is None:
            return
        # An id from start_session holds its subject. Such a session opens again if the chat goes on after finishing.
        is_from_start_session = subject_in(self.session_id) is not None
        is_open = not ends_the_session and (choice.session.is_open or is_from_start_session)
        subject = context.subject
        settled = replace(choice.session, subject_id=subject.id, subject_name=subject.name, is_settled=True)
        save_session(context.ledger, replace(settled, is_open=is_open))

    @contextmanager
    def _explaining_storage_errors(self) -> Iterator[None]:
        try:
            yield
        except StorageError as error:
            self.publisher.log_once(error)
            raise ToolError(
                Code.INTERNAL_ERROR,
                "Nothing was saved: the service cannot use its study record, perhaps because its disk is full. Tell "
                f"the owner to run `{MANAGE} doctor`, and call again afterwards.",
            ) from None


def with_notices(reply: Reply, *notices: object) -> Reply:
    """The reply with these added to its `notice`. Empty ones are left out."""
    text = " ".join(str(each) for each in (reply.get("notice"), *notices) if each)
    without_notice = {name: value for name, value in reply.items() if name != "notice"}
    if not text:
        return without_notice
    return without_notice | {"notice": text}
