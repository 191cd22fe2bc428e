"""The two kinds of failure: one that a model reads, and one that the owner reads."""

from enum import StrEnum
from typing import Any


class Code(StrEnum):
    INVALID_ARGUMENT = "INVALID_ARGUMENT"
    CONFIRMATION_REQUIRED = "CONFIRMATION_REQUIRED"
    EMPTY_TOPIC = "EMPTY_TOPIC"
    AMBIGUOUS_TOPIC = "AMBIGUOUS_TOPIC"
    UNKNOWN_TOOL = "UNKNOWN_TOOL"
    NOT_FOUND = "NOT_FOUND"
    CONFLICT = "CONFLICT"
    HISTORY_WOULD_BE_LOST = "HISTORY_WOULD_BE_LOST"
    FORBIDDEN = "FORBIDDEN"
    DEEPTUTOR_UNREACHABLE = "DEEPTUTOR_UNREACHABLE"
    DEEPTUTOR_TIMEOUT = "DEEPTUTOR_TIMEOUT"
    DEEPTUTOR_SIGN_IN_FAILED = "DEEPTUTOR_SIGN_IN_FAILED"
    DEEPTUTOR_ROUTE_MISSING = "DEEPTUTOR_ROUTE_MISSING"
    DEEPTUTOR_ERROR = "DEEPTUTOR_ERROR"
    REPLY_TOO_LARGE = "REPLY_TOO_LARGE"
    RETRIEVAL_UNAVAILABLE = "RETRIEVAL_UNAVAILABLE"
    RETRIEVAL_STARTING = "RETRIEVAL_STARTING"
    TURN_REFUSED = "TURN_REFUSED"
    TURN_FAILED = "TURN_FAILED"
    PARTIAL_SAVE = "PARTIAL_SAVE"
    WRITE_OUTCOME_UNKNOWN = "WRITE_OUTCOME_UNKNOWN"
    INTERNAL_ERROR = "INTERNAL_ERROR"


class ToolError(Exception):
    """A failed tool call. The message tells the model what to do next."""

    def __init__(self, code: Code, message: str, field: str | None = None) -> None:
        super().__init__(message)
        # DeepTutor is down or slow, so the same call is worth making later.
        self.is_outage = code in (Code.DEEPTUTOR_UNREACHABLE, Code.DEEPTUTOR_TIMEOUT)
        self.code = code
        self.message = message
        self.field = field

    def as_json(self) -> dict[str, Any]:
        error = {"code": self.code.value, "message": self.message}
        if self.field:
            error["field"] = self.field
        return {"ok": False, "error": error}


# The place of an argument's item that could not be used, such as "cards[2]", and its error.
Problem = tuple[str, ToolError]


class SetupError(Exception):
    """Something that the owner has to fix, said in one line."""


def invalid(field: str | None, message: str) -> ToolError:
    return ToolError(Code.INVALID_ARGUMENT, message, field)


def outcome_unknown(cause: str, *, is_outage: bool = False) -> ToolError:
    error = ToolError(
        Code.WRITE_OUTCOME_UNKNOWN,
        f"{cause} The change may or may not have been stored. Read the data back, and repeat the write only if "
        "it is missing.",
    )
    error.is_outage = is_outage
    return error


def shown(value: object, limit: int = 80) -> str:
    """Someone's text, made short and printable enough to quote in a message."""
    text = str(value)
    return repr(text if len(text) <= limit else text[:limit] + "…")
