"""An edit goes only to the card that was named, and its reply holds what it replaced."""

import pytest

from tests.support.entries import entry_of
from tests.support.ledger import give_former_id

PHRASE, MEANING = "echar de menos la casa", "to miss home"


@pytest.fixture
def card(learner):
    """The id of a Spanish card. The learner also studies Maths."""
    learner.write("log_cards", subject="Maths", cards=[{"front": "2 + 2", "back": "4"}])
    sent = {"front": PHRASE, "back": MEANING, "example": "La echo de menos.", "tags": ["home", "verbs"]}
    return learner.write("log_cards", subject="Spanish", cards=[sent])["added"][0]["id"]


@pytest.fixture
def number(card, state):
    """A bare number that an earlier release gave out as the card's id."""
    give_former_id(state, card, 9)
    return "9"


def listed(learner, subject="Spanish", **filters):
    return learner.call("list_cards", subject=subject, **filters)["cards"]


def refusal(learner, tool, **arguments):
    return learner.error(tool, confirm=True, **arguments)["message"]


def test_words_that_only_fit_a_card_change_nothing_and_list_it(learner, card):
    before = listed(learner)
    changes = [
        {"front": "hogar"},
        {"back": "house"},
        {"example": "Mi casa."},
        {"clear": ["example"]},
        {"tags": ["nouns"]},
        {"suspended": True},
        {"move_to": "Maths"},
        {"delete": True},
    ]
    for name in ("casa", PHRASE.upper()):
        for change in changes:
            assert f"id:{card}" in refusal(learner, "edit_card", card=name, **change)
    assert listed(learner) == before


def test_an_edit_and_its_repeat_hold_what_was_replaced(learner, card):
    edits = [
        ({"card": PHRASE, "back": "house"}, {"back": MEANING}),
        ({"card": PHRASE, "front": "la casa"}, {"front": PHRASE}),
        ({"card": card, "clear": ["example"]}, {"example": "La echo de menos."}),
        ({"card": card, "tags": ["nouns"]}, {"tags": ["home", "verbs"]}),
        ({"cards": [card], "clear": ["tags"]}, {"tags": {"nouns": [card]}}),
        ({"card": card, "subject": "Spanish", "move_to": "Maths"}, {"subject": "Spanish"}),
        ({"cards": [card], "subject": "Maths", "move_to": "Spanish"}, {"subject": {"Maths": [card]}}),
    ]
    for edit, replaced in edits:
        for _ in range(2):
            assert learner.write("edit_card", **edit)["replaced"] == replaced


def test_a_deletion_changes_nothing_else_about_the_card(learner, card):
    learner.write("edit_card", card=card, suspended=True)
    before = listed(learner)
    assert "delete alone" in refusal(learner, "edit_card", card=card, delete=True, clear=["tags"])
    learner.write("edit_card", card=card, delete=True, suspended=False)
    learner.write("edit_card", card=card, restore=True)
    assert listed(learner) == before


def test_an_edit_that_overwrites_nothing_reports_nothing(learner, card):
    assert "replaced" not in learner.write("edit_card", card=card, back=MEANING, suspended=True)


def test_a_mistakes_label_is_reported_when_it_is_replaced(learner):
    sent = {"question": "2 + 2?", "learner_answer": "5", "correct_answer": "4", "misconception": "Counting"}
    mistake = learner.write("log_mistake", subject="Maths", **sent)["entry_id"]
    assert learner.write("edit_card", card=mistake, clear=["misconception"])["replaced"] == {
        "misconception": "Counting"
    }


def test_a_goal_and_a_subject_report_what_was_replaced(learner):
    first = learner.write(
        "set_study_goal", subject="Spanish", goal="Order a meal", mission="Travel", minutes_per_day=10
    )
    assert "replaced" not in first
    learner.write("edit_subject", subject="Spanish", aliases=["ES"])
    for _ in range(2):
        goal = learner.write("set_study_goal", subject="Spanish", goal="Read a novel", clear=["mission"])
        assert goal["replaced"] == {"goal": "Order a meal", "mission": "Travel"}
    for _ in range(2):
        subject = learner.write("edit_subject", subject="Spanish", name="Español", aliases=["Castellano"])
        assert subject["replaced"] == {"name": "Spanish", "aliases": ["ES"]}


