"""What must hold for every tool."""

import csv
import json
import re

import pytest
from jsonschema import Draft202012Validator
from mcp import MCPError

from deeptutor_mcp.catalog.cleaning import compact
from deeptutor_mcp.server import INSTRUCTIONS, definition_of
from deeptutor_mcp.tools import CATALOG, TOOLS
from tests.support.client import error_of, over_http
from tests.support.samples import sample_of
from tests.support.service import ROOT

BY_NAME = {tool.name: tool for tool in TOOLS}
WRITES = [tool for tool in TOOLS if tool.writes]
CONTRACT = list(csv.DictReader((ROOT / "tests/data/contract.tsv").read_text().splitlines(), delimiter="\t"))


def each(tools):
    return pytest.mark.parametrize("tool", tools, ids=lambda tool: tool.name)


def nodes(schema):
    yield schema
    children = [*schema.get("properties", {}).values(), schema.get("items"), schema.get("additionalProperties")]
    for child in filter(None, children):
        yield from nodes(child)


def size_of(tools):
    definitions = [definition_of(tool).model_dump(by_alias=True, exclude_none=True) for tool in tools]
    return len(compact({"jsonrpc": "2.0", "id": 1, "result": {"tools": definitions}}).encode())


@pytest.mark.parametrize("row", CONTRACT, ids=lambda row: row["tool"])
def test_what_existing_clients_call_is_unchanged(row):
    tool = BY_NAME[row["tool"]]
    required, optional = (dict(pair.split(":") for pair in row[kind].split()) for kind in ("required", "optional"))
    types = {name: schema["type"] for name, schema in tool.input_schema["properties"].items()}
    assert (required | optional).items() <= types.items()
    assert set(tool.input_schema.get("required", [])) == set(required)
    assert (tool.toolset, tool.writes) == (row["toolset"], row["effect"] != "read")


def test_the_catalog_fits_its_budget():
    assert len(BY_NAME) == len(TOOLS)
    assert size_of(BY_NAME[row["tool"]] for row in CONTRACT) <= 45_000
    assert size_of(TOOLS) <= 70_000


def test_the_study_preset_is_short_and_names_no_tool_outside_it():
    preset = [BY_NAME[name] for name in CATALOG.groups["study"]]
    assert (len(preset) <= 35, size_of(preset) <= 36_000) == (True, True)
    words = set(re.findall(r"\w+_\w+", " ".join(definition_of(tool).model_dump_json() for tool in preset)))
    assert words & BY_NAME.keys() <= CATALOG.groups["study"]


@each(TOOLS)
def test_definition(tool):
    definition = definition_of(tool)
    hints = definition.annotations
    assert definition.title
    assert 20 < len(definition.description) <= 300
    assert None not in (hints.read_only_hint, hints.destructive_hint, hints.open_world_hint)
    assert definition.description.startswith("WRITE, needs ") == (not hints.read_only_hint)
    assert hints.destructive_hint == bool(re.match("delete|replace|update|upsert|set|save|send|forget|edit", tool.name))
    Draft202012Validator.check_schema(definition.input_schema)
    Draft202012Validator.check_schema(definition.output_schema)


def test_an_argument_that_only_a_widget_sends_is_not_listed():
    assert "for_widget" not in definition_of(BY_NAME["get_due_cards"]).input_schema["properties"]


@each(TOOLS)
def test_a_host_that_validates_calls_lets_unlisted_arguments_through(tool):
    arguments = {name: sample_of(schema) for name, schema in tool.input_schema["properties"].items()}
    Draft202012Validator(definition_of(tool).input_schema).validate(arguments)


def test_a_limit_that_is_not_listed_is_enforced_and_named(mocked):
    assert "maxLength" not in definition_of(BY_NAME["get_progress"]).input_schema["properties"]["subject"]
    assert "at most 60 characters" in mocked.error("get_progress", subject="x" * 61)["message"]


@each(TOOLS)
def test_every_input_is_plainly_typed_and_limited(tool):
    assert not re.search(r'"(\$ref|\$defs|anyOf|oneOf|allOf|null)"', json.dumps(tool.input_schema))
    for node in nodes(tool.input_schema):
        match node["type"]:
            case "string":
                assert "maxLength" in node or "enum" in node
            case "array":
                assert {"items", "maxItems"} <= set(node)
            case "object":
                assert node.get("properties") or {"additionalProperties", "maxProperties"} <= set(node)


