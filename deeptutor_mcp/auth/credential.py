"""A credential file's format. This is stored user data: add fields with defaults, or raise the version and migrate."""

import json
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from deeptutor_mcp.auth.keys import hash_key, true_id
from deeptutor_mcp.errors import SetupError

FORMAT = 1


class StoredKey(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    id: str | None
    hash: Annotated[str, Field(pattern=r"^\$argon2id\$")]

    @classmethod
    def of(cls, key: str) -> Self:
        return cls(id=true_id(key), hash=hash_key(key))


class Credential(BaseModel):
    # An unknown field may be a restriction from a later release, which must not be ignored.
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1] = 1
    keys: tuple[StoredKey, ...]

    def as_text(self) -> str:
        return self.model_dump_json(indent=2) + "\n"

    @classmethod
    def from_text(cls, text: str, path: Path) -> Self:
        try:
            version = json.loads(text)["format"]
            if type(version) is int and version > FORMAT:
                raise SetupError(f"{path} has format {version}, from a later release. Upgrade deeptutor-mcp.")
            return cls.model_validate_json(text)
        except (ValidationError, ValueError, LookupError, TypeError, RecursionError):
            raise SetupError(f"{path} is damaged. Run `manage_mcp.py rotate` to replace it.") from None
