"""A learner with a path, whose service reaches DeepTutor's grader."""

from tests.support.deeptutor import PATHS, points_of

ASSESSED = ("correct", "assessed")
OBSERVED = ("correct", "observed")
EXPLANATION = "积分是把许多小块加起来，再让小块越来越小时得到的极限。"


def grader_of(deeptutor):
    return {"DEEPTUTOR_PYTHON": deeptutor.python, "DEEPTUTOR_HOME": deeptutor.home}


def choice(number, point="Limits"):
    options = [str(number + 1), str(number + 2), "None of the above"]
    return {"point": point, "question": f"What is {number} + 1?", "options": options, "answer": options[0]}


def short(question, answer, point="导数"):
    return {"point": point, "question": question, "answer": answer, "explanation": "Because."}


def answered(*texts, **more):
    return [{"question_id": f"q{number}", "answer": text} | more for number, text in enumerate(texts, 1)]


def take(client, questions, answers, **more):
    """One check, answered in one call."""
    check = client.write("start_check", questions=questions, **more)
    return client.write("answer_check", check_id=check["check_id"], answers=answers)


def verdicts(reply):
    return [(each["verdict"], each["kept_as"]) for each in reply["results"]]


def objective(api, path, place=0):
    return api.get(f"{PATHS}/progress/{path['path_id']}/objectives/{points_of(path)[place]['id']}")["objective"]


def open_question(api, path):
    return api.get(f"{PATHS}/progress/{path['path_id']}")["pending_question"]
