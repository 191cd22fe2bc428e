import pytest


@pytest.fixture
def material_id(api):
    return api.new_reading()


def annotations(api, material_id):
    return api.get(f"/api/reading/materials/{material_id}/annotations")


def test_a_unit_comes_in_slices(mcp, api, material_id):
    unit = api.get(f"/api/reading/materials/{material_id}/units/1")
    text_slice = {"text": "quick", "offset": 4, "total_chars": len(unit.pop("text")), "has_more": True}
    result = mcp.call("get_reading_unit", material_id=material_id, locator="1", offset=4, max_chars=5)
    assert result == unit | {"text_slice": text_slice}
    assert "out of range" in mcp.error("get_reading_unit", material_id=material_id, locator=9)["message"]


def test_editing_an_annotation_keeps_its_quote_and_place(mcp, api, material_id):
    made_in_the_app = {
        "locator": 1,
        "color": "blue",
        "quote": "brown fox",
        "rects": [[0.1, 0.1, 0.5, 0.2]],
        "source_anchor": "here",
        "selectors": [{"type": "TextQuoteSelector", "exact": "brown fox"}],
    }
    before = api.send("PUT", f"/api/reading/materials/{material_id}/annotations", json=made_in_the_app)
    same = {"material_id": material_id, "annotation_id": before["annotation_id"], "locator": 1, "kind": "highlight"}
    mcp.write("save_reading_annotation", **same, note="Colour", quote="", color=None)
    (after,) = annotations(api, material_id)
    assert {name for name in after if after[name] != before[name]} == {"note", "updated_at"}

    mcp.write("save_reading_annotation", **same, quote="fox jumps", clear=["note"])
    (moved,) = annotations(api, material_id)
    assert (moved["quote"], moved["note"], moved["rects"], moved["color"]) == ("fox jumps", "", [], "blue")

    mcp.write("delete_reading_annotation", material_id=material_id, annotation_id=before["annotation_id"])
    assert annotations(api, material_id) == []


def test_a_new_annotation_is_stored_once_and_only_with_a_real_quote(mcp, api, material_id):
    new = {"material_id": material_id, "locator": 1, "kind": "underline", "confirm": True}
    assert mcp.error("save_reading_annotation", quote="a slow fox", **new)["field"] == "quote"
    saved = mcp.call("save_reading_annotation", quote="lazy dog", **new)
    assert mcp.call("save_reading_annotation", quote="lazy dog", **new) == saved
    assert annotations(api, material_id) == [saved]


def test_bookmarks(mcp, api, material_id):
    route = f"/api/reading/materials/{material_id}/bookmarks"
    saved = mcp.write("add_reading_bookmark", material_id=material_id, locator=1, label="Start")
    error = mcp.error("add_reading_bookmark", material_id=material_id, locator=1, label="Other", confirm=True)
    assert error["code"] == "CONFLICT"
    assert api.get(route)["bookmarks"] == [saved]
    mcp.write("delete_reading_bookmark", material_id=material_id, bookmark_id=saved["bookmark_id"])
    assert api.get(route)["bookmarks"] == []
