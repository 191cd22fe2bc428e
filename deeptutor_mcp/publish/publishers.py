"""The publishers of all learners of this DeepTutor."""

import asyncio
import time
from contextlib import suppress

from deeptutor_mcp.caller import Caller
from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.publish.destination import Destination
from deeptutor_mcp.publish.errands import UpgradeStep
from deeptutor_mcp.publish.publisher import Publisher
from deeptutor_mcp.runtime import Runtime, learners_on_disk
from deeptutor_mcp.state.learners import Learner
from deeptutor_mcp.study.ledger.changes import has_points_to_find
from deeptutor_mcp.study.ledger.documents import has_unsettled_documents

# How often to look for ledgers that another process has made, and for documents that wait to be indexed.
SWEEP_SECONDS = 10.0
# How often all documents are looked at, since the embedding model may have changed.
DOCUMENTS_SECONDS = 300
# How long a tool that reads DeepTutor's copy waits for the copy to be up to date.
CATCH_UP_SECONDS = 5.0


class Publishers:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._publishers: dict[Learner, Publisher] = {}
        self._sweeper: asyncio.Task[None] | None = None
        # Whoever assembles the service sets this, since the upgrade builds on everything else.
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
            await publisher.wait_for_errands(has_points_to_find, CATCH_UP_SECONDS)
            await publisher.catch_up(CATCH_UP_SECONDS)

    def start(self) -> None:
        """From now on, also work for the learners who make no call."""
        self._sweeper = self._sweeper or asyncio.create_task(self._sweep_forever())

    async def close(self) -> None:
        if self._sweeper:
            self._sweeper.cancel()
            await asyncio.wait([self._sweeper])
        await asyncio.gather(*(publisher.close() for publisher in self._publishers.values()))

    async def _sweep_forever(self) -> None:
        all_documents_at = time.monotonic() + DOCUMENTS_SECONDS
        while True:
            is_time_for_all = time.monotonic() >= all_documents_at
            if is_time_for_all:
                all_documents_at = time.monotonic() + DOCUMENTS_SECONDS
            for learner, caller in await asyncio.to_thread(learners_on_disk, self._runtime.settings):
                known = self._publishers.get(learner)
                publisher = known if known and not known.has_stopped else self.publisher_for(learner, caller)
                with suppress(SetupError):
                    if is_time_for_all or await publisher.destination.ledger.read(has_unsettled_documents):
                        publisher.indexer.wake(at_once=False)
            await asyncio.sleep(SWEEP_SECONDS)
