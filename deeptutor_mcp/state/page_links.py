"""Secret links to the progress page and the review page. Each link is a file named by its secret's hash."""

import hmac
import re
import secrets
from datetime import UTC, datetime
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import AwareDatetime

from deeptutor_mcp.files import digest_of
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.addresses import origin_for_links
from deeptutor_mcp.state.installation import changing_access
from deeptutor_mcp.state.records import Record, delete_record, record_names, record_path

SEED_FILE = "review-seed.json"
# For each client. A link is added only for a new key, or when the seed has been lost.
MAX_REVIEW_LINKS = 8

_REVIEW_SECRET = re.compile(r"dtmcp_review_[0-9a-f]{48}")


class ProgressLink(Record):
    client: str


class ReviewLink(Record):
    client: str
    # The key that gave the link. None for an owner who has no key.
    key_reference: str | None = None
    salt: str
    made_at: AwareDatetime


class _Seed(Record):
    value: str


Link = TypeVar("Link", ProgressLink, ReviewLink)


class _Links(Generic[Link]):
    """The links of one kind. Both kinds share a folder, and neither kind's file can be read as the other's."""

    def __init__(self, state_dir: Path, kind: type[Link]) -> None:
        self._folder = state_dir / "links"
        self._kind: type[Link] = kind

    def find(self, secret: str) -> Link | None:
        return self._kind.read_or_none(self._path_of(secret))

    def of_client(self, client: str) -> dict[Path, Link]:
        paths = (record_path(self._folder, name) for name in record_names(self._folder))
        links = {path: self._kind.read_or_none(path) for path in paths}
        return {path: link for path, link in links.items() if link and link.client == client}

    def revoke(self, client: str) -> bool:
        """End the client's links, and return whether there were any."""
        paths = self.of_client(client)
        for path in paths:
            delete_record(path)
        return bool(paths)

    def _path_of(self, secret: str) -> Path:
        return record_path(self._folder, digest_of(secret)[:56])


class ProgressLinks(_Links[ProgressLink]):
    def __init__(self, state_dir: Path) -> None:
        super().__init__(state_dir, ProgressLink)

    def replace(self, client: str) -> str:
        """End the client's link, and return the secret of a new one."""
        self.revoke(client)
        secret = f"dtmcp_page_{secrets.token_hex(24)}"
        ProgressLink(client=client).write(self._path_of(secret))
        return secret


class ReviewLinks(_Links[ReviewLink]):
    """A key has one review link, which every chat hands out again and a home screen keeps.

    The secret is therefore derived, from the link's salt and this machine's seed. Backups leave the seed out, so a
    backup reveals no link. A link that comes back from a backup still opens, since opening needs only the hash.
    """

    def __init__(self, state_dir: Path) -> None:
        super().__init__(state_dir, ReviewLink)
        self._state_dir = state_dir
        self._seed_path = state_dir / SEED_FILE

    def secret_for(self, client: str, key_reference: str | None) -> str:
        """The secret of the key's link. The link is made if the key has none."""
        secret = self.existing_secret(client, key_reference)
        if secret:
            return secret
        with changing_access(self._state_dir):
            return self.existing_secret(client, key_reference) or self._add(client, key_reference)

    def existing_secret(self, client: str, key_reference: str | None) -> str | None:
        seed = _Seed.read_or_none(self._seed_path)
        if seed is None:
            return None
        for path, link in self.of_client(client).items():
            secret = _derived_secret(seed, link)
            if link.key_reference == key_reference and self._path_of(secret) == path:
                return secret
        return None

    def _add(self, client: str, key_reference: str | None) -> str:
        seed = _Seed.read_or_none(self._seed_path)
        if seed is None:
            seed = _Seed(value=secrets.token_hex(32))
            seed.write(self._seed_path)
        link = ReviewLink(
            client=client, key_reference=key_reference, salt=secrets.token_hex(16), made_at=datetime.now(UTC)
        )
        earlier = self.of_client(client)
        newest_first = sorted(earlier, key=lambda path: earlier[path].made_at, reverse=True)
        for path in newest_first[MAX_REVIEW_LINKS - 1 :]:
            delete_record(path)
        secret = _derived_secret(seed, link)
        link.write(self._path_of(secret))
        return secret


def _derived_secret(seed: _Seed, link: ReviewLink) -> str:
    return f"dtmcp_review_{hmac.digest(seed.value.encode(), link.salt.encode(), 'sha256')[:24].hex()}"


def without_review_secrets(text: str) -> str:
    """The text with the secret of any review link hidden."""
    return _REVIEW_SECRET.sub("-hidden-", text)


def review_url(settings: Settings, secret: str) -> str:
    return f"{origin_for_links(settings)}/review/{secret}"
