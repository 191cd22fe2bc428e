"""Reduces pydantic's JSON Schema to the plain subset that every MCP client accepts."""

import re
from typing import Any

from pydantic import BaseModel

Schema = dict[str, Any]

# The noun in the name of the list tool that gives an argument's values, where the argument's name does not hold it.
_NOUNS = {"kb_name": "base", "filename": "file"}
# Arguments with these endings hold an id, a date or a name, which is far shorter than its length limit.
_SHORT_ARGUMENTS = (
    "id", "cursor", "_ref", "timezone", "date", "until", "since", "deadline", "days_off", "subject", "name", "tag",
    "tags", "point", "card", "move_on", "practise_next", "unit", "mime_type", "end_words", "query",
)  # fmt: skip
# The lists that a model may well fill to their limit.
_LONG_LISTS = ("cards", "new_cards", "questions")
# No model is expected to reach a limit of this size or more.
_FAR_OFF = {"maxLength": 1000, "maxItems": 20, "maxProperties": 20, "maximum": 1000}
_KEPT = (
    "type", "description", "enum", "default", "minimum", "maximum", "maxLength", "maxItems", "maxProperties",
    "unlisted",
)  # fmt: skip


def schema_of(model: type[BaseModel]) -> Schema:
    full = model.model_json_schema()
    return _plain(full, full.get("$defs", {}))


def _plain(node: Schema, definitions: dict[str, Schema]) -> Schema:
    """The node with `anyOf`, `$ref` and `const` resolved, and only the keywords that every client accepts."""
    if "anyOf" in node:
        (only,) = (choice for choice in node["anyOf"] if choice.get("type") != "null")
        node = only | node
    if "$ref" in node:
        definition = definitions[node["$ref"].rpartition("/")[2]]
        # The description here is a pydantic class's docstring, which is written for engineers.
        node = {key: value for key, value in definition.items() if key != "description"} | node
    if "const" in node:
        node = node | {"enum": [node["const"]]}
    # A default that is None, false, zero or empty is left out, because it tells the chat model nothing.
    plain = {key: node[key] for key in _KEPT if key in node and (key != "default" or node[key])}
    # This marks a text that may be empty. For other optional texts, arguments.py takes "" as left out.
    if node.get("minLength") == 0:
        plain["minLength"] = 0
    if "items" in node:
        plain["items"] = _plain(node["items"], definitions)
    if "properties" in node:
        plain["properties"] = {name: _plain(child, definitions) for name, child in node["properties"].items()}
    if "required" in node:
        plain["required"] = node["required"]
    if isinstance(node.get("additionalProperties"), dict):
        plain["additionalProperties"] = _plain(node["additionalProperties"], definitions)
    return plain


def as_listed(schema: Schema, name: str = "") -> Schema:
    """The schema as `tools/list` shows it. What is left out, to keep that list short, is enforced all the same.

    Left out are arguments marked `Unlisted`, limits that no model will reach, and descriptions that the name already
    gives. No listed object forbids further properties, so a host that validates calls lets an unlisted one through.
    """
    left_out = {"minLength", *_limits_out_of_reach(schema, name)}
    if _is_obvious(schema.get("description", ""), name):
        left_out.add("description")
    listed = {key: value for key, value in schema.items() if key not in left_out}
    for key in ("items", "additionalProperties"):
        if key in schema:
            listed[key] = as_listed(schema[key], name)
    if "properties" in schema:
        listed["properties"] = {field: as_listed(child, field) for field, child in listed_properties(schema).items()}
    return listed


def listed_properties(schema: Schema) -> dict[str, Schema]:
    """An object's properties, without those marked `Unlisted`."""
    return {name: child for name, child in schema["properties"].items() if not child.get("unlisted")}


def _limits_out_of_reach(schema: Schema, name: str) -> set[str]:
    limits = {keyword for keyword, size in _FAR_OFF.items() if schema.get(keyword, 0) >= size}
    if name.endswith(_SHORT_ARGUMENTS):
        limits.add("maxLength")
    if name in _LONG_LISTS:
        limits.discard("maxItems")
    if "maximum" in limits and schema.get("minimum", 0) <= 0:
        limits.add("minimum")
    return limits


def _is_obvious(description: str, name: str) -> bool:
    """Whether the description only names the list tool that the argument's name implies, as for path_id."""
    # For entry_id the noun is "entr", which matches list_question_entries.
    noun = _NOUNS.get(name) or name.removesuffix("_id").split("_")[-1].removesuffix("y")
    return re.fullmatch(rf"From list_\w*{noun}(s|ies)", description) is not None
