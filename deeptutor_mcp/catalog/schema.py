"""Reduces pydantic's JSON Schema to the plain subset that every MCP client accepts."""

import re
from typing import Any

from pydantic import BaseModel

Schema = dict[str, Any]

_NOUNS = {"kb_name": "base", "filename": "file"}
_IDS = ("id", "cursor", "_ref", "timezone", "date", "until", "since", "deadline")
_FAR_OFF_CHARS = 2000
_KEPT = ("type", "description", "enum", "default", "minimum", "maximum", "maxLength", "maxItems", "maxProperties")


def schema_of(model: type[BaseModel]) -> Schema:
    full = model.model_json_schema()
    return _plain(full, full.get("$defs", {}))


def _plain(node: Schema, definitions: dict[str, Schema]) -> Schema:
    if "anyOf" in node:
        (only,) = (choice for choice in node["anyOf"] if choice.get("type") != "null")
        node = only | node
    if "$ref" in node:
        definition = definitions[node["$ref"].rpartition("/")[2]]
        # A model's docstring is for the engineer.
        node = {key: value for key, value in definition.items() if key != "description"} | node
    if "const" in node:
        node = node | {"enum": [node["const"]]}
    # Left out as saying nothing: a default of none, false or zero.
    plain = {key: node[key] for key in _KEPT if key in node and (key != "default" or node[key])}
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
    """Without what a model does not need, to keep the list of tools short. It is enforced all the same.

    That is a length that no model will reach, and the source of an id whose name says it, as path_id does
    list_mastery_paths.
    """
    noun = _NOUNS.get(name) or name.removesuffix("_id").split("_")[-1].removesuffix("y")
    is_obvious = re.fullmatch(rf"From list_\w*{noun}(s|ies)", schema.get("description", ""))
    is_out_of_reach = name.endswith(_IDS) or schema.get("maxLength", 0) >= _FAR_OFF_CHARS
    left_out = {"description": is_obvious, "maxLength": is_out_of_reach, "minLength": True}
    listed = {key: value for key, value in schema.items() if not left_out.get(key)}
    if "items" in schema:
        listed["items"] = as_listed(schema["items"])
    if "properties" in schema:
        listed["properties"] = {field: as_listed(child, field) for field, child in schema["properties"].items()}
    return listed
