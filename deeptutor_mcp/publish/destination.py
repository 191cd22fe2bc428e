"""What all background work for one learner shares: the ledger, the way to DeepTutor, and one rule for failures."""

import asyncio
import json
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Concatenate, ParamSpec, TypeVar

from deeptutor_mcp.caller import Caller
from deeptutor_mcp.catalog.cleaning import clean_message
from deeptutor_mcp.errors import Code, SetupError, ToolError
from deeptutor_mcp.material.reasons import UnusableFileError
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.runtime import Runtime
from deeptutor_mcp.state.learners import Learner
from deeptutor_mcp.study.ledger.changes import Change, save_attempt
from deeptutor_mcp.study.ledger.database import LedgerFile, Transaction
from deeptutor_mcp.upstream.api import Api

logger = logging.getLogger(__name__)

More = ParamSpec("More")
Value = TypeVar("Value")

# For a failure that may be temporary, such as HTTP 500.
MAX_ATTEMPTS = 6
# For time-outs and broken connections, counted only while DeepTutor is up.
MAX_STALLS = 40
_MAY_BE_TEMPORARY = (Code.DEEPTUTOR_ERROR, Code.CONFLICT, Code.WRITE_OUTCOME_UNKNOWN)


class LearnerMovedError(Exception):
    """The caller's account now belongs to another learner's ledger than the one that this work began with."""


class UnexpectedStampError(Exception):
    """DeepTutor did not show the expected stamps. The ledger has taken that in, and the work must begin again."""


class Destination:
    def __init__(self, runtime: Runtime, learner: Learner, caller: Caller) -> None:
        self.runtime = runtime
        self.learner = learner
        self.ledger = LedgerFile(learner.ledger_path)
        # Background work signs in with the account of the learner's latest caller.
        self.caller = caller

    @property
    def api(self) -> Api:
        login = self.runtime.accounts.login_for(self.caller.account, self.caller.username)
        return Api(login, self.learner.workspace)

    @property
    def target(self) -> str:
        """Identify DeepTutor by its address and the owner's user name. An embedded one needs neither to identify it."""
        settings = self.runtime.settings
        if self.learner.instance:
            return json.dumps([None, None])
        return json.dumps([settings.base_url.replace("//localhost", "//127.0.0.1"), settings.username])

    async def read(
        self, work: Callable[Concatenate[Transaction, More], Value], *args: More.args, **kwargs: More.kwargs
    ) -> Value:
        """Call `work` with a transaction that only reads, followed by these arguments."""
        return await self.ledger.read(lambda ledger: work(ledger, *args, **kwargs))

    async def write(
        self, work: Callable[Concatenate[Transaction, More], Value], *args: More.args, **kwargs: More.kwargs
    ) -> Value:
        """Call `work` with a transaction that writes, followed by these arguments. A power cut may undo it."""
        return await self.ledger.write(lambda ledger: work(ledger, *args, **kwargs))

    def locked(self, job: str) -> AbstractAsyncContextManager[None]:
        """Hold the lock that lets one process at a time do this job for this learner. A backup waits for it too."""
        return self.runtime.shared_locks.hold(self.learner.lock_name(job))

    async def confirm_account(self) -> None:
        """Raise unless the caller's account still signs in as the DeepTutor user whose ledger this is."""
        if self.caller.account:
            await self.runtime.accounts.confirm(self.caller.account, self.caller.username)
            if self.runtime.learner_for(self.caller, self.learner.workspace) != self.learner:
                raise LearnerMovedError

    async def attempt(self, changes: Sequence[Change], sending: Awaitable[None]) -> bool:
        """Await `sending` and say whether it succeeded. A failure is counted against the changes.

        A failure that would stop every other change too, such as DeepTutor being down, is raised instead.
        """
        try:
            await sending
            return True
        except (SetupError, UnexpectedStampError):
            raise
        except ToolError as error:
            if error.code is Code.DEEPTUTOR_SIGN_IN_FAILED or error.field == "workspace_id":
                raise
            if error.is_outage and not await self.runtime.presence.is_ready():
                raise
            failure = error
        except Exception:
            logger.exception("Delivering a %s crashed.", changes[0].kind)
            failure = ToolError(Code.INTERNAL_ERROR, "The service crashed; its log has the detail.")
        await self.write(_count_failure, changes, failure)
        return False


class BackgroundJob:
    """Work for one learner that runs in a task of its own, and only while there is something to do."""

    def __init__(self, destination: Destination) -> None:
        self.destination = destination
        # None while the job is not running.
        self.task: asyncio.Task[None] | None = None
        self._woken = asyncio.Event()

    def start(self) -> None:
        """Begin the work, unless it is under way."""
        self.task = self.task or asyncio.create_task(self._run())

    def wake(self) -> None:
        """Announce something new to do. Work that is under way does not end without having seen it."""
        self._woken.set()
        self.start()

    async def _work(self) -> None:
        raise NotImplementedError

    async def _run(self) -> None:
        self._woken.clear()
        try:
            await self._work()
        except (ToolError, SetupError, UnusableFileError, LearnerMovedError):
            # What is left stays listed in the ledger, so the job will be started again.
            pass
        except Exception:
            logger.exception("The background job %s crashed.", type(self).__name__)
        self.task = None
        if self._woken.is_set():
            self.start()


def _count_failure(ledger: Transaction, changes: Sequence[Change], error: ToolError) -> None:
    """Count a failed attempt at each change. After too many, a change is left to the owner."""
    most_attempts = 1
    if error.is_outage:
        most_attempts = MAX_STALLS
    elif error.code in _MAY_BE_TEMPORARY:
        most_attempts = MAX_ATTEMPTS
    for change in changes:
        change.attempts += 1
        change.tried_at = time.time()
        change.has_failed = change.attempts >= most_attempts
        change.reason = clean_message(error.message)
        save_attempt(ledger, change)
    if changes[0].has_failed:
        logger.warning(
            "DeepTutor did not take a change (%s, %s). Run `%s writes`.", changes[0].kind, error.code, MANAGE
        )
