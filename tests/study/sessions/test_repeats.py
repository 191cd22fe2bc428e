"""A call repeats an earlier one only in the same subject, and only for a while."""

import pytest

from tests.support.checks import choice

HOUR = 3600
DAY = 86400
FINISH = {"report": "We drilled the words.", "debrief": "It went well."}
RESULTS = [{"card": "mesa", "result": "free"}]
MISTAKE = {"question": "The table?", "learner_answer": "el mesa", "correct_answer": "mesa"}


@pytest.fixture
def mesa(learner):
    """By subject, the id of its card "mesa"."""
    sent = [{"front": "mesa", "back": "table"}]
    return {
        subject: learner.write("log_cards", subject=subject, cards=sent)["added"][0]["id"]
        for subject in ("Portuguese", "Spanish")
    }


@pytest.mark.parametrize("change", [{"suspended": True}, {"front": "mesas"}])
def test_the_same_edit_in_two_subjects_changes_two_cards(learner, mesa, change):
    for subject, card in [*mesa.items(), *mesa.items()]:
        assert learner.write("edit_card", subject=subject, card="mesa", **change)["id"] == card


def test_an_edit_does_not_follow_a_card_from_another_subject(learner, mesa):
    learner.write("log_cards", subject="Maths", cards=[{"front": "2 + 2", "back": "4"}])
    learner.write("edit_card", subject="Spanish", card="mesa", back="desk")
    assert learner.error("edit_card", subject="Maths", card="mesa", back="desk", confirm=True)["code"] == "NOT_FOUND"


def test_an_old_front_names_its_card_only_for_an_hour(learner, mesa, clock):
    learner.write("edit_card", card="mesa", front="tabla")
    clock.advance(2 * HOUR)
    assert learner.error("edit_card", card="mesa", front="tabla", confirm=True)["code"] == "NOT_FOUND"


def test_a_repeated_edit_does_not_undo_a_later_one(learner, mesa):
    learner.write("edit_card", card="mesa", front="tabla")
    learner.write("edit_card", card="tabla", front="escritorio")
    assert learner.error("edit_card", card="mesa", front="tabla", confirm=True)["code"] == "NOT_FOUND"


@pytest.mark.parametrize("session", [{}, {"session_id": "daily-drill"}])
def test_the_same_finish_is_a_repeat_next_morning_and_a_new_session_weeks_later(learner, mesa, clock, session):
    finish = FINISH | session | {"subject": "Spanish", "card_results": RESULTS}
    learner.write("finish_session", **finish)
    clock.advance(17 * HOUR)
    assert learner.write("finish_session", **finish)["debrief"]["status"] == "already_saved"
    clock.advance(21 * DAY)
    later = learner.write("finish_session", **finish)
    assert later["debrief"]["status"] == "saved"
    assert later["card_results"][0]["counted"]


def test_a_finish_does_not_repeat_what_its_session_logged_weeks_before(learner, mesa, clock):
    session = learner.call("start_session", subject="Spanish")["session_id"]
    learner.write("review_card", session_id=session, **RESULTS[0])
    clock.advance(21 * DAY)
    finished = learner.write("finish_session", **FINISH, session_id=session, card_results=RESULTS)
    assert finished["card_results"][0]["counted"]


def test_a_finish_with_the_id_of_another_subjects_session_is_no_repeat(learner, mesa):
    learner.write("finish_session", **FINISH, subject="Spanish")
    session = learner.call("start_session", subject="Portuguese")["session_id"]
    finished = learner.write("finish_session", **FINISH, session_id=session)
    assert finished["subject"] == "Portuguese"
    assert finished["debrief"]["status"] == "saved"


def test_a_finish_does_not_repeat_another_clients_in_another_subject(learner, mesa):
    learner.call("start_session", subject="Portuguese")
    learner.another("phone").write("finish_session", **FINISH, subject="Spanish")
    assert learner.write("finish_session", **FINISH)["subject"] == "Portuguese"


def test_the_same_mistake_in_another_subject_is_saved(learner, mesa):
    learner.write("log_mistake", subject="Spanish", **MISTAKE)
    finished = learner.write("finish_session", **FINISH, subject="Portuguese", mistakes=[MISTAKE])
    assert finished["mistakes"][0]["status"] == "saved"


def test_the_same_check_is_a_new_one_once_another_subject_is_started(pupil):
    pupil.api.new_path()
    for subject in ("Portuguese", "Spanish"):
        pupil.write("set_study_goal", subject=subject, goal="Talk")
        pupil.call("start_session", subject=subject)
        first, repeat = (pupil.write("start_check", questions=[choice(1)]) for _ in range(2))
        assert first["subject"] == subject
        assert repeat["check_id"] == first["check_id"]


def test_a_deck_is_imported_again_once_its_subject_was_deleted(learner):
    deck = {"subject": "Words", "text": "front,back\nmesa,table\nsilla,chair\n", "kind": "cards"}
    learner.write("add_material", **deck)
    learner.write("edit_subject", subject="Words", archived=True)
    learner.write("edit_subject", subject="Words", delete=True)
    learner.write("add_material", **deck)
    assert len(learner.call("list_cards", subject="Words")["cards"]) == 2
