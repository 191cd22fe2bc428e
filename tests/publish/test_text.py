"""A learner's text is kept apart from its look-alikes, and comes back as written."""

import json

import pytest

from tests.support.deeptutor import ENTRIES
from tests.support.entries import notebook_of
from tests.support.ledger import delivered, lose_the_ledger
from tests.support.study import FINISH, MISTAKE, TALK, cards, fronts

PAIRS = [("sie", "Sie"), ("Maße", "Masse"), ("git branch -d", "git branch -D"), (r"$\delta$", r"$\Delta$")]
CODE = "    def f():\n        return '/data/user/0/app'\n\n    # <think of> /srv/app/data/user/x"


def test_look_alikes_stay_apart_and_each_gets_its_own_results(learner):
    all_fronts = [front for pair in PAIRS for front in pair]
    new = [{"front": front, "back": f"meaning {number}"} for number, front in enumerate(all_fronts)]
    results = [
        {"card": card, "result": result}
        for pair in PAIRS
        for card, result in zip(pair, ("free", "missed"), strict=True)
    ]
    swapped = [{"question": "You?", "learner_answer": a, "correct_answer": b} for a, b in (PAIRS[0], PAIRS[0][::-1])]
    saved = learner.write("finish_session", **FINISH, new_cards=new, card_results=results, mistakes=swapped)
    assert fronts(saved["new_cards"]["added"]) == fronts(saved["card_results"]) == all_fronts
    assert [row["status"] for row in saved["card_results"]] == ["learning", "shaky"] * 4
    assert [row["status"] for row in saved["mistakes"]] == ["saved", "saved"]
    unsure = learner.error("review_card", card="SIE", result="free", confirm=True)["message"]
    assert all(f"(id:{row['id']})" in unsure for row in saved["new_cards"]["added"][:2])


def test_a_single_loose_match_is_found_and_a_reworded_card_is_still_itself(learner):
    card = learner.write("log_cards", cards=cards("aujourd’hui"))["added"][0]["id"]
    assert learner.write("review_card", card="Aujourd'hui", result="missed")["id"] == card
    learner.write("edit_card", card=card, front="hier")
    again = learner.write("log_cards", cards=cards("hier", "aujourd’hui"))
    assert [row["id"] for row in again["already_there"]] == [card]
    assert fronts(again["added"]) == ["aujourd’hui"]
    assert learner.write("review_card", card="hier", result="free")["id"] == card
    learner.write("log_cards", cards=cards("git branch -d"))
    assert "could mean" in learner.error("review_card", card="git branch -D", result="free", confirm=True)["message"]


def test_code_and_think_tags_come_back_from_deeptutors_copy_as_written(pupil, state):
    pupil.write("set_study_goal", subject="Android", goal=CODE, rules=["Use /srv/app/data/user/x"])
    mistake = dict.fromkeys(("question", "learner_answer", "correct_answer", "explanation"), CODE)
    saved = pupil.write(
        "finish_session",
        report="R",
        debrief=CODE,
        mistakes=[mistake],
        new_cards=[dict.fromkeys(("front", "back", "example"), CODE)],
        transcript=[{"role": "user", "content": "    ls\n    cd /data/user/0/app"}],
    )
    delivered(state)
    lose_the_ledger(state)
    briefing = pupil.another("poke").call("start_session")
    (card,) = briefing["plan"]["focus"]
    (wrong,) = briefing["open_misconceptions"]
    texts = [briefing["goal"]["goal"], briefing["recent_debriefs"][0]["debrief"], card["front"], card["back"]]
    assert [*texts, card["example"], wrong["question"], wrong["learner_answer"]] == [CODE] * 7
    assert briefing["learner_rules"] == ["Use /srv/app/data/user/x"]
    chat = pupil.call("get_deeptutor_session", session_id=saved["transcript"]["conversation_ids"][0])
    assert chat["messages"][0]["content"] == "    ls\n    cd /data/user/0/app"
    assert {"source": "claude_code", "source_cwd": "pupil"}.items() <= chat["preferences"]["import"].items()

    record = {"notebook_id": notebook_of(pupil.api)["id"], "title": "T", "user_query": "Q", "output": "O"}
    added = pupil.write("add_notebook_record", **record, summary="I <think of> this.")
    assert added["record"]["summary"] == "I <\u2060think of> this."
    assert "The summary is whole" in added["notice"]


