import pytest

from tests.support.client import structured
from tests.support.deeptutor import unique
from tests.support.pages import reassemble

RECORD = {"title": "Title", "user_query": "Why?", "output": "Because.", "summary": "Short", "confirm": True}


@pytest.fixture
def notebook_id(api):
    return api.new_notebook()


def test_a_records_life(mcp, api):
    notebook_id = mcp.write("create_notebook", name=unique("N"), color="#112233", icon="")["notebook"]["id"]
    assert {"color": "#112233", "icon": "book"}.items() <= api.get(f"/api/notebooks/{notebook_id}").items()
    output = '["stays", "text"] in /home/learner/data/user/notes.txt'
    record = mcp.call("add_notebook_record", notebook_id=notebook_id, **RECORD | {"output": output})["record"]
    assert api.records(notebook_id) == [record]
    assert (record["output"], record["type"]) == (output, "chat")
    ids = {"notebook_id": notebook_id, "record_id": record["id"]}
    mcp.write("update_notebook_record", **ids, title="New", output="", summary=None, clear=["user_query"])
    assert api.records(notebook_id) == [record | {"title": "New", "user_query": ""}]
    mcp.write("delete_notebook_record", **ids)
    assert api.records(notebook_id) == []


@pytest.mark.parametrize("record_id", ["..", ".", "", " .. ", "../..", "x/..", "%2e%2e", "..%2F", "?", "#", "\\.."])
def test_no_record_id_deletes_the_notebook(mcp, api, notebook_id, record_id):
    api.new_record(notebook_id)
    error = mcp.error("delete_notebook_record", notebook_id=notebook_id, record_id=record_id, confirm=True)
    assert error["code"] in ("INVALID_ARGUMENT", "NOT_FOUND")
    assert len(api.records(notebook_id)) == 1


@pytest.mark.parametrize("missing", ["missing", "notebooks_index", "statistics"])
def test_only_a_real_notebook_is_read_written_or_deleted(mcp, missing):
    assert mcp.error("get_notebook", notebook_id=missing)["code"] == "NOT_FOUND"
    assert mcp.error("add_notebook_record", notebook_id=missing, **RECORD)["code"] == "NOT_FOUND"
    assert mcp.error("delete_notebook", notebook_id=missing, confirm=True)["code"] == "NOT_FOUND"


def test_a_repeated_create_stores_one_copy(mcp, api, notebook_id):
    create = RECORD | {"notebook_id": notebook_id}
    results = [structured(reply)["result"] for reply in mcp.at_once([("add_notebook_record", create)] * 8)]
    mcp.call("list_notebooks")
    results.append(mcp.call("add_notebook_record", **create, record_type=None))
    assert [result["record"] for result in results] == api.records(notebook_id) * 9


def test_after_another_write_the_same_create_is_meant(mcp, api, notebook_id):
    first = mcp.call("add_notebook_record", notebook_id=notebook_id, **RECORD)["record"]
    mcp.write("delete_notebook_record", notebook_id=notebook_id, record_id=first["id"])
    second = mcp.call("add_notebook_record", notebook_id=notebook_id, **RECORD)["record"]
    assert api.records(notebook_id) == [second]


def test_a_large_notebook_with_one_huge_record_can_be_read_whole(mcp, api, notebook_id):
    for number in range(30):
        api.new_record(notebook_id, output=f'"第{number}章"\n' * (20_000 if number == 11 else 200))
    pages = mcp.pages("get_notebook", notebook_id=notebook_id)
    assert all(page["result"]["id"] == notebook_id and page["result"]["records"] for page in pages)
    assert reassemble(pages) == api.get(f"/api/notebooks/{notebook_id}")


@pytest.mark.slow
def test_a_cursor_survives_growth_but_not_a_shift(mcp, api, notebook_id):
    records = [api.new_record(notebook_id, output=str(number) * 10_000) for number in range(6)]
    cursor = mcp.pages("get_notebook", notebook_id=notebook_id)[0]["page"]["next_cursor"]
    api.new_record(notebook_id)
    assert mcp.call("get_notebook", notebook_id=notebook_id, cursor=cursor)["records"][0]["id"] == records[2]
    api.send("DELETE", f"/api/notebooks/{notebook_id}/records/{records[0]}")
    assert mcp.error("get_notebook", notebook_id=notebook_id, cursor=cursor)["code"] == "CONFLICT"
