"""Every review is kept, and the schedule and the counts follow from them."""

from datetime import datetime

import pytest

from tests.support.clock import machine_zone
from tests.support.deeptutor import ENTRIES
from tests.support.entries import (
    entry_of,
    notebook_of,
    practice_state_of,
    review_in_the_app,
)
from tests.support.ledger import delivered, rows
from tests.support.material import imported
from tests.support.material import rows as deck_rows
from tests.support.pages import reassemble
from tests.support.study import DAY, FINISH, MISTAKE, TALK, cards, fronts


def at(hour, day=0):
    return datetime(2030, 3, 4 + day, hour, tzinfo=machine_zone())


def add_two_words(client, clock):
    clock.set(at(12))
    return [each["id"] for each in client.write("log_cards", subject="Words", cards=cards("word", "twin"))["added"]]


def lapses(state, front):
    return rows(state, f"SELECT lapses FROM items WHERE front = '{front}'")[0][0]


def test_a_corrected_slip_leaves_no_trace_in_the_schedule(learner, clock):
    ids = add_two_words(learner, clock)
    for _ in range(4):
        replies = [learner.write("review_card", card=card, result="free") for card in ids]
        clock.set(datetime.fromisoformat(replies[0]["due_at"]).replace(hour=12))
    assert learner.write("review_card", card="word", result="missed")["status"] == "shaky"
    corrected = learner.write("review_card", card="word", result="free", correction=True)
    unharmed = learner.write("review_card", card="twin", result="free")
    assert corrected["due_at"] == unharmed["due_at"]
    assert corrected["status"] == "secure"
    assert corrected["free_days"] == 5
    assert datetime.fromisoformat(corrected["due_at"]).timestamp() - clock.time() > 365 * DAY


def test_a_card_that_is_missed_again_once_it_is_due_counts_twice(pupil, clock, state):
    add_two_words(pupil, clock)
    for _ in range(2):
        assert [pupil.write("review_card", card="word", result="missed")["counted"] for _ in range(2)] == [True, False]
        assert pupil.call("get_due_cards")["due"]["reviews"] == 0
        clock.advance(700)
    assert lapses(state, "word") == 2
    assert practice_state_of(pupil.api, "word")["lapses"] == 2


def test_only_the_same_result_with_nothing_in_between_is_a_repeat(learner, clock, state):
    add_two_words(learner, clock)
    for _ in range(5):
        assert learner.write("review_card", card="word", result="missed")["counted"]
        assert learner.write("review_card", card="twin", result="missed")["counted"]
    repeat = learner.write("review_card", card="twin", result="missed")
    assert not repeat["counted"]
    assert "repeat" in repeat["notice"]
    assert [lapses(state, "word"), lapses(state, "twin")] == [5, 5]


def test_deeptutor_is_told_of_a_hint_as_a_lapse_and_of_hard_as_hard(pupil, clock):
    add_two_words(pupil, clock)
    pupil.write("review_card", card="word", result="with_help")
    pupil.write("review_card", card="twin", result="hard")
    assert entry_of(pupil.api, "word")["practice"]["last_rating"] == "again"
    assert entry_of(pupil.api, "twin")["practice"]["last_rating"] == "hard"


def test_a_new_retention_moves_no_date_until_the_next_review_not_even_in_a_replay(learner, clock):
    add_two_words(learner, clock)
    for card in ("word", "twin"):
        learner.write("review_card", card=card, result="easy")
    learner.write("set_study_goal", retention=0.97)
    assert {each["due"] for each in learner.call("list_cards")["cards"]} == {"2030-03-12"}
    # A correction replays the card's reviews.
    learner.write("review_card", card="word", result="free", correction=True)
    assert learner.write("review_card", card="word", result="easy", correction=True)["due_at"][:10] == "2030-03-12"
    clock.set(at(12, day=8))
    careful = learner.write("review_card", card="word", result="free")["due_at"][:10]
    learner.write("set_study_goal", clear=["retention"])
    usual = learner.write("review_card", card="twin", result="free")["due_at"][:10]
    assert [careful, usual] == ["2030-03-21", "2030-04-20"]


@pytest.mark.parametrize("session_id", ["first", None])
@pytest.mark.parametrize("where", ["in the app", "in another chat"])
@pytest.mark.slow
def test_a_finish_does_not_bring_back_a_miss_that_was_mended_since(pupil, clock, state, where, session_id):
    add_two_words(pupil, clock)
    pupil.write("review_card", card="word", result="missed", session_id=session_id)
    clock.advance(7 * 3600)
    if where == "in the app":
        review_in_the_app(pupil.api, "word", "good")
        pupil.call("start_session")
    else:
        pupil.another("poke").write("review_card", card="word", result="free")
    results = [{"card": "word", "result": "missed"}]
    (result,) = pupil.write("finish_session", **FINISH, session_id=session_id, card_results=results)["card_results"]
    assert result["status"] == "learning"
    assert not (result["counted"])
    assert lapses(state, "word") == 1


