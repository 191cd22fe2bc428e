"""What scopes and tokens look like. Tokens are random enough that a plain hash protects them."""

import hmac
import secrets
from collections.abc import Iterable

from deeptutor_mcp.auth.keys import PREFIX

READ, WRITE, OFFLINE = SCOPES = ("read", "write", "offline_access")

ACCESS_PREFIX = f"{PREFIX}access_"
REFRESH_PREFIX = f"{PREFIX}refresh_"


def scopes_for(requested: Iterable[str]) -> list[str]:
    """Clients ask for scopes of their own invention, which are ignored. Only `read` without `write` narrows."""
    asked = set(requested)
    writes = WRITE in asked or READ not in asked
    return [READ, *([WRITE] if writes else []), *([OFFLINE] if OFFLINE in asked else [])]


def new_secret() -> str:
    return secrets.token_hex(32)


def family_of(refresh_token: str) -> str:
    """The part that all of a grant's refresh tokens share, so that any old one is known without keeping them all."""
    return refresh_token.removeprefix(REFRESH_PREFIX).partition("_")[0]


def token_pair(family: str, spent: str, salt: str) -> tuple[str, str]:
    """Derived from the token being spent, so a repeated request gets the same pair although only hashes are stored."""
    access, refresh = (hmac.digest(spent.encode(), f"{salt}{use}".encode(), "sha256").hex() for use in ("a", "r"))
    return f"{ACCESS_PREFIX}{access}", f"{REFRESH_PREFIX}{family}_{refresh}"
