"""Where the service and DeepTutor's web app last listened, since a flag can move either."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.records import Record, record_path

Server = Literal["service", "app"]


class Address(Record):
    url: str


def note_address(state_dir: Path, server: Server, url: str) -> None:
    with suppress(SetupError):
        Address(url=url).write(record_path(state_dir / "addresses", server), durable=False)


def last_address(state_dir: Path, server: Server) -> str | None:
    try:
        return Address.read(record_path(state_dir / "addresses", server)).url
    except SetupError:
        return None


def local_url_of(settings: Settings) -> str:
    served_at = None if "local_url" in settings.model_fields_set else last_address(settings.state_dir, "service")
    return served_at or settings.local_url


def origin_for_links(settings: Settings) -> str:
    return next(iter(settings.public_origins), None) or local_url_of(settings)
