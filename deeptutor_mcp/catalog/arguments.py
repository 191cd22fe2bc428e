"""Parses a tool's arguments. A model's harmless slips are corrected, and any other error names the argument."""

import json
import re
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from deeptutor_mcp.catalog.schema import Schema, listed_properties
from deeptutor_mcp.errors import Problem, ToolError, invalid, shown
from deeptutor_mcp.state.links import without_review_secrets

_INTEGER = re.compile(r"[+-]?[0-9]{1,30}(\.0*)?")
_NUMBER = re.compile(r"[+-]?([0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})")
_NULL_WORDS = ("null", "none", "undefined")
# Text arguments with these names are never free text, so "null" in one means that it was left out.
_NOT_FREE_TEXT = re.compile(r"id|\w+_(id|ref)|subject|deadline|cursor|timezone|kb_name|knowledge_base")


class Arguments(BaseModel):
    """A tool's arguments, or an object inside them."""

    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)

    # Read-only fields to ignore. A model includes them when it sends back an object that it has read.
    echoed: ClassVar[frozenset[str]] = frozenset()

    @model_validator(mode="before")
    @classmethod
    def _drop_echoed(cls, value: object) -> object:
        if isinstance(value, dict) and cls.echoed:
            return {name: item for name, item in value.items() if name not in cls.echoed}
        return value


def parse_arguments(
    model: type[Arguments], schema: Schema, sent: dict[str, Any], forgiving_lists: tuple[str, ...]
) -> tuple[dict[str, Any], list[Problem]]:
    """Parse the arguments, and leave out malformed items of the `forgiving_lists`.

    Return the arguments, and for each item left out its place, such as "cards[2]", and its error. Any other problem
    raises, and so does a required list with no valid item.
    """
    meant = _as_meant(sent, schema)
    try:
        return dict(model.model_validate(meant)), []
    except ValidationError as error:
        problems = error.errors(include_url=False, include_input=False)
    # A misspelt name is reported as both unknown and missing. Unknown names come first.
    problems.sort(key=lambda each: each["type"] != "extra_forbidden")
    # By the list's name and the item's number, the item's first problem.
    malformed: dict[tuple[Any, ...], ErrorDetails] = {}
    for problem in problems:
        if len(problem["loc"]) < 2 or problem["loc"][0] not in forgiving_lists:
            raise _explain(problem, schema)
        malformed.setdefault(problem["loc"][:2], problem)
    for name in {name for name, _ in malformed}:
        meant[name] = [item for number, item in enumerate(meant[name]) if (name, number) not in malformed]
        if not meant[name] and name in schema.get("required", ()):
            raise _explain(problems[0], schema)
    arguments, _ = parse_arguments(model, schema, meant, forgiving_lists=())
    return arguments, [(f"{name}[{number}]", _explain(each, schema)) for (name, number), each in malformed.items()]


def _as_meant(value: Any, schema: Schema) -> Any:
    """Correct the slips that can mean only one thing, such as "3" for 3. Anything else is left for validation."""
    kind = schema["type"]
    if isinstance(value, str):
        # A chat's transcript may quote the review link, and whoever may only read that transcript must not get it.
        value = _from_text(without_review_secrets(value), schema)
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
    """The text as the number, boolean, choice or JSON that the schema asks for, or else unchanged."""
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
        elif name in schema.get("required", ()) or not _means_left_out(name, value, schema["properties"][name]):
            meant[name] = _as_meant(value, schema["properties"][name])
    return meant


def _means_left_out(name: str, value: object, schema: Schema) -> bool:
    """Whether the value is a model's way of leaving out an optional argument: null, a blank, or a word like "none"."""
    may_be_empty = schema.get("minLength") == 0
    if not isinstance(value, str) or may_be_empty:
        return value is None
    # In free text, such as a card about SQL, "null" may well be meant.
    is_free_text = schema["type"] == "string" and "enum" not in schema and not _NOT_FREE_TEXT.fullmatch(name)
    word = value.strip().lower()
    if not word:
        return True
    may_be_meant = is_free_text or word in schema.get("enum", ())
    return word in _NULL_WORDS and not may_be_meant


def _explain(problem: ErrorDetails, schema: Schema) -> ToolError:
    """The problem as an error that names the argument, and says what to do."""
    location = problem["loc"]
    field = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:80]}" for step in location).lstrip(".")
    if problem["type"] == "extra_forbidden":
        for step in location[:-1]:
            schema = schema["items"] if isinstance(step, int) else schema["properties"][step]
        valid = ", ".join(listed_properties(schema))
        return invalid(field, f"Unknown argument {shown(field)}. Call again with only these names: {valid}.")
    if problem["type"] == "missing":
        return invalid(field, f"{field} is required. Add it and call again.")
    if problem["type"] in ("model_type", "dict_type"):
        return invalid(field, f"{field} must be a JSON object. Correct it and call again.")
    reason = re.sub(r"^(Value error,|Input|String|List|Dictionary|Value) ", "", problem["msg"])
    reason = reason.replace(" after validation", "")
    return invalid(field or None, f"{field or 'The arguments'} {reason}. Correct it and call again.")
