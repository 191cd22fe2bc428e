"""Reduces pydantic's JSON Schema to the plain subset that every MCP client accepts."""

import re
from typing import Any

from pydantic import BaseModel

Schema = dict[str, Any]

# The noun in the name of the list tool that gives an argument's values, where the argument's name does not hold it.
_NOUNS = {"kb_name": "base", "filename": "file"}
# A length limit is not listed if the argument's name has one of these endings, or if it is _FAR_OFF_CHARS or more.
_SHORT_ARGUMENTS = ("id", "cursor", "_ref", "timezone", "date", "until", "since", "deadline")
_FAR_OFF_CHARS = 2000
_KEPT = ("type", "description", "enum", "default", "minimum", "maximum", "maxLength", "maxItems", "maxProperties")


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

    Left out are length limits that no model will reach, and descriptions that the name already gives, such as
    "From list_mastery_paths" for path_id.
    """
    # For entry_id the noun is "entr", which matches list_question_entries.
    noun = _NOUNS.get(name) or name.removesuffix("_id").split("_")[-1].removesuffix("y")
    is_obvious = re.fullmatch(rf"From list_\w*{noun}(s|ies)", schema.get("description", ""))
    is_out_of_reach = name.endswith(_SHORT_ARGUMENTS) or schema.get("maxLength", 0) >= _FAR_OFF_CHARS
    left_out = {"description": is_obvious, "maxLength": is_out_of_reach, "minLength": True}
    listed = {key: value for key, value in schema.items() if not left_out.get(key)}
    if "items" in schema:
        listed["items"] = as_listed(schema["items"])
    if "properties" in schema:
        listed["properties"] = {field: as_listed(child, field) for field, child in schema["properties"].items()}
    return listed
