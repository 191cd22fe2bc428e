"""What keys and OAuth's tokens and scopes look like, and how keys and tokens are hashed.

A generated key is `dtmcp_<id>_<secret>`, where the id is the start of the secret's hash.
"""

import hmac
import re
import secrets
from collections.abc import Iterable

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError

from deeptutor_mcp.files import digest_of

PREFIX = "dtmcp_"
ACCESS_PREFIX = f"{PREFIX}access_"
REFRESH_PREFIX = f"{PREFIX}refresh_"
MIN_KEY_CHARS = 24
MAX_KEY_CHARS = 512

# OAuth's scopes.
READ = "read"
WRITE = "write"
OFFLINE = "offline_access"
SCOPES = (READ, WRITE, OFFLINE)

_GENERATED = re.compile(rf"{PREFIX}([0-9a-f]{{16}})_(\w+)", re.ASCII)
_PLACEHOLDER = re.compile(
    r"change.?(me|this)|replace|your.?(api|key|secret|token)|example|placeholder|key.?(goes.?)?here|^<.*>$",
    re.IGNORECASE,
)
# OWASP's minimum for Argon2id: 19 MiB a hash suits a Raspberry Pi, where the default 64 MiB does not.
_HASHER = PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)


def generate_key() -> str:
    secret = secrets.token_hex(24)
    return f"{PREFIX}{_id_for(secret)}_{secret}"


def claimed_id(key: str) -> str | None:
    """The id that is written in a generated key, unchecked. None if the key has another form."""
    match = _GENERATED.fullmatch(key)
    return match[1] if match else None


def true_id(key: str) -> str | None:
    """The key's id, or None if the id does not match the secret. This refuses a wrong key without a slow hash."""
    match = _GENERATED.fullmatch(key)
    return match[1] if match and secrets.compare_digest(match[1], _id_for(match[2])) else None


def hash_key(key: str) -> str:
    return _HASHER.hash(key)


def steady_hash(key: str) -> str:
    """A slow hash with a fixed salt, to identify a key that a person chose. A fast hash could reveal a weak key."""
    return _HASHER.hash(key, salt=b"deeptutor-mcp key reference")


def matches_hash(key: str, hashed: str) -> bool:
    try:
        return _HASHER.verify(hashed, key)
    except (VerificationError, InvalidHashError):
        return False


def weakness_of(key: str) -> str | None:
    """Why a key that someone else chose cannot be used."""
    if len(key) < MIN_KEY_CHARS:
        return f"is too short: it has {len(key)} characters and needs {MIN_KEY_CHARS}"
    if len(key) > MAX_KEY_CHARS:
        return f"is longer than {MAX_KEY_CHARS} characters"
    if _PLACEHOLDER.search(key) or len(set(key)) < 8:
        return "is a placeholder that anyone could guess"
    if not re.fullmatch(r"[!-~]+", key) or key[0] in "\"'":
        return "must stand alone, with no quotes, spaces or characters beyond ASCII"
    return None


def _id_for(secret: str) -> str:
    return digest_of(secret)[:16]


def scopes_for(requested: Iterable[str]) -> list[str]:
    """The scopes to grant. Unknown ones are ignored, and `write` is left out only if `read` is asked without it."""
    asked = set(requested)
    scopes = [READ]
    if WRITE in asked or READ not in asked:
        scopes.append(WRITE)
    if OFFLINE in asked:
        scopes.append(OFFLINE)
    return scopes


def new_secret() -> str:
    return secrets.token_hex(32)


def family_of(refresh_token: str) -> str:
    """The part that all refresh tokens of one grant share. It leads to the grant even from a token no longer stored."""
    return refresh_token.removeprefix(REFRESH_PREFIX).partition("_")[0]


def token_pair(family: str, spent: str, salt: str) -> tuple[str, str]:
    """Derive a new access token and refresh token from `spent`, the code or refresh token that is being exchanged.

    Deriving them lets a repeated request get the same pair, although only their hashes are stored.
    """
    access = hmac.digest(spent.encode(), f"{salt}a".encode(), "sha256").hex()
    refresh = hmac.digest(spent.encode(), f"{salt}r".encode(), "sha256").hex()
    return f"{ACCESS_PREFIX}{access}", f"{REFRESH_PREFIX}{family}_{refresh}"
