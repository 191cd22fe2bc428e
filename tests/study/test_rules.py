from datetime import UTC, date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deeptutor_mcp.publish.entry_format import NOT_ATTEMPTED, entry_for, study_item_in
from deeptutor_mcp.publish.notebook_format import record_in
from deeptutor_mcp.study.days import Calendar
from deeptutor_mcp.study.ids import digest, earlier_subject_id, new_item_id
from deeptutor_mcp.study.model import Card, Mistake, Review, Schedule
from deeptutor_mcp.study.records import Debrief
from deeptutor_mcp.study.scheduler import after_review
from deeptutor_mcp.study.sessions.transcripts import unsaved
from deeptutor_mcp.text.likeness import normal
from deeptutor_mcp.text.spacing import one_line
from deeptutor_mcp.upgrade.earlier_entries import earlier_item
from tests.support.entries import row_of
from tests.support.service import ROOT

DAY = date(2030, 1, 1)
lines = st.text(min_size=1).map(one_line).filter(bool)


def test_format_1_still_opens():
    """Stored in learners' DeepTutors. These literals must never change."""
    assert earlier_subject_id(" SPANISH ") == "ff35c99acd"
    assert digest(normal("La  Cuenta")) == "619a2f706288e197fcc7"
    record = {
        "format": 1,
        "kind": "debrief",
        "subject": "s",
        "client": "poke",
        "day": "2030-01-01",
        "at": 1.5,
        "session": "x",
        "content": "c",
    }
    row = {"id": "1", "title": "T", "output": "O", "metadata": {"deeptutor_mcp": record}}
    assert record_in(row).data == Debrief(subject="s", client="poke", day=DAY, at=1.5, session="x", content="c")
    explanation = "Why\nMisconception: Signs\nCorrected in the chat: no\nReported by poke on 2030-01-01 in session a b."
    answer = "Used freely. [study-1 day=2030-01-01 promoted=2030-01-01 free_days=2 today=free unsessioned=]"
    practice = {"review_count": 3, "streak": 3, "last_rating": "good", "last_answer": answer, "due_at": 2e9}
    item = earlier_item(
        row_of("mistake", explanation=explanation, section_title="Signs", practice=practice), Calendar()
    )
    assert item.explanation == "Why"
    assert not (item.corrected)
    assert item.client == "poke"
    assert item.day == DAY
    assert item.session == "a b"
    assert item.schedule.free_days == 2
    assert item.due_at == 2e9


LOOKALIKES = [
    'Tags: ["x"]',
    "Misconception: L",
    "Corrected in the chat: no",
    "Reported by poke on 2030-01-01.",
    "Example: e",
    NOT_ATTEMPTED,
]


@given(
    st.sampled_from(["card", "mistake"]),
    st.lists(lines | st.sampled_from(LOOKALIKES)),
    st.booleans(),
    st.none() | st.booleans(),
)
def test_no_note_can_pass_for_what_is_added_to_it(kind, note, is_plain, corrected):
    item = {"card": Card, "mistake": Mistake}[kind](
        id=new_item_id(kind), subject_id="0123456789", front="Q", explanation="\n".join(note), day=DAY
    )
    if not is_plain:
        item.schedule = after_review(Schedule(), review("free", 0))
        item.tags = ("a",)
    if kind == "card":
        item.first_subject_id = item.subject_id
    else:
        item.misconception = "" if is_plain else "L"
        item.corrected = corrected
    read = study_item_in(row_of(kind) | entry_for(item, item.id, "Subject", reviews=0, lapses=0))
    assert read == item


def review(result, day, hour=12, zone="UTC"):
    return Review("c", result, datetime(2030, 1, 1, hour, tzinfo=UTC).timestamp() + day * 86400, f"{zone} 04:00")


@pytest.mark.parametrize(
    ("parts", "sent", "new"),
    [
        ([], "ab", "ab"),
        (["ab"], "ab", ""),
        (["ab"], "abcd", "cd"),
        (["ab"], "aba", "a"),
        (["ab", "c"], "abcc", "c"),
        (["abc"], "bcd", "d"),
        (["ab"], "cd", "cd"),
        (["ab", "cd"], "cd", ""),
        (["abc"], "axy", "axy"),
        (["abc", "axy"], "axy", ""),
        (["abcd"], "aBcde", "Bcde"),
        (["abc"], "cd", "cd"),
        (["abc"], "b", "b"),
        (["abc", "xy"], "axy", ""),
        (["abcd", "Bcdef"], "aBcdefgh", "gh"),
    ],
)
def test_which_lines_of_a_transcript_are_new(parts, sent, new):
    assert unsaved([*sent], [[*part] for part in parts]) == [*new]


def test_the_rules_name_no_route():
    """The import rules cannot see a request that is sent through an object that was passed in."""
    files = (ROOT / "deeptutor_mcp/study").rglob("*.py")
    assert {file.parent.name for file in files if '"/api/' in file.read_text()} <= {"reports", "service"}
