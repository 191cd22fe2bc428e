import pytest

from deeptutor_mcp.text.cloze import cloze_cards
from deeptutor_mcp.text.likeness import close_names
from tests.support.entries import (
    delete_in_the_app,
    review_in_the_app,
)
from tests.support.study import DAY, cards, fronts


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{{c1::Paris}} is in {{c2::France::land}}", [("[…] is in France", "Paris"), ("Paris is in [land]", "France")]),
        ("{{c1::a}} and {{c1::b}}", [("[…] and […]", "a, b")]),
        (r"$x = {{c1::\frac{a}{b}}}$", [("$x = […]$", r"$x = \frac{a}{b}$")]),
        ("{{c1::No}} {{c1::No}} {{c1::Yes}}", [("[…] […] […]", "No, No, Yes")]),
        ("{{c1::the {{c2::cell}} wall}}", [("[…]", "the cell wall"), ("the […] wall", "cell")]),
        ("{{c1::光合作用}}发生在叶绿体，光合作用需要光", [("[…]发生在叶绿体，[…]需要光", "光合作用")]),
        ("{{c1::Rome::like Rome}}: rome, Romeo", [("[…]: […], Romeo", "Rome")]),
    ],
)  # fmt: skip
def test_a_cloze_never_shows_its_answer(text, expected):
    assert list(cloze_cards(text).values()) == expected


@pytest.mark.parametrize(
    ("typed", "close"),
    [("linalg", ["Linear algebra"]), ("Spanihs", ["Spanish"]), ("线代", ["线性代数"]), ("Physics", [])],
)
def test_close_names(typed, close):
    assert close_names(typed, ["Spanish", "Linear algebra", "线性代数"]) == close


def test_reversed_cloze_and_tagged_cards(learner, clock):
    sent = [
        {"front": "el perro", "back": "the dog", "reverse": True, "tags": ["Animals"]},
        {"front": "el can", "back": "the dog", "reverse": True},
        {"front": "{{c1::H}}₂{{c2::O}}"},
    ]
    added = learner.write("log_cards", cards=sent)["added"]
    assert fronts(added) == ["el perro", "the dog", "el can", "the dog", "[…]₂O", "H₂[…]"]
    assert learner.write("log_cards", cards=sent)["added"] == []
    learner.write("review_card", card="el perro", result="free")
    clock.advance(86400)
    (left,) = learner.call("get_due_cards", tag="animals", show_answers=True)["cards"]
    assert left["front"] == "the dog"
    assert left["back"] == "el perro"
    assert left["tags"] == ["Animals"]
    assert "could mean" in learner.error("review_card", card="the dog", result="free", confirm=True)["message"]
    error = learner.error("log_cards", cards=[{"front": "{{c1::open"}, {"front": "bare"}, *cards("fine")], confirm=True)
    assert error["code"] == "PARTIAL_SAVE"
    assert "not closed" in error["message"]
    assert "back is required" in error["message"]


def test_new_cards_are_rationed_and_todays_talk_comes_before_a_backlog(learner, clock):
    learner.write("set_study_goal", subject="Words", new_cards_per_day=3, focus_size=1)
    for start in (0, 60):
        learner.write("log_cards", cards=cards(*(f"bulk {n}" for n in range(start, start + 60))))
    learner.write("update_focus", move_on=["bulk 1"])
    learner.write("log_cards", cards=cards("just met"))
    due = learner.call("get_due_cards")
    assert fronts(due["cards"]) == ["just met", "bulk 0", "bulk 2"]
    assert due["due"] == {"reviews": 0, "mistakes": 0, "new_cards": 120, "new_cards_today": 3}
    for card in due["cards"]:
        learner.write("review_card", card=card["id"], result="free")
    assert learner.call("get_due_cards")["cards"] == learner.call("get_due_cards", all_subjects=True)["cards"] == []
    clock.advance(DAY)
    assert fronts(learner.call("get_due_cards")["cards"]) == ["bulk 3", "bulk 4", "bulk 5"]
    learner.write("set_study_goal", clear=["new_cards_per_day"])
    assert len(learner.call("get_due_cards", limit=50)["cards"]) == 50


@pytest.mark.slow
def test_the_counts_of_a_large_bank_follow_changes_made_in_deeptutor(pupil, clock):
    for start in (0, 60):
        pupil.write("log_cards", cards=cards(*(f"card {n}" for n in range(start, start + 60))))
    assert pupil.call("start_session")["due"]["new_cards"] == 120
    review_in_the_app(pupil.api, "card 119", "again")
    delete_in_the_app(pupil.api, "card 118")
    pupil.api.new_question()
    clock.advance(3600)
    assert pupil.call("start_session")["due"] == {
        "reviews": 1,
        "mistakes": 0,
        "new_cards": 118,
        "deeptutor_questions": 1,
    }


@pytest.mark.parametrize(
    ("slip", "meant", "status"),
    [("missed", "free", "learning"), ("free", "missed", "shaky"), ("free", "with_help", "shaky")],
)
def test_a_slip_of_the_finger_is_corrected(learner, slip, meant, status):
    learner.write("log_cards", cards=cards("a"))
    assert learner.error("review_card", card="a", result=meant, correction=True, confirm=True)["field"] == "correction"
    learner.write("review_card", card="a", result=slip)
    receipt = learner.write("review_card", card="a", result=meant, correction=True)
    assert receipt["status"] == status
    assert receipt["replaced"] == slip
    assert not learner.write("review_card", card="a", result=meant, correction=True)["counted"]
    assert learner.call("start_session")["since_last_debrief"][0]["results"] == {meant: 1}
    assert learner.call("get_progress")["cards"][status] == 1
