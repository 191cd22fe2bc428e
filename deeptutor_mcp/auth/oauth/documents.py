"""Client ID metadata documents: an app's id is an HTTPS address, at which it describes itself."""

import logging
import re
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from cachetools import TLRUCache
from mcp.server.auth.provider import RegistrationError
from mcp.shared.auth import OAuthClientInformationFull
from pydantic import AnyUrl, BaseModel, Field, ValidationError

from deeptutor_mcp.auth.oauth.registration import App, is_safe
from deeptutor_mcp.public_fetch import FetchError, PublicFetcher, checked_url

logger = logging.getLogger(__name__)

MAX_ID_CHARS = 500
MAX_DOCUMENT_BYTES = 5 * 1024
# Claude waits 10 s for an OAuth route.
FETCH_SECONDS = 5
MIN_CACHE_SECONDS = 60
USUAL_CACHE_SECONDS = 3600
MAX_CACHE_SECONDS = 86400
MAX_CACHED = 100

# The names and redirect URIs to use when these apps' documents cannot be fetched. Bot protection refuses some fetches,
# and some networks do not reach these hosts. An app that has a document does not fall back on registering.
_WELL_KNOWN = {
    "https://chatgpt.com/oauth/client.json": ("ChatGPT", "https://chatgpt.com/connector_platform_oauth_redirect"),
    "https://claude.ai/oauth/mcp-oauth-client-metadata": ("Claude", "https://claude.ai/api/mcp/auth_callback"),
    "https://claude.ai/oauth/claude-code-client-metadata": (
        "Claude Code",
        "http://localhost/callback",
        "http://127.0.0.1/callback",
    ),
}


class DocumentError(Exception):
    """Why an app's document cannot be used, as a sentence."""


class _Document(BaseModel):
    """The fields that we use. Grant types are ignored, because an app may list some that it uses elsewhere."""

    client_id: str
    client_name: str
    redirect_uris: list[AnyUrl] = Field(min_length=1)
    client_secret: object = None
    token_endpoint_auth_method: str = "none"
    token_endpoint_auth_methods_supported: list[str] = []


@dataclass(frozen=True)
class _Cached:
    app: App
    seconds: int


def is_document_id(client_id: str) -> bool:
    """Whether an app's id is the address of its document. The ids that registration hands out are UUIDs."""
    return client_id.startswith("https://")


class Documents:
    def __init__(self) -> None:
        self._fetcher = PublicFetcher()
        self._cache: TLRUCache[str, _Cached] = TLRUCache(MAX_CACHED, lambda _, cached, now: now + cached.seconds)

    def loaded(self, client_id: str) -> App | None:
        cached = self._cache.get(client_id)
        return cached.app if cached else None

    async def load(self, client_id: str, requester: str) -> None:
        """Fetch the app's document unless it is cached. `loaded` then has the app for at least a minute."""
        if client_id in self._cache:
            return
        try:
            self._cache[client_id] = await self._fetch(client_id, requester)
        except DocumentError as error:
            if client_id not in _WELL_KNOWN:
                raise
            name, *redirects = _WELL_KNOWN[client_id]
            logger.info("The built-in registration of %s is used. %s", name, error)
            self._cache[client_id] = _Cached(_app(client_id, name, list(map(AnyUrl, redirects))), MIN_CACHE_SECONDS)

    async def _fetch(self, client_id: str, requester: str) -> _Cached:
        try:
            _check_id(client_id)
            fetched = await self._fetcher.fetch(
                client_id, requester=requester, max_bytes=MAX_DOCUMENT_BYTES, seconds=FETCH_SECONDS
            )
        except FetchError as error:
            raise DocumentError(f"The address in client_id {error}.") from None
        return _Cached(_app_in(fetched.body, client_id), _cache_seconds(fetched.headers.get("cache-control", "")))


def _check_id(client_id: str) -> None:
    if len(client_id) > MAX_ID_CHARS or not re.fullmatch(r"[!-\[\]-~]+", client_id):
        raise FetchError(f"must be at most {MAX_ID_CHARS} characters of ASCII, with no space or backslash")
    checked_url(client_id)
    try:
        segments = unquote(urlsplit(client_id).path).split("/")
    except ValueError:
        raise FetchError("is not a URL") from None
    if not any(segments) or {".", ".."} & set(segments) or "#" in client_id:
        raise FetchError("needs a path, with no dot segment or fragment")


def _app_in(body: bytes, client_id: str) -> App:
    try:
        document = _Document.model_validate_json(body)
    except ValidationError as error:
        place = error.errors()[0]["loc"]
        problem = f"has no valid {place[0]}" if place else "is not a JSON object"
        raise DocumentError(f"The app's metadata document {problem}.") from None
    if document.client_id != client_id:
        raise DocumentError("The app's metadata document names another client_id than its own address.")
    method = document.token_endpoint_auth_method
    if document.client_secret or method.startswith("client_secret"):
        raise DocumentError("The app's metadata document is public, so it cannot use a client secret.")
    # ChatGPT names private_key_jwt, and picks from its list one that we offer.
    if "none" not in (method, *document.token_endpoint_auth_methods_supported):
        raise DocumentError("The app's metadata document must allow the token endpoint method none.")
    # One document serves every server, so an address that we refuse must not spoil the others.
    usable = [uri for uri in document.redirect_uris if is_safe(uri)]
    return _app(client_id, document.client_name, usable or document.redirect_uris)


def _app(client_id: str, name: str, redirects: list[AnyUrl]) -> App:
    try:
        sent = OAuthClientInformationFull(client_id=client_id, client_name=name, redirect_uris=redirects)
        return App.from_registration(sent)
    except RegistrationError as error:
        raise DocumentError(f"The app's metadata document is refused. {error.error_description}") from None


def _cache_seconds(cache_control: str) -> int:
    directives = cache_control.lower()
    if "no-store" in directives or "no-cache" in directives:
        return MIN_CACHE_SECONDS
    max_age = re.search(r"max-age=([0-9]{1,10})", directives)
    if not max_age:
        return USUAL_CACHE_SECONDS
    return max(MIN_CACHE_SECONDS, min(int(max_age[1]), MAX_CACHE_SECONDS))
