"""Delivers the journal's writes to DeepTutor: in order for each account and workspace, by whichever process is free.

A write leaves the journal only after DeepTutor has it, so a crash can make it run again. Each journaled tool therefore
looks before it writes, and goes by the write's own id and time.
"""

import asyncio
import json
import logging
import os
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import psutil

from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.state.database import JournalError
from deeptutor_mcp.state.journal import MAX_WRITES, Journal, QueueFullError, State, Write
from deeptutor_mcp.state.locks import POLL_SECONDS as LOCK_POLL_SECONDS
from deeptutor_mcp.state.locks import SharedLocks

logger = logging.getLogger(__name__)

WAIT_SECONDS = 25
CATCH_UP_SECONDS = 10
POLL_SECONDS = 0.25
SWEEP_SECONDS = 5
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.5, 15
# For a failure that may or may not pass, such as HTTP 500.
MAX_ATTEMPTS = 6
# After this many time-outs or broken connections, a write is given up if it fails again while DeepTutor is up.
MAX_STALLS = 40

_MAY_PASS = (Code.DEEPTUTOR_ERROR, Code.CONFLICT, Code.WRITE_OUTCOME_UNKNOWN)

Receipt = dict[str, Any]
# Takes a write, its payload, and whether its call has already been answered.
Send = Callable[[Write, dict[str, Any], bool], Awaitable[Receipt]]


@dataclass
class _Queue:
    task: asyncio.Task[None] = field(init=False)
    # Set to end a pause, or to look once more before ending.
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    # By write id, the calls of this process that wait. None means that the write stays queued.
    waiters: dict[str, asyncio.Future[Receipt | None]] = field(default_factory=dict)
    # Those who wait until the queue is empty or stuck.
    watchers: list[asyncio.Future[None]] = field(default_factory=list)


