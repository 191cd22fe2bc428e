"""A client: its keys and its rights, and the file that holds them."""

import re
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Annotated, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from deeptutor_mcp.auth.keys import hash_key, steady_hash, true_id
from deeptutor_mcp.caller import ALL_TOOLS, OWNER, Caller, owner_caller
from deeptutor_mcp.files import digest_of
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.settings.values import WORKSPACE_ID, TimeZone
from deeptutor_mcp.state.records import NAME, Record

CLIENT_ID = re.compile(r"[!-~]([ -~]{0,198}[!-~])?")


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
        return cls(id=true_id(key), hash=hash_key(key))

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
        return true_id(self.text)

    @cached_property
    def reference(self) -> str:
        return digest_of(steady_hash(self.text))


Key = StoredKey | PlainKey


class Credential(Record):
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
