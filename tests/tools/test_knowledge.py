import json

import pytest

TEXT = "Straße İstanbul 😀 光合作用 needs LIGHT. More light (lux) helps."


@pytest.fixture(scope="module")
def base(api, deeptutor):
    name = api.new_knowledge_base({"Week 1/光 notes.md": TEXT.encode(), "syllabus.TXT": b"Syllabus"})
    (deeptutor.home / "data" / "knowledge_bases" / name / "raw" / ".hidden.md").write_text("Hidden")
    return name


def test_bases_show_the_agreed_fields_and_no_host_path(mcp, base, deeptutor):
    bases = mcp.call("list_knowledge_bases")
    (row,) = (row for row in bases if row["name"] == base)
    assert list(row) == ["id", "name", "is_default", "statistics", "status", "source", "read_only", "available"]
    assert str(deeptutor.home) not in json.dumps(bases)


@pytest.mark.parametrize(
    ("filters", "total", "names"),
    [
        ({}, 2, ["syllabus.txt", "week 1/光 notes.md"]),
        ({"suffix": ".Txt"}, 1, ["syllabus.txt"]),
        ({"name_contains": "WEEK"}, 1, ["week 1/光 notes.md"]),
        ({"include_hidden": True, "limit": 1}, 3, [".hidden.md"]),
        ({"offset": 1}, 2, ["week 1/光 notes.md"]),
    ],
)
def test_listing_files(mcp, base, filters, total, names):
    listed = mcp.call("list_knowledge_files", kb_name=base, **filters)
    assert (listed["total_matches"], listed["offset"]) == (total, filters.get("offset", 0))
    assert [file["name"].lower() for file in listed["files"]] == names


def test_a_match_can_be_read_at_its_offset(mcp, base):
    file = {"kb_name": base, "filename": "Week 1/光 notes.md"}
    found = mcp.call("search_knowledge_file", **file, query="light")
    matches = [{"offset": TEXT.index(word), "excerpt": TEXT} for word in ("LIGHT", "light")]
    assert found == file | {"query": "light", "matches": matches, "source_chars": len(TEXT)}
    offset = matches[0]["offset"]
    read = mcp.call("read_knowledge_file", **file, offset=offset, max_chars=5)
    assert read == file | {"text": "LIGHT", "offset": offset, "total_chars": len(TEXT), "has_more": True}


def test_a_file_outside_the_base_is_refused(mcp, base):
    assert mcp.error("read_knowledge_file", kb_name=base, filename="../metadata.json")["field"] == "filename"
    assert mcp.error("read_knowledge_file", kb_name=base, filename="missing.md")["code"] == "NOT_FOUND"
