"""Checks, with mastery read back from DeepTutor over HTTP."""

import json
import shutil

import pytest

from tests.support.checks import (
    ASSESSED,
    EXPLANATION,
    OBSERVED,
    answered,
    choice,
    grader_of,
    objective,
    open_question,
    short,
    take,
    verdicts,
)
from tests.support.client import over_http
from tests.support.deeptutor import ENTRIES, PATHS
from tests.support.ledger import delivered
from tests.support.study import FINISH


@pytest.fixture
def helpers(deeptutor):
    return grader_of(deeptutor)


@pytest.fixture
def path(pupil):
    return pupil.api.new_path()


@pytest.mark.slow
def test_three_right_answers_master_a_point_and_a_check_outlives_a_restart(pupil, path, serve, signed_in, helpers):
    chat = pupil.another("chatgpt", tools=["study"])
    check = chat.write("start_check", questions=[choice(n) | {"explanation": "telltale"} for n in (1, 2, 3)])
    first = check["questions"][0]
    assert first.keys() == {"id", "question", "options"}
    assert list(first["options"].values())[-1] == "None of the above"
    assert check["subject"] == path["name"]
    assert "notice" not in check
    assert open_question(pupil.api, path) is None
    assert "telltale" not in json.dumps([check, chat.write("answer_check", check_id=check["check_id"])])
    label = next(label for label, text in first["options"].items() if text == "2")
    (one,) = chat.write("answer_check", check_id=check["check_id"], answers=answered(f"选{label}"))["results"]
    assert one["before"] == {"status": "new", "mastery": 0, "assessed_mastered": False}
    assert one["after"] == {"status": "learning", "mastery": 0.5, "assessed_mastered": False}
    assert one["explanation"] == "telltale"
    serve.stop()

    with over_http(f"{serve(**signed_in, **helpers).base_url}/mcp", pupil.key) as other:
        (left,) = other.call("start_session")["open_checks"]
        assert left == {"check_id": check["check_id"], "title": None, "questions_left": 2}
        reply = other.write("answer_check", check_id=check["check_id"], answers=answered("3", "3", "4"))
        assert verdicts(reply) == [ASSESSED] * 3
        assert reply["results"][0]["repeat"] is True
        assert reply["score"]["correct"] == 3
        (point, *_) = other.call("get_progress")["paths"][0]["knowledge_points"]
    assert point["assessed_by_deeptutor"] == {"mastered": True, "level": 1}
    assert point["observed_in_chats"] is None
    stored = objective(pupil.api, path)
    assert stored["assessed_mastered"] is True
    assert len(stored["attempts"]) == 3
    assert stored["review"]
    (session,) = {each["session_id"] for each in stored["evidence"]}
    assert pupil.api.get(f"/api/sessions/{session}")["title"] == "Checks in chatgpt"


def test_a_mock_exam_scores_each_point_and_a_wrong_answer_is_one_mistake(pupil, path):
    questions = [choice(n, point) for point in ("Limits", "导数") for n in range(20)]
    said = answered(*(str(n + 1) for n in range(20)), *(str(n + 1) for n in range(19)), "21")
    session = pupil.call("start_session", subject=path["name"])["session_id"]
    check = pupil.write("start_check", questions=questions, title="模拟考试", session_id=session)
    assert (
        len({next(iter(each["options"].values())) == str(n % 20 + 1) for n, each in enumerate(check["questions"])}) == 2
    )
    calls = [("answer_check", {"check_id": check["check_id"], "answers": said[n:], "confirm": True}) for n in (0, 5)]
    assert not any(each.is_error for each in pupil.at_once(calls))
    score = pupil.write("answer_check", check_id=check["check_id"])["score"]
    assert [(each["correct"], each["of"]) for each in (score, *score["points"])] == [(39, 40), (20, 20), (19, 20)]
    assert score["points"][0]["knowledge_point_id"] == objective(pupil.api, path)["id"]
    assert [len(objective(pupil.api, path, place)["attempts"]) for place in (0, 1)] == [20, 20]

    again = {"question": "What is 19 + 1?", "learner_answer": "21", "correct_answer": "20"}
    results = [{"point": "Limits", "result": "free"}]
    finish = pupil.write("finish_session", **FINISH, session_id=session, mistakes=[again], point_results=results)
    assert finish["mistakes"][0]["status"] == "already_saved"
    (mistake,) = pupil.api.get(ENTRIES)["items"]
    assert mistake["user_answer"] == "21"
    assert len(mistake["options"]) == 3
    assert mistake["mastery_path_id"] == path["path_id"]
    (benchmark,) = pupil.call("get_progress")["benchmarks"]
    assert benchmark["measures"] == {"模拟考试": 39}
    assert benchmark["units"] == {"模拟考试": "of 40"}
    (visit,) = pupil.call("get_study_history")["sessions"]
    assert len(visit["on_points"]) == 1
    assert "导数: 19 right with no help, 1 wrong." in visit["on_points"][0]["results"]
    removed = pupil.write("forget_session", session_id=session)["removed"]
    assert sorted(each["kind"] for each in removed) == ["check", "debrief", "mistake", "results"]


