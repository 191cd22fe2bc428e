"""Where the service and DeepTutor's web app last listened, since a flag can move either."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from deeptutor_mcp.errors import SetupError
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
