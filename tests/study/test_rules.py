from dataclasses import replace
from datetime import UTC, date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deeptutor_mcp.study.cards.focus_rules import FocusInputs, settle
from deeptutor_mcp.study.cards.rules import count_use
from deeptutor_mcp.study.sessions.transcripts import unsaved
from deeptutor_mcp.study.store.entries import Card, Reviews
from deeptutor_mcp.study.store.formats import Debrief, Focus, MistakeNotes, ReviewState, Signature, parse_record
from deeptutor_mcp.study.store.ids import digest, subject_id_of
from deeptutor_mcp.study.store.review_log import ReviewLog, Use
from deeptutor_mcp.text.likeness import normal
from deeptutor_mcp.text.spacing import one_line
from tests.support.service import ROOT

DAY = date(2030, 1, 1)
lines = st.text(min_size=1).map(one_line).filter(bool)


def test_format_1_still_opens():
    """Stored in learners' DeepTutors. These literals must never change."""
    assert (subject_id_of(" SPANISH "), digest(normal("La  Cuenta"))) == ("ff35c99acd", "619a2f706288e197fcc7")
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
    assert parse_record({"metadata": {"deeptutor_mcp": record}}) == Debrief(
        subject="s", client="poke", day=DAY, at=1.5, session="x", content="c"
    )
    text, signature = Signature.split(
        "Why\nMisconception: Signs\nCorrected in the chat: no\nReported by poke on 2030-01-01 in session a b."
    )
    assert MistakeNotes.parse(text, "Signs") == MistakeNotes("Why", "Signs", False)
    assert signature == Signature("poke", DAY, "a b")
    tally = ReviewState.parse(
        "Missed, as poke reported. [study-1 day=2030-01-01 promoted= free_days=0 today=missed unsessioned=]"
    )
    assert tally == ReviewState(DAY, None, 0, frozenset({"missed"}))


@given(st.text().map(str.strip), lines, st.booleans(), st.none() | lines)
def test_no_text_can_pass_for_a_label_or_a_signature(explanation, label, corrected, session):
    forged = f"{explanation}\nReported by someone on 2001-01-01.".strip()
    notes, signature = MistakeNotes(forged, label, corrected), Signature("poke", DAY, session)
    text, read = Signature.split(f"{notes}\n{signature}")
    assert (MistakeNotes.parse(text, notes.misconception), read) == (notes, signature)


@given(st.lists(st.tuples(st.integers(0, 30), st.sampled_from(["free", "with_help", "missed"]), st.booleans())))
def test_free_days_never_exceed_the_days_of_free_use_since_help(steps):
    reviews, at, since_help = Reviews(), 2e9, set()
    for hours_later, result, is_due in steps:
        at += hours_later * 3600
        day, before = datetime.fromtimestamp(at, UTC).date(), reviews
        verdict = count_use(replace(reviews, due_at=at - 1 if is_due else at + 1), Use(result, at, ""), day)
        assert verdict or (result == "free" and not is_due)
        if verdict:
            log = ReviewLog.parse(str(verdict.log))
            assert verdict.is_scheduled == (is_due or result == "missed")
            assert log.free_days <= 1 or log.free_days == before.free_days or at - before.log.counted[1] >= 6 * 3600
            since_help = since_help | {day} if result == "free" else set()
            reviews = Reviews(free_days=log.free_days, log=log)
        assert bool(since_help) <= reviews.free_days <= len(since_help)


@given(
    st.lists(st.sampled_from([None, "again", "good", "moved-on"]), max_size=12), st.integers(1, 5), st.integers(0, 8)
)
def test_settling_focus_twice_changes_nothing(kinds, size, sessions):
    cards = {
        n: Card(
            id=n, is_moved_on=kind == "moved-on", reviews=Reviews(count=int(bool(kind)), was_last_free=kind == "good")
        )
        for n, kind in enumerate(kinds)
    }
    focus = Focus()
    for finished in range(sessions + 1):
        now = FocusInputs(cards, range(1, finished + 1), size)
        focus = settle(focus, now)
        assert settle(focus, now) == focus
        assert len(focus.places) <= size
        assert all(kinds[place.card] in (None, "again") and finished - place.since < 3 for place in focus.places)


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


def test_in_a_small_deck_a_card_sits_out_one_session():
    focus, sizes = Focus(), []
    for finished in range(6):
        focus = settle(focus, FocusInputs({1: Card(id=1)}, range(1, finished + 1)))
        sizes.append(len(focus.places))
    assert sizes == [1, 1, 1, 0, 1, 1]


def test_only_the_store_names_a_route():
    """The import rules cannot see a request that is sent through an object that was passed in."""
    files = (ROOT / "deeptutor_mcp/study").rglob("*.py")
    assert {file.parent.name for file in files if '"/api/' in file.read_text()} == {"store"}
