"""Delivers one learner's outbox to DeepTutor, in whichever process is free.

An operation leaves the outbox only after DeepTutor has it, so a crash can make it run again. Each can be repeated.
"""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial

from deeptutor_mcp.caller import Caller
from deeptutor_mcp.catalog.cleaning import clean_message
from deeptutor_mcp.errors import Code, SetupError, ToolError
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.runtime import lock_name
from deeptutor_mcp.state.locks import POLL_SECONDS
from deeptutor_mcp.study.ledger import outbox
from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.outbox import Lane, Operation
from deeptutor_mcp.study.sync import push_notebooks, push_points, transcripts
from deeptutor_mcp.study.sync.grader import Grading
from deeptutor_mcp.study.sync.mirror import Mirror
from deeptutor_mcp.study.sync.push_items import push_items

logger = logging.getLogger(__name__)

BATCH = 20
PAUSE_SECONDS = 10
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 1, 60
# For a failure that may or may not pass, such as HTTP 500.
MAX_ATTEMPTS = 6
# For time-outs and broken connections, counted only while DeepTutor is up.
MAX_STALLS = 40

_MAY_PASS = (Code.DEEPTUTOR_ERROR, Code.CONFLICT, Code.WRITE_OUTCOME_UNKNOWN)
_ON_ITEMS = ("item", "review", "erase_item")


async def _run_earlier_write(mirror: Mirror, operation: Operation) -> None:
    """One that release 0.2 left in its journal."""
    sender, arguments = operation.details["caller"], operation.details["arguments"]
    caller = Caller(**sender | {"tools": tuple(sender["tools"])})
    await mirror.runtime.run_earlier_call(caller, operation.tool, arguments, operation.at)


_HANDLERS: dict[str, Callable[[Mirror, Operation], Awaitable[None]]] = {
    "subject": push_notebooks.push_subject,
    "focus": push_notebooks.push_focus,
    "record": push_notebooks.push_record,
    "practice": push_notebooks.push_practice,
    "merge": push_notebooks.finish_merge,
    "erase_subject": push_notebooks.erase_subject,
    "erase_record": push_notebooks.erase_record,
    "transcript": transcripts.push_transcript,
    "erase_transcript": transcripts.erase_transcript,
    "find_points": push_points.find_points,
    "earlier_write": _run_earlier_write,
}


