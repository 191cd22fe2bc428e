"""Building blocks for the types of arguments."""

from typing import Any

from pydantic import AfterValidator, Field


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


def clamped(lowest: int, highest: int) -> Any:
    """Move a number into the range. The schema shows no bounds, because a client would then refuse the call."""
    return AfterValidator(lambda number: max(lowest, min(number, highest)))


def about(description: str) -> Any:
    """An argument's description. For an id, start with "From ": a not-found error then repeats where to get it."""
    return Field(description=description)


NotBlank = AfterValidator(_not_blank)
# Without this, an empty optional argument counts as one that was left out.
MayBeEmpty = Field(min_length=0)
Stripped = AfterValidator(str.strip)
# For an optional argument that only a widget or a page sends: `Annotated[str | None, Unlisted] = None`.
# The argument is checked like any other, but `tools/list` does not show it.
Unlisted = Field(json_schema_extra={"unlisted": True})