class Courier:
    def __init__(self, journal: Journal, locks: SharedLocks, instance: str, target: str) -> None:
        self._journal = journal
        self._locks = locks
        self._instance = instance
        self.target = target
        self._queues: dict[str, _Queue] = {}
        self._attempts: Counter[str] = Counter()
        self._stalls: Counter[str] = Counter()
        self._awaited: set[str] = set()
        # Writes that have ended, while the journal could not be told.
        self._unerased: set[str] = set()
        self._sweeper: asyncio.Task[None] | None = None
        self._is_journal_failing = False
        # The runner sets these.
        self.send: Send
        self.is_up: Callable[[], Awaitable[bool]]

    def start(self) -> None:
        """Deliver what earlier runs and other processes have left, from now on."""
        self._sweeper = self._sweeper or asyncio.create_task(self._sweep_forever())

    async def close(self) -> None:
        tasks = [queue.task for queue in self._queues.values()] + ([self._sweeper] if self._sweeper else [])
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def submit(self, write: Write, payload: dict[str, Any]) -> Receipt | None:
        """The write's receipt, or None if it is safe in the journal and not yet delivered."""
        self._awaited.add(write.id)
        try:
            return await self._add_and_wait(replace(write, waiter=os.getpid(), target=self.target), payload)
        finally:
            self._awaited.discard(write.id)

    async def submit_in_bulk(self, writes: Sequence[tuple[Write, dict[str, Any]]]) -> None:
        """Queue writes apart from their scope's others, so that those need not wait for them."""
        apart = [(replace(write, scope=bulk_scope(write.scope), target=self.target), sent) for write, sent in writes]
        await asyncio.to_thread(self._journal.add_all, apart)
        self._woken(apart[0][0].scope)

    async def bulk_writes(self, scope: str) -> list[Write]:
        return await self._writes(bulk_scope(scope))

    async def withdraw(self, writes: Sequence[Write]) -> None:
        """Hold the scope's lock for this, so that none of them is under way."""
        await asyncio.to_thread(self._journal.remove, *(each.id for each in writes))

    async def _add_and_wait(self, write: Write, payload: dict[str, Any]) -> Receipt | None:
        try:
            await asyncio.to_thread(self._journal.add, write, payload)
        except QueueFullError:
            raise _queue_is_full() from None
        except JournalError as error:
            return await self._send_directly(write, payload, error)
        self._is_journal_failing = False
        queue = self._woken(write.scope)
        answer: asyncio.Future[Receipt | None] = asyncio.get_running_loop().create_future()
        queue.waiters[write.id] = answer
        deadline = time.monotonic() + WAIT_SECONDS
        try:
            while time.monotonic() < deadline:
                if (await asyncio.wait([answer], timeout=POLL_SECONDS))[0] or await self._has_ended(write):
                    break
        finally:
            del queue.waiters[write.id]
        if answer.done() and (receipt := answer.result()) is not None:
            return receipt
        # It may have failed, or another process may have delivered it.
        with suppress(JournalError):
            if ended := await asyncio.to_thread(self._journal.stop_waiting, write.id):
                return _outcome_of(ended)
        return None

    async def catch_up(self, scope: str) -> list[Write]:
        """Give what is queued a moment to arrive before a read, and return the writes that are left."""
        writes = await self._writes(scope)
        if any(each.state == State.WAITING for each in writes):
            watcher = asyncio.get_running_loop().create_future()
            self._woken(scope).watchers.append(watcher)
            await asyncio.wait([watcher], timeout=CATCH_UP_SECONDS)
            writes = await self._writes(scope)
        return [each for each in writes if each.state != State.DELIVERED]

    async def _send_directly(self, write: Write, payload: dict[str, Any], cause: JournalError) -> Receipt:
        if not self._is_journal_failing:
            logger.error("%s Meanwhile study writes go straight to DeepTutor, and fail while it is down.", cause)
        self._is_journal_failing = True
        await self.catch_up(write.scope)
        try:
            async with asyncio.timeout(WAIT_SECONDS), self._locks.hold(lock_name(write.scope)):
                return await self.send(write, payload, False)
        except TimeoutError:
            message = "Time ran out, and only a part may be saved. Call again; nothing is saved twice."
            raise ToolError(Code.WRITE_OUTCOME_UNKNOWN, message) from None

    def _woken(self, scope: str) -> _Queue:
        queue = self._queues.get(scope)
        if queue is None or queue.task.done():
            queue = self._queues[scope] = _Queue()
            queue.task = asyncio.create_task(self._work_through(scope, queue))
        queue.wake.set()
        return queue

    async def _work_through(self, scope: str, queue: _Queue) -> None:
        pause = FIRST_PAUSE_SECONDS
        while queue.wake.is_set():
            queue.wake.clear()
            is_stuck = not await self._deliver_all(scope, queue)
            # Whoever came during a failed attempt gets one of their own.
            if not queue.wake.is_set():
                for waiting in (*queue.watchers, *(queue.waiters.values() if is_stuck else ())):
                    if not waiting.done():
                        waiting.set_result(None)
                queue.watchers.clear()
            if is_stuck:
                with suppress(TimeoutError):
                    await asyncio.wait_for(queue.wake.wait(), pause)
                pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
                queue.wake.set()

    async def _deliver_all(self, scope: str, queue: _Queue) -> bool:
        """Deliver until nothing waits. False if a write must be tried again later."""
        while True:
            # Taken for one write at a time, so that other tools get their turns.
            async with self._locks.hold(lock_name(scope)):
                try:
                    if (write := await self._next_in(scope)) is None:
                        return True
                    if not await self._deliver(write, queue):
                        return False
                except JournalError:
                    return False
            if scope == bulk_scope(scope):
                # Another process only polls for the lock.
                await asyncio.sleep(2 * LOCK_POLL_SECONDS)

    async def _next_in(self, scope: str) -> Write | None:
        for write in await self._writes(scope):
            if write.state == State.WAITING and await self._is_for_here(write):
                return write
        return None

    async def _is_for_here(self, write: Write) -> bool:
        """Whether it was meant for this DeepTutor and user. An address that never answered was a wrong one."""
        if write.target in (None, self.target):
            return True
        (address, user), (own_address, own_user) = json.loads(write.target or ""), json.loads(self.target)
        if user and own_user and user != own_user:
            return False
        return bool(address == own_address) or not await asyncio.to_thread(self._journal.has_reached, str(write.target))

    async def _deliver(self, write: Write, queue: _Queue) -> bool:
        """Try a write once. False if it still waits."""
        if (payload := await asyncio.to_thread(self._journal.payload_of, write.id)) is None:
            return True
        outcome: Receipt | ToolError
        is_late = not self._is_awaited(write)
        is_last_chance = self._stalls[write.id] >= MAX_STALLS and await self.is_up()
        try:
            outcome = await self.send(write, payload, is_late)
        except ToolError as error:
            # The owner can mend a sign-in, and the order should hold until then.
            if (error.is_outage or (is_late and error.code is Code.DEEPTUTOR_SIGN_IN_FAILED)) and not is_last_chance:
                self._stalls[write.id] += 1
                return False
            self._attempts[write.id] += 1
            if error.code in _MAY_PASS and self._attempts[write.id] < MAX_ATTEMPTS:
                return False
            outcome = error
        del self._attempts[write.id], self._stalls[write.id]
        await self._settle(write, outcome, queue)
        return True

    async def _settle(self, write: Write, outcome: Receipt | ToolError, queue: _Queue) -> None:
        answer = queue.waiters.get(write.id)
        if isinstance(outcome, ToolError):
            # A call that still waits takes it out again, and tells the model.
            await asyncio.to_thread(self._journal.fail, write.id, outcome.as_json())
            if not self._is_awaited(write):
                logger.warning(f"A queued %s failed (%s). `{MANAGE} writes` shows it.", write.tool, outcome.code)
        elif answer is None and self._is_awaited(write):
            await asyncio.to_thread(self._journal.leave_receipt, write.id, outcome)
        else:
            await self._erase(write.id)
        if answer and not answer.done():
            answer.set_result(None if isinstance(outcome, ToolError) else outcome)

    def _is_awaited(self, write: Write) -> bool:
        """Whether a call may still wait for it. A process id can have been used again since a crash."""
        if write.waiter == os.getpid():
            return write.id in self._awaited
        is_recent = abs(time.time() - write.at) < 4 * WAIT_SECONDS
        return write.waiter is not None and is_recent and psutil.pid_exists(write.waiter)

    async def _erase(self, write_id: str) -> None:
        self._unerased.add(write_id)
        with suppress(JournalError):
            await asyncio.to_thread(self._journal.remove, write_id)
            self._unerased.discard(write_id)

    async def _writes(self, scope: str | None) -> list[Write]:
        with suppress(JournalError):
            stored = await asyncio.to_thread(self._journal.writes, scope)
            return [each for each in stored if each.id not in self._unerased]
        return []

    async def _has_ended(self, write: Write) -> bool:
        return any(each.id == write.id and each.state != State.WAITING for each in await self._writes(write.scope))

    async def _sweep_forever(self) -> None:
        while True:
            for write_id in list(self._unerased):
                await self._erase(write_id)
            for write in await self._writes(None):
                if write.state == State.DELIVERED and not self._is_awaited(write):
                    await self._erase(write.id)
                elif write.state == State.WAITING and json.loads(write.scope)[0] == self._instance:
                    queue = self._queues.get(write.scope)
                    if queue is None or queue.task.done():
                        self._woken(write.scope)
            await asyncio.sleep(SWEEP_SECONDS)


def scope_of(instance: str, username: str | None, workspace: str | None) -> str:
    return json.dumps([instance, username, workspace])


def bulk_scope(scope: str) -> str:
    return json.dumps([*json.loads(scope)[:3], "bulk"])


def lock_name(scope: str) -> str:
    """The name of the lock for a user's study data. It spans workspaces, since one can go by two names."""
    return json.dumps(json.loads(scope)[:2])


def _outcome_of(write: Write) -> Receipt:
    outcome: Receipt = json.loads(write.outcome or "{}")
    if write.state == State.FAILED:
        error = outcome["error"]
        raise ToolError(Code(error["code"]), error["message"], error.get("field"))
    return outcome


def _queue_is_full() -> ToolError:
    return ToolError(
        Code.DEEPTUTOR_UNREACHABLE,
        f"Nothing was saved: {MAX_WRITES} earlier writes have not reached DeepTutor. Tell the owner to run "
        f"`{MANAGE} doctor`, and call again afterwards.",
    )
