"""Who a tool call is for. Every way of signing in ends in one of these."""

from dataclasses import dataclass, field
from typing import Protocol

from deeptutor_mcp.settings import Settings

OWNER = "owner"
ALL_TOOLS = "all"


class SignInKey(Protocol):
    @property
    def reference(self) -> str:
        """What a grant or a link stores to name this key. For a key that is stored unhashed, it takes a slow hash."""


@dataclass(frozen=True)
class Caller:
    name: str
    timezone: str
    read_only: bool = False
    # Names of toolsets and presets.
    tools: tuple[str, ...] = (ALL_TOOLS,)
    # None is the owner's DeepTutor account.
    account: str | None = None
    # The DeepTutor user that the account stood for when this caller was given it.
    username: str | None = None
    # Set for a caller that is confined to one workspace.
    workspace: str | None = None
    # Whether this client may start turns of DeepTutor's tutor. The setting `allow_turns` must be on as well.
    allow_turns: bool = False
    # True if the caller is read-only just because of its OAuth grant, which the learner can replace by reconnecting.
    may_reconnect_to_write: bool = False
    # The key that the caller signed in with, or else the client's newest. A review link ends with the key that gave it.
    key: SignInKey | None = field(default=None, compare=False, repr=False)
    # The caller holds only a review link, and may do no more than the review page needs.
    is_review_link: bool = False

    @property
    def key_reference(self) -> str | None:
        return self.key.reference if self.key else None


def owner_caller(settings: Settings) -> Caller:
    return Caller(name=OWNER, timezone=settings.timezone, read_only=settings.read_only, tools=settings.tools)
