"""A client: its keys and its rights, and the file that holds them.

A generated key is `dtmcp_<id>_<secret>`, where the id is the start of the secret's hash.
"""

import re
import secrets
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Annotated, Self

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from deeptutor_mcp.caller import ALL_TOOLS, OWNER, Caller, owner_caller
from deeptutor_mcp.files import digest_of
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.settings.values import WORKSPACE_ID, TimeZone
from deeptutor_mcp.state.records import NAME, StateRecord

PREFIX = "dtmcp_"
MIN_KEY_CHARS = 24
MAX_KEY_CHARS = 512
CLIENT_ID = re.compile(r"[!-~]([ -~]{0,198}[!-~])?")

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


def verified_id(key: str) -> str | None:
    """The key's id, or None if the id does not match the secret. This refuses a wrong key without a slow hash."""
    match = _GENERATED.fullmatch(key)
    return match[1] if match and secrets.compare_digest(match[1], _id_for(match[2])) else None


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


def _matching(pattern: str) -> object:
    # Python's engine, not pydantic's, which takes 7 MB to compile a counted run of Unicode letters.
    return Field(pattern=re.compile(rf"\A(?:{pattern})\Z"))


class StoredKey(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    # None for a key that this service did not generate.
    id: str | None = None
    hash: Annotated[str, Field(pattern=r"^\$argon2id\$")]
    # Set on a key that was rotated, and still works for a grace period.
    valid_until: AwareDatetime | None = None
    # The `reference` that this key had before it was hashed. Grants and links from that time still name it so.
    plain_reference: str | None = None

    @classmethod
    def of(cls, key: str) -> Self:
        return cls(id=verified_id(key), hash=_HASHER.hash(key))

    @property
    def reference(self) -> str:
        """What an OAuth grant or a review link stores to name the key that gave it."""
        return self.plain_reference or digest_of(self.hash)


@dataclass(frozen=True)
class PlainKey:
    """A key that is stored unhashed, in the owner's key file or the client keys file."""

    text: str = field(repr=False)
    valid_until = None

    @property
    def id(self) -> str | None:
        return verified_id(self.text)

    @cached_property
    def reference(self) -> str:
        """The name under which grants and links store this key. It is a slow hash, since the key may be weak."""
        return digest_of(_HASHER.hash(self.text, salt=b"deeptutor-mcp key reference"))


Key = StoredKey | PlainKey


class Credential(StateRecord):
    keys: tuple[StoredKey, ...]
    read_only: bool = False
    tools: tuple[str, ...] = (ALL_TOOLS,)
    expires: AwareDatetime | None = None
    timezone: TimeZone | None = None
    workspace: Annotated[str, _matching(WORKSPACE_ID)] | None = None
    account: Annotated[str, _matching(NAME.pattern)] | None = None
    username: str | None = None
    client_id: Annotated[str, _matching(CLIENT_ID.pattern)] | None = None
    identity: Annotated[str, Field(min_length=1, max_length=320)] | None = None
    url_key: bool = False
    allow_turns: bool = False


@dataclass(frozen=True)
class Client:
    name: str
    credential: Credential
    plain_key: PlainKey | None = None

    @property
    def live_keys(self) -> list[Key]:
        keys: list[Key] = [self.plain_key] if self.plain_key else [*self.credential.keys]
        return [key for key in keys if not _has_passed(key.valid_until)]

    @property
    def has_expired(self) -> bool:
        return _has_passed(self.credential.expires)

    @property
    def expiry_notice(self) -> str:
        return f"This access has expired. The owner can extend it: `set {self.name} --expires`."

    def live_key(self, reference: str) -> Key | None:
        """The key with that reference, if it is this client's and still works."""
        return next((key for key in self.live_keys if key.reference == reference), None)

    def holds(self, key_reference: str) -> bool:
        return self.live_key(key_reference) is not None

    def hashed(self) -> Credential:
        """The credential as it is stored, with a plain key turned into a hash."""
        if self.plain_key is None:
            return self.credential
        key = StoredKey.of(self.plain_key.text).model_copy(update={"plain_reference": self.plain_key.reference})
        return self.credential.model_copy(update={"keys": (key,)})

    def as_caller(self, settings: Settings, key: Key | None = None) -> Caller:
        """The client as a caller that signed in with `key`. Without one, the client's newest key stands in."""
        key = key or next(iter(self.live_keys), None)
        if self.name == OWNER:
            return replace(owner_caller(settings), key=key)
        rights = self.credential
        return Caller(
            name=self.name,
            timezone=rights.timezone or settings.timezone,
            read_only=rights.read_only,
            tools=rights.tools,
            account=rights.account,
            username=rights.username,
            workspace=rights.workspace,
            allow_turns=rights.allow_turns,
            key=key,
        )


def _has_passed(moment: datetime | None) -> bool:
    return moment is not None and moment <= datetime.now(UTC)
