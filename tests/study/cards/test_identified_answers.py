"""Answers that a widget or the review page has given an id."""

import time

import pytest

from tests.support.entries import entry_of
from tests.support.ledger import STANDING, rows
from tests.support.study import cards

DAY = 86400


@pytest.fixture
def answer(learner):
    (card,) = learner.write("log_cards", subject="Words", cards=cards("uno"))["added"]

    def answer(answer_id, result, **more):
        for_widget = {"answer_id": answer_id} | more
        return learner.write("review_card", card=f"id:{card['id']}", result=result, for_widget=for_widget)

    return answer


def results(state):
    return [result for _, result in rows(state, STANDING)]


def test_only_the_same_id_is_a_repeat(answer, state):
    for answer_id in ("a", "b", "a", "c"):
        answer(answer_id, "missed")
    assert results(state) == ["missed"] * 3


def test_a_quick_round_of_taps_takes_only_its_real_minutes_off_the_day(answer, learner, clock):
    for number in range(25):
        answer(str(number), "missed")
        clock.advance(5)
    assert learner.call("start_session")["minutes_today"] == 28


def test_undo_voids_that_answer_and_no_later_one(answer, learner, clock, state):
    answer("a", "missed")
    clock.advance(DAY)
    learner.write("review_card", card="uno", result="easy")
    answer("a", "missed", undo=True)
    assert results(state) == ["easy"]
    assert learner.call("list_cards")["cards"][0]["lapses"] == 0


def test_an_answer_that_was_taken_back_stays_void_when_it_arrives_again(answer, learner, state):
    answer("a", "free")
    answer("a", "free", undo=True)
    answer("a", "free")
    assert results(state) == []
    assert learner.call("get_due_cards")["cards"][0]["status"] == "new"


def test_undo_of_an_answer_that_never_arrived_changes_nothing(answer, state):
    answer("a", "free")
    answer("b", "free", undo=True)
    assert results(state) == ["free"]


def test_a_late_answer_is_replayed_before_a_later_review(answer, learner, clock):
    given_at = time.time()
    clock.advance(3 * DAY)
    learner.write("review_card", card="uno", result="free")
    answer("a", "missed", given_at=given_at)
    (card,) = learner.call("list_cards")["cards"]
    assert card["status"] == "learning"
    assert card["lapses"] == 1


def test_a_late_answer_counts_for_the_day_on_which_it_was_given(answer, learner, clock):
    given_at = time.time()
    clock.advance(DAY)
    answer("a", "missed", given_at=given_at)
    answer("b", "free")
    assert learner.call("show_progress")["streak_days"] == 2


@pytest.mark.parametrize("given_at", [0, 30_000_000_000])
def test_an_answer_lies_between_the_making_of_its_card_and_now(answer, state, given_at):
    answer("a", "free", given_at=given_at)
    ((made_at, at),) = rows(state, "SELECT made_at, at FROM reviews JOIN items ON items.id = item_id")
    assert made_at <= at <= time.time()


@pytest.mark.parametrize("result", ["hard", "free", "easy"])
def test_a_buttons_interval_comes_true(answer, learner, clock, result):
    days = answer("a", "missed")["days"][result]
    answer("b", result)
    clock.advance((days - 1) * DAY)
    assert learner.call("show_cards")["due_in_all"] == 0
    clock.advance(DAY)
    assert learner.call("show_cards")["due_in_all"] == 1


def test_deeptutor_is_told_when_a_miss_was_a_slip(pupil):
    pupil.write("log_cards", subject="Words", cards=cards("uno"))
    pupil.write("review_card", card="uno", result="missed", for_widget={"answer_id": "a"})
    assert entry_of(pupil.api, "uno")["practice"]["last_rating"] == "again"
    pupil.write("review_card", card="uno", result="missed", for_widget={"answer_id": "a", "undo": True})
    pupil.write("review_card", card="uno", result="free", for_widget={"answer_id": "b"})
    assert entry_of(pupil.api, "uno")["practice"]["last_rating"] == "good"


def test_one_of_deeptutors_own_questions_is_dealt_and_answered(pupil, clock):
    pupil.api.new_question(user_answer="A", result="incorrect")
    clock.advance(4 * DAY)
    # A report makes the service look at DeepTutor.
    pupil.call("get_progress")
    (question,) = pupil.call("get_due_cards", all_subjects=True, for_widget={})["cards"]
    pupil.write("review_card", card=f"id:{question['id']}", result="free", for_widget={"answer_id": "a"})
    assert pupil.call("get_due_cards", all_subjects=True, for_widget={})["counts"]["left_today"] == 0
