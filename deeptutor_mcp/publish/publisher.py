"""Schedules the background work that keeps DeepTutor in step with a learner's ledger, and lets calls wait for it.

A delivery sends the ledger's changes to DeepTutor's copy of it. A look takes in what was done in DeepTutor's app. An
errand is other queued work that needs DeepTutor, such as grading. The import fills a new ledger from the copy. Bulk
changes, such as those of a whole deck, give way to a lesson's changes.
"""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable
from contextlib import suppress

from deeptutor_mcp.caller import Caller
from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.concurrency import cancel_all
from deeptutor_mcp.errors import SetupError, ToolError
from deeptutor_mcp.files import path_exists
from deeptutor_mcp.publish.delivery import Backlog, deliver_batch
from deeptutor_mcp.publish.destination import Destination, LearnerMovedError, UnexpectedStampError
from deeptutor_mcp.publish.errands import Errands, UpgradeStep
from deeptutor_mcp.publish.indexing import Indexer
from deeptutor_mcp.publish.watching import Watcher
from deeptutor_mcp.runtime import Runtime, learners_on_disk
from deeptutor_mcp.state.database import StorageError
from deeptutor_mcp.state.learners import Learner
from deeptutor_mcp.state.locks import POLL_SECONDS
from deeptutor_mcp.study.ledger.documents import has_unsettled_documents
from deeptutor_mcp.study.ledger.learner import learner_settings
from deeptutor_mcp.upstream.accounts import account_path

logger = logging.getLogger(__name__)

# How often an idle publisher checks whether another process has written, and how often it looks at DeepTutor.
TICK_SECONDS = 2.0
LOOK_SECONDS = 30.0
# Writes are gathered into one batch until none has come for a quiet spell, or until the longest time is up.
QUIET_SECONDS = 1.0
LONGEST_GATHERING_SECONDS = 5.0
# The pause after DeepTutor or the ledger has failed.
RETRY_SECONDS = 5.0
# How long calls wait for a new ledger's import, counted from its start, and how long a stopping process delivers.
IMPORT_SECONDS = 8.0
CLOSING_SECONDS = 3.0
# How often to look for ledgers that another process has made, and for documents that wait to be indexed.
SWEEP_SECONDS = 10.0
# How often all documents are looked at, since the embedding model may have changed.
DOCUMENTS_SECONDS = 300
# How long a tool that reads DeepTutor's copy waits for the copy to be up to date.
CATCH_UP_SECONDS = 5.0


