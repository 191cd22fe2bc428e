"""An edit keeps an item's reviews, here and in DeepTutor's copy."""

from deeptutor_mcp.upstream.verbatim import as_indented
from tests.support.deeptutor import ENTRIES
from tests.support.entries import (
    categories_in,
    practice_state_of,
)
from tests.support.study import FINISH, MISTAKE, cards, fronts


def refused(client, tool, **arguments):
    return client.error(tool, confirm=True, **arguments)["message"]


def labels(client, subject=None):
    return {
        row["misconception"]: row["times"]
        for row in client.call("list_misconceptions", subject=subject)["misconceptions"]
    }


def test_a_card_is_edited_suspended_moved_and_deleted_with_its_reviews(pupil, clock):
    pupil.write("set_study_goal", subject="French", goal="Talk")
    card, _ = pupil.write("log_cards", subject="Spanish", cards=cards("a", "b"))["added"]
    pupil.write("review_card", card="a", result="free")
    before = practice_state_of(pupil.api, "a")
    edited = pupil.write("edit_card", card="a", front="  $x$\n  甲", example="e.g.", tags=["x", "X"])
    assert edited == {
        "subject": "Spanish", "id": card["id"], "front": "  $x$\n  甲", "status": "learning", "back": "a means",
        "example": "e.g.", "tags": ["x"], "suspended": False, "replaced": {"front": "a"},
    }  # fmt: skip
    assert "has that card already" in refused(pupil, "edit_card", card=card["id"], front="b", back="b means")
    assert "Did you mean 'French'" in refused(pupil, "edit_card", card=card["id"], move_to="Frnch")
    assert "only a mistake" in refused(pupil, "edit_card", card="b", misconception="Label")
    clock.advance(4 * 86400)
    for suspended, due in ((True, 0), (False, 1)):
        pupil.write("edit_card", card=card["id"], suspended=suspended)
        assert (
            pupil.call("get_due_cards")["due"]["reviews"]
            == pupil.call("get_progress")["cards"]["due_for_review"]
            == due
        )
    assert "tags" not in pupil.write("edit_card", card=card["id"], move_to="french", clear=["tags"])
    assert [fronts(pupil.call("get_due_cards", subject=each)["cards"]) for each in ("Spanish", "French")] == [
        ["b"],
        [edited["front"]],
    ]
    assert practice_state_of(pupil.api, as_indented(edited["front"])) | {"version": 0} == before | {"version": 0}
    assert categories_in(pupil.api)["French: in review"]["entry_count"] == 1
    assert pupil.write("edit_card", card=card["id"], delete=True)["deleted"]
    assert pupil.call("get_progress", subject="French")["cards"]["total"] == 0


def test_a_mistake_is_edited_and_labels_merge(pupil):
    slips = [
        MISTAKE | {"question": f"Q{n}", "misconception": label} for n, label in enumerate(["Chain", "Chain", "链式"])
    ]
    saved = pupil.write("finish_session", **FINISH, subject="Calculus", mistakes=slips)["mistakes"]
    pupil.write("edit_card", card=saved[0]["entry_id"], back="3 cos 3x", misconception="Signs")
    assert labels(pupil) == {"Signs": 1, "Chain": 1, "链式": 1}
    merged = pupil.write("edit_subject", subject="calculus", rename_misconception={"old": "chain", "new": "链式"})
    assert merged["misconception"] == {"label": "链式", "renamed": 1, "merged_with": 1, "replaced": ["Chain"]}
    assert (
        labels(pupil)
        == {name: row["entry_count"] for name, row in categories_in(pupil.api).items()}
        == {"Signs": 1, "链式": 2}
    )
    assert "'Signs'" in refused(
        pupil, "edit_subject", subject="Calculus", rename_misconception={"old": "?", "new": "x"}
    )


def test_deeptutors_own_question_is_not_edited(pupil):
    question = str(pupil.api.new_question()["id"])
    # The first study call waits for what DeepTutor holds.
    assert "DeepTutor's own" in refused(pupil, "edit_card", card=question, delete=True)


def test_an_upsert_makes_no_twin_of_a_card(pupil):
    (card,) = pupil.write("log_cards", cards=cards("a"))["added"]
    key = pupil.call("get_question_entry", entry_id=card["id"])["question_id"]
    assert "edit_card" in refused(pupil, "upsert_question_entry", question_id=key, question="a", correct_answer="new")
    assert pupil.api.get(ENTRIES)["total"] == 1
