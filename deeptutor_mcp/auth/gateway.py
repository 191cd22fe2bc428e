"""Verifies the signed assertion that a trusted gateway, such as Cloudflare Access, adds to a request."""

import asyncio
import json
import logging
import math
import ssl
import time
from typing import Any

import httpx
import jwt
from starlette.exceptions import HTTPException

from deeptutor_mcp.auth.limits import try_later
from deeptutor_mcp.settings import Settings

logger = logging.getLogger(__name__)

# With a symmetric algorithm, the public key would do as the signing secret.
ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
MAX_ASSERTION_CHARS = 16_384
MAX_KEY_SET_BYTES = 256 * 1024
CLOCK_SKEW_SECONDS = 10
FETCH_SECONDS = 5
FETCH_PAUSE_SECONDS = 5
FRESH_SECONDS = 15 * 60
# How long the last keys stay in use while fetches fail. Not for ever, because a key may have been withdrawn.
STALE_SECONDS = 24 * 3600


class AssertionRefusedError(HTTPException):
    def __init__(self, problem: str) -> None:
        super().__init__(401, f"The gateway's assertion {problem}.")


class Gateway:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._keys = _KeySet(str(settings.gateway_jwks_url))

    def same_identity(self, one: str, other: str | None) -> bool:
        if other and self._settings.gateway_identity_claim == "email":
            # ASCII only: Unicode folding would let a look-alike address pass for another.
            return one.encode(errors="replace").lower() == other.encode(errors="replace").lower()
        return one == other

    async def identity_in(self, assertion: str) -> str:
        """Verify the assertion, and return the identity that it vouches for."""
        if len(assertion) > MAX_ASSERTION_CHARS:
            raise AssertionRefusedError("is too long")
        try:
            claims = await self._verified_claims(assertion)
        except jwt.ExpiredSignatureError:
            raise AssertionRefusedError("has expired") from None
        except jwt.ImmatureSignatureError:
            raise AssertionRefusedError("is not valid yet; check this machine's clock") from None
        except jwt.InvalidAudienceError:
            raise AssertionRefusedError("is not for DEEPTUTOR_MCP_PROXY_JWT_AUDIENCE") from None
        except jwt.InvalidIssuerError:
            raise AssertionRefusedError("is not from DEEPTUTOR_MCP_PROXY_JWT_ISSUER") from None
        except (jwt.PyJWTError, ValueError, TypeError, RecursionError):
            raise AssertionRefusedError("is malformed or wrongly signed") from None
        claim = self._settings.gateway_identity_claim
        identity = claims.get(claim) or _service_token_in(claims)
        if not identity or not isinstance(identity, str):
            raise AssertionRefusedError(f"has no {claim} claim")
        if claim == "email" and claims.get("email_verified") in (False, "false"):
            raise AssertionRefusedError("has an unverified email address")
        return identity

    async def _verified_claims(self, assertion: str) -> dict[str, Any]:
        header = jwt.get_unverified_header(assertion)
        algorithm = header.get("alg")
        if algorithm not in ALGORITHMS:
            raise AssertionRefusedError("is not signed with an asymmetric algorithm")
        published = await self._keys.find(header.get("kid"))
        if published.get("alg", algorithm) != algorithm:
            raise AssertionRefusedError("names another algorithm than its key")
        return jwt.decode(
            assertion,
            jwt.PyJWK(published, algorithm),
            algorithms=[algorithm],
            issuer=self._settings.gateway_issuer,
            audience=self._settings.gateway_audience,
            leeway=CLOCK_SKEW_SECONDS,
            options={"require": ["exp", "iss", "aud"]},
        )


def _service_token_in(claims: dict[str, Any]) -> str | None:
    """The `common_name` of a Cloudflare service token, or None if the claims are a person's.

    A service token has an empty `sub`. A person can choose their own `common_name`, so it proves nothing.
    """
    name = claims.get("common_name")
    return name if isinstance(name, str) and "@" not in name and not claims.get("sub") else None


class _KeySet:
    """The gateway's public keys. PyJWT's own client blocks the event loop, and fetches for every unknown key id."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._keys: dict[str | None, dict[str, Any]] = {}
        self._fetched_at = -math.inf
        self._tried_at = -math.inf
        self._fetching: asyncio.Task[None] | None = None

    async def find(self, key_id: str | None) -> dict[str, Any]:
        """The published key with that id. The keys are fetched again if the id is unknown or they are not fresh."""
        if not self._holds(key_id) or time.monotonic() - self._fetched_at > FRESH_SECONDS:
            idle = self._fetching is None or self._fetching.done()
            if idle and time.monotonic() - self._tried_at >= FETCH_PAUSE_SECONDS:
                self._fetching = asyncio.create_task(self._refresh())
            # Once a fetch has failed, a request with a known key no longer waits for the next fetch.
            if self._fetching and not (self._holds(key_id) and self._last_fetch_failed()):
                await asyncio.shield(self._fetching)
        if self._holds(key_id):
            return self._keys[key_id]
        if self._last_fetch_failed():
            # Not a 401, which would make the client discard valid credentials.
            cause = "The gateway's assertion cannot be checked, because the gateway's keys cannot be fetched."
            raise try_later(503, cause, FETCH_PAUSE_SECONDS)
        raise AssertionRefusedError("is signed with a key that the gateway does not publish")

    def _last_fetch_failed(self) -> bool:
        return self._tried_at > self._fetched_at

    def _holds(self, key_id: str | None) -> bool:
        return key_id in self._keys and time.monotonic() - self._fetched_at < STALE_SECONDS

    async def _refresh(self) -> None:
        try:
            async with asyncio.timeout(FETCH_SECONDS):
                published = json.loads(await self._download())["keys"]
            self._keys = {key.get("kid"): key for key in published if key.get("use", "sig") == "sig"}
            self._fetched_at = time.monotonic()
            self._tried_at = self._fetched_at
        except (httpx.HTTPError, TimeoutError, ValueError, LookupError, TypeError, AttributeError) as error:
            self._tried_at = time.monotonic()
            logger.error("DEEPTUTOR_MCP_PROXY_JWT_JWKS_URL gave no keys (%s).", type(error).__name__)

    async def _download(self) -> bytes:
        # Loading the system's certificates reads the disk, so it is done in a thread.
        trust = await asyncio.to_thread(ssl.create_default_context)
        client = httpx.AsyncClient(verify=trust, trust_env=self._url.startswith("https:"))
        body = b""
        async with client, client.stream("GET", self._url, headers={"Accept-Encoding": "identity"}) as response:
            async for chunk in response.raise_for_status().aiter_raw():
                body += chunk
                if len(body) > MAX_KEY_SET_BYTES:
                    raise ValueError("too large")
        return body