class Publisher:
    """Keeps one learner's copy up to date, and takes in what was done in DeepTutor's app."""

    def __init__(self, destination: Destination, upgrade: UpgradeStep) -> None:
        self.destination = destination
        self.indexer = Indexer(destination)
        self.errands = Errands(destination, upgrade, after_each=self.announce_changes)
        # Why the last exchange with DeepTutor failed. None if it succeeded.
        self.problem: ToolError | None = None
        self._watcher = Watcher(destination)
        self._backlog = Backlog()
        self._is_ending = False
        self._last_logged_error = ""

        # Times on the monotonic clock. 0 means at once, and `math.inf` means that nothing is planned or being gathered.
        self._deliver_at = 0.0
        self._look_at = 0.0
        self._gathering_since = math.inf
        self._import_began_at = time.monotonic()

        self._is_imported = False
        self._storage_problem: SetupError | None = None
        self._ledger_version: object = None
        self._woken = asyncio.Event()
        self._import_tried = asyncio.Event()
        # Set while no change of a lesson waits to be tried.
        self._caught_up = asyncio.Event()
        self._waiting_for_a_look: list[asyncio.Future[None]] = []
        self._task = asyncio.create_task(self._run())

    @property
    def has_stopped(self) -> bool:
        return self._task.done()

    def announce_changes(self) -> None:
        """Tell the publisher that the ledger has changed. This returns at once."""
        now = time.monotonic()
        self._gathering_since = min(self._gathering_since, now)
        planned_at = self._deliver_at
        if planned_at > now:
            self._deliver_at = min(now + QUIET_SECONDS, self._gathering_since + LONGEST_GATHERING_SECONDS)
        self._caught_up.clear()
        # A publisher that will wake in time anyway is left asleep, since waking it would delay this call's reply.
        if self._deliver_at < planned_at:
            self._woken.set()

    async def wait_for_import(self) -> None:
        """For a new ledger, wait a little for what DeepTutor holds. For any other, this returns at once.

        This raises if the ledger cannot be opened, since a call must not begin a new one in its place.
        """
        if self._is_imported and not self.destination.ledger.exists():
            self._import_again()
        if not self._is_imported:
            await _wait_at_most(self._import_began_at + IMPORT_SECONDS - time.monotonic(), self._import_tried.wait())
        if not self._is_imported and self._storage_problem:
            raise StorageError(str(self._storage_problem))

    async def catch_up(self, seconds: float) -> None:
        """Wait until DeepTutor has the lesson's changes so far. Bulk changes are not waited for."""
        if self.problem or not self._caught_up.is_set() or self._has_ledger_changed():
            self._caught_up.clear()
            self._hurry()
            await _wait_at_most(seconds, self._caught_up.wait())

    async def look(self, seconds: float) -> None:
        """Wait until what was done in DeepTutor's app up to now is in the ledger."""
        looked = asyncio.get_running_loop().create_future()
        self._waiting_for_a_look.append(looked)
        self._hurry()
        await asyncio.wait([looked], timeout=seconds)

    async def deliver_everything(self, seconds: float) -> None:
        """Wait until DeepTutor has all that it will take, for a process that is about to end."""
        self._is_ending = True
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.announce_changes()
            await self.catch_up(deadline - time.monotonic())
            if self.problem or not (self._backlog.has_bulk_changes or self.errands.task):
                break
            await asyncio.sleep(POLL_SECONDS)
        self._is_ending = False

    async def close(self) -> None:
        has_work = self._backlog.next_try_in_seconds < math.inf or not self._caught_up.is_set()
        if self._is_imported and has_work and not (self.problem or self.has_stopped):
            await self.deliver_everything(CLOSING_SECONDS)
        await cancel_all(self._task, self.errands.task, self.indexer.task)
        self.destination.ledger.close()

    def log_once(self, error: SetupError) -> None:
        if str(error) != self._last_logged_error:
            logger.error("%s", error)
        self._last_logged_error = str(error)

    def _has_ledger_changed(self) -> bool:
        """Whether this process or another has written to the ledger since the last delivery."""
        return self.destination.ledger.version() != self._ledger_version

    def _hurry(self) -> None:
        """Have the next delivery begin now."""
        self._deliver_at = 0
        self._woken.set()

    def _import_again(self) -> None:
        """Plan a new import of DeepTutor's copy, because the ledger has gone."""
        self._is_imported = False
        self._import_began_at = time.monotonic()
        self._import_tried.clear()
        self._begin_anew_in(0)
        self._woken.set()

    def _begin_anew_in(self, seconds: float) -> None:
        """Plan both a delivery and a look."""
        self._deliver_at = time.monotonic() + seconds
        self._look_at = self._deliver_at

    async def _run(self) -> None:
        while True:
            self._woken.clear()
            try:
                await self._work()
            except UnexpectedStampError:
                self._begin_anew_in(0)
            except LearnerMovedError:
                self._release_waiters()
                return
            except Exception as error:
                self._after_failure(error)
            until = min(self._deliver_at, self._look_at, time.monotonic() + TICK_SECONDS)
            await _wait_at_most(until - time.monotonic(), self._woken.wait())

    async def _work(self) -> None:
        """Do whatever is due. A delivery comes first, since a look passes over items that wait to be sent."""
        ledger = self.destination.ledger
        has_another_process_written = self._deliver_at == math.inf and self._has_ledger_changed()
        is_look_due = time.monotonic() >= self._look_at or bool(self._waiting_for_a_look)
        if not (time.monotonic() >= self._deliver_at or has_another_process_written or is_look_due):
            return
        if not self._is_imported or not ledger.exists():
            await self._import_if_new()
        await self._deliver()
        self._ledger_version = ledger.version()
        if self._is_imported and not self._backlog.has_lesson_changes:
            if is_look_due:
                await self._look()
            self._import_tried.set()

    async def _import_if_new(self) -> None:
        self._is_imported = (await self.destination.read(learner_settings)).is_imported
        if self._is_imported:
            self._import_tried.set()
            return
        await self.errands.upgrade(self.destination, {"step": "import"})
        self._is_imported = True
        await self.errands.run(["upgrade"])

    async def _deliver(self) -> None:
        self._deliver_at = math.inf
        self._gathering_since = math.inf
        async with self.destination.locked("copy"):
            self._backlog = await deliver_batch(
                self.destination, is_ending=self._is_ending, must_give_way=self._must_give_way
            )
        self.problem = None
        backlog = self._backlog
        self._deliver_at = min(self._deliver_at, time.monotonic() + backlog.next_try_in_seconds)
        if backlog.has_errands:
            self.errands.wake()
        if backlog.needs_import:
            self._import_again()
        elif not backlog.has_lesson_changes and self._gathering_since == math.inf:
            self._caught_up.set()

    def _must_give_way(self) -> bool:
        """Whether a lesson's changes or a call are waiting, so that a bulk batch should end early."""
        return time.monotonic() >= self._deliver_at

    async def _look(self) -> None:
        waiting = list(self._waiting_for_a_look)
        async with self.destination.locked("copy"):
            await self._watcher.look(is_for_a_call=bool(waiting))
        self.problem = None
        self._look_at = time.monotonic() + LOOK_SECONDS
        if self._has_ledger_changed():
            # The look has changed the ledger, so there may be something new to deliver.
            self._caught_up.clear()
            self._deliver_at = 0
        for looked in waiting:
            self._waiting_for_a_look.remove(looked)
            looked.set_result(None)

    def _after_failure(self, error: Exception) -> None:
        self._storage_problem = error if isinstance(error, SetupError) else None
        if isinstance(error, ToolError):
            self.problem = error
        elif isinstance(error, SetupError):
            self.log_once(error)
        else:
            logger.error("Keeping DeepTutor's copy up to date crashed.", exc_info=error)
        self._begin_anew_in(RETRY_SECONDS)
        self._release_waiters()

    def _release_waiters(self) -> None:
        self._import_tried.set()
        self._caught_up.set()
        while self._waiting_for_a_look:
            self._waiting_for_a_look.pop().set_result(None)


