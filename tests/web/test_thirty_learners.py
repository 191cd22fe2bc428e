import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from deeptutor_mcp.auth.administration import Administration
from deeptutor_mcp.upstream.accounts import Account
from tests.support.deeptutor import ENTRIES, PASSWORD, DeepTutorApi
from tests.support.ledger import delivered
from tests.support.load import call
from tests.support.service import bearer, http_client, serving

pytestmark = pytest.mark.exhaustive

LEARNERS, RATE_LIMIT, FLOOD = 30, 20, 1500


def lesson_of(mark):
    """Everyone uses the same subject, card and question, so only the account tells them apart."""
    finish = {
        "subject": "Biology",
        "report": mark,
        "debrief": mark,
        "transcript": [{"role": "user", "content": f"cell {mark}"}],
        "mistakes": [
            {"question": "What is a cell?", "learner_answer": mark, "correct_answer": "A unit", "misconception": mark}
        ],
        "new_cards": [{"front": "cell", "back": mark}],
        "confirm": True,
    }
    return [
        ("start_session", {"subject": "Biology"}),
        ("finish_session", finish),
        ("start_session", {}),
        ("search", {"query": "cell"}),
        ("list_question_entries", {}),
    ]


def as_told(http, state, tool, arguments):
    """On a slow machine DeepTutor itself can run out of time, and the error then says to call again."""
    for _ in range(5):
        if (outcome := call(http, tool, **arguments))[0] != "DEEPTUTOR_TIMEOUT":
            break
    if tool == "finish_session":
        delivered(state, 300)
    return outcome


def test_no_data_crosses_and_one_far_over_the_limit_stops_nobody(state, make_settings, owner, api, deeptutor):
    administration, keys, usernames = Administration(make_settings()), [], []
    for number in range(LEARNERS):
        usernames.append(api.new_user()[0])
        Account(username=usernames[-1], password=PASSWORD).write(state / f"accounts/{number}.json")
        keys.append(administration.add(str(number), account=str(number), username=usernames[-1]))

    def study(number):
        with http_client(process.url, headers=bearer(keys[number])) as http:
            return [as_told(http, state, tool, arguments) for tool, arguments in lesson_of(f"mark-{number}-")]

    def flood(_):
        with http_client(process.url, headers=bearer(keys[0])) as http:
            return [call(http, "list_question_entries") for _ in range(FLOOD // 10)]

    with serving(state, **owner, DEEPTUTOR_MCP_RATE_LIMIT=RATE_LIMIT) as process, ThreadPoolExecutor(40) as pool:
        floods, lessons = pool.map(flood, range(10)), pool.map(study, range(1, LEARNERS))
        flooded, lessons = [each for part in floods for each in part], list(lessons)
    assert "Traceback" not in process.output()
    codes = Counter(code for code, _ in flooded)
    assert codes.keys() == {"ok", "TOO_MANY_REQUESTS"}
    assert codes["ok"] < FLOOD / 10
    assert "mark-" not in str(flooded)
    assert all("over 20 requests a minute" in said for code, said in flooded if code != "ok")
    for number, lesson in enumerate(lessons, 1):
        assert [each for each in lesson if each[0] != "ok"] == []
        assert [set(re.findall(r"mark-(\d+)-", str(result))) for _, result in lesson[2:]] == [{str(number)}] * 3
        direct = DeepTutorApi(deeptutor.url, usernames[number], PASSWORD)
        (notebook,) = direct.get("/api/notebooks")["notebooks"]
        debriefs = [each["summary"] for each in direct.records(notebook["id"])]
        assert debriefs == [f"mark-{number}-"]
        assert direct.get(ENTRIES)["total"] == 2
        direct.close()
        api.send("DELETE", f"/api/auth/users/{usernames[number]}")
