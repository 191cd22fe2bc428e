"""Checks when DeepTutor's grader is missing, busy, changed or killed."""

import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.support.checks import (
    ASSESSED,
    OBSERVED,
    answered,
    choice,
    grader_of,
    objective,
    open_question,
    take,
    verdicts,
)
from tests.support.client import over_http
from tests.support.ledger import delivered
from tests.support.relay import Exchange, down, relay_to
from tests.support.service import wait_for

# Stands in for the interpreter. The file `fault` names a method, after which the worker dies, and how many times.
FAULTY = """
import functools, os, pathlib, sys
from deeptutor.learning.service import LearningService
from deeptutor.learning.storage import LearningStore

fault = pathlib.Path(__file__).with_name("fault")

def dying(method):
    @functools.wraps(method)
    def call(*arguments, **options):
        result = method(*arguments, **options)
        name, times = fault.read_text().split()
        if name == method.__name__ and int(times):
            fault.write_text(f"{name} {int(times) - 1}")
            os.kill(os.getpid(), 9)
        return result
    return call

steps = {LearningStore: ["bind_session", "exists"], LearningService: ["register_question", "grade_interaction"]}
for owner, names in steps.items():
    for name in names:
        setattr(owner, name, dying(getattr(owner, name)))
if fault.read_text() == "changed":
    LearningService.grade_interaction = lambda self, submission: None
exec(sys.stdin.readline())
"""
TUTORS_QUESTION = """
import sys
from deeptutor.learning.models import PendingQuestion
from deeptutor.learning.service import LearningService
from deeptutor.services.workspace.context import workspace_context

with workspace_context(sys.argv[1]):
    question = PendingQuestion(question_id="tutors", knowledge_point_id=sys.argv[3], expected_answer="x")
    LearningService().register_question(sys.argv[2], question)
"""


@pytest.fixture
def path(pupil):
    return pupil.api.new_path()


@pytest.fixture
def chat(pupil, serve, signed_in):
    """Starts the pupil's service anew with these settings."""
    with ExitStack() as stack:

        def start(**variables):
            serve.stop()
            return stack.enter_context(over_http(f"{serve(**signed_in | variables).base_url}/mcp", pupil.key))

        yield start


@pytest.fixture
def faulty(deeptutor, tmp_path):
    (tmp_path / "faulty.py").write_text(FAULTY)
    (tmp_path / "fault").write_text("none 0")
    command = shlex.join([str(deeptutor.python), str(tmp_path / "faulty.py")])
    return {"DEEPTUTOR_PYTHON_COMMAND": command, "DEEPTUTOR_HOME": deeptutor.home}


@pytest.mark.slow
def test_killed_between_any_two_steps_it_records_one_attempt(pupil, path, chat, faulty, tmp_path):
    client = chat(**faulty)
    faults = ["bind_session 1", "exists 1", "register_question 1", "grade_interaction 1"]
    for number, fault in enumerate(faults, 1):
        check = client.write("start_check", questions=[choice(number)])["check_id"]
        (tmp_path / "fault").write_text(fault)
        reply = client.write("answer_check", check_id=check, answers=answered(str(number + 1)))
        assert verdicts(reply) == [ASSESSED]
        assert (tmp_path / "fault").read_text()[-1] == "0"
        assert len(objective(pupil.api, path)["attempts"]) == number
        assert open_question(pupil.api, path) is None


@pytest.mark.slow
def test_a_worker_that_keeps_dying_leaves_nothing_open_and_nothing_twice(pupil, path, chat, faulty, tmp_path, state):
    # Each new worker dies at its next step.
    script = tmp_path / "faulty.py"
    script.write_text(FAULTY.replace('fault.write_text(f"{name} {int(times) - 1}")', "fault.write_text(AFTER[name])"))
    after = {"register_question": "exists 1", "exists": "grade_interaction 1", "grade_interaction": "none 0"}
    script.write_text(f"AFTER = {after}\n{script.read_text()}")
    client = chat(**faulty)
    check = client.write("start_check", questions=[choice(1)])["check_id"]
    (tmp_path / "fault").write_text("register_question 1")
    assert client.write("answer_check", check_id=check, answers=answered("2"))["results"][0]["verdict"] == "correct"
    delivered(state)
    assert verdicts(client.write("answer_check", check_id=check)) == [ASSESSED]
    assert len(objective(pupil.api, path)["attempts"]) == 1
    assert open_question(pupil.api, path) is None


@pytest.mark.slow
def test_where_deeptutor_cannot_grade_the_result_is_observed(pupil, path, chat, faulty, tmp_path, deeptutor, doctor):
    (tmp_path / "fault").write_text("changed")
    cases = [
        ({}, "DEEPTUTOR_PYTHON", "Python was not found"),
        (grader_of(deeptutor) | {"DEEPTUTOR_MCP_ASSESS": "false"}, "turned", "DEEPTUTOR_MCP_ASSESS is off"),
        (faulty, "did not start", "has changed grade_interaction"),
    ]
    for number, (variables, why, diagnosis) in enumerate(cases, 1):
        client = chat(**variables)
        check = client.write("start_check", questions=[choice(number)])
        reply = client.write("answer_check", check_id=check["check_id"], answers=answered(str(number + 1)))
        assert verdicts(reply) == [OBSERVED]
        assert why in check["notice"]
        assert why in reply["results"][0]["why"]
        assert diagnosis in doctor(**variables)["checks"]
    point = client.call("get_progress")["paths"][0]["knowledge_points"][0]
    assert point["assessed_by_deeptutor"] is None
    assert point["observed_in_chats"]["results"]["free"] == 3
    assert "in checks earn mastery" in doctor(**grader_of(deeptutor))["checks"]


