"""Correcting the key of a question, against the real DeepTutor."""

import pytest

from deeptutor_mcp.catalog.cleaning import compact
from tests.support.checks import ASSESSED, EXPLANATION, answered, choice, objective, short, take, verdicts
from tests.support.deeptutor import ENTRIES, PATHS


@pytest.fixture
def pupil(with_no_model):
    return with_no_model


@pytest.fixture
def path(pupil):
    return pupil.api.new_path()


def correct_key(client, reply, key, question_id="q1", **more):
    answers = [{"question_id": question_id, "key": key} | more]
    return client.write("answer_check", check_id=reply["check_id"], answers=answers)


def attempts_on(pupil, path, place=0):
    stored = pupil.api.get(f"{PATHS}/progress/{path['path_id']}")["quiz_attempts"]
    point_id = objective(pupil.api, path, place)["id"]
    return [each["is_correct"] for each in stored if each["knowledge_point_id"] == point_id]


def test_a_right_answer_to_a_wrong_key_becomes_right_once_however_often_it_is_corrected(pupil, path):
    wrongly_keyed = choice(1) | {"answer": "3", "explanation": "One and one make three."}
    reply = take(pupil, [wrongly_keyed, choice(2), choice(3)], answered("2", "3", "4"), title="Mock")
    assert pupil.api.get(ENTRIES)["total"] == 1
    assert "as key" in pupil.write("answer_check", check_id=reply["check_id"], answers=answered("2"))["notice"]
    for _ in range(2):
        corrected = correct_key(pupil, reply, "2")
        assert verdicts(corrected) == [ASSESSED]
        assert corrected["results"][0]["explanation"] is None
        assert corrected["notice"].startswith("Key corrected for q1.")
        assert corrected["score"]["correct"] == 3
        assert corrected["score"]["points"][0]["standing"]["mastery"] == 1
        assert corrected["score"]["points"][0]["standing"]["assessed_mastered"]
    assert attempts_on(pupil, path) == [True, True, True]
    assert pupil.api.get(f"{PATHS}/progress/{path['path_id']}")["error_records"] == []
    assert pupil.api.get(ENTRIES)["total"] == 0
    progress = pupil.call("get_progress")
    assert progress["mistakes"]["total"] == 0
    assert progress["benchmarks"][0]["shares"] == {"Mock": 1}


@pytest.mark.slow
def test_an_answer_that_becomes_wrong_leaves_the_mastery_that_a_right_key_would_have(pupil, path):
    take(pupil, [choice(number, "导数") for number in (4, 5, 6)], answered("6", "6", "7"))
    reply = take(pupil, [choice(1) | {"answer": "3"}, choice(2), choice(3)], answered("3", "3", "4"))
    assert objective(pupil.api, path)["assessed_mastered"]
    corrected = correct_key(pupil, reply, "2")
    assert verdicts(corrected) == [("incorrect", "assessed")]
    assert attempts_on(pupil, path) == [False, True, True]
    assert objective(pupil.api, path)["mastery"] == objective(pupil.api, path, 1)["mastery"]
    assert sorted(each["correct_answer"] for each in pupil.api.get(ENTRIES)["items"]) == ["2", "5"]


@pytest.mark.slow
def test_an_answer_that_stays_wrong_keeps_its_mistake_with_the_new_key(pupil, path):
    reply = take(pupil, [short("What is 6 x 7?", "41")], answered("40"))
    corrected = correct_key(pupil, reply, "42")
    assert corrected["results"][0]["mistake_id"] == reply["results"][0]["mistake_id"]
    (entry,) = pupil.api.get(ENTRIES)["items"]
    assert entry["correct_answer"] == "42"
    assert "Because." not in entry["explanation"]
    assert attempts_on(pupil, path, 1) == [False]


@pytest.mark.slow
def test_a_key_can_be_corrected_there_and_back(pupil, path):
    reply = take(pupil, [choice(1)], answered("3"))
    correct_key(pupil, reply, "3")
    correct_key(pupil, reply, "2")
    assert attempts_on(pupil, path) == [False]
    assert pupil.api.get(ENTRIES)["total"] == 1


@pytest.mark.slow
def test_an_answer_that_the_new_key_cannot_decide_counts_nowhere_until_it_is_judged(pupil, path):
    reply = take(pupil, [short("Name the rule.", "Product rule")], answered("chaining", judged="incorrect"))
    assert verdicts(correct_key(pupil, reply, "Chain rule")) == [("unjudged", "observed")]
    assert attempts_on(pupil, path, 1) == []
    assert pupil.api.get(ENTRIES)["total"] == 0
    assert verdicts(correct_key(pupil, reply, "Chain rule", judged="correct")) == [ASSESSED]
    assert attempts_on(pupil, path, 1) == [True]


@pytest.mark.slow
def test_a_corrected_explanation_does_not_overrule_a_later_one(pupil, path):
    first = take(pupil, [short("What is it?", "A slope", "Integrals")], answered(EXPLANATION, judged="incorrect"))
    second = take(pupil, [short("Once more?", "A sum", "Integrals")], answered(EXPLANATION, judged="incorrect"))
    correct_key(pupil, first, "A limit of sums", judged="correct")
    assert not objective(pupil.api, path, 2)["assessed_mastered"]
    correct_key(pupil, second, "A limit of sums", judged="correct")
    assert objective(pupil.api, path, 2)["assessed_mastered"]


@pytest.mark.slow
def test_a_key_can_be_corrected_before_the_answer_but_must_be_an_option(pupil, path):
    check = pupil.write("start_check", questions=[choice(1) | {"answer": "3"}])
    no_option = [{"question_id": "q1", "key": "7"}]
    error = pupil.error("answer_check", check_id=check["check_id"], answers=no_option, confirm=True)
    assert "send void instead" in error["message"]
    assert correct_key(pupil, check, "2")["remaining"] == ["q1"]
    assert verdicts(pupil.write("answer_check", check_id=check["check_id"], answers=answered("2"))) == [ASSESSED]


@pytest.mark.slow
def test_a_graded_mock_gives_texts_only_for_the_wrong_answers(pupil, path):
    questions = [choice(number) | {"explanation": "Count on by one from the first number."} for number in range(20)]
    said = [str(number + 1) for number in range(15)] + [str(number + 2) for number in range(15, 20)]
    reply = take(pupil, questions, answered(*said), title="Mock")
    assert reply["results"][0].keys() == {"question_id", "verdict", "graded_by", "kept_as", "before", "after"}
    assert reply["results"][-1]["correct_answer"] == "20"
    assert len(compact(reply)) < 4400
