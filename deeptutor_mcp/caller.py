"""Who a tool call is for."""

from dataclasses import dataclass

from deeptutor_mcp.settings import Settings

OWNER = "owner"


@dataclass(frozen=True)
class Caller:
    name: str
    timezone: str


def owner_caller(settings: Settings) -> Caller:
    return Caller(name=OWNER, timezone=settings.timezone)
