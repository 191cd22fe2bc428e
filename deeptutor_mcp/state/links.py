"""Secret links to the pages: progress, review, upload and download. A link is a file named by its secret's hash."""

import hmac
import re
import secrets
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

from deeptutor_mcp.files import digest_of
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.addresses import origin_for_links
from deeptutor_mcp.state.database import StorageError, connection_to
from deeptutor_mcp.state.installation import changing_access
from deeptutor_mcp.state.records import StateRecord, delete_record, record_names, record_path

SEED_FILE = "review-seed.json"
TRANSFER_SECONDS = 30 * 60
# For each client. The oldest links are deleted first.
MAX_TRANSFER_LINKS = 20
MAX_REVIEW_LINKS = 8

_REVIEW_SECRET = re.compile(r"dtmcp_review_[0-9a-f]{48}")

Purpose = Literal["upload", "download"]


class Link(StateRecord):
    client: str


class ProgressLink(Link):
    """A client has one progress link, which does not depend on its keys."""


class ReviewLink(Link):
    """A key has one review link, which every chat hands out again and a home screen keeps.

    The secret is therefore derived, from the link's salt and this machine's seed. Backups leave the seed out, so a
    backup reveals no link. A link that comes back from a backup still opens, since opening needs only the hash.
    """

    made_at: float
    # The key that gave the link. None for an owner who has no key.
    key_reference: str | None = None
    salt: str


class TransferLink(Link):
    """A short-lived link by which a file comes in or goes out."""

    made_at: float
    purpose: Purpose
    # The secret's hash, under which the receipts for uploaded files are kept.
    digest: str
    scope: str
    details: dict[str, Any]

    @property
    def has_expired(self) -> bool:
        # The age counts in both directions, since a clock can step back.
        return abs(time.time() - self.made_at) >= TRANSFER_SECONDS


class _Seed(StateRecord):
    value: str

    def secret_of(self, link: ReviewLink) -> str:
        return f"dtmcp_review_{hmac.digest(self.value.encode(), link.salt.encode(), 'sha256')[:24].hex()}"


Kind = TypeVar("Kind", bound=Link)


class Links:
    """All kinds of link share a folder. A record refuses unknown fields, so no kind can be read as another."""

    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._folder = state_dir / "links"

    def find(self, kind: type[Kind], secret: str) -> Kind | None:
        return kind.read_or_none(self._path_of(digest_of(secret)))

    def of_client(self, client: str, kind: type[Kind]) -> dict[Path, Kind]:
        return {path: link for path, link in self._all(kind).items() if link.client == client}

    def revoke(self, client: str, *kinds: type[Link]) -> bool:
        """End the client's links of these kinds, and return whether there were any."""
        paths = [path for kind in kinds for path in self.of_client(client, kind)]
        for path in paths:
            delete_record(path)
        earlier_store = self._state_dir / "transfers.sqlite3"
        if TransferLink in kinds and earlier_store.exists():
            # The upgrade has not taken in an earlier release's links yet. Revoking must also work on a full disk.
            with suppress(StorageError), connection_to(earlier_store, "the store of links") as db:
                db.execute("DELETE FROM links WHERE client = ?", (client,))
        return bool(paths)

    def new_progress_secret(self, client: str) -> str:
        """End the client's progress link, and return the secret of a new one."""
        self.revoke(client, ProgressLink)
        secret = f"dtmcp_page_{secrets.token_hex(24)}"
        ProgressLink(client=client).write(self._path_of(digest_of(secret)))
        return secret

    def new_transfer_secret(self, purpose: Purpose, client: str, scope: str, details: dict[str, Any]) -> str:
        secret = secrets.token_hex(24)
        link = TransferLink(
            client=client, made_at=time.time(), purpose=purpose, digest=digest_of(secret), scope=scope, details=details
        )
        self.add_transfer(link)
        return secret

    def add_transfer(self, link: TransferLink) -> None:
        """Store the link, and delete every client's expired ones."""
        with changing_access(self._state_dir):
            for path, other in self._all(TransferLink).items():
                if other.has_expired:
                    delete_record(path)
            self._add(link, link.digest, MAX_TRANSFER_LINKS)

    def review_secret(self, client: str, key_reference: str | None) -> str:
        """The secret of the key's review link. A link is made if the key has none, or if the seed has been lost."""
        secret = self._known_review_secret(client, key_reference)
        if secret:
            return secret
        with changing_access(self._state_dir):
            # Another call may have made the link while this one waited for the lock.
            return self._known_review_secret(client, key_reference) or self._new_review_secret(client, key_reference)

    def _known_review_secret(self, client: str, key_reference: str | None) -> str | None:
        seed = _Seed.read_or_none(self._state_dir / SEED_FILE)
        if seed is None:
            return None
        for path, link in self.of_client(client, ReviewLink).items():
            secret = seed.secret_of(link)
            if link.key_reference == key_reference and self._path_of(digest_of(secret)) == path:
                return secret
        return None

    def _new_review_secret(self, client: str, key_reference: str | None) -> str:
        seed = _Seed.read_or_none(self._state_dir / SEED_FILE)
        if seed is None:
            seed = _Seed(value=secrets.token_hex(32))
            seed.write(self._state_dir / SEED_FILE)
        link = ReviewLink(client=client, made_at=time.time(), key_reference=key_reference, salt=secrets.token_hex(16))
        secret = seed.secret_of(link)
        self._add(link, digest_of(secret), MAX_REVIEW_LINKS)
        return secret

    def _add(self, link: ReviewLink | TransferLink, digest: str, most: int) -> None:
        """Store the link. The client's oldest links of that kind make room, so that it has at most `most`."""
        earlier = self.of_client(link.client, type(link))
        newest_first = sorted(earlier, key=lambda path: earlier[path].made_at, reverse=True)
        for path in newest_first[most - 1 :]:
            delete_record(path)
        link.write(self._path_of(digest))

    def _all(self, kind: type[Kind]) -> dict[Path, Kind]:
        paths = [record_path(self._folder, name) for name in record_names(self._folder)]
        links = {path: kind.read_or_none(path) for path in paths}
        return {path: link for path, link in links.items() if link}

    def _path_of(self, digest: str) -> Path:
        return record_path(self._folder, digest[:56])


def without_review_secrets(text: str) -> str:
    """The text with the secret of any review link hidden."""
    return _REVIEW_SECRET.sub("-hidden-", text)


def review_url(settings: Settings, secret: str) -> str:
    return f"{origin_for_links(settings)}/review/{secret}"
