"""The apps that may sign in, and where they may send the learner's browser.

An app either registers, or has an HTTPS address as its id, at which a metadata document describes it.
"""

import hmac
import logging
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self
from urllib.parse import unquote, urlsplit

from cachetools import TLRUCache
from mcp.server.auth.provider import RegistrationError
from mcp.shared.auth import OAuthClientInformationFull
from pydantic import AnyUrl, BaseModel, Field, ValidationError

from deeptutor_mcp.auth.oauth.store import scopes_for
from deeptutor_mcp.files import digest_of
from deeptutor_mcp.public_fetch import FetchError, PublicFetcher, checked_url
from deeptutor_mcp.settings.values import LOOPBACK_HOSTS

logger = logging.getLogger(__name__)

MAX_REDIRECTS = 10
MAX_REDIRECT_CHARS = 2000  # all together
MAX_NAME_CHARS = 80

# Apps whose own scheme lacks the dot that RFC 8252 asks for.
_APP_SCHEMES = frozenset({"claude", "cursor", "vscode", "vscode-insiders"})

MAX_ID_CHARS = 500
MAX_DOCUMENT_BYTES = 5 * 1024
# Claude waits 10 s for an OAuth route.
FETCH_SECONDS = 5
MIN_CACHE_SECONDS = 60
USUAL_CACHE_SECONDS = 3600
MAX_CACHE_SECONDS = 86400
MAX_CACHED = 100

# The names and redirect URIs to use when these apps' documents cannot be fetched, as behind bot protection or on some
# networks. Without them sign-in would fail, because an app that has a document does not try to register instead.
_WELL_KNOWN = {
    "https://chatgpt.com/oauth/client.json": ("ChatGPT", "https://chatgpt.com/connector_platform_oauth_redirect"),
    "https://claude.ai/oauth/mcp-oauth-client-metadata": ("Claude", "https://claude.ai/api/mcp/auth_callback"),
    "https://claude.ai/oauth/claude-code-client-metadata": (
        "Claude Code",
        "http://localhost/callback",
        "http://127.0.0.1/callback",
    ),
}


class App(OAuthClientInformationFull):
    """An app as it is stored: only the fields that we need, with the secret's hash in `client_secret`."""

    @classmethod
    def from_registration(cls, sent: OAuthClientInformationFull) -> Self:
        # AnyUrl adds a slash to a bare host, as it will in the authorization request that these are compared with.
        redirects = [AnyUrl(str(uri)) for uri in sent.redirect_uris or []]
        if len(redirects) > MAX_REDIRECTS or sum(len(str(uri)) for uri in redirects) > MAX_REDIRECT_CHARS:
            limit = f"At most {MAX_REDIRECTS} redirect URIs, of {MAX_REDIRECT_CHARS} characters together."
            raise RegistrationError("invalid_redirect_uri", limit)
        if not all(map(is_safe, redirects)):
            rule = "A redirect URI must be HTTPS, HTTP on loopback or an app's own scheme, with no user or fragment."
            raise RegistrationError("invalid_redirect_uri", rule)
        # Control and direction characters could disguise the name on the consent page or in a terminal.
        visible = "".join(char for char in sent.client_name or "" if unicodedata.category(char)[0] != "C")
        return cls(
            client_id=sent.client_id,
            client_secret=sent.client_secret and digest_of(sent.client_secret),
            client_name=" ".join(visible.split())[:MAX_NAME_CHARS] or "An unnamed app",
            redirect_uris=redirects,
        )

    def accepts_secret(self, secret: str) -> bool:
        return self.client_secret is None or hmac.compare_digest(self.client_secret, digest_of(secret))

    def validate_scope(self, requested_scope: str | None) -> list[str]:
        """The scopes to ask the learner for, whichever scopes the app registered with."""
        return scopes_for((requested_scope or "").split())

    def validate_redirect_uri(self, redirect_uri: AnyUrl | None) -> AnyUrl:
        """Accept a registered URI, and on loopback any port: a native app takes one that is free (RFC 8252)."""
        if redirect_uri and _is_loopback(redirect_uri) and is_safe(redirect_uri):
            for registered in self.redirect_uris or []:
                if _without_port(registered) == _without_port(redirect_uri):
                    return redirect_uri
        return super().validate_redirect_uri(redirect_uri)


def destination_of(uri: AnyUrl, words: Mapping[str, str]) -> str:
    """Describe the redirect URI for the consent page. Only its host or scheme is shown: a path could mislead."""
    if _is_loopback(uri):
        return words["program"].format(uri.host)
    return str(uri.host) if uri.scheme == "https" else words["app"].format(uri.scheme)


def _is_loopback(uri: AnyUrl) -> bool:
    return uri.scheme == "http" and urlsplit(str(uri)).hostname in LOOPBACK_HOSTS


def is_safe(uri: AnyUrl) -> bool:
    """Whether a browser may be sent to this redirect URI."""
    if uri.fragment is not None or uri.username or uri.password:
        return False
    return uri.scheme == "https" or _is_loopback(uri) or uri.scheme in _APP_SCHEMES or "." in uri.scheme


def _without_port(uri: AnyUrl) -> tuple[str | None, ...]:
    return uri.scheme, uri.host, uri.path, uri.query


class DocumentError(Exception):
    """Why an app's document cannot be used, as a sentence."""


class _AppMetadata(BaseModel):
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
        document = _AppMetadata.model_validate_json(body)
    except ValidationError as error:
        place = error.errors()[0]["loc"]
        problem = f"has no valid {place[0]}" if place else "is not a JSON object"
        raise DocumentError(f"The app's metadata document {problem}.") from None
    if document.client_id != client_id:
        raise DocumentError("The app's metadata document names another client_id than its own address.")
    method = document.token_endpoint_auth_method
    if document.client_secret or method.startswith("client_secret"):
        raise DocumentError("The app's metadata document is public, so it cannot use a client secret.")
    # ChatGPT prefers private_key_jwt, but also lists "none" as supported, and uses that with us.
    if "none" not in (method, *document.token_endpoint_auth_methods_supported):
        raise DocumentError("The app's metadata document must allow the token endpoint method none.")
    # Unsafe redirect URIs are dropped. If none is left, all are passed on, so that `_app` raises and names the rule.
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
