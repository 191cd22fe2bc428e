"""An edit goes only to the card that was named, and its reply holds what it replaced."""

import pytest

PHRASE, MEANING = "echar de menos la casa", "to miss home"


@pytest.fixture
def card(pupil):
    """The id of a Spanish card. The learner also studies Maths."""
    pupil.write("log_cards", subject="Maths", cards=[{"front": "2 + 2", "back": "4"}])
    sent = {"front": PHRASE, "back": MEANING, "example": "La echo de menos.", "tags": ["home", "verbs"]}
    return pupil.write("log_cards", subject="Spanish", cards=[sent])["added"][0]["id"]


@pytest.fixture
def number(pupil, card):
    """The card's id, if that is a bare number."""
    if not card.isdigit():
        pytest.skip("A new card's id cannot be mistaken for a front.")
    return card


def listed(pupil, subject="Spanish", **filters):
    return pupil.call("list_cards", subject=subject, **filters)["cards"]


def refusal(pupil, tool, **arguments):
    return pupil.error(tool, confirm=True, **arguments)["message"]


def test_words_that_only_fit_a_card_change_nothing_and_list_it(pupil, card):
    before = listed(pupil)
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
            assert f"id:{card}" in refusal(pupil, "edit_card", card=name, **change)
    assert listed(pupil) == before


def test_an_edit_and_its_repeat_hold_what_was_replaced(pupil, card):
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
            assert pupil.write("edit_card", **edit)["replaced"] == replaced


def test_an_edit_that_overwrites_nothing_reports_nothing(pupil, card):
    assert "replaced" not in pupil.write("edit_card", card=card, back=MEANING, suspended=True)


def test_a_mistakes_label_is_reported_when_it_is_replaced(pupil):
    sent = {"question": "2 + 2?", "learner_answer": "5", "correct_answer": "4", "misconception": "Counting"}
    mistake = pupil.write("log_mistake", subject="Maths", **sent)["entry_id"]
    assert pupil.write("edit_card", card=mistake, clear=["misconception"])["replaced"] == {"misconception": "Counting"}


def test_a_goal_and_a_subject_report_what_was_replaced(pupil):
    first = pupil.write("set_study_goal", subject="Spanish", goal="Order a meal", mission="Travel", minutes_per_day=10)
    assert "replaced" not in first
    pupil.write("edit_subject", subject="Spanish", aliases=["ES"])
    for _ in range(2):
        goal = pupil.write("set_study_goal", subject="Spanish", goal="Read a novel", clear=["mission"])
        assert goal["replaced"] == {"goal": "Order a meal", "mission": "Travel"}
    for _ in range(2):
        subject = pupil.write("edit_subject", subject="Spanish", name="Español", aliases=["Castellano"])
        assert subject["replaced"] == {"name": "Spanish", "aliases": ["ES"]}


def test_no_edit_leaves_the_subject_that_was_named(pupil, card):
    before = listed(pupil)
    for name in (card, f"id:{card}"):
        calls = [
            ("edit_card", {"card": name, "back": "nine"}),
            ("edit_card", {"card": name, "back": "nine", "move_to": "Spanish"}),
            ("edit_card", {"card": name, "delete": True}),
            ("edit_card", {"cards": [name], "suspended": True}),
            ("update_focus", {"move_on": [name]}),
        ]
        for tool, arguments in calls:
            assert "is in 'Spanish', not in 'Maths'" in refusal(pupil, tool, subject="Maths", **arguments)
    assert listed(pupil) == before


def test_no_card_is_restored_outside_the_subject_that_was_named(pupil, card):
    pupil.write("edit_card", card=card, delete=True)
    for which in ({"card": card}, {"card": f"id:{card}"}, {"cards": [card]}):
        assert "is in 'Spanish'" in refusal(pupil, "edit_card", subject="Maths", restore=True, **which)
    assert listed(pupil) == []


def test_a_bare_number_is_not_another_subjects_id(pupil, number):
    session = pupil.call("start_session", subject="Maths")["session_id"]
    result = {"card": number, "result": "missed"}
    finish = {"report": "Sums", "debrief": "Fine", "card_results": [result]}
    for where in ({"subject": "Maths"}, {"session_id": session}):
        assert "is in 'Spanish'" in refusal(pupil, "review_card", **result, **where)
        assert "is in 'Spanish'" in refusal(pupil, "edit_card", card=number, back="nine", **where)
        assert "is in 'Spanish'" in refusal(pupil, "finish_session", **finish, **where)
    assert listed(pupil)[0]["status"] == "new"


def test_an_explicit_id_and_deeptutors_own_number_are_reviewed_from_any_subject(pupil, card):
    assert pupil.write("review_card", subject="Maths", card=f"id:{card}", result="missed")["subject"] == "Spanish"
    question = str(pupil.api.new_question()["id"])
    assert pupil.write("review_card", subject="Maths", card=question, result="free")["counted"]
