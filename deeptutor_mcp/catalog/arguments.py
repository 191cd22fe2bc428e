"""Reads arguments as models really send them, and refuses the rest by name."""

import json
import re
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from deeptutor_mcp.catalog.schema import Schema
from deeptutor_mcp.errors import ToolError, invalid, shown

_INTEGER = re.compile(r"[+-]?[0-9]{1,30}(\.0*)?")
_NUMBER = re.compile(r"[+-]?([0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})")


class Arguments(BaseModel):
    """A tool's arguments, or an object inside them."""

    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)

    # Read-only fields that come along when a model sends back what it read.
    echoed: ClassVar[frozenset[str]] = frozenset()

    @model_validator(mode="before")
    @classmethod
    def _drop_echoed(cls, value: object) -> object:
        if isinstance(value, dict) and cls.echoed:
            return {name: item for name, item in value.items() if name not in cls.echoed}
        return value


def parse_arguments(model: type[Arguments], schema: Schema, sent: dict[str, Any]) -> dict[str, Any]:
    try:
        return dict(model.model_validate(_as_meant(sent, schema)))
    except ValidationError as error:
        raise _explain(error, schema) from None


def _as_meant(value: Any, schema: Schema) -> Any:
    """Undo the slips that have one meaning. Anything else is left for validation to refuse."""
    kind = schema["type"]
    if isinstance(value, str):
        value = _from_text(value, schema)
    elif type(value) is float and value.is_integer() and kind in ("integer", "string"):
        value = int(value)
    if kind == "string" and type(value) in (int, float):
        return str(value)
    # An oversized collection is refused as it is, not walked.
    if kind == "array" and isinstance(value, list) and len(value) <= schema["maxItems"]:
        return [_as_meant(item, schema["items"]) for item in value]
    if kind == "object" and isinstance(value, dict):
        return _object_as_meant(value, schema)
    return value


def _from_text(text: str, schema: Schema) -> Any:
    kind = schema["type"]
    if kind == "string" and "enum" not in schema:
        return text
    word = text.strip().lower()
    if kind == "string":
        return next((choice for choice in schema["enum"] if choice.lower() == word), text)
    if kind == "integer" and _INTEGER.fullmatch(word):
        return int(word.partition(".")[0])
    if kind == "number" and _NUMBER.fullmatch(word):
        return float(word)
    if kind == "boolean" and word in ("true", "false"):
        return word == "true"
    if kind in ("array", "object"):
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            return text
    return text


def _object_as_meant(sent: dict[str, Any], schema: Schema) -> dict[str, Any]:
    if "properties" not in schema:
        return {name: _as_meant(value, schema["additionalProperties"]) for name, value in sent.items()}
    meant = {}
    for name, value in sent.items():
        if name not in schema["properties"]:
            meant[name] = value
        elif name in schema.get("required", ()) or not _is_unused(value):
            meant[name] = _as_meant(value, schema["properties"][name])
    return meant


def _is_unused(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _explain(error: ValidationError, schema: Schema) -> ToolError:
    problems = error.errors(include_url=False, include_input=False)
    # A misspelt name also shows up as a missing one; the misspelling is the cause.
    problem = next((each for each in problems if each["type"] == "extra_forbidden"), problems[0])
    location = problem["loc"]
    field = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:80]}" for step in location).lstrip(".")
    if problem["type"] == "extra_forbidden":
        for step in location[:-1]:
            schema = schema["items"] if isinstance(step, int) else schema["properties"][step]
        valid = ", ".join(schema["properties"])
        return invalid(field, f"Unknown argument {shown(field)}. Call again with only these names: {valid}.")
    if problem["type"] == "missing":
        return invalid(field, f"{field} is required. Add it and call again.")
    if problem["type"] in ("model_type", "dict_type"):
        return invalid(field, f"{field} must be a JSON object. Correct it and call again.")
    reason = re.sub(r"^(Value error,|Input|String|List|Dictionary|Value) ", "", problem["msg"])
    reason = reason.replace(" after validation", "")
    return invalid(field or None, f"{field or 'The arguments'} {reason}. Correct it and call again.")
