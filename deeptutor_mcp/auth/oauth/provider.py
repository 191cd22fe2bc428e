"""The OAuth server behind the SDK's handlers and the consent page.

An app, such as ChatGPT, asks for access. A person allows that on the consent page by entering the key of a `Client`.
The stored approval is a grant. The app gets an authorization code for the grant, and exchanges the code for tokens.

In the methods that the SDK calls, `client` and `client_id` mean the app. `browser` is the consent page's random cookie.
"""

import asyncio
import hmac
import logging
import re
import secrets
import sqlite3
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from urllib.parse import urlencode, urlsplit

from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    AuthorizeError,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    TokenError,
)
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from pydantic import BaseModel

from deeptutor_mcp.auth.credential import Client, Key
from deeptutor_mcp.auth.directory import Directory
from deeptutor_mcp.auth.limits import try_later
from deeptutor_mcp.auth.oauth.apps import App, Documents, is_document_id
from deeptutor_mcp.auth.oauth.store import (
    ACCESS_SECONDS,
    CODE_SECONDS,
    OFFLINE,
    WRITE,
    Ending,
    Grant,
    GrantStore,
    Tokens,
    store_path,
)
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.audit import SignInEvents

Result = TypeVar("Result")

logger = logging.getLogger(__name__)

CONSENT_PATH = "/consent"
CONSENT_SECONDS = 30 * 60
MAX_STATE_CHARS = 2000
DOUBLE_TAP_SECONDS = 4
_POLL_SECONDS = 0.1


class Pending(BaseModel):
    """An app's authorization request, which nobody has allowed or denied yet.

    It is signed into the consent page's URL and not stored, because anyone can make such requests without a key.
    """

    id: str
    app: App
    params: AuthorizationParams


def resource_of(settings: Settings) -> str:
    return f"{settings.public_url}/mcp"


def client_behind(grant: Grant, clients: Mapping[str, Client | None], resource: str) -> Client | None:
    """The client whose key approved the grant, or None if the grant is no longer valid.

    A grant is valid while that key works, and only for the `resource` (this service's MCP URL) that it was made for.
    """
    client = clients.get(grant.client)
    if client and client.holds(grant.key_reference) and grant.resource == resource:
        return client
    return None