class Publishers:
    """The publishers of all learners of this DeepTutor."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._publishers: dict[Learner, Publisher] = {}
        self._sweeper: asyncio.Task[None] | None = None
        # Set when the service is assembled. The upgrade package imports this one, so it cannot be imported here.
        self.upgrade: UpgradeStep

    def publisher_for(self, learner: Learner, caller: Caller) -> Publisher:
        """The learner's publisher, started if need be. From now on it signs in with this caller's account."""
        publisher = self._publishers.get(learner)
        if publisher is None or publisher.has_stopped:
            publisher = Publisher(Destination(self._runtime, learner, caller), self.upgrade)
            self._publishers[learner] = publisher
        publisher.destination.caller = caller
        return publisher

    async def let_the_copy_catch_up(self, call: Call) -> None:
        """Run before a tool that asks DeepTutor, so that the tool sees what was just saved."""
        publisher = self._publishers.get(call.learner) if self._publishers else None
        if publisher and not publisher.has_stopped:
            await publisher.errands.wait_for_points(CATCH_UP_SECONDS)
            await publisher.catch_up(CATCH_UP_SECONDS)

    def has_a_damaged_ledger(self) -> bool:
        return any(each.destination.ledger.has_shown_damage() for each in self._publishers.values())

    def start(self) -> None:
        """From now on, also work for the learners who make no call."""
        self._sweeper = self._sweeper or asyncio.create_task(self._sweep_forever())

    async def close(self) -> None:
        await cancel_all(self._sweeper)
        await asyncio.gather(*(publisher.close() for publisher in self._publishers.values()))

    async def _sweep_forever(self) -> None:
        """Start a publisher for each ledger on disk, and wake its indexer when documents need a look."""
        all_documents_at = time.monotonic() + DOCUMENTS_SECONDS
        while True:
            is_time_for_all = time.monotonic() >= all_documents_at
            if is_time_for_all:
                all_documents_at = time.monotonic() + DOCUMENTS_SECONDS
            await self._close_those_without_an_account()
            for learner, caller in await asyncio.to_thread(learners_on_disk, self._runtime.settings):
                known = self._publishers.get(learner)
                publisher = known if known and not known.has_stopped else self.publisher_for(learner, caller)
                with suppress(SetupError):
                    if is_time_for_all or await publisher.destination.read(has_unsettled_documents):
                        publisher.indexer.start()
            await asyncio.sleep(SWEEP_SECONDS)

    async def _close_those_without_an_account(self) -> None:
        """Stop working for a learner who was erased, and let go of their deleted ledger."""
        for learner, publisher in list(self._publishers.items()):
            account = publisher.destination.caller.account
            if account and not path_exists(account_path(self._runtime.settings, account)):
                del self._publishers[learner]
                await publisher.close()


async def _wait_at_most(seconds: float, waiting: Awaitable[object]) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(max(0, seconds)):
            await waiting
