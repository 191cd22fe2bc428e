"""Keeps one learner's ledger and DeepTutor in step: when to pull, when to deliver, and how long a call waits."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress

from deeptutor_mcp.errors import Code, SetupError, ToolError
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.study.ledger import outbox
from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.learners import Learner
from deeptutor_mcp.study.ledger.outbox import Lane
from deeptutor_mcp.study.sync.courier import Courier
from deeptutor_mcp.study.sync.indexing import Indexer
from deeptutor_mcp.study.sync.mirror import Mirror, is_fresh
from deeptutor_mcp.study.sync.pull import is_the_same_deeptutor, pull

logger = logging.getLogger(__name__)

# How long a call waits for DeepTutor to answer, and less if it did not answer the last time.
LOOK_SECONDS, LOOK_AGAIN_SECONDS = 8, 1.5
# How long it waits for its delivery while that gets nowhere, and for a model's verdict.
STALL_SECONDS, GRADING_SECONDS = 5, 25
BULK_SECONDS = 5
CLOSING_SECONDS = 3


class Link:
    def __init__(self, mirror: Mirror) -> None:
        self.mirror = mirror
        self._quick = Courier(mirror, (Lane.PROMPT, Lane.AFTER_A_PAUSE, Lane.BULK), self._prepare)
        self._slow = Courier(mirror, (Lane.SLOW,), self._prepare)
        # A verdict may make a mistake to deliver.
        self._slow.on_progress = self._quick.wake
        self.indexer = Indexer(mirror)
        self._pulling: asyncio.Task[ToolError | None] | None = None
        self._pull_began_at = 0.0
        self._logged = ""

    async def refresh(self) -> ToolError | None:
        """Before a call. Returns why DeepTutor cannot be used just now, if so, and raises if it refuses the account."""
        mirror = self.mirror
        mirror.called_at = began = time.monotonic()
        # Until the first pull there is no record to answer from, so a DeepTutor that is only busy is worth the wait.
        can_do_without = mirror.is_away and (await mirror.learner()).is_pulled
        problem = await self._contact(LOOK_AGAIN_SECONDS if can_do_without else LOOK_SECONDS)
        learner = await mirror.learner()
        if problem is None and (learner.has_small_bank or not learner.is_pulled or learner.is_held):
            with suppress(TimeoutError):
                async with asyncio.timeout(LOOK_SECONDS):
                    problem = await self._pull_since(began)
            learner = await mirror.learner()
        mirror.is_away = problem is not None
        if problem is None and learner.is_held:
            return _held()
        if problem is None:
            await self.catch_up()
        return problem

    async def catch_up(self) -> None:
        """Give what is queued a moment to arrive."""
        with suppress(SetupError):
            if await self.mirror.read(_has_prompt_work):
                await self.wait_until(lambda book: not _has_prompt_work(book), LOOK_SECONDS)

    def log_once(self, error: SetupError) -> None:
        if str(error) != self._logged:
            logger.error("%s", error)
        self._logged = str(error)

    def wake(self) -> None:
        self._quick.wake()
        self._slow.wake()

    def pull_in_the_background(self) -> None:
        if self._pulling is None or self._pulling.done():
            self._pull_began_at = time.monotonic()
            self._pulling = asyncio.create_task(self._pull())

    async def deliver(self, write_id: str, seconds: float) -> None:
        """Give a call's operations some time to reach DeepTutor."""
        lanes = await self.mirror.read(lambda book: outbox.lanes_left(book, write_id))
        if Lane.SLOW in lanes:
            await self.wait_until(
                lambda book: not outbox.lanes_left(book, write_id), min(seconds, GRADING_SECONDS), is_patient=True
            )
        elif lanes:
            seconds = min(seconds, BULK_SECONDS) if Lane.BULK in lanes else seconds
            await self.wait_until(lambda book: not outbox.lanes_left(book, write_id), seconds)

    async def wait_for_grading(self, check_id: str, seconds: float, *, is_away: bool) -> None:
        def is_graded(book: Book) -> bool:
            return not outbox.operations_on(book, f"check {check_id}")

        if not (is_away or await self.mirror.read(is_graded)):
            await self.wait_until(is_graded, min(seconds, GRADING_SECONDS), is_patient=True)

    async def wait_until(self, is_done: Callable[[Book], bool], seconds: float, *, is_patient: bool = False) -> None:
        """Wait for the condition, or until nothing more can go. Unless `is_patient`, a stall ends it."""
        couriers = (self._quick, self._slow) if is_patient else (self._quick,)
        for courier in couriers:
            courier.wake()
        deadline = time.monotonic() + seconds
        while not all(courier.is_idle for courier in couriers):
            steps = [asyncio.ensure_future(courier.progress.wait()) for courier in couriers]
            left = deadline - time.monotonic()
            try:
                timeout = left if is_patient else min(left, STALL_SECONDS)
                moved, _ = await asyncio.wait(steps, timeout=max(0, timeout), return_when=asyncio.FIRST_COMPLETED)
            finally:
                for step in steps:
                    step.cancel()
            if not moved or await self.mirror.read(is_done):
                return

    async def close(self) -> None:
        await self.indexer.close()
        await self._slow.close()
        if self.mirror.confirmed_at > 0 and not self.mirror.is_away:
            # What was put off would otherwise wait for the next run.
            self._quick.pause_seconds = 0
            with suppress(SetupError):
                await self.wait_until(
                    lambda book: not _has_work(book, Lane.PROMPT, Lane.AFTER_A_PAUSE), CLOSING_SECONDS
                )
        await self._quick.close()
        if self._pulling:
            self._pulling.cancel()
            await asyncio.wait([self._pulling])

    async def _contact(self, seconds: float) -> ToolError | None:
        try:
            async with asyncio.timeout(seconds):
                await self.mirror.confirm()
        except TimeoutError:
            return ToolError(
                Code.DEEPTUTOR_TIMEOUT, f"DeepTutor did not answer within {seconds:g} seconds. Try again shortly."
            )
        except ToolError as error:
            if not (error.is_outage or error.code is Code.DEEPTUTOR_ERROR):
                raise
            return error
        return None

    async def _pull_since(self, moment: float) -> ToolError | None:
        """Wait for a pull that began no earlier. One that began before may have missed something."""
        while True:
            self.pull_in_the_background()
            assert self._pulling
            began_at, problem = self._pull_began_at, await asyncio.shield(self._pulling)
            if problem or began_at >= moment or not (await self.mirror.learner()).has_small_bank:
                return problem

    async def _pull(self) -> ToolError | None:
        try:
            if not is_fresh(self.mirror.confirmed_at):
                await self.mirror.confirm()
            await pull(self.mirror)
        except ToolError as error:
            return error
        except SetupError as error:
            # A read can do without the pull, and a write reports this itself.
            self.log_once(error)
        except Exception:
            logger.exception("Reading from DeepTutor crashed.")
            return ToolError(
                Code.INTERNAL_ERROR, "DeepTutor's data could not be read. The service's log has the detail."
            )
        return None

    async def _prepare(self) -> bool:
        """Nothing is sent before the first pull. A small bank is looked at first, in case DeepTutor has lost it."""
        mirror = self.mirror
        if not is_fresh(mirror.confirmed_at):
            await mirror.confirm()
        learner: Learner = await mirror.learner()
        if not learner.is_pulled or (learner.has_small_bank and not is_fresh(mirror.pulled_at)):
            if problem := await self._pull_since(0):
                raise problem
            learner = await mirror.learner()
        return learner.is_pulled and await is_the_same_deeptutor(mirror, learner)


def _has_prompt_work(book: Book) -> bool:
    return _has_work(book, Lane.PROMPT)


def _has_work(book: Book, *lanes: Lane) -> bool:
    return any(next(outbox.waiting(book, lane), None) for lane in lanes)


def _held() -> ToolError:
    return ToolError(
        Code.DEEPTUTOR_UNREACHABLE,
        "The service is now set to another DeepTutor or user than this study record was kept for, so nothing is "
        f"exchanged with it. The owner should run `{MANAGE} doctor`.",
    )