class Provider(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    def __init__(self, settings: Settings, directory: Directory, events: SignInEvents) -> None:
        self._settings = settings
        self._events = events
        self.documents = Documents()
        self._directory = directory
        self.issuer = str(settings.public_url)
        self.resource = resource_of(settings)
        # Reads never wait in WAL mode. Writes wait for the disk, so they take turns in a thread.
        self._reader = GrantStore(store_path(settings.state_dir))
        self._writer = GrantStore(store_path(settings.state_dir))
        self._writing = ThreadPoolExecutor(1, "oauth")
        self.page_key = self._reader.page_key()

    def close(self) -> None:
        self._writing.shutdown()
        self._writer.close()
        self._reader.close()

    def holder_of(self, access_token: str) -> tuple[Client, Key, list[str]] | None:
        """The client for which an access token acts, the key that approved the token, and the token's scopes."""
        grant = self._reader.grant_of_access(access_token)
        if grant is None:
            return None
        client = self._client_behind(grant)
        key = client.live_key(grant.key_reference) if client else None
        return (client, key, grant.scope.split()) if client and key else None

    def has_trusted_redirects(self, app_id: str) -> bool:
        """Whether the app is a registered one that someone has approved with a key.

        An app that is described by a metadata document is never trusted: it can change its redirect URIs at any time.
        """
        return not is_document_id(app_id) and self._reader.was_approved(app_id)

    def log_refusal(self, refresh_token: str, cause: str) -> None:
        """Log why a refresh was refused, if the token belongs to a grant."""
        grant = self._reader.grant_of_refresh(refresh_token)
        if grant:
            self._events.refused(grant.client, cause)

    def signature(self, *parts: object) -> str:
        return hmac.digest(self.page_key.encode(), repr(parts).encode(), "sha256").hex()

    def serves(self, resource: str | None) -> bool:
        """Whether the resource that an app names is this service. An app may name none."""
        return not resource or resource.lower().removesuffix("/") in (self.resource, self.issuer)

    def pending(self, signed: str, *, even_if_expired: bool) -> Pending | None:
        """The request that is signed into the consent page's URL. None if it is forged or has expired."""
        import jwt  # imported here: it takes 2 MB, and only a new connection needs it

        try:
            claims = jwt.decode(signed, self.page_key, ["HS256"], {"verify_exp": not even_if_expired})
            return Pending.model_validate(claims)
        except (jwt.PyJWTError, ValueError):
            return None

    async def approve(
        self, pending: Pending, client: Client, key: Key, *, read_only: bool, browser: str = ""
    ) -> str | None:
        """Store a grant for the request, and return its authorization code. None if the app has its tokens already."""
        may_write = not (read_only or client.as_caller(self._settings).read_only)
        scope = " ".join(name for name in pending.params.scopes or () if may_write or name != WRITE)
        consent_id = self._consent_id(pending, browser)
        await self._wait_for_earlier_code(consent_id, key, scope)
        if self.is_connected(pending, browser):
            return None
        return await self._write(
            lambda store: store.approve(
                app_id=pending.app.client_id,
                info=pending.app.model_dump_json(exclude_defaults=True),
                client=client.name,
                key_reference=key.reference,
                resource=self.resource,
                scope=scope,
                request=pending.params.model_copy(update={"state": None}).model_dump_json(),
                consent_id=consent_id,
            )
        )

    async def _wait_for_earlier_code(self, consent_id: str, key: Key, scope: str) -> None:
        """If the same approval has a code already, wait up to DOUBLE_TAP_SECONDS for the app to exchange that code.

        This happens when Allow is tapped twice. A second code is needed only if the first never reached the app.
        """
        for _ in range(round(DOUBLE_TAP_SECONDS / _POLL_SECONDS)):
            waiting = (each for each in self._reader.grants_of_consent(consent_id) if not each.is_exchanged)
            if not any(each.key_reference == key.reference and each.scope == scope for each in waiting):
                return
            await asyncio.sleep(_POLL_SECONDS)

    def is_connected(self, pending: Pending, browser: str) -> bool:
        """Whether this browser allowed the request, and the app has collected its tokens."""
        grants = self._reader.grants_of_consent(self._consent_id(pending, browser))
        return any(each.is_exchanged and self._client_behind(each) for each in grants)

    async def deny(self, pending: Pending, browser: str) -> None:
        """End the grants that this browser made for the request. Another browser with the same link can end none."""
        consent_id = self._consent_id(pending, browser)
        if self._reader.grants_of_consent(consent_id):
            await self._write(lambda store: store.cancel(consent_id))

    def _consent_id(self, pending: Pending, browser: str) -> str:
        return self.signature("consent", browser, pending.id)

    def return_url(self, redirect_uri: str, **answer: str | None) -> str:
        """The redirect URI with the answer, and with our issuer so that the app knows who answered (RFC 9207)."""
        query = urlencode({name: value for name, value in answer.items() if value is not None} | {"iss": self.issuer})
        separator = "&" if urlsplit(redirect_uri).query else "?"
        return f"{redirect_uri}{separator}{query}"

    async def get_client(self, client_id: str) -> App | None:
        return self.documents.loaded(client_id) if is_document_id(client_id) else self.stored_app(client_id)

    def stored_app(self, client_id: str) -> App | None:
        """The app as stored. An app with a metadata document is stored on approval, so a refresh needs no fetch."""
        info = self._reader.app(client_id) if client_id.isascii() else None
        return App.model_validate_json(info) if info else None

    async def register_client(self, client_info: OAuthClientInformationFull) -> None:
        app = App.from_registration(client_info)
        await self._write(lambda store: store.add_app(app.client_id, app.model_dump_json(exclude_defaults=True)))

    async def authorize(self, client: OAuthClientInformationFull, params: AuthorizationParams) -> str:
        if not self.serves(params.resource):
            raise AuthorizeError("invalid_target", f"The only resource here is {self.resource}.")
        if not re.fullmatch(r"[A-Za-z0-9_-]{43}", params.code_challenge):
            raise AuthorizeError("invalid_request", "code_challenge must be an S256 challenge.")
        if len(params.state or "") > MAX_STATE_CHARS:
            raise AuthorizeError("invalid_request", f"state may have at most {MAX_STATE_CHARS} characters.")
        import jwt

        claims = {
            "id": secrets.token_hex(16),
            "app": client.model_dump(mode="json", exclude_defaults=True),
            "params": params.model_dump(mode="json"),
            "exp": int(time.time()) + CONSENT_SECONDS,
        }
        return f"{self.issuer}{CONSENT_PATH}?request={jwt.encode(claims, self.page_key, 'HS256')}"

    async def load_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: str
    ) -> AuthorizationCode | None:
        grant = self._if_live(self._reader.grant_of_code(authorization_code))
        if grant is None:
            return None
        request = AuthorizationParams.model_validate_json(grant.request)
        return AuthorizationCode(
            code=authorization_code,
            scopes=grant.scope.split(),
            expires_at=grant.created + CODE_SECONDS,
            client_id=grant.app_id,
            code_challenge=request.code_challenge,
            redirect_uri=request.redirect_uri,
            redirect_uri_provided_explicitly=request.redirect_uri_provided_explicitly,
        )

    async def exchange_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: AuthorizationCode
    ) -> OAuthToken:
        return _token_reply(await self._write(lambda store: store.spend_code(authorization_code.code)))

    async def load_refresh_token(self, client: OAuthClientInformationFull, refresh_token: str) -> RefreshToken | None:
        grant = self._if_live(self._reader.grant_of_refresh(refresh_token))
        if grant is None:
            return None
        # On a refresh, apps ask again for scopes that were not granted, and the SDK refuses any scope not listed here.
        # So every scope is listed. `spend_refresh` still issues no more than the grant's own scope.
        return RefreshToken(token=refresh_token, client_id=grant.app_id, scopes=[*grant.scope.split(), WRITE, OFFLINE])

    async def exchange_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        return _token_reply(await self._write(lambda store: store.spend_refresh(refresh_token.token, scopes)))

    async def load_access_token(self, token: str) -> AccessToken | None:
        grant = self._reader.grant_of_access(token)
        return AccessToken(token=token, client_id=grant.app_id, scopes=grant.scope.split()) if grant else None

    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        grant = self._reader.grant_of_access(token.token) or self._reader.grant_of_refresh(token.token)
        if grant:
            await self._write(lambda store: store.end(grant.id, Ending.REVOKED))

    def _client_behind(self, grant: Grant) -> Client | None:
        client = client_behind(grant, {grant.client: self._directory.client(grant.client)}, self.resource)
        if client is None:
            reason = Ending.KEY_GONE if grant.resource == self.resource else f"it was made for {grant.resource}"
            self._events.refused(grant.client, f"An OAuth connection was refused: {reason}. Connect the app again.")
        return client

    def _if_live(self, grant: Grant | None) -> Grant | None:
        """The grant, unless its key is gone or its client has expired."""
        client = self._client_behind(grant) if grant else None
        if client is None:
            return None
        if client.has_expired:
            self._events.refused(client.name, client.expiry_notice)
            return None
        return grant

    async def _write(self, change: Callable[[GrantStore], Result]) -> Result:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._writing, change, self._writer)
        except sqlite3.OperationalError as error:
            logger.error("%s cannot be written: %s.", store_path(self._settings.state_dir), error)
            # A 503 and not an OAuth error, which would make the app discard its tokens.
            raise try_later(503, f"The service cannot store sign-ins ({error}). Tell its owner.", 60) from error


def _token_reply(tokens: Tokens | None) -> OAuthToken:
    if tokens is None:
        raise TokenError("invalid_grant", "This has been used before, or is too old. Sign in again.")
    return OAuthToken(
        access_token=tokens.access, refresh_token=tokens.refresh, scope=tokens.scope, expires_in=ACCESS_SECONDS
    )