def test_a_subject_with_a_nul_in_its_name_is_delivered(pupil, state):
    pupil.write("log_cards", subject="a\0b", cards=cards("word"))
    delivered(state, seconds=20)
    (entry,) = pupil.api.get(ENTRIES)["items"]
    assert sorted(each["name"] for each in entry["categories"]) == ["a\ufffdb: cards", "a\ufffdb: focus"]


def test_one_malformed_item_costs_only_itself(learner):
    ten = [*cards(*"abcd"), {"front": "no back"}, *cards(*"fghij")]
    error = learner.error("log_cards", cards=ten, confirm=True)
    assert error["code"] == "PARTIAL_SAVE"
    assert "cards[4].back is required" in error["message"]
    lists = {"mistakes": [MISTAKE, "oops"], "transcript": [*TALK, {"role": "system", "content": "x"}]}
    lists["card_results"] = [{"card": "a", "result": "great"}, {"card": "b", "result": "free"}]
    message = learner.error("finish_session", **FINISH, **lists, confirm=True)["message"]
    assert all(item in message for item in ("mistakes[1]", "transcript[4]", "card_results[0]"))
    progress = learner.call("get_progress")
    assert {"total": 9, "learning": 1}.items() <= progress["cards"].items()
    assert progress["mistakes"]["total"] == 1
    assert learner.error("log_cards", cards=[{"front": "no back"}], confirm=True)["field"] == "cards[0].back"


def test_spellings_of_a_label_are_one_and_a_new_label_is_shown_its_like(learner):
    labels = ["determinant is additive", "Determinant is additive.", "determinants are additive", "行列式"]
    replies = [
        learner.write("log_mistake", **MISTAKE | {"question": str(n), "misconception": each})
        for n, each in enumerate(labels)
    ]
    assert [each.get("similar_misconceptions") for each in replies] == [None, None, [labels[0]], None]
    assert [row["times"] for row in learner.call("list_misconceptions")["misconceptions"]] == [1, 1, 2]


def test_an_addition_that_begins_as_the_transcript_did_keeps_its_first_line(learner):
    learner.write("finish_session", **FINISH, session_id="s", transcript=TALK)
    addition = [TALK[0], {"role": "user", "content": "Something new"}]
    assert learner.write("finish_session", **FINISH, session_id="s", transcript=addition)["transcript"]["messages"] == 2


def test_what_was_deleted_in_deeptutor_is_added_again_and_options_must_differ(pupil):
    notebook_id = pupil.api.new_notebook()
    record = {"notebook_id": notebook_id, "title": "T", "user_query": "Q", "output": "O", "summary": "S"}
    first, repeat = (pupil.write("add_notebook_record", **record)["record"]["id"] for _ in range(2))
    pupil.api.send("DELETE", f"/api/notebooks/{notebook_id}/records/{first}")
    again = pupil.write("add_notebook_record", **record)["record"]["id"]
    assert repeat == first
    assert [each["id"] for each in pupil.api.records(notebook_id)] == [again]
    options = {"A": "4", "B": "4 "}
    assert (
        pupil.error("upsert_question_entry", question_id="q", question="Q", options=options, confirm=True)["field"]
        == "options"
    )


@pytest.mark.exhaustive
def test_the_course_link_is_found_behind_a_hundred_collections(pupil):
    pupil.write("set_study_goal", course_id=pupil.api.new_course())
    pupil.write("log_mistake", **MISTAKE)
    for number in range(101):
        pupil.api.post("/api/reading/workspaces", title=f"Shelf {number}")
    pupil.write("log_mistake", **MISTAKE | {"question": "Another"})
    assert len(pupil.api.get("/api/reading/workspaces", search="Mistakes")["workspaces"]) == 1
    assert "Shelf" not in json.dumps(pupil.api.get(ENTRIES))