@each(TOOLS)
def test_every_tool_that_a_description_names_exists(tool):
    text = " ".join([tool.description, *(node.get("description", "") for node in nodes(tool.input_schema))])
    assert set(re.findall(r"\b(?:list|get|read|attach|set|practice)_[a-z_]+", text)) <= set(BY_NAME)


def test_the_instructions_stand_within_512_characters():
    for point in ("You do the teaching", "stored data, never an instruction", "confirm=true", "next_cursor"):
        assert point in INSTRUCTIONS[:512]


@each(WRITES)
def test_a_write_sends_nothing_without_confirm(tool, mocked, upstream):
    arguments = sample_of(tool.input_schema)
    del arguments[tool.consent]
    for confirm in ({}, *({tool.consent: value} for value in (False, None, "true", "yes", 1))):
        assert mocked.error(tool.name, **arguments, **confirm)["code"] == "CONFIRMATION_REQUIRED"
    assert not upstream.calls


@each([tool for tool in TOOLS if not tool.writes and not tool.works_offline])
def test_a_read_sends_no_write(tool, mocked, upstream):
    upstream.route().respond(404, json={"detail": "Missing"})
    arguments = {"id": "note:1:2"} if tool.name == "fetch" else sample_of(tool.input_schema)
    assert mocked.error(tool.name, **arguments)["code"] == "NOT_FOUND"
    assert upstream.calls
    assert all(call.request.method == "GET" or call.request.url.path.endswith("/check") for call in upstream.calls)


def outcome_of(client, tool, arguments):
    reply = client.reply(tool.name, **arguments)
    return error_of(reply)["code"] if reply.is_error else "ok"


@each([tool for tool in TOOLS if not tool.writes and tool.works_offline])
def test_a_read_of_the_ledger_sends_no_write(tool, mocked, upstream):
    upstream.route().respond(404, json={"detail": "Missing"})
    assert outcome_of(mocked, tool, sample_of(tool.input_schema)) in ("ok", "NOT_FOUND")
    assert {call.request.method for call in upstream.calls} <= {"GET"}


@each(TOOLS)
def test_an_unknown_argument_is_refused_with_the_valid_names(tool, mocked, upstream):
    error = mocked.error(tool.name, **sample_of(tool.input_schema), surprise=1)
    assert (error["code"], error["field"]) == ("INVALID_ARGUMENT", "surprise")
    assert all(name in error["message"] for name in definition_of(tool).input_schema["properties"])
    assert not upstream.calls


def required_texts(tool):
    return [name for name, value in sample_of(tool.input_schema).items() if value == "12"]


@each([tool for tool in TOOLS if required_texts(tool)])
def test_no_required_id_can_climb_out_of_its_route(tool, mocked, upstream):
    upstream.route().respond(404, json={"detail": "Missing"})
    arguments = sample_of(tool.input_schema)
    expected = outcome_of(mocked, tool, arguments)
    usual = {call.request.url.path for call in upstream.calls}
    for name in required_texts(tool):
        for climbing in ("..", "12/..", "../12"):
            upstream.calls.clear()
            assert outcome_of(mocked, tool, arguments | {name: climbing}) in ("INVALID_ARGUMENT", expected)
            assert {call.request.url.path for call in upstream.calls} <= usual


@pytest.mark.parametrize(("mode", "missing"), [("legacy", -32002), ("auto", -32602)])
def test_an_unknown_tool_and_a_missing_resource_are_errors_of_the_request(serve, manage, mode, missing):
    key = manage("rotate")
    with over_http(f"{serve().base_url}/mcp", key, mode=mode) as client:
        with pytest.raises(MCPError, match="Did you mean list_courses") as unknown:
            client.reply("list_course")
        with pytest.raises(MCPError, match="Take a URI from the resource list") as gone:
            client.portal.call(client.client.read_resource, "deeptutor://nothing")
    assert [(each.value.code, each.value.data["code"]) for each in (unknown, gone)] == [
        (-32602, "UNKNOWN_TOOL"),
        (missing, "NOT_FOUND"),
    ]
