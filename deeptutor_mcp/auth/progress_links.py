"""Secret links to the progress page. Each is a file named by its secret's hash, and opens nothing else."""

import secrets
from pathlib import Path

from deeptutor_mcp.auth.keys import PREFIX
from deeptutor_mcp.files import digest_of
from deeptutor_mcp.state.records import Record, delete_record, record_names, record_path


class ProgressLink(Record):
    client: str


class ProgressLinks:
    def __init__(self, state_dir: Path) -> None:
        self._folder = state_dir / "links"

    def client_of(self, secret: str) -> str | None:
        return _client_in(self._path_of(secret))

    def replace(self, client: str) -> str:
        """End the client's link, and return the secret of a new one."""
        self.revoke(client)
        secret = f"{PREFIX}page_{secrets.token_hex(24)}"
        ProgressLink(client=client).write(self._path_of(secret))
        return secret

    def has_link(self, client: str) -> bool:
        return bool(self._paths_of(client))

    def revoke(self, client: str) -> bool:
        """End the client's link, and return whether there was one."""
        paths = self._paths_of(client)
        for path in paths:
            delete_record(path)
        return bool(paths)

    def _paths_of(self, client: str) -> list[Path]:
        paths = (record_path(self._folder, name) for name in record_names(self._folder))
        return [path for path in paths if _client_in(path) == client]

    def _path_of(self, secret: str) -> Path:
        return record_path(self._folder, digest_of(secret)[:56])


def _client_in(path: Path) -> str | None:
    link = ProgressLink.read_or_none(path)
    return link.client if link else None
