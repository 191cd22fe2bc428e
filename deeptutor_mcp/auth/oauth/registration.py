"""A registered app, and where it may send the learner's browser."""

import hmac
import unicodedata
from collections.abc import Mapping
from typing import Self
from urllib.parse import urlsplit

from mcp.server.auth.provider import RegistrationError
from mcp.shared.auth import OAuthClientInformationFull
from pydantic import AnyUrl

from deeptutor_mcp.auth.keys import digest_of, scopes_for
from deeptutor_mcp.settings.values import LOOPBACK_HOSTS

MAX_REDIRECTS = 10
MAX_REDIRECT_CHARS = 2000  # all together
MAX_NAME_CHARS = 80

# Apps whose own scheme lacks the dot that RFC 8252 asks for.
_APP_SCHEMES = frozenset({"claude", "cursor", "vscode", "vscode-insiders"})


class App(OAuthClientInformationFull):
    """An app as it is stored: only the fields that we need, with the secret's hash in `client_secret`."""

    @classmethod
    def from_registration(cls, sent: OAuthClientInformationFull) -> Self:
        # Parsed again as the authorization request will be, which gives a bare host its slash.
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
        """The scopes to ask the learner for. Those that the app registered with are no limit."""
        return scopes_for((requested_scope or "").split())

    def validate_redirect_uri(self, redirect_uri: AnyUrl | None) -> AnyUrl:
        """Accept a registered URI, and on loopback any port: a native app takes one that is free (RFC 8252)."""
        if redirect_uri and _is_loopback(redirect_uri) and is_safe(redirect_uri):
            for registered in self.redirect_uris or []:
                if _without_port(registered) == _without_port(redirect_uri):
                    return redirect_uri
        return super().validate_redirect_uri(redirect_uri)


def destination_of(uri: AnyUrl, words: Mapping[str, str]) -> str:
    """Where the browser is sent, in words that an app cannot dress up."""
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