class Courier:
    """Works through some of the lanes, the first before the others."""

    def __init__(self, mirror: Mirror, lanes: Sequence[Lane], prepare: Callable[[], Awaitable[bool]]) -> None:
        """`prepare` comes before each batch, and says whether anything may be sent."""
        self._mirror, self._lanes, self._prepare = mirror, lanes, prepare
        self._task: asyncio.Task[None] | None = None
        self._is_wanted_again = False
        # It is set, and replaced, after each batch and at the end.
        self.progress = asyncio.Event()
        self.on_progress: Callable[[], None] = lambda: None
        self.pause_seconds: float = PAUSE_SECONDS

    @property
    def is_idle(self) -> bool:
        return self._task is None

    def wake(self) -> None:
        self._is_wanted_again = True
        self._task = self._task or asyncio.create_task(self._work())

    async def close(self) -> None:
        if task := self._task:
            task.cancel()
            await asyncio.wait([task])

    async def _work(self) -> None:
        try:
            # If a caller arrived during a failure, retry before answering it.
            while self._is_wanted_again:
                self._is_wanted_again = False
                with suppress(ToolError, SetupError):
                    await self._deliver_all()
        except Exception:
            logger.exception("Delivery to DeepTutor crashed.")
        finally:
            self._task = None
            self._note_progress()

    async def _deliver_all(self) -> None:
        grading = Grading(self._mirror.runtime, self._mirror.api)
        while await self._mirror.read(self._next_batch) and await self._prepare():
            async with self._turn():
                # Another process may have come first.
                if batch := await self._take_batch():
                    await self._attempt(batch, grading)
            self._note_progress()
            self.on_progress()
            if batch and batch[0].lane == Lane.BULK:
                # Another process only polls for the lock.
                await asyncio.sleep(2 * POLL_SECONDS)

    async def _take_batch(self) -> list[Operation]:
        batch = await self._mirror.read(self._next_batch)
        if batch and batch[0].lane == Lane.BULK:
            return await self._mirror.write(lambda book: outbox.note_tried(book, self._next_batch(book), time.time()))
        return batch

    def _turn(self) -> AbstractAsyncContextManager[None]:
        """Waiting for a model must hold up nothing else, so it has a lock of its own."""
        mirror = self._mirror
        if Lane.SLOW in self._lanes:
            return mirror.runtime.shared_locks.hold(f"{lock_name(mirror.scope)} grading")
        return mirror.locked()

    def _next_batch(self, book: Book) -> list[Operation]:
        """The next operation that may go. New ones on items go together."""
        now = time.time()
        for lane in self._lanes:
            held_up: set[str] = set()
            batch: list[Operation] = []
            for operation in outbox.waiting(book, lane):
                is_put_off = lane == Lane.AFTER_A_PAUSE and abs(now - operation.at) < self.pause_seconds
                if operation.target in held_up or is_put_off or abs(now - operation.tried_at) < _rest_after(operation):
                    held_up.add(operation.target)
                    continue
                goes_with_others = operation.kind in ("item", "erase_item") and not operation.attempts
                if batch and not (goes_with_others and all(each.target != operation.target for each in batch)):
                    break
                batch.append(operation)
                if len(batch) == BATCH or not goes_with_others:
                    break
            if batch:
                return batch
        return []

    async def _attempt(self, batch: list[Operation], grading: Grading) -> None:
        """It raises if nothing else is worth trying now."""
        mirror, first = self._mirror, batch[0]
        try:
            if first.kind in _ON_ITEMS:
                await push_items(mirror, batch)
            elif first.kind == "grade":
                await push_points.push_answer(mirror, first, grading)
            elif first.kind == "void":
                await push_points.push_voiding(mirror, first, grading)
            else:
                await _HANDLERS[first.kind](mirror, first)
        except ToolError as error:
            await self._after_failure(batch, error)
        except SetupError:
            raise
        except Exception:
            logger.exception("Delivering a %s crashed.", first.kind)
            await self._after_failure(
                batch, ToolError(Code.INTERNAL_ERROR, "The service crashed; its log has the detail.")
            )
        else:
            await mirror.write(lambda book: outbox.remove(book, *batch))

    async def _after_failure(self, batch: list[Operation], error: ToolError) -> None:
        mirror = self._mirror
        # What was last read may be out of date, since a request whose reply was lost may have arrived.
        mirror.notebooks_pulled_at = -math.inf
        # The owner can mend a sign-in, and the order should hold until then.
        if error.code is Code.DEEPTUTOR_SIGN_IN_FAILED or (
            error.is_outage and not await mirror.runtime.presence.is_ready()
        ):
            raise error
        most = MAX_STALLS if error.is_outage else MAX_ATTEMPTS if error.code in _MAY_PASS else 1
        for operation in batch:
            operation.attempts, operation.tried_at = operation.attempts + 1, time.time()
            # Each of a batch is next tried alone, to find the one that is at fault.
            if len(batch) == 1:
                operation.has_failed, operation.reason = operation.attempts >= most, clean_message(error.message)
        await mirror.write(partial(_note_failures, batch=batch))
        if batch[0].has_failed:
            logger.warning(
                f"DeepTutor did not take part of a %s (%s). `{MANAGE} writes` shows it.", batch[0].tool, error.code
            )

    def _note_progress(self) -> None:
        self.progress.set()
        self.progress = asyncio.Event()


def _rest_after(operation: Operation) -> float:
    """The first retry comes at once."""
    if operation.attempts < 2:
        return 0
    return float(min(FIRST_RETRY_SECONDS * 2 ** (operation.attempts - 2), LONGEST_RETRY_SECONDS))


def _note_failures(book: Book, batch: list[Operation]) -> None:
    for operation in batch:
        outbox.note_failure(book, operation)