@pytest.mark.parametrize("has_id", [True, False])
@pytest.mark.slow
def test_the_very_same_finish_next_morning_is_saved_once(pupil, clock, has_id):
    add_two_words(pupil, clock)
    clock.set(at(21))
    session = {"session_id": pupil.call("start_session")["session_id"]} if has_id else {}
    whole = FINISH | session | {"minutes_observed": 20, "mistakes": [MISTAKE], "transcript": TALK}
    whole["card_results"] = [{"card": "word", "result": "missed"}]
    pupil.write("finish_session", **whole)
    clock.set(at(8, day=1))
    assert pupil.write("finish_session", **whole)["debrief"] == {"status": "already_saved"}
    progress = pupil.call("get_progress")
    assert progress["sessions"]["total"] == 1
    assert progress["sessions"]["minutes_observed"] == 20
    assert progress["sessions"]["days_with_a_session"] == 1
    assert progress["mistakes"]["total"] == 1
    assert practice_state_of(pupil.api, "word")["lapses"] == 1
    # Last evening's mistake is there in the morning.
    assert len(pupil.call("get_due_cards")["mistakes"]) == 1


def test_a_judgment_written_by_deeptutor_changes_nothing(pupil, clock):
    add_two_words(pupil, clock)
    for _ in range(2):
        pupil.write("review_card", card="word", result="free")
        clock.advance(DAY)
    pupil.api.send("PATCH", f"{ENTRIES}/{entry_of(pupil.api, 'word')['id']}", json={"ai_judgment": "Well done."})
    assert pupil.write("review_card", card="word", result="easy")["status"] == "secure"
    assert entry_of(pupil.api, "word")["ai_judgment"] == "Well done."


def test_general_is_free_again_after_it_is_renamed(learner):
    learner.write("log_cards", subject="General", cards=cards("uno"))
    learner.write("edit_subject", subject="General", name="Spanish")
    assert learner.write("log_cards", subject="General", cards=cards("mole"))["subject"] == "General"
    assert [learner.call("get_progress", subject=each)["cards"]["total"] for each in ("Spanish", "General")] == [1, 1]


@pytest.mark.slow
def test_a_merge_during_an_import_takes_all_of_it(pupil, state):
    pupil.write("set_study_goal", subject="Target", goal="G")
    imported(pupil, deck_rows(150), "a.csv", subject="Source")
    assert pupil.write("edit_subject", subject="Source", merge_into="Target")["moved"]["cards"] == 150
    delivered(state)
    assert [
        (each["material_title"], each["entry_count"]) for each in pupil.api.get("/api/question-notebook/materials")
    ] == [("Target", 150)]
    assert pupil.call("get_progress")["cards"]["total"] == 150
    assert notebook_of(pupil.api)["name"] == "Target"


def test_a_days_history_has_every_recorded_result_with_its_id(learner, clock):
    fronts = [f"{'A long start that they share. ' * 16}{number}" for number in range(60)]
    added = learner.write("log_cards", cards=cards(*fronts))["added"]
    results = [{"card": each["id"], "result": "free" if number else "missed"} for number, each in enumerate(added)]
    unknown = [{"card": "unknown", "result": "free"}]
    assert (
        learner.error("finish_session", **FINISH, card_results=results + unknown, confirm=True)["code"]
        == "PARTIAL_SAVE"
    )
    pages = learner.pages("get_study_history")
    (session,) = reassemble(pages)["sessions"]
    assert len(pages) > 1
    assert [{"card": each["id"], "result": each["result"]} for each in session["card_results"]] == results


def test_a_write_that_names_no_subject_says_which_was_taken(learner):
    assert "notice" not in learner.write("log_cards", cards=cards("a"))
    learner.another("poke").write("log_cards", subject="Chemistry", cards=cards("mole"))
    notice = learner.write("log_mistake", **MISTAKE)["notice"]
    assert "'Chemistry', the subject that was last saved to by poke" in notice


def test_what_the_learner_reads_in_deeptutor_has_no_bookkeeping(pupil, clock):
    explanation = 'Use the chain rule.\nTags: ["x"]'
    for number in range(2):
        pupil.write(
            "finish_session",
            report="R",
            debrief=str(number),
            session_id=pupil.call("start_session", subject="Maths")["session_id"],
            transcript=TALK,
            mistakes=[MISTAKE | {"misconception": None, "explanation": explanation}],
            new_cards=[{"front": "a", "back": "b", "example": "e", "tags": ["t"]}],
            card_results=[{"card": "a", "result": "missed"}],
        )
    entries = pupil.api.get(ENTRIES)["items"]
    assert {each["explanation"] for each in entries} == {explanation, "Example: e"}
    assert [each["practice"]["last_answer"] for each in entries if each["question"] == "a"] == [
        "Missed, as pupil reported."
    ]
    assert pupil.call("list_misconceptions")["misconceptions"][0]["history"][0]["explanation"] == explanation
    for titled in (notebook_of(pupil.api)["records"], pupil.api.get("/api/imports/chat-history")["sessions"]):
        assert len({each["title"] for each in titled}) == len(titled) >= 2


def test_a_repeated_edit_or_deletion_never_reaches_another_card(learner):
    added = learner.write(
        "log_cards",
        cards=[{"front": "Essen", "back": "food"}, {"front": "essen", "back": "to eat"}, *cards("other", "3")],
    )["added"]
    for name in ("Essen", "front:3"):
        assert len({learner.write("edit_card", card=name, delete=True)["id"] for _ in range(2)}) == 1
    assert learner.write("edit_card", card="3", delete=True)["id"] == added[3]["id"]
    learner.write("log_cards", cards=[{"front": "Other", "back": "another"}])
    assert {learner.write("edit_card", card="other", front="reworded")["id"] for _ in range(2)} == {added[2]["id"]}
    assert sorted(fronts(learner.call("list_cards")["cards"])) == ["Other", "essen", "reworded"]
