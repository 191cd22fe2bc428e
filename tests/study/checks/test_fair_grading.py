"""Verdicts that a learner would call fair, with no model in DeepTutor."""

import pytest

from tests.support.checks import ASSESSED, EXPLANATION, answered, choice, objective, short, take, verdicts
from tests.support.deeptutor import ENTRIES, PATHS


@pytest.fixture
def pupil(with_no_model):
    return with_no_model


@pytest.fixture
def path(pupil):
    return pupil.api.new_path()


def void(client, reply, question_id="q1"):
    return client.write(
        "answer_check", check_id=reply["check_id"], answers=[{"question_id": question_id, "void": True}]
    )


@pytest.mark.slow
def test_values_accepted_answers_and_the_clients_verdicts_all_reach_mastery(pupil, path):
    questions = [
        short("A quarter?", "0.25"),
        short("The rate of change?", "derivative") | {"accept": ["slope"]},
        short("Its reverse?", "integration"),
        choice(1) | {"accept": ["3"]},
    ]
    said = answered("\\frac{1}{4}", "slope", "antidifferentiation", "3")
    said[2]["judged"] = "correct"
    reply = take(pupil, questions, said)
    assert verdicts(reply) == [ASSESSED] * 4
    assert [each["graded_by"] for each in reply["results"]] == ["key", "key", "client", "key"]
    assert objective(pupil.api, path, 1)["assessed_mastered"]
    evidence = pupil.call("get_progress")["readiness"]["points"][1]["evidence"]
    assert "Graded in checks: 2 answers by the answer key, 1 answer by the chat's tutor." in evidence


@pytest.mark.slow
def test_the_clients_verdict_on_an_explanation_masters_a_concept_and_can_be_voided(pupil, path):
    def explained(question, **more):
        return take(pupil, [short(question, "A limit of sums", "Integrals")], answered(EXPLANATION, **more))

    def is_mastered():
        return objective(pupil.api, path, 2)["assessed_mastered"]

    assert "explain it" in take(pupil, [choice(1, "Integrals")], answered("2"))["notice"]
    explained("With a hint?", judged="correct", with_help=True)
    assert not is_mastered()
    passed = explained("What is it?", judged="correct")
    assert is_mastered() is True
    assert passed["results"][0]["graded_by"] == "client"
    failed = explained("Once more?", judged="incorrect")
    assert not is_mastered()
    void(pupil, failed)
    assert is_mastered()
    void(pupil, passed)
    assert not is_mastered()


@pytest.mark.slow
def test_a_voided_question_leaves_no_trace_and_can_be_asked_anew(pupil, path):
    reply = take(pupil, [choice(1) | {"answer": "3"}, choice(2)], answered("2", "3"), title="Mock")
    assert reply["score"]["correct"] == 1
    assert reply["score"]["of"] == 2
    assert pupil.api.get(ENTRIES)["total"] == 1
    for _ in range(2):
        after = void(pupil, reply)
        assert after["voided"] == ["q1"]
        assert after["score"]["correct"] == 1
        assert after["score"]["of"] == 1
    stored = pupil.api.get(f"{PATHS}/progress/{path['path_id']}")
    progress = pupil.call("get_progress")
    assert [each["is_correct"] for each in stored["quiz_attempts"]] == [True]
    assert pupil.api.get(ENTRIES)["total"] == 0
    assert progress["mistakes"]["total"] == 0
    assert progress["benchmarks"][0]["shares"] == {"Mock": 1}
    assert progress["readiness"]["counts"]["weak"] == 0
    assert (
        "voided"
        in pupil.error("answer_check", check_id=reply["check_id"], answers=answered("2"), confirm=True)["message"]
    )
    assert verdicts(take(pupil, [choice(1)], answered("2"))) == [ASSESSED]


@pytest.mark.slow
def test_answers_that_await_judgement_are_out_of_the_score_and_handed_to_the_next_chat(pupil, path):
    reply = take(pupil, [choice(1), short("Why?", "It is"), short("How?", "So")], answered("2", "As it is", "Thus"))
    assert {name: reply["score"][name] for name in ("correct", "of", "unjudged")} == {
        "correct": 1,
        "of": 1,
        "unjudged": 2,
    }
    (waiting,) = pupil.call("start_session")["awaiting_judgement"]
    assert waiting == {"check_id": reply["check_id"], "question_ids": ["q2", "q3"]}
    assert pupil.write("answer_check", check_id=waiting["check_id"])["results"][1]["answer"] == "As it is"
    judged = [{"question_id": each, "judged": "correct"} for each in waiting["question_ids"]]
    score = pupil.write("answer_check", check_id=waiting["check_id"], answers=judged)["score"]
    assert score["correct"] == 3
    assert score["of"] == 3
    assert "awaiting_judgement" not in pupil.call("start_session")


def test_options_that_refer_to_others_keep_their_order(pupil, path):
    last = [
        "Both A and B",
        "Todas las anteriores",
        "All of the above",
        "A、B都对",
        "Keine der oben genannten",
        "以上都不对",
    ]
    questions = [choice(1) | {"options": [*"12345", each]} for each in last]
    questions += [choice(1) | {"options": list("123456"), "shuffle": False}]
    for asked, sent in zip(pupil.write("start_check", questions=questions)["questions"], questions, strict=True):
        assert list(asked["options"].values()) == sent["options"]
    plain = [choice(1) | {"options": list("12345678")}] * 3
    for shuffle in (True, False):
        asked = pupil.write("start_check", questions=plain, shuffle=shuffle, title=str(shuffle))["questions"]
        assert any(list(each["options"].values()) != list("12345678") for each in asked) == shuffle


@pytest.mark.parametrize("point", ["Limits", "Integrals"])
@pytest.mark.slow
def test_a_point_whose_only_answer_is_voided_is_untried_again(pupil, path, point):
    pupil.write("set_study_goal", subject=path["name"], goal="G")
    before = pupil.call("get_progress")["readiness"], pupil.call("explain_topic", topic=point)["knowledge_points"]
    void(pupil, take(pupil, [short("Its key?", "1.64", point)], answered("1.96")))
    assert (
        pupil.call("get_progress")["readiness"],
        pupil.call("explain_topic", topic=point)["knowledge_points"],
    ) == before


@pytest.mark.slow
def test_an_answer_keeps_its_day_when_it_is_judged_later(pupil, path, clock):
    check = take(pupil, [short("Why?", "It is")], answered("As it is"))["check_id"]
    clock.advance(3 * 86400)
    pupil.write("answer_check", check_id=check, answers=[{"question_id": "q1", "judged": "correct"}])
    assert pupil.call("get_progress")["readiness"]["points"][1]["days_ago"] == 3
