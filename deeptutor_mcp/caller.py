"""Who a tool call is for. Every way of signing in ends in one of these."""

from dataclasses import dataclass

from deeptutor_mcp.settings import Settings

OWNER = "owner"
ALL_TOOLS = "all"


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


def owner_caller(settings: Settings) -> Caller:
    return Caller(name=OWNER, timezone=settings.timezone, read_only=settings.read_only, tools=settings.tools)
