"""One learner's ledger, and the way to that learner's data in DeepTutor."""

import json
from contextlib import AbstractAsyncContextManager

from deeptutor_mcp.caller import Caller
from deeptutor_mcp.runtime import Runtime
from deeptutor_mcp.state.learners import Learner
from deeptutor_mcp.study.ledger.database import LedgerFile
from deeptutor_mcp.upstream.api import Api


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

    def locked(self, job: str) -> AbstractAsyncContextManager[None]:
        """Hold the lock that lets one process at a time do this job for this learner. A backup waits for it too."""
        return self.runtime.shared_locks.hold(self.learner.lock_name(job))

    async def confirm_account(self) -> None:
        """Raise unless the caller's account still signs in as the DeepTutor user whose ledger this is."""
        if self.caller.account:
            await self.runtime.accounts.confirm(self.caller.account, self.caller.username)
            if self.runtime.learner_for(self.caller, self.learner.workspace) != self.learner:
                raise LearnerMovedError


class LearnerMovedError(Exception):
    """The caller's account now belongs to another learner's ledger than the one that this work began with."""
