"""What a running service holds: everything that outlives one tool call."""

import asyncio
from dataclasses import replace
from typing import Any, Protocol, TypeVar
from weakref import WeakValueDictionary

from deeptutor_mcp.caller import Caller, owner_caller
from deeptutor_mcp.concurrency import Jobs
from deeptutor_mcp.material.decks.jobs import READING_WORKER
from deeptutor_mcp.material.running import SpareWorker
from deeptutor_mcp.memory.consolidation import Consolidations
from deeptutor_mcp.public_fetch import PublicFetcher
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.learners import OWNERS_USER, Learner, learner_of, learners_with_a_ledger
from deeptutor_mcp.state.locks import SharedLocks
from deeptutor_mcp.upstream.accounts import Accounts, readable_accounts
from deeptutor_mcp.upstream.presence import Presence
from deeptutor_mcp.upstream.turns import Turns
from deeptutor_mcp.upstream.workers.command import worker_command
from deeptutor_mcp.upstream.workers.supervisor import Supervisor


class RuntimePart(Protocol):
    """A background service that the runtime starts and closes, but cannot import, as it is in a higher layer."""

    def __init__(self, runtime: "Runtime") -> None: ...
    def start(self) -> None: ...
    async def close(self) -> None: ...


SomePart = TypeVar("SomePart", bound=RuntimePart)


class Runtime:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.presence = Presence(settings.base_url)
        self.accounts = Accounts(settings, self.presence.record)
        has_workers = worker_command(settings) or settings.kb_root
        self.retriever = Supervisor(settings, "retrieval") if has_workers else None
        self.grader = Supervisor(settings, "grading") if has_workers and settings.assess else None
        self.jobs = Jobs()
        self.turns = Turns(settings.turn_timeout)
        self.consolidations = Consolidations()
        self.shared_locks = SharedLocks(settings.state_dir)
        self.instance = _instance_of(settings)
        self.deck_reader = SpareWorker(READING_WORKER, settings.state_dir)
        self.fetcher = PublicFetcher()
        self.locks: WeakValueDictionary[tuple[object, ...], asyncio.Lock] = WeakValueDictionary()
        self._parts: dict[type, Any] = {}

    def part(self, kind: type[SomePart]) -> SomePart:
        """The one part of that kind, made on first use."""
        if kind not in self._parts:
            self._parts[kind] = kind(self)
        part: SomePart = self._parts[kind]
        return part

    def learner_for(self, caller: Caller, workspace: str | None) -> Learner:
        """Whose ledger the caller works in."""
        if caller.account is None:
            return learner_of(self.settings.state_dir, self.instance, OWNERS_USER, None, workspace)
        account = self.accounts.account_for(caller.account, caller.username)
        return learner_of(self.settings.state_dir, self.instance, account.folder_name, account.user_id, workspace)

    def start(self) -> None:
        """Begin the work that goes on between calls."""
        self.jobs.start("watch DeepTutor", self.presence.watch)
        self.jobs.start("reconfirm accounts", self.accounts.reconfirm_forever)
        for part in self._parts.values():
            part.start()

    async def close(self) -> None:
        await self.jobs.close()
        self.deck_reader.end()
        for part in self._parts.values():
            await part.close()
        await self.turns.close()
        await self.consolidations.close()
        for supervisor in filter(None, (self.retriever, self.grader)):
            await supervisor.close()
        await self.accounts.close()
        await self.presence.close()


def learners_on_disk(settings: Settings) -> list[tuple[Learner, Caller]]:
    """Each learner of this DeepTutor who has a ledger and an account, with a caller that signs in as them."""
    owner = owner_caller(settings)
    callers = {
        account.folder_name: replace(owner, account=name, username=account.username)
        for name, account in readable_accounts(settings).items()
    }
    callers[OWNERS_USER] = owner
    return [
        (learner, replace(callers[learner.user], workspace=learner.workspace))
        for learner in learners_with_a_ledger(settings.state_dir)
        if learner.instance == _instance_of(settings) and learner.user in callers
    ]


def _instance_of(settings: Settings) -> str:
    """The name of the embedded DeepTutor's home folder, or "" if the DeepTutor is the owner's own."""
    home = settings.home.resolve() if settings.home else None
    return home.name if home and home.parent == settings.state_dir.resolve() / "deeptutor" else ""
