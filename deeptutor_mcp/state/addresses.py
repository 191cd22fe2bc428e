"""Where the service and DeepTutor's web app last listened, since a flag can move either."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.records import StateRecord, record_path

Server = Literal["service", "app"]


class Address(StateRecord):
    url: str


def save_address(state_dir: Path, server: Server, url: str) -> None:
    with suppress(SetupError):
        Address(url=url).write(record_path(state_dir / "addresses", server), durable=False)


def last_address(state_dir: Path, server: Server) -> str | None:
    address = Address.read_or_none(record_path(state_dir / "addresses", server))
    return address.url if address else None


def local_url_of(settings: Settings) -> str:
    """The service's address on this machine: as it is set, or else where the service last listened."""
    if "local_url" in settings.model_fields_set:
        return settings.local_url
    return last_address(settings.state_dir, "service") or settings.local_url


def origin_for_links(settings: Settings) -> str:
    """The origin of the links that a learner is given: the first public one, or else the local address."""
    return next(iter(settings.public_origins), None) or local_url_of(settings)
