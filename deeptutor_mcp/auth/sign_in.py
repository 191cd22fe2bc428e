"""Turns a request's key, OAuth access token or gateway assertion into a Caller.

A generated key contains a key id. A client id is something else: a header that some clients must send with their key.
"""

import asyncio
import contextlib
import hmac
import logging
import secrets
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from ipaddress import IPv6Address, IPv6Network, ip_address
from typing import TYPE_CHECKING

from cachetools import LRUCache
from starlette.exceptions import HTTPException
from starlette.requests import Request

from deeptutor_mcp.auth.credential import (
    CLIENT_ID,
    MAX_KEY_CHARS,
    PREFIX,
    Client,
    Key,
    PlainKey,
    claimed_id,
    matches_hash,
    verified_id,
)
from deeptutor_mcp.auth.directory import Directory, check_key_files
from deeptutor_mcp.auth.limits import MAX_TRACKED, RateLimit, try_later
from deeptutor_mcp.auth.oauth.provider import Provider
from deeptutor_mcp.auth.oauth.store import ACCESS_PREFIX, WRITE
from deeptutor_mcp.caller import Caller
from deeptutor_mcp.errors import shown
from deeptutor_mcp.files import digest_of
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.settings.values import host_of
from deeptutor_mcp.state.audit import SignInEvents, Usage

if TYPE_CHECKING:
    from deeptutor_mcp.auth.gateway import Gateway

logger = logging.getLogger(__name__)

MAX_WAITING_PER_KEY = 32
FAILURES_PER_MINUTE = 10
# The client's name in the log when the gateway vouches for someone who is not a client.
GATEWAY = "(gateway)"

_REPLACED = "Its key has been rotated or revoked."


class KeyCheck:
    """Checks a presented key against a stored one, without letting wrong keys cost much."""

    def __init__(self) -> None:
        # One hash at a time, off the event loop: each takes 19 MiB.
        self._hasher = ThreadPoolExecutor(1, "argon2")
        self._secret = secrets.token_bytes(32)
        # For each stored hash, the digest of the key that matched it. Later checks compare digests, and skip Argon2.
        self._proven: LRUCache[str, bytes] = LRUCache(MAX_TRACKED)
        # For each stored hash, the checks under way, by the digest of the presented key. Equal keys share one check.
        self._waiting: dict[str, dict[bytes, asyncio.Future[bool]]] = {}

    async def matches(self, presented: str, key: Key, *, suspect: bool) -> bool:
        """Whether the presented text is that key.

        `suspect` marks a sender that keeps failing. It is refused unchecked while other checks of this key are waiting.
        """
        digest = self._digest(presented)
        if isinstance(key, PlainKey):
            return hmac.compare_digest(digest, self._digest(key.text))
        proven = self._proven.get(key.hash)
        if proven:
            return hmac.compare_digest(digest, proven)
        waiting = self._waiting.setdefault(key.hash, {})
        if digest not in waiting:
            if suspect and waiting:
                return False
            if len(waiting) >= MAX_WAITING_PER_KEY:
                raise try_later(503, "Too many sign-ins are waiting.", 1)
            check = asyncio.get_running_loop().run_in_executor(self._hasher, matches_hash, presented, key.hash)
            check.add_done_callback(lambda _: self._finished(key.hash, digest))
            waiting[digest] = check
        # Shielded, so that one request's cancellation does not cancel a check that others share.
        return await asyncio.shield(waiting[digest])

    def _finished(self, stored_hash: str, digest: bytes) -> None:
        check = self._waiting[stored_hash].pop(digest)
        if not self._waiting[stored_hash]:
            del self._waiting[stored_hash]
        if not check.cancelled() and check.exception() is None and check.result():
            self._proven[stored_hash] = digest

    def _digest(self, key: str) -> bytes:
        return hmac.digest(self._secret, key.encode(), "sha256")


@dataclass(frozen=True)
class Presented:
    """Where a request comes from, and the credentials that it shows."""

    address: str
    client_id: str | None = None
    bearer: str | None = field(default=None, repr=False)
    url_key: str | None = field(default=None, repr=False)
    # Set only for a request to the gateway's host.
    assertion: str | None = field(default=None, repr=False)

    @property
    def has_key_as_id(self) -> bool:
        """Whether a key was pasted into the client id field. Such an id must not be written to a file."""
        client_id = self.client_id or ""
        return PREFIX in client_id or any(key and key in client_id for key in (self.bearer, self.url_key))


def presented_by(request: Request, settings: Settings) -> Presented:
    headers = request.headers
    scheme, _, bearer = headers.get("authorization", "").partition(" ")
    client_ids = headers.getlist(settings.client_id_header)
    at_gateway = settings.gateway_host and host_of(headers["host"]) == settings.gateway_host
    return Presented(
        address=address_of(request, settings),
        client_id=client_ids[0] if len(client_ids) == 1 and CLIENT_ID.fullmatch(client_ids[0]) else None,
        bearer=bearer.strip() if scheme.lower() == "bearer" else None,
        url_key=request.path_params.get("key"),
        assertion=headers.get(settings.gateway_header) if at_gateway else None,
    )


