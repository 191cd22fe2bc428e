"""What we parse ourselves, on damaged and arbitrary input: each gives a right value or a clean refusal."""

import json
from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deeptutor_mcp.auth.credential import Credential, claimed_id, verified_id, weakness_of
from deeptutor_mcp.auth.directory import read_client_keys, read_owner_file
from deeptutor_mcp.catalog.cleaning import compact
from deeptutor_mcp.catalog.paging import check_cursor, page_of
from deeptutor_mcp.cli.terminal import parse_expiry
from deeptutor_mcp.errors import SetupError, ToolError
from deeptutor_mcp.publish.notebook_format import METADATA_KEY, body_for, record_in
from deeptutor_mcp.search.ranking import id_of, parse_id
from deeptutor_mcp.search.sources.source import SearchItem
from deeptutor_mcp.settings.loading import read_env_file
from deeptutor_mcp.study.days import Calendar
from deeptutor_mcp.study.ids import is_from_words, new_session_id, subject_in
from deeptutor_mcp.upgrade.earlier_entries import earlier_item
from tests.support.entries import row_of
from tests.support.service import ROOT

KEY = "dtmcp_38621af388447425_4adc9057c5501a283f2a8f7a030e8c229feb2abb25e4f228"
LONG = {"rows": [f"row {number}" * 100 for number in range(100)]}
SECOND_PAGE = page_of(LONG, compact(LONG), None).info["next_cursor"]

any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=8), inner, max_size=3),
    max_leaves=6,
)


@st.composite
def damaged(draw, text):
    """With one stretch replaced."""
    start = draw(st.integers(0, len(text)))
    filling = st.text(max_size=4) | st.text("09af_-:@%=\n ٣²", max_size=4) | st.just("9" * 5000)
    return text[:start] + draw(filling) + text[start + draw(st.integers(0, 4)) :]


@given(damaged(KEY) | st.text())
def test_only_the_very_key_has_its_id(text):
    assert verified_id(text) == (KEY[6:22] if text == KEY else None)
    assert claimed_id(text) in (None, text[6:22])
    assert weakness_of(text) or text.isascii()


@given(damaged(SECOND_PAGE) | st.text())
def test_only_the_very_cursor_turns_the_page(cursor):
    try:
        check_cursor(cursor)
        outcome = page_of(LONG, compact(LONG), cursor).info["number"]
    except ToolError as error:
        outcome = error.field
    assert outcome == (2 if cursor == SECOND_PAGE else "cursor")


@given(st.tuples(st.text(min_size=1), st.text(min_size=1)), damaged("note:0a1b:2c3d@120"))
def test_a_search_id_reads_back_and_a_damaged_one_keeps_its_shape_or_is_refused(key, text):
    assert parse_id(id_of("note", SearchItem(key, "", "", "")) + "@7")[1:] == (list(key), 7)
    try:
        source, parts, _ = parse_id(text)
        outcome = (source.kind, len(parts))
    except ToolError as error:
        outcome = error.field
    assert outcome in (("note", 2), "id")


@given(damaged(new_session_id("0123456789", date(2030, 1, 2))))
def test_a_session_id(text):
    assert subject_in(text) in (None, text[2:12])
    assert subject_in(text) or not is_from_words(text)


@given(
    damaged("Missed. [study-2 reviews=1 free_days=2 counted=2030-01-02@1893500000 uses=f1893500000.00abc]"),
    damaged('Why\nMisconception: L\nTags: ["a"]\nReported by poke on 2030-01-02 in session s.'),
)
def test_the_markers_of_earlier_releases_lose_no_text(answer, explanation):
    practice = {"review_count": 1, "last_rating": "good", "last_answer": answer}
    item = earlier_item(row_of("mistake", explanation=explanation, section_title="L", practice=practice), Calendar())
    assert explanation.startswith(item.explanation)
    assert item.schedule.reviews == 1


@given(any_json, st.sampled_from(["format", "kind", "subject", "day", "at", "session", "priorities", "minutes"]))
def test_a_stored_record_is_whole_or_passed_over(value, field):
    whole = {
        "kind": "debrief",
        "subject": "s",
        "client": "c",
        "day": "2030-01-02",
        "at": 1,
        "session": "s",
        "content": "c",
    }

    def read(metadata):
        return record_in({"id": "1", "title": "T", "summary": "S", "output": "O", "metadata": metadata})

    assert read(value) is read({METADATA_KEY: value}) is None
    record = read({METADATA_KEY: whole | {field: value}})
    assert record is None or read(json.loads(json.dumps(body_for(record)["metadata"], allow_nan=False))) == record


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (Credential.read, (ROOT / "tests/data/format-1/clients/full.json").read_text()),
        (read_owner_file, (ROOT / "tests/data/format-1/clients/owner.json").read_text()),
        (read_owner_file, KEY),
        (read_client_keys, json.dumps({"poke": KEY})),
        (read_env_file, 'A="b c" # d\nexport E=${A}\n'),
    ],
    ids=["a client", "the owner", "a plain key", "client keys", "an env file"],
)
@given(data=st.data())
def test_a_damaged_file_is_read_or_refused_by_its_name(tmp_path, read, text, data):
    (tmp_path / "file").write_bytes(data.draw(damaged(text).map(str.encode) | st.binary()))
    try:
        outcome = read(tmp_path / "file")
    except SetupError as error:
        outcome = str(tmp_path / "file") in str(error) or None
    assert outcome is not None


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("2030-06-30T18:00+02:00", datetime(2030, 6, 30, 16, tzinfo=UTC)),
        ("2030-06-30T18:00", datetime(2030, 6, 30, 9, tzinfo=UTC)),
    ],
)
def test_a_whole_expiry_is_read_exactly(text, moment):
    assert parse_expiry(text, "Asia/Tokyo") == moment


@given(st.integers(1, 3650), damaged("2030-06-30T18:00+02:00") | damaged("90d"))
def test_an_expiry_in_days_is_taken_and_a_damaged_one_is_in_utc_or_refused(days, text):
    assert abs(parse_expiry(f"{days}d", "Asia/Tokyo") - datetime.now(UTC) - timedelta(days=days)) < timedelta(hours=1)
    try:
        outcome = parse_expiry(text, "Asia/Tokyo").utcoffset()
    except SetupError:
        outcome = "refused"
    assert outcome in (timedelta(0), "refused")