@pytest.mark.slow
def test_a_question_counts_once_even_after_the_ledger_is_lost(pupil, path, state, serve, signed_in, helpers):
    assert verdicts(take(pupil, [short("What is  d/dx x²?", "2x")], answered("2x"))) == [ASSESSED]
    again = [short("Q2. what is $d / dx X²$", "2x"), short("WHATIS d/dx x²？", "2 x")]
    assert "Asked before: q1, q2." in pupil.write("start_check", questions=again)["notice"]
    assert verdicts(take(pupil, again, answered("2x", "2 x"), title="T")) == [("correct", "not_counted")] * 2
    delivered(state)
    serve.stop()
    shutil.rmtree(state / "learners")
    with over_http(f"{serve(**signed_in, **helpers).base_url}/mcp", pupil.key) as anew:
        assert verdicts(take(anew, again[:1], answered("2x"))) == [("correct", "not_counted")]
        assert verdicts(take(anew, [short("What is d/dx x2?", "2")], answered("2"))) == [ASSESSED]
    assert len(objective(pupil.api, path, 1)["attempts"]) == 2


@pytest.mark.slow
def test_help_earns_nothing(pupil, path):
    helped = take(pupil, [choice(n) for n in (1, 2, 3)], answered("2", "3", "4", with_help=True))
    assert helped["score"]["correct"] == 0
    assert helped["score"]["with_help"] == 3
    assert verdicts(take(pupil, [choice(1)], answered("2"))) == [("correct", "not_counted")]
    assert objective(pupil.api, path)["mastery"] == 0


@pytest.mark.slow
def test_no_likeness_grades_and_without_a_model_the_client_judges(serve, owner, enrol, helpers, judges, state):
    key = enrol("pupil")
    path = enrol.api.new_path()
    questions = [
        short("10⁶ + 1?", "1000001"),
        short("The rate of change?", "the derivative"),
        short("Its reverse?", "integration"),
        short("Change in x?", "$\\Delta x$"),
        short("What is it?", EXPLANATION, "Integrals"),
    ]
    with over_http(f"{serve(**owner, **helpers).base_url}/mcp", key) as chat:
        check = chat.write("start_check", questions=questions)
        said = answered("1000002", "the derivatives", "integrations", "$\\delta x$", EXPLANATION)
        reply = chat.write("answer_check", check_id=check["check_id"], answers=said)
        assert verdicts(reply) == [("incorrect", "assessed"), *[("unjudged", "observed")] * 3, ASSESSED]
        assert "judged" in reply["notice"]
        judged = [
            each | {"judged": verdict} for each, verdict in zip(said, ["correct", "correct", "incorrect"], strict=False)
        ]
        judged[1]["with_help"] = True
        reply = chat.write("answer_check", check_id=check["check_id"], answers=judged)
        delivered(state)
    assert reply["score"]["with_help"] == 1
    assert "repeat" not in reply["results"][1]
    # The oldest DeepTutor cannot record that an answer had help.
    assert verdicts(reply) == [("incorrect", "assessed"), ASSESSED if judges else OBSERVED, ("incorrect", "assessed")]
    assert [each["graded_by"] for each in reply["results"]] == ["key", "client", "client"]
    attempts = objective(enrol.api, path, 1)["attempts"]
    assert [(each["answer"], each["is_correct"]) for each in attempts] == [
        ("1000002", False),
        *([("the derivatives", True)] if judges else []),
        ("integrations", False),
    ]
    assert open_question(enrol.api, path) is None
    assert enrol.api.get(ENTRIES)["total"] == 2


@pytest.mark.uses_model
@pytest.mark.slow
def test_deeptutors_model_judges_for_an_account_that_may_use_it(serve, owner, enrol, helpers, api, model, judges):
    key = enrol("pupil")
    path = enrol.api.new_path()
    route = f"/api/multi-user/users/{enrol.user_id}/grants"
    api.send(
        "PUT",
        route,
        json={"grant": api.get(route)["grant"] | {"models": {"llm": [{"profile_id": "p", "model_ids": ["m"]}]}}},
    )
    questions = [*(short(f"Rule {n}?", "The power rule") for n in range(4)), short("Explain.", "A sum", "Integrals")]
    said = answered("Bring the power down", "[incorrect]", "[partial]", "[ungraded]", EXPLANATION)
    with over_http(f"{serve(**owner, **helpers).base_url}/mcp", key) as chat:
        reply = take(chat, questions, said)
        if not judges:
            assert verdicts(reply) == [("unjudged", "observed")] * 5
            assert model.prompts == []
            return
        graded = [(each, "assessed") for each in ("correct", "incorrect", "partial")]
        assert verdicts(reply) == [*graded, ("unjudged", "observed"), ASSESSED]
        assert objective(enrol.api, path, 2)["assessed_mastered"]
        # A short answer is no explanation, and must not be failed as one.
        assert verdicts(take(chat, [short("Its sign?", "∫", "Integrals")], answered("A long S"))) == [ASSESSED]
        model.is_broken = True
        broken = take(chat, [short("One?", "a"), short("Two?", "b"), choice(1)], answered("x", "y", "2"))
    assert verdicts(broken) == [("unjudged", "observed")] * 2 + [ASSESSED]
    assert "model failed" in broken["results"][1]["why"]
    assert open_question(enrol.api, path) is None
    assert objective(enrol.api, path, 2)["assessed_mastered"] is True