def address_of(request: Request, settings: Settings) -> str:
    """The address that limits are counted against. For IPv6 it is the /64, all of which one machine can have."""
    peer = request.client.host if request.client else "local"
    try:
        address = ip_address(peer)
    except ValueError:
        return peer
    forwarded = request.headers.getlist(settings.address_header)
    if forwarded and any(address in network for network in settings.trusted_proxies):
        # The proxy itself wrote the last entry; the client may have written those before it.
        with contextlib.suppress(ValueError):
            address = ip_address(forwarded[-1].rpartition(",")[2].strip()[:45])
    if isinstance(address, IPv6Address):
        return str(address.ipv4_mapped or IPv6Network((int(address), 64), strict=False))
    return str(address)


class SignIn:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._directory = Directory(settings)
        if not self._directory.clients():
            logger.warning(f"There is no key yet. `{MANAGE} connect APP` makes one.")
        for problem in check_key_files(settings, self._directory):
            logger.error("%s That entry lets nobody in.", problem)
        self._key_check = KeyCheck()
        # By key id, the name of the client that last signed in with that key.
        self._last_holders: LRUCache[str | None, str] = LRUCache(MAX_TRACKED)
        self._failures = RateLimit(FAILURES_PER_MINUTE, "Too many failed sign-ins with this key.")
        self._usage = Usage(settings.state_dir)
        self.events = SignInEvents(settings.state_dir)
        self._needs_its_id = f"This key works only beside its own {settings.client_id_header} header."
        self._gateway = None
        if settings.gateway_host:
            # Imported here because its libraries take 3 MB, and most services have no gateway.
            from deeptutor_mcp.auth.gateway import Gateway

            self._gateway = Gateway(settings)
        self.oauth = Provider(settings, self._directory, self.events) if settings.oauth else None

    async def caller_for(self, presented: Presented) -> Caller:
        """Who is calling. It raises a 401, a 429 for a sender that keeps failing, or a 404 for a bad key in a URL."""
        try:
            if presented.url_key:
                caller = await self._by_url(presented.url_key, presented)
            else:
                caller = await self._by_headers(presented)
        except HTTPException as refusal:
            if presented.url_key:
                with contextlib.suppress(HTTPException):
                    self._failures.count(self._failure_bucket(presented.url_key, presented))
                raise HTTPException(404) from None
            # Only a wrong key counts towards the limit. An app whose access token has expired needs a 401, not a 429,
            # to refresh it. A bearer token beside an assertion may be the gateway's own.
            bearer = presented.bearer or ""
            may_be_a_guess = bearer and not presented.assertion and not bearer.startswith(ACCESS_PREFIX)
            if refusal.status_code == 401 and may_be_a_guess:
                self._failures.count(self._failure_bucket(bearer, presented))
            raise
        self._usage.record(caller.name, None if presented.has_key_as_id else presented.client_id)
        return caller

    async def holder_of(self, key: str, address: str) -> tuple[Client, Key]:
        """The holder of a key typed on the consent page. The client id header is checked later, beside each token.

        A 401's detail is not a sentence, but the name of the message that the page shows in its own language.
        """
        presented = Presented(address)
        found = await self._find_key(key, presented)
        if found is None:
            self._log_failed_key(key, presented)
            problem = "invalid_key"
        else:
            client, _ = found
            if not client.has_expired:
                return found
            self.events.refused(client.name, client.expiry_notice)
            problem = "expired_key"
        self._failures.count(self._failure_bucket(key, presented))
        raise HTTPException(401, problem)

    async def _by_url(self, key: str, presented: Presented) -> Caller:
        found = await self._find_key(key, presented)
        if found is None:
            self._log_failed_key(key, presented)
            raise HTTPException(404)
        client, stored_key = found
        if not client.credential.url_key:
            raise self._refusal(client.name, "Its key came in the URL, which needs `set NAME --url-key`.")
        return self._admit(client, stored_key, presented)

    async def _by_headers(self, presented: Presented) -> Caller:
        bearer = presented.bearer or ""
        if self.oauth and bearer.startswith(ACCESS_PREFIX):
            granted = self.oauth.holder_of(bearer)
            if granted is None:
                raise HTTPException(401, "This access token has expired or ended. Refresh it, or sign in again.")
            client, key, scopes = granted
            caller = self._admit(client, key, presented)
            if WRITE in scopes or caller.read_only:
                return caller
            return replace(caller, read_only=True, may_reconnect_to_write=True)
        found = await self._find_key(bearer, presented)
        if found:
            return self._admit(*found, presented)
        # A gateway may send a bearer token of its own, which is ignored. A revoked key of ours is refused even so.
        if self._gateway and presented.assertion and not claimed_id(bearer):
            return await self._by_gateway(self._gateway, presented.assertion, presented)
        self._log_failed_key(bearer, presented)
        raise HTTPException(401, "Send a valid key as `Authorization: Bearer <key>`. The service's owner makes keys.")

    async def _by_gateway(self, gateway: "Gateway", assertion: str, presented: Presented) -> Caller:
        try:
            identity = await gateway.identity_in(assertion)
        except HTTPException as refusal:
            self.events.refused(GATEWAY, refusal.detail)
            raise
        for client in self._directory.clients().values():
            if gateway.same_identity(identity, client.credential.identity):
                return self._admit(client, None, presented)
        if any(gateway.same_identity(identity, subject) for subject in self._settings.gateway_subjects):
            return self._directory.owner_as_caller()
        cause = "This identity has no access. The owner can grant it with `add NAME --identity`."
        raise self._refusal(GATEWAY, cause, f"It is {shown(identity)}.")

    def _admit(self, client: Client, key: Key | None, presented: Presented) -> Caller:
        """The client as a caller, unless it has expired or its client id header is missing or wrong."""
        if client.has_expired:
            raise self._refusal(client.name, client.expiry_notice)
        if client.credential.client_id not in (None, presented.client_id):
            raise self._refusal(client.name, self._needs_its_id, _id_sent(presented))
        return client.as_caller(self._settings, key)

    def _refusal(self, client: str, cause: str, detail_for_owner: str = "") -> HTTPException:
        self.events.refused(client, cause, detail_for_owner)
        return HTTPException(401, cause)

    def _log_failed_key(self, text: str, presented: Presented) -> None:
        """Log the failure under the client that it most likely came from, if there is one."""
        if not text and not presented.client_id:
            return
        likeliest = next(self._likely_senders(text, presented), None)
        if likeliest:
            self.events.refused(*likeliest)

    def _likely_senders(self, text: str, presented: Presented) -> Iterator[tuple[str, str, str]]:
        """The clients that a failed request points to, the likeliest first, as (name, cause, detail)."""
        clients = self._directory.clients().values()
        key_id = claimed_id(text)
        is_intact = verified_id(text) is not None
        # A client that has a key with this id, or whose plain key this is.
        for client in clients:
            if key_id and key_id in (key.id for key in client.credential.keys):
                cause = _REPLACED if is_intact else "Its key came mistyped or cut short."
                yield client.name, cause, ""
            if client.plain_key and secrets.compare_digest(digest_of(text), digest_of(client.plain_key.text)):
                yield client.name, self._needs_its_id, _id_sent(presented)
        # The client that signed in with this key before the key was removed.
        if is_intact and key_id in self._last_holders:
            yield self._last_holders[key_id], _REPLACED, ""
        # A client whose client id was sent.
        for client in clients:
            if presented.client_id and presented.client_id == client.credential.client_id:
                yield client.name, f"Its client id came with {'a wrong' if text else 'no'} key.", ""

    async def _find_key(self, text: str, presented: Presented) -> tuple[Client, Key] | None:
        """The working key that the text is, and the client that holds it."""
        if not text or len(text) > MAX_KEY_CHARS or not text.isascii():
            return None
        key_id = verified_id(text)
        if claimed_id(text) != key_id:
            # It looks like a generated key, but its id does not fit its secret: it is mistyped or made up.
            return None
        # Wrong guesses at a generated key end above. Only a key without an id can cost a slow hash for each guess.
        suspect = not key_id and self._failures.is_reached(self._failure_bucket(text, presented))
        for client in self._possible_holders(key_id):
            # A key that this service did not generate has no id, and is found through its client id instead.
            if not key_id and client.credential.client_id not in (None, presented.client_id):
                continue
            for key in client.live_keys:
                if key.id == key_id and await self._key_check.matches(text, key, suspect=suspect):
                    if key_id:
                        self._last_holders[key_id] = client.name
                    return client, key
        return None

    def _possible_holders(self, key_id: str | None) -> Iterator[Client]:
        """Every client, starting with the one that last used this key, so that the other files are rarely read."""
        name = self._last_holders.get(key_id)
        client = self._directory.client(name) if name else None
        if client:
            yield client
        yield from self._directory.clients().values()

    def _failure_bucket(self, key: str, presented: Presented) -> tuple[str, str | None]:
        """What a failure is counted under: the address, with the key id or client id.

        The address alone would not do, because all users of a hosted chat app share a few addresses.
        """
        key_id = claimed_id(key)
        if key_id:
            return presented.address, key_id
        # Unknown client ids share one count, or a sender could escape the limit by inventing ids.
        known = {client.credential.client_id for client in self._directory.clients().values()}
        client_id = presented.client_id if presented.client_id in known else None
        return presented.address, client_id


def _id_sent(presented: Presented) -> str:
    """A sentence for the log on what the client id header held."""
    if presented.client_id is None:
        return "None was sent."
    return "It held a key." if presented.has_key_as_id else f"It said {shown(presented.client_id)}."
