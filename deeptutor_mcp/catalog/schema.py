"""Reduces pydantic's JSON Schema to the plain subset that every MCP client accepts."""

import re
from typing import Any

from pydantic import BaseModel

Schema = dict[str, Any]

_NOUNS = {"kb_name": "base", "filename": "file"}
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
    if "items" in node:
        plain["items"] = _plain(node["items"], definitions)
    if "properties" in node:
        plain["properties"] = {name: _plain(child, definitions) for name, child in node["properties"].items()}
    if "required" in node:
        plain["required"] = node["required"]
    if isinstance(node.get("additionalProperties"), dict):
        plain["additionalProperties"] = _plain(node["additionalProperties"], definitions)
    return plain


def as_listed(schema: Schema) -> Schema:
    """Without the source of an id whose name says it, as path_id does list_mastery_paths. An error still gives it."""

    def shortened(name: str, child: Schema) -> Schema:
        noun = _NOUNS.get(name) or name.removesuffix("_id").split("_")[-1].removesuffix("y")
        is_obvious = re.fullmatch(rf"From list_\w*{noun}(s|ies)", child.get("description", ""))
        return {key: value for key, value in child.items() if not (is_obvious and key == "description")}

    return schema | {"properties": {name: shortened(name, child) for name, child in schema["properties"].items()}}