@pytest.mark.slow
def test_accounts_and_workspaces_keep_their_own_paths_and_checks(pupil, path, new_workspace, enrol):
    elsewhere = pupil.another("elsewhere", workspace=new_workspace())
    with over_http(pupil.url, enrol("other")) as other:
        check = pupil.write("start_check", questions=[choice(1)])
        for stranger in (elsewhere, other):
            assert stranger.error("answer_check", check_id=check["check_id"], confirm=True)["code"] == "NOT_FOUND"
            by_id = [choice(1, objective(pupil.api, path)["id"])]
            assert stranger.error("start_check", questions=by_id, confirm=True)["field"] == "questions[0].point"
        others = enrol.api.new_path()
        assert verdicts(take(other, [choice(1), choice(2)], answered("2", "3"))) == [ASSESSED] * 2
    module = {"name": "M", "knowledge_points": [{"name": "Limits", "type": "memory"}]}
    elsewhere.write("create_mastery_path", name="Elsewhere", goal="G", modules=[module])
    assert take(elsewhere, [choice(1)], answered("2"))["results"][0]["after"]["mastery"] == 0.5
    assert objective(pupil.api, path)["attempts"] == []
    assert objective(enrol.api, others)["mastery"] == 0.8


@pytest.mark.slow
def test_bad_questions_store_nothing_and_an_unclear_answer_stays_open(pupil, path):
    def refused(**changes):
        return pupil.error("start_check", questions=[choice(1), choice(2) | changes], confirm=True)

    assert "'Limits'" in refused(point="Limit")["message"]
    fields = [refused(**each)["field"] for each in ({"answer": "7"}, {"options": ["3", " 3"]}, {"options": ["3"]})]
    assert fields == ["questions[1].answer", "questions[1].options", "questions[1].options"]
    assert "open_checks" not in pupil.call("start_session", subject=path["name"])
    check = pupil.write("start_check", questions=[choice(1), choice(2), choice(3)])["check_id"]
    assert (
        "still open" in pupil.error("answer_check", check_id=check, answers=answered("A or B"), confirm=True)["message"]
    )
    reply = pupil.write("answer_check", check_id=check, answers=answered("why B?", "", "4", "5"))
    assert verdicts(reply) == [("incorrect", "assessed"), ASSESSED]
    assert reply["remaining"] == ["q1"]
    pupil.api.send("DELETE", f"{PATHS}/progress/{path['path_id']}")
    (late,) = pupil.write("answer_check", check_id=check, answers=answered("3"))["results"]
    assert late["verdict"] == "incorrect"
    assert "no longer" in late["why"]
    assert late["mistake_id"]
    assert pupil.api.get(f"{PATHS}/topics")["topics"] == []


def test_a_check_with_no_subject_goes_to_its_paths_and_not_to_the_latest(pupil, path):
    pupil.write("set_study_goal", subject="Calculus", path_id=path["path_id"])
    pupil.write("set_study_goal", subject="Spanish", goal="Talk")
    assert take(pupil, [choice(1)], answered("3"))["subject"] == "Calculus"
    assert [pupil.call("get_progress", subject=each)["mistakes"]["total"] for each in ("Calculus", "Spanish")] == [1, 0]


def test_a_voided_attempt_is_not_shown_among_a_points(pupil, path):
    check = take(pupil, [choice(1), choice(2)], answered("2", "4"))["check_id"]
    pupil.write("answer_check", check_id=check, answers=[{"question_id": "q1", "void": True}])
    point = pupil.call("get_mastery_objective", path_id=path["path_id"], knowledge_point_id="Limits")["objective"]
    assert [each["is_correct"] for each in point["attempts"]] == [False]
    assert point["correct_count"] == 0


def test_a_check_in_a_subject_with_no_path_says_that_it_has_none(pupil, path):
    pupil.write("set_study_goal", subject="Spanish", goal="Order a meal")
    error = pupil.error("start_check", subject="Spanish", questions=[choice(1, "Verbs")], confirm=True)
    assert "The subject 'Spanish' has no path" in error["message"]
    assert "Limits" not in error["message"]
