"""The background work of all learners."""

import asyncio
import json
import time
from contextlib import suppress

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.runtime import Runtime
from deeptutor_mcp.study.days import Calendar
from deeptutor_mcp.study.ledger.database import Book, Ledger
from deeptutor_mcp.study.ledger.documents import has_unsettled_documents
from deeptutor_mcp.study.ledger.learners import Learner, all_learners
from deeptutor_mcp.study.ledger.outbox import learners_with_work
from deeptutor_mcp.study.sync.link import Link
from deeptutor_mcp.study.sync.mirror import Mirror

SWEEP_SECONDS = 5
# For a large bank. A small one is read by each call.
PULL_SECONDS = 20
DOCUMENTS_SECONDS = 300


class Sync:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._links: dict[str, Link] = {}
        self._pull_tried_at: dict[str, float] = {}
        self._next_look_at_all = time.monotonic() + DOCUMENTS_SECONDS
        self._sweeper: asyncio.Task[None] | None = None

    def link_for(self, scope: str, account: str | None, calendar: Calendar) -> Link:
        if scope not in self._links:
            self._links[scope] = Link(Mirror(self._runtime, scope, account, calendar))
        return self._links[scope]

    def start(self) -> None:
        """Deliver what earlier runs and other processes have left, from now on."""
        self._sweeper = self._sweeper or asyncio.create_task(self._sweep_forever())

    async def close(self) -> None:
        if self._sweeper:
            self._sweeper.cancel()
            await asyncio.wait([self._sweeper])
        await asyncio.gather(*(link.close() for link in self._links.values()))

    async def _sweep_forever(self) -> None:
        is_first = True
        while True:
            with suppress(SetupError):
                for learner, has_work in await asyncio.to_thread(self._learners):
                    self._look_after(learner, has_work=has_work, may_pull=not is_first)
                await self._look_after_documents()
            # A process that has just started has a call to answer first.
            is_first = False
            await asyncio.sleep(SWEEP_SECONDS)

    def _learners(self) -> list[tuple[Learner, bool]]:
        """Those of this DeepTutor, each with whether anything waits in their outbox."""
        with Ledger(self._runtime.settings.state_dir).reading() as db:
            busy = learners_with_work(db)
            learners = [each for each in all_learners(db) if json.loads(each.scope)[0] == self._runtime.instance]
            return [(learner, learner.id in busy) for learner in learners]

    async def _look_after_documents(self) -> None:
        """Wake the indexer for unsettled documents, and now and then for all: a model may have changed."""

        def learners() -> list[Learner]:
            with Ledger(self._runtime.settings.state_dir).reading() as db:
                own = [each for each in all_learners(db) if json.loads(each.scope)[0] == self._runtime.instance]
                return [each for each in own if is_time_for_all or has_unsettled_documents(Book(db, each.id))]

        if is_time_for_all := time.monotonic() >= self._next_look_at_all:
            self._next_look_at_all = time.monotonic() + DOCUMENTS_SECONDS
        for learner in await asyncio.to_thread(learners):
            self.link_for(learner.scope, learner.account, Calendar.parse(learner.calendar)).indexer.wake(at_once=False)

    def _look_after(self, learner: Learner, *, has_work: bool, may_pull: bool) -> None:
        is_pull_due = time.monotonic() - self._pull_tried_at.get(learner.scope, -PULL_SECONDS) >= PULL_SECONDS
        wants_pull = may_pull and is_pull_due and not learner.has_small_bank
        if not (has_work or wants_pull):
            return
        link = self.link_for(learner.scope, learner.account, Calendar.parse(learner.calendar))
        if has_work:
            link.wake()
        if wants_pull:
            self._pull_tried_at[learner.scope] = time.monotonic()
            link.pull_in_the_background()
