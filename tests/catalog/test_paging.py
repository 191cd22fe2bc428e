import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deeptutor_mcp.catalog.cleaning import compact
from deeptutor_mcp.catalog.paging import MAX_RESULT_CHARS, page_of
from deeptutor_mcp.errors import ToolError
from tests.support.pages import reassemble

long_text = st.builds(str.__mul__, st.sampled_from(["a", '"', "\x01", "汉字\n", "😀"]), st.integers(0, 20_000))
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
many = st.builds(lambda item, count: [item] * count, scalars, st.integers(0, 4000))
wide = st.builds(lambda item, count: {f"key{n}": item for n in range(count)}, scalars, st.integers(0, 3000))
trees = st.recursive(
    scalars | long_text | many | wide,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text("ab/~", max_size=3), inner, max_size=4),
    max_leaves=6,
)


def page_at(result, cursor=None):
    page = page_of(result, compact(result), cursor)
    sent = {"result": page.result} | ({"page": page.info} if page.info else {})
    assert len(compact(sent)) <= MAX_RESULT_CHARS
    assert page.text == compact(page.result)
    return sent


def pages_of(result):
    pages = [page_at(result)]
    while cursor := pages[-1].get("page", {}).get("next_cursor"):
        pages.append(page_at(result, cursor))
    return pages


@given(st.dictionaries(st.text("xyz", max_size=2), trees, max_size=3) | st.lists(trees, max_size=3))
def test_pages_fit_keep_the_shape_and_add_up(result):
    pages = pages_of(result)
    assert {type(page["result"]) for page in pages} == {type(result)}
    assert reassemble(pages) == result


def test_the_limit_is_exact():
    room = MAX_RESULT_CHARS - len(compact({"result": {"text": ""}}))
    assert len(pages_of({"text": "x" * room})) == 1
    assert len(pages_of({"text": "x" * (room + 1)})) == 2


def test_every_page_has_every_field_and_says_which_are_elsewhere():
    result = {"id": "p", "map": {"modules": ["m" * 900] * 50, "done": False}, "reviews": ["r" * 900] * 20}
    first, *_, last = pages = pages_of(result)
    assert all(list(page["result"]) == list(result) and page["result"]["id"] == "p" for page in pages)
    assert {"path": "/reviews", "from": 0, "to": 0, "total": 20} in first["page"]["parts"]
    assert last["result"]["map"] == {"modules": [], "done": False}


def nested(depth):
    return {"level": nested(depth - 1), "filler": "f" * 300} if depth else "x" * 50_000


@pytest.mark.parametrize("odd", [{"k" * 40_000: 1}, nested(100)], ids=["a huge key", "deep nesting"])
def test_what_cannot_keep_its_shape_comes_as_json_text(odd):
    pages = pages_of({"odd": odd})
    whole = reassemble(pages)
    (path,) = {part["path"] for page in pages for part in page["page"]["parts"] if part.get("json_text")}
    *parents, last = path.split("/")[1:]
    holder = whole
    for step in parents:
        holder = holder[step]
    holder[last] = json.loads(holder[last])
    assert whole == {"odd": odd}


def test_a_clock_in_the_result_does_not_end_a_cursor():
    rows = ["r" * 1000] * 50
    cursor = page_at({"now": 1.25, "rows": rows})["page"]["next_cursor"]
    assert page_at({"now": 2.125, "rows": rows}, cursor)["page"]["number"] == 2


@pytest.mark.parametrize("other", [[], ["s" * 1000] * 50])
def test_a_cursor_fits_no_other_result(other):
    with pytest.raises(ToolError, match="Start again"):
        page_at(other, page_at(["r" * 1000] * 50)["page"]["next_cursor"])


def test_a_made_up_cursor_sends_nothing(mocked, upstream):
    assert mocked.error("list_courses", cursor="2")["code"] == "INVALID_ARGUMENT"
    assert mocked.error("create_notebook", name="N", confirm=True, cursor="1-" + "0" * 16)["code"] == "CONFLICT"
    assert not upstream.calls
