"""What counts as the same mistake, card, session or subject, and what does not."""

from tests.support.deeptutor import ENTRIES
from tests.support.entries import (
    categories_in,
    entry_of,
    notebook_of,
)
from tests.support.study import FINISH, MISTAKE, TALK, cards, finish, fronts


def sessions(client, **subject):
    return client.call("get_progress", **subject)["sessions"]["total"]


def test_mistakes_and_cards_that_only_look_alike_stay_apart(learner):
    blank = {"question": "Translate it.", "learner_answer": ""}
    mistakes = [blank | {"correct_answer": answer} for answer in ("Tengo hambre", "Hace frío")]
    unusual = ["2³", "23", "x²", "x₂", "id:7", "What is in /srv/app/data/users/x?"]
    receipt = finish(learner, 1, mistakes=mistakes, new_cards=cards(*unusual))
    assert [each["status"] for each in receipt["mistakes"]] == ["saved", "saved"]
    assert fronts(receipt["new_cards"]["added"]) == unusual
    assert learner.write("review_card", card="id:7", result="free")["front"] == "id:7"

    wordy = blank | {"correct_answer": "Sí", "explanation": f"Misconception: {'long ' * 40}"}
    assert [learner.write("log_mistake", **wordy)["status"] for _ in range(2)] == ["saved", "already_saved"]


def test_one_session_is_one_with_or_without_its_id(learner):
    session = learner.call("start_session", subject="Calculus")["session_id"]
    learner.write("log_mistake", **MISTAKE)
    second = MISTAKE | {"question": "d/dx sin(4x)?"}
    learner.write("finish_session", **FINISH, transcript=TALK[:2], mistakes=[second])
    learner.write("finish_session", **FINISH, transcript=TALK[:2], mistakes=[second], session_id=session)
    longer = learner.write("finish_session", report="And more.", debrief="More.", transcript=TALK, mistakes=[second])
    assert longer["subject"] == "Calculus"
    assert longer["transcript"]["messages"] == 2
    assert sessions(learner) == 1
    (found,) = learner.call("list_misconceptions")["misconceptions"]
    assert found["times"] == 2
    assert found["came_back"] == 0


def test_a_later_session_is_not_taken_for_a_finished_one(learner):
    learner.write("log_cards", cards=cards("uno"))
    for result in ("missed", "free"):
        learner.write("review_card", card="uno", result=result)
    finish(learner, 1, session_id="morning", mistakes=[MISTAKE])
    assert finish(learner, 2, mistakes=[MISTAKE])["mistakes"][0]["status"] == "saved"
    (result,) = finish(learner, 3, session_id="night", card_results=[{"card": "uno", "result": "missed"}])[
        "card_results"
    ]
    assert result["counted"]
    assert result["status"] == "shaky"


def test_a_session_stays_in_the_subject_that_it_was_started_in(learner):
    for subject in ("Calculus", "French"):
        learner.write("set_study_goal", subject=subject, goal="Pass")
    session = learner.call("start_session", subject="Calculus")["session_id"]
    assert learner.write("log_mistake", **MISTAKE)["subject"] == "Calculus"
    finish(learner, 1, session_id=session)
    error = learner.error("finish_session", **FINISH, session_id=session, subject="Calculus drills", confirm=True)
    assert "saved under" in str(error)
    assert learner.call("get_progress")["other_subjects"] == ["French"]


def test_what_the_learner_does_to_a_notebook_leaves_the_subject_as_it_is(pupil):
    pupil.write("set_study_goal", subject="German", goal="Pass")
    notebook = notebook_of(pupil.api)["id"]
    pupil.api.new_record(notebook)
    pupil.api.send("PUT", f"/api/notebooks/{notebook}", json={"name": "Deutsch", "description": "My notes"})
    assert pupil.call("start_session", subject="German")["goal"]["goal"] == "Pass"

    pupil.write("log_cards", subject="German", cards=cards("eins"))
    pupil.api.send("DELETE", f"/api/notebooks/{notebook}")
    assert fronts(pupil.call("get_due_cards", subject="German")["cards"]) == ["eins"]


def test_a_renamed_misconception_is_not_confused_with_the_learners_category(pupil):
    pupil.write("log_mistake", **MISTAKE)
    first = entry_of(pupil.api, MISTAKE["question"])["id"]
    ours = categories_in(pupil.api)[MISTAKE["misconception"]]["id"]
    pupil.api.send("PATCH", f"/api/question-notebook/categories/{ours}", json={"name": "Zone of slips"})
    theirs = pupil.api.post("/api/question-notebook/categories", name="Exam favourites")["id"]
    pupil.api.post(f"{ENTRIES}/{first}/categories", category_id=theirs)
    pupil.write("log_mistake", **MISTAKE | {"question": "Again?"})
    assert [each["id"] for each in entry_of(pupil.api, "Again?")["categories"]] == [ours]


def test_a_scorecard_sent_in_pieces_is_saved_once(learner):
    speed, words = [{"name": "speed", "value": 40}], [{"name": "words", "value": 9}]
    statuses = [learner.write("log_benchmark", measures=each)["status"] for each in (speed, words, speed)]
    assert statuses == ["saved", "saved", "already_saved"]
    assert "same name" in str(learner.error("log_benchmark", measures=speed * 2, confirm=True))
