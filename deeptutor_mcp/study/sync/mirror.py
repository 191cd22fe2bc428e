"""One learner's ledger, and the way to its copy in DeepTutor."""

import asyncio
import json
import math
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import TypeVar

from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.runtime import Runtime, lock_name
from deeptutor_mcp.study.days import Calendar
from deeptutor_mcp.study.ids import new_write_id
from deeptutor_mcp.study.ledger.database import Book, Ledger, Origin
from deeptutor_mcp.study.ledger.learners import Learner, change_learner, ensure_learner, learner_in, learner_of
from deeptutor_mcp.study.sync.entry_format import ORIGIN
from deeptutor_mcp.upstream.accounts import confirm_user
from deeptutor_mcp.upstream.api import Api
from deeptutor_mcp.upstream.login import sign_in_failed

Value = TypeVar("Value")

# What a call has just found out need not be asked again for its delivery.
FRESH_SECONDS = 2


class Mirror:
    def __init__(self, runtime: Runtime, scope: str, account: str | None, calendar: Calendar) -> None:
        self.runtime, self.scope = runtime, scope
        # Those of the latest caller.
        self.account, self.calendar = account, calendar
        _, self._username, self._workspace = json.loads(scope)
        self._ledger = Ledger(runtime.settings.state_dir)
        # On the monotonic clock.
        self.called_at = self.confirmed_at = -math.inf
        self.pulled_at = self.notebooks_pulled_at = self.courses_pulled_at = -math.inf
        # The last attempt to reach DeepTutor failed.
        self.is_away = False

    @property
    def api(self) -> Api:
        return Api(self.runtime.accounts.login_for(self.account, self._username), self._workspace)

    def locked(self) -> AbstractAsyncContextManager[None]:
        """Hold this from reading a row in DeepTutor until the ledger has it, and to write one, in any process."""
        return self.runtime.shared_locks.hold(lock_name(self.scope))

    async def read(self, work: Callable[[Book], Value]) -> Value:
        def in_a_transaction() -> Value:
            with self._ledger.reading() as db:
                learner = learner_in(db, self.scope)
                return work(Book(db, learner.id if learner else 0))

        return await asyncio.to_thread(in_a_transaction)

    async def write(
        self, work: Callable[[Book], Value], origin: Origin | None = None, *, is_durable: bool = False
    ) -> Value:
        """With no `origin`, it is background work."""
        origin = origin or Origin(new_write_id(), "DeepTutor", "sync", time.time())

        def in_a_transaction() -> Value:
            with self._ledger.writing(is_durable=is_durable) as db:
                learner = ensure_learner(db, self.scope)
                book = Book(db, learner.id, origin)
                if (learner.account, learner.calendar) != (self.account, str(self.calendar)):
                    change_learner(book, account=self.account, calendar=str(self.calendar))
                return work(book)

        return await asyncio.to_thread(in_a_transaction)

    async def learner(self) -> Learner:
        return await self.read(learner_of)

    async def confirm(self) -> None:
        """Raises unless DeepTutor answers, and accepts this account as the one whose ledger this is."""
        if self.account is None:
            # The cheapest request that needs both the sign-in and the workspace.
            await self.api.get(
                "/api/question-notebook/entries/lookup/by-question", **ORIGIN, question_id="-", missing_ok=True
            )
        elif user_id := await confirm_user(self.api.login) or await confirm_user(self.api.login):
            known = (await self.learner()).user_id
            if known is None:
                await self.write(lambda book: change_learner(book, user_id=user_id))
            elif known != user_id:
                raise sign_in_failed(
                    f"The account {self.account} is now a new DeepTutor user with the old one's name. If it is the "
                    f"same learner, run `{MANAGE} writes retry all`. If not, give the new one another user name."
                )
        self.confirmed_at = time.monotonic()


def is_fresh(at: float) -> bool:
    return time.monotonic() - at < FRESH_SECONDS