def test_no_edit_leaves_the_subject_that_was_named(learner, card):
    before = listed(learner)
    for name in (card, f"id:{card}"):
        calls = [
            ("edit_card", {"card": name, "back": "nine"}),
            ("edit_card", {"card": name, "back": "nine", "move_to": "Spanish"}),
            ("edit_card", {"card": name, "delete": True}),
            ("edit_card", {"cards": [name], "suspended": True}),
            ("update_focus", {"move_on": [name]}),
        ]
        for tool, arguments in calls:
            assert "is in 'Spanish', not in 'Maths'" in refusal(learner, tool, subject="Maths", **arguments)
    assert listed(learner) == before


def test_no_card_is_restored_outside_the_subject_that_was_named(learner, card):
    learner.write("edit_card", card=card, delete=True)
    for which in ({"card": card}, {"card": f"id:{card}"}, {"cards": [card]}):
        assert "is in 'Spanish'" in refusal(learner, "edit_card", subject="Maths", restore=True, **which)
    assert listed(learner) == []


def test_a_bare_number_is_not_another_subjects_id(learner, number):
    session = learner.call("start_session", subject="Maths")["session_id"]
    result = {"card": number, "result": "missed"}
    finish = {"report": "Sums", "debrief": "Fine", "card_results": [result]}
    for where in ({"subject": "Maths"}, {"session_id": session}):
        assert "is in 'Spanish'" in refusal(learner, "review_card", **result, **where)
        assert "is in 'Spanish'" in refusal(learner, "edit_card", card=number, back="nine", **where)
        assert "is in 'Spanish'" in refusal(learner, "finish_session", **finish, **where)
    assert listed(learner)[0]["status"] == "new"


def test_an_explicit_id_is_reviewed_from_any_subject(learner, card, number):
    for name in (card, f"id:{card}", f"id:{number}"):
        assert learner.write("review_card", subject="Maths", card=name, result="missed")["subject"] == "Spanish"


def test_a_number_that_is_both_an_id_and_a_front_is_not_guessed(learner, number):
    learner.write("log_cards", subject="Spanish", cards=[{"front": number, "back": "nueve"}])
    for change in ({"back": "nine"}, {"delete": True}):
        assert "Send 'id:9' or 'front:9'" in refusal(learner, "edit_card", card=number, **change)


def test_a_repeated_deletion_by_front_spares_the_card_with_that_id(learner, card, number):
    learner.write("log_cards", subject="Spanish", cards=[{"front": number, "back": "nueve"}])
    for name in (f"front:{number}", number):
        assert learner.write("edit_card", card=name, delete=True)["front"] == number
    assert [each["id"] for each in listed(learner)] == [card]


def test_deeptutors_own_number_is_reviewed_from_any_subject(pupil):
    pupil.write("log_cards", subject="Maths", cards=[{"front": "2 + 2", "back": "4"}])
    question = str(pupil.api.new_question()["id"])
    assert pupil.write("review_card", subject="Maths", card=question, result="free")["counted"]


@pytest.fixture
def entry_number(pupil):
    """The number that DeepTutor gave the entry of the Maths card "81"."""
    pupil.write("log_cards", subject="Maths", cards=[{"front": "81", "back": "9 squared"}])
    return str(entry_of(pupil.api, "81")["id"])


def test_a_bare_entry_number_changes_no_card(pupil, entry_number):
    before = listed(pupil, "Maths")
    for tool, arguments in (
        ("edit_card", {"back": "one"}),
        ("edit_card", {"delete": True}),
        ("review_card", {"result": "missed"}),
    ):
        assert f"send id:{entry_number}" in refusal(pupil, tool, card=entry_number, **arguments)
    assert "no card has the id" in refusal(pupil, "edit_card", cards=[entry_number], suspended=True)
    assert listed(pupil, "Maths") == before


def test_an_entry_number_counts_when_it_is_called_an_id(pupil, entry_number):
    assert pupil.write("review_card", card=f"id:{entry_number}", result="free")["front"] == "81"


def test_a_bulk_edit_in_a_session_takes_no_bare_number_from_another_subject(learner, number):
    session = learner.call("start_session", subject="Maths")["session_id"]
    assert "is in 'Spanish'" in refusal(learner, "edit_card", session_id=session, cards=[number], tags=["squares"])


def test_a_deleted_card_is_said_to_be_deleted(learner, card):
    learner.write("edit_card", card=card, delete=True)
    assert "It was deleted" in refusal(learner, "review_card", subject="Spanish", card=PHRASE, result="free")


def test_a_restore_by_id_names_the_cards_own_subject(learner, card):
    learner.write("edit_card", card=card, delete=True)
    learner.write("log_cards", subject="Maths", cards=[{"front": "3 + 3", "back": "6"}])
    assert learner.write("edit_card", card=card, restore=True)["subject"] == "Spanish"
