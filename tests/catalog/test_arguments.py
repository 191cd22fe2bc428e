import json
from urllib.parse import unquote

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deeptutor_mcp.catalog.arguments import parse_arguments
from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.tools import TOOLS
from deeptutor_mcp.upstream.api import FilePath, fill
from tests.support.samples import sample_of

BY_NAME = {tool.name: tool for tool in TOOLS}

any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=6,
)
awkward_ids = st.text() | st.lists(st.sampled_from([*"./\\%?#; \n\ta", "..", "%2F", "%2e", "．"]), max_size=6).map(
    "".join
)


def parse(name, /, **sent):
    tool = BY_NAME[name]
    return parse_arguments(tool.model, tool.input_schema, sample_of(tool.input_schema) | sent, forgiving_lists=())[0]


@pytest.mark.parametrize(
    ("tool", "name", "sent", "meant"),
    [
        ("get_question_entry", "entry_id", 7, "7"),
        ("get_question_entry", "entry_id", 7.0, "7"),
        ("get_notebook", "notebook_id", 12345678, "12345678"),
        ("get_notebook", "notebook_id", " 0012e345\n", "0012e345"),
        ("get_reading_unit", "locator", " 3", 3),
        ("get_reading_unit", "locator", 3.0, 3),
        ("get_reading_unit", "max_chars", 10**6, 24_000),
        ("get_reading_unit", "offset", -5, 0),
        ("list_question_entries", "limit", "500", 100),
        ("list_question_entries", "limit", -1, 1),
        ("list_question_entries", "limit", "", 20),
        ("list_question_entries", "bookmarked", "False", False),
        ("list_question_entries", "bookmarked", "", None),
        ("upsert_question_entry", "options", '{"A": 3.5}', {"A": "3.5"}),
        ("upsert_question_entry", "user_answer", 0, "0"),
        ("upsert_question_entry", "question", "[1, 2]", "[1, 2]"),
        ("upsert_question_entry", "explanation", "null", "null"),
        ("upsert_question_entry", "explanation", "  indented\n", "  indented\n"),
        ("record_practice_review", "rating", "Good", "good"),
    ],
)
def test_slips_with_one_meaning_are_understood(tool, name, sent, meant):
    assert parse(tool, **{name: sent})[name] == meant


@pytest.mark.parametrize(
    ("tool", "sent", "field", "says"),
    [
        ("list_question_entries", {"mistakes_only": "yes"}, "mistakes_only", "boolean"),
        ("list_question_entries", {"limit": True}, "limit", "integer"),
        ("list_question_entries", {"limit": 2.5}, "limit", "integer"),
        ("get_question_entry", {"entry_id": "question 1"}, "entry_id", "numeric id"),
        ("get_question_entry", {"entry_id": 10**30}, "entry_id", "at most 18"),
        ("get_notebook", {"notebook_id": None}, "notebook_id", "string"),
        ("practice_summary", {"timezone": "+02:00"}, "timezone", "IANA"),
        ("practice_summary", {"timezone": "../../etc/passwd"}, "timezone", "IANA"),
        ("practice_summary", {"timezone": "Europe"}, "timezone", "IANA"),
        ("add_notebook_record", {"summary": " \n"}, "summary", "blank"),
        ("add_notebook_record", {"output": "x" * 200_001}, "output", "at most 200000"),
        ("add_notebook_record", {"output": "\ud800"}, "output", "unicode"),
        ("update_question_entry", {"ai_judgment": "x" * 20_001}, "ai_judgment", "at most 20000"),
        ("get_question_entry", {"workspace_id": "a\r\nX: y"}, "workspace_id", "pattern"),
        ("replace_course_syllabus", {"units": "[{"}, "units", "list"),
        ("replace_course_syllabus", {"units": "[" * 100_000}, "units", "list"),
        ("replace_course_syllabus", {"units": ["Limits"]}, "units[0]", "object"),
        ("replace_course_syllabus", {"units": [{"titel": "A"}]}, "units[0].titel", "id, title, topics, covered"),
        ("replace_course_syllabus", {"units": [{}]}, "units[0].title", "required"),
        ("replace_course_syllabus", {"units": [{"title": "A"}] * 201}, "units", "at most 200"),
        ("update_notebook_record", {"clear": ["id"]}, "clear[0]", "'title'"),
    ],
)
def test_the_rest_is_refused_by_name(tool, sent, field, says):
    with pytest.raises(ToolError) as refusal:
        parse(tool, **sent)
    assert (refusal.value.code, refusal.value.field) == (Code.INVALID_ARGUMENT, field)
    assert says in refusal.value.message


@pytest.mark.parametrize("tool", ["update_notebook_record", "update_question_entry"])
def test_an_update_needs_a_change(mocked, upstream, tool):
    assert "nothing to change" in mocked.error(tool, **sample_of(BY_NAME[tool].input_schema), clear=[])["message"]
    assert not upstream.calls


def test_a_field_cannot_be_set_and_cleared(mocked):
    ids = {"notebook_id": "n", "record_id": "r", "confirm": True}
    assert mocked.error("update_notebook_record", **ids, title="New", clear=["title"])["field"] == "clear"


@pytest.mark.parametrize("tool", TOOLS, ids=lambda tool: tool.name)
def test_null_and_empty_text_mean_omitted(tool):
    optional = set(tool.input_schema["properties"]) - set(tool.input_schema.get("required", []))
    for unused in (None, ""):
        assert parse(tool.name, **dict.fromkeys(optional, unused)) == parse(tool.name)


@given(st.sampled_from([(tool.name, name) for tool in TOOLS for name in tool.input_schema["properties"]]), any_json)
def test_any_value_is_accepted_or_refused_by_name(target, value):
    tool, name = target
    for sent in (value, json.dumps(value)):
        try:
            outcome = parse(tool, **{name: sent})
        except ToolError as error:
            outcome = [error.field[: len(name)]]
        assert name in outcome


@given(st.lists(st.text(min_size=1, max_size=20).filter(str.strip), max_size=5))
def test_a_list_as_json_text_is_the_same_list(titles):
    units = [{"title": title, "topics": json.dumps([title])} for title in titles]
    parsed = parse("replace_course_syllabus", units=json.dumps(units))["units"]
    assert [(unit.title, unit.topics) for unit in parsed] == [(title, [title]) for title in titles]


def steps_on_the_wire(template, value):
    """The path as DeepTutor's router sees it, or None if the value was refused."""
    try:
        url = httpx.URL("http://deeptutor" + fill(template, (value,)))
    except ToolError:
        return None
    assert not url.query
    assert not url.fragment
    return unquote(url.raw_path.decode()).split("/")


@given(awkward_ids)
def test_an_id_is_refused_or_stays_one_step(value):
    assert steps_on_the_wire("/items/{}/end", value) in (None, ["", "items", value, "end"])


@given(awkward_ids)
def test_a_file_path_is_refused_or_stays_below_its_route(value):
    assert steps_on_the_wire("/files/{}", FilePath(value)) in (None, ["", "files", *value.split("/")])


def test_ordinary_ids_are_not_refused():
    assert fill("/a/{}/{}", ("admin:kb:物理 1.0", FilePath("a b/c..d.md"))) == (
        "/a/admin%3Akb%3A%E7%89%A9%E7%90%86%201.0/a%20b/c..d.md"
    )
