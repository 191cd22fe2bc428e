"""What counts as the same mistake, card, session or subject, and what does not."""

from tests.study.test_loop import FINISH, MISTAKE, TALK, cards, categories, finish, fronts, notebook_of
from tests.support.deeptutor import ENTRIES


def sessions(client, **subject):
    return client.call("get_progress", **subject)["sessions"]["total"]


def test_mistakes_and_cards_that_only_look_alike_stay_apart(pupil):
    blank = {"question": "Translate it.", "learner_answer": ""}
    mistakes = [blank | {"correct_answer": answer} for answer in ("Tengo hambre", "Hace frío")]
    unusual = ["2³", "23", "x²", "x₂", "id:7", "What is in /srv/app/data/users/x?"]
    receipt = finish(pupil, 1, mistakes=mistakes, new_cards=cards(*unusual))
    assert [each["status"] for each in receipt["mistakes"]] == ["saved", "saved"]
    assert fronts(receipt["new_cards"]["added"]) == unusual
    assert pupil.write("review_card", card="id:7", result="free")["front"] == "id:7"

    wordy = blank | {"correct_answer": "Sí", "explanation": f"Misconception: {'long ' * 40}"}
    assert [pupil.write("log_mistake", **wordy)["status"] for _ in range(2)] == ["saved", "already_saved"]


def test_one_session_is_one_with_or_without_its_id(pupil):
    session = pupil.call("start_session", subject="Calculus")["session_id"]
    pupil.write("log_mistake", **MISTAKE)
    second = MISTAKE | {"question": "d/dx sin(4x)?"}
    pupil.write("finish_session", **FINISH, transcript=TALK[:2], mistakes=[second])
    pupil.write("finish_session", **FINISH, transcript=TALK[:2], mistakes=[second], session_id=session)
    longer = pupil.write("finish_session", report="And more.", debrief="More.", transcript=TALK, mistakes=[second])
    assert (longer["subject"], longer["transcript"]["messages"], sessions(pupil)) == ("Calculus", 2, 1)
    (found,) = pupil.call("list_misconceptions")["misconceptions"]
    assert (found["times"], found["came_back"]) == (2, 0)


def test_a_later_session_is_not_taken_for_a_finished_one(pupil):
    pupil.write("log_cards", cards=cards("uno"))
    for result in ("missed", "free"):
        pupil.write("review_card", card="uno", result=result)
    finish(pupil, 1, session_id="morning", mistakes=[MISTAKE])
    assert finish(pupil, 2, mistakes=[MISTAKE])["mistakes"][0]["status"] == "saved"
    (result,) = finish(pupil, 3, session_id="night", card_results=[{"card": "uno", "result": "missed"}])["card_results"]
    assert (result["counted"], result["status"]) == (True, "shaky")


def test_a_session_stays_in_the_subject_that_it_was_started_in(pupil):
    for subject in ("Calculus", "French"):
        pupil.write("set_study_goal", subject=subject, goal="Pass")
    session = pupil.call("start_session", subject="Calculus")["session_id"]
    assert pupil.write("log_mistake", **MISTAKE)["subject"] == "Calculus"
    finish(pupil, 1, session_id=session)
    error = pupil.error("finish_session", **FINISH, session_id=session, subject="Calculus drills", confirm=True)
    assert "saved under" in str(error)
    assert pupil.call("get_progress")["other_subjects"] == ["French"]


def test_a_notebook_that_the_learner_made_their_own_is_still_the_subject(pupil):
    pupil.write("set_study_goal", subject="German", goal="Pass")
    notebook = notebook_of(pupil.api)["id"]
    for _ in range(3):
        pupil.api.new_record(notebook)
    pupil.api.send("PUT", f"/api/notebooks/{notebook}", json={"description": "My notes"})
    assert pupil.call("start_session", subject="German")["goal"]["goal"] == "Pass"

    pupil.write("set_study_goal", subject="German", goal="Pass well")
    pupil.api.send("PUT", f"/api/notebooks/{notebook}", json={"name": "Deutsch"})
    pupil.write("log_cards", subject="Deutsch", cards=cards("eins"))
    pupil.api.send("DELETE", f"/api/notebooks/{notebook}")
    assert fronts(pupil.call("get_due_cards", subject="Deutsch")["cards"]) == ["eins"]


def test_a_renamed_misconception_is_not_confused_with_the_learners_category(pupil):
    first = pupil.write("log_mistake", **MISTAKE)["entry_id"]
    ours = categories(pupil.api)[MISTAKE["misconception"]]["id"]
    pupil.api.send("PATCH", f"/api/question-notebook/categories/{ours}", json={"name": "Zone of slips"})
    theirs = pupil.api.post("/api/question-notebook/categories", name="Exam favourites")["id"]
    pupil.api.post(f"{ENTRIES}/{first}/categories", category_id=theirs)
    second = pupil.write("log_mistake", **MISTAKE | {"question": "Again?"})["entry_id"]
    assert [each["id"] for each in pupil.api.get(f"{ENTRIES}/{second}")["categories"]] == [ours]


def test_a_scorecard_sent_in_pieces_is_saved_once(pupil):
    speed, words = [{"name": "speed", "value": 40}], [{"name": "words", "value": 9}]
    statuses = [pupil.write("log_benchmark", measures=each)["status"] for each in (speed, words, speed)]
    assert statuses == ["saved", "saved", "already_saved"]
    assert "same name" in str(pupil.error("log_benchmark", measures=speed * 2, confirm=True))