@pytest.mark.uses_model
@pytest.mark.slow
def test_deeptutors_own_tutor_keeps_its_turn_and_its_question(pupil, path, chat, deeptutor, model):
    key = pupil.another("talker", allow_turns=True).key
    pupil.key = key
    settings = grader_of(deeptutor) | {"DEEPTUTOR_MCP_ALLOW_TURNS": "true"}
    client = chat(**settings)
    take(client, [choice(1)], answered("2"))
    point = objective(pupil.api, path)
    turn = {"capability": "mastery_path", "session_id": point["evidence"][0]["session_id"], "message": "[slow]"}
    with ThreadPoolExecutor() as pool:
        running = pool.submit(client.call, "send_message_to_deeptutor", **turn, direct_dt_conversation=True)
        wait_for(lambda: model.prompts)
        (during,) = take(client, [choice(2)], answered("3"))["results"]
        model.released.set()
        assert running.result()["status"] == "completed"
    assert during["kept_as"] == "observed"
    assert "own tutor" in during["why"]
    wait_for(lambda: "notice" not in client.write("start_check", questions=[choice(3)], title=str(len(model.prompts))))
    assert verdicts(take(client, [choice(3)], answered("4"))) == [ASSESSED]

    ids = [pupil.api.workspace, path["path_id"], point["id"]]
    subprocess.run([deeptutor.python, "-c", TUTORS_QUESTION, *ids], cwd=deeptutor.home, check=True)
    assert verdicts(take(client, [choice(4)], answered("5"))) == [OBSERVED]
    assert open_question(pupil.api, path)["question_id"] == "tutors"
    assert len(objective(pupil.api, path)["attempts"]) == 2


@pytest.mark.slow
@pytest.mark.versioned
def test_a_path_that_deeptutor_refuses(pupil, chat, deeptutor, request):
    base = pupil.api.new_knowledge_base({"book.pdf": b"%PDF-1.4"})
    module = {"name": "M", "knowledge_points": [{"name": "Limits", "type": "memory"}]}
    sources = [{"kind": "knowledge_base", "source_id": base, "label": base}]
    path = pupil.api.post("/api/mastery-paths/topics", name="P", goal="G", modules=[module], sources=sources)
    reply = take(chat(**grader_of(deeptutor)), [choice(1)], answered("2"))
    if request.config.getoption("--deeptutor") == "1.6.11":
        assert verdicts(reply) == [ASSESSED]
    else:
        assert verdicts(reply) == [OBSERVED]
        assert "DeepTutor refuses this path: " in reply["results"][0]["why"]
    assert open_question(pupil.api, path) is None


@pytest.mark.slow
def test_in_an_outage_the_key_gives_the_verdict_and_deeptutor_grades_later(pupil, path, chat, deeptutor, state):
    with relay_to(deeptutor.url) as relay:
        client = chat(**grader_of(deeptutor), DEEPTUTOR_BASE_URL=relay.url)
        check = client.write("start_check", questions=[choice(1), choice(2)])["check_id"]
        relay.behave = down
        for said in (answered("2", "4"), answered("3", "3")):
            reply = client.write("answer_check", check_id=check, answers=said)
            assert reply["status"] == "queued"
            assert [each["verdict"] for each in reply["results"]] == ["correct", "incorrect"]
        relay.behave = Exchange.pass_on
        delivered(state)
    assert [each["is_correct"] for each in objective(pupil.api, path)["attempts"]] == [True, False]


@pytest.mark.slow
def test_a_key_that_is_corrected_in_an_outage_reaches_deeptutor_later(pupil, path, chat, deeptutor, state):
    with relay_to(deeptutor.url) as relay:
        client = chat(**grader_of(deeptutor), DEEPTUTOR_BASE_URL=relay.url)
        check = take(client, [choice(1) | {"answer": "3"}], answered("2"))["check_id"]
        relay.behave = down
        reply = client.write("answer_check", check_id=check, answers=[{"question_id": "q1", "key": "2"}])
        assert reply["status"] == "queued"
        assert reply["score"]["correct"] == 1
        relay.behave = Exchange.pass_on
        delivered(state)
    assert [each["is_correct"] for each in objective(pupil.api, path)["attempts"]] == [True]


@pytest.mark.slow
def test_killed_while_it_grades_under_a_new_key_it_records_one_attempt(pupil, path, chat, faulty, tmp_path):
    client = chat(**faulty)
    check = take(client, [choice(1) | {"answer": "3"}], answered("2"))["check_id"]
    (tmp_path / "fault").write_text("grade_interaction 1")
    assert verdicts(client.write("answer_check", check_id=check, answers=[{"question_id": "q1", "key": "2"}])) == [
        ASSESSED
    ]
    assert [each["is_correct"] for each in objective(pupil.api, path)["attempts"]] == [True]
