import json
import re

import pytest

from deeptutor_mcp.catalog.json_text import compact
from tests.support.checks import grader_of
from tests.support.client import over_http, structured
from tests.support.deeptutor import ENTRIES, PATHS, PRACTICE, points_of
from tests.support.service import ROOT, wait_for

MISTAKE = {
    "question": "d/dx sin(3x)?",
    "learner_answer": "cos(3x)",
    "correct_answer": "3cos(3x)",
    "misconception": "Inner derivative",
}
FINISH = {"report": "We did the chain rule.", "debrief": "Two slips."}
TALK = [{"role": role, "content": f"Line {n}"} for n, role in enumerate(["assistant", "user"] * 2)]


def cards(*fronts):
    return [{"front": front, "back": f"{front} means"} for front in fronts]


def fronts(rows):
    return [row["front"] for row in rows]


def focus(client):
    return fronts(client.call("start_session")["plan"]["focus"])


def finish(client, number, **more):
    return client.write("finish_session", report=f"Session {number}", debrief=f"Debrief {number}", **more)


def categories(api):
    return {row["name"]: row for row in api.get("/api/question-notebook/categories")}


def notebook_of(api):
    (listed,) = api.get("/api/notebooks")["notebooks"]
    return api.get(f"/api/notebooks/{listed['id']}")


def practice_of(api, card_id):
    return api.get(f"{PRACTICE}/questions/{card_id}")["state"]


def holds(whole, part):
    if isinstance(part, dict):
        return all(holds(whole[name], value) for name, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.fixture
def helpers(deeptutor):
    return grader_of(deeptutor)


def test_the_manuals_example(pupil):
    steps = [
        json.loads(block)
        for block in re.findall(r"```json\n(.*?)```", (ROOT / "docs/reference/study-loop.md").read_text(), re.S)
    ]
    clients = {name: pupil.another(name, tools=("study",)) for name in ("chatgpt", "poke")}
    assert len(steps) == 8
    result = {}
    for step in steps:
        arguments = {name: result[name] if value == "…" else value for name, value in step["arguments"].items()}
        result = clients[step["client"]].call(step["tool"], **arguments)
        assert holds(result, step["result"]), result


def test_an_empty_deeptutor_says_how_to_begin_and_reading_creates_nothing(pupil):
    first, second = pupil.call("start_session"), pupil.call("start_session", subject="粵語")
    assert "set_study_goal" in first["how_to_begin"]
    assert first["session_id"] != pupil.call("start_session")["session_id"]
    assert pupil.call("get_due_cards")["cards"] == pupil.call("list_misconceptions")["misconceptions"] == []
    assert pupil.call("get_progress")["sessions"]["participation_streak_days"] == 0
    assert (pupil.api.get("/api/notebooks")["total"], categories(pupil.api)) == (0, {})
    assert pupil.write("finish_session", **FINISH, session_id=second["session_id"])["subject"] == "粵語"


def test_which_subject_a_call_is_for(pupil):
    for subject in ("Latin", "Chemistry"):
        pupil.write("log_cards", subject=subject, cards=cards("same front"))
    latin = pupil.call("start_session", subject=" latin ")
    assert (latin["subject"], latin["other_subjects"], pupil.call("start_session")["subject"]) == (
        "Latin",
        ["Chemistry"],
        "Chemistry",
    )
    assert pupil.write("log_mistake", **MISTAKE, session_id=latin["session_id"])["subject"] == "Latin"
    assert pupil.call("start_session")["subject"] == "Latin"
    assert len({row["question_id"] for row in pupil.api.get(ENTRIES)["items"]}) == 3


def test_a_mistake_is_filed_under_its_label_point_and_course(pupil):
    api = pupil.api
    path, course_id = api.new_path(), api.new_course()
    pupil.write("set_study_goal", subject="Calculus", path_id=path["path_id"], course_id=course_id)
    assert (
        pupil.error("log_mistake", **MISTAKE, knowledge_point_id="missing", confirm=True)["field"]
        == "knowledge_point_id"
    )
    saved = pupil.write("log_mistake", **MISTAKE, knowledge_point_id="导数", explanation="Chain rule", hints_used=2)
    (entry,) = api.get(ENTRIES, course_id=course_id, mistakes_only=True)["items"]
    assert (str(entry["id"]), entry["knowledge_point_id"], entry["hints_used"]) == (
        saved["entry_id"],
        points_of(path)[1]["id"],
        2,
    )
    assert [category["name"] for category in entry["categories"]] == ["Inner derivative"]
    assert entry["explanation"] == "Chain rule\nMisconception: Inner derivative"

    api.post(
        f"{PATHS}/topics/{path['path_id']}/objectives/{points_of(path)[0]['id']}/override", mastered=True, note="Sure"
    )
    kinds = ("assessed_by_deeptutor", "declared_by_learner", "observed_in_chats")
    points = pupil.call("get_progress")["paths"][0]["knowledge_points"]
    assert [[bool(point[kind]) for kind in kinds] for point in points] == [[0, 1, 0], [0, 0, 1], [0, 0, 0]]
    assert api.get(f"{PATHS}/progress/{path['path_id']}")["mastery_levels"] == {}
    assert pupil.call("start_session")["next_point"]["knowledge_point_name"] == "导数"

    api.send("DELETE", f"/api/sessions/{entry['session_id']}")
    pupil.write("log_mistake", **MISTAKE | {"question": "Another"})
    assert (api.get(ENTRIES)["total"], api.get(ENTRIES, course_id=course_id)["total"]) == (2, 1)


def test_a_misconceptions_history(pupil):
    finish(pupil, 1, session_id="one", mistakes=[MISTAKE | {"corrected": True}])
    finish(pupil, 2, session_id="two")
    latest = pupil.another("phone").write(
        "log_mistake", **MISTAKE | {"misconception": "inner  DERIVATIVE"}, session_id="three"
    )
    (found,) = pupil.call("list_misconceptions")["misconceptions"]
    assert (found["misconception"], found["status"], found["came_back"]) == ("Inner derivative", "open", 1)
    assert found["seen"].startswith("in 2 of 3 sessions")
    assert [(row["client"], row["session_id"], row["corrected"]) for row in found["history"]] == [
        ("phone", "three", None),
        ("pupil", "one", True),
    ]
    pupil.write("review_card", card=latest["entry_id"], result="free")
    assert pupil.call("list_misconceptions", status="open")["misconceptions"] == []
    pupil.write("log_mistake", **MISTAKE, session_id="four")
    assert pupil.call("start_session")["open_misconceptions"][0]["seen"].startswith("in 3 of 4 sessions")


@pytest.mark.uses_model
@pytest.mark.slow
def test_the_text_reaches_deeptutors_memory_and_its_tutor(in_memory, owner, api, model):
    variables = {"DEEPTUTOR_MCP_MEMORY_AFTER_SESSION": "true", "DEEPTUTOR_MCP_ALLOW_TURNS": "true"}
    mistake = MISTAKE | {"learner_answer": "telltale answer", "misconception": "Telltale label"}
    talk = [{"role": "user", "content": "telltale remark"}]
    with in_memory(**owner, **variables) as client:
        finished = {"subject": "Reach", "report": "telltale report", "debrief": "telltale debrief", "transcript": talk}
        saved = client.write("finish_session", **finished, mistakes=[mistake], new_cards=cards("telltale card"))
        wait_for(lambda: any("telltale report" in prompt for prompt in model.prompts), 120)
        while client.write("update_deeptutor_memory")["status"] == "running":
            pass
        prompts = "\n".join(model.prompts)
        for text in (
            "telltale answer",
            "Misconception: Telltale label",
            "telltale remark",
            "telltale debrief",
            "as reported by owner",
        ):
            assert text in prompts
        assert re.search(
            r"telltale card means\s+\*\*Explanation\*\*: This is a new flashcard that the learner has not attempted",
            prompts,
        )
        turn = client.call(
            "send_message_to_deeptutor", capability="chat", message="[bank]", direct_dt_conversation=True
        )
        assert "telltale answer" in turn["answer"]
        assert "Telltale label" in turn["answer"]
        forgotten = client.write("forget_session", session_id=saved["session_id"])
    assert {fact["document"] for fact in forgotten["memory_facts"]} == {"L2/chat", "L2/quiz", "L2/notebook"}


def test_cards_are_deduplicated_and_answers_withheld(pupil):
    first = pupil.write(
        "log_cards", cards=[{"front": "Café au lait", "back": "milky", "example": "Un café."}, *cards("你 好")]
    )
    again = pupil.write(
        "log_cards", cards=cards("Cafe\u0301 au lait ", "你好", "ｅｖｅｒｙ day", "every day", "everyday")
    )
    assert fronts(again["added"]) == ["ｅｖｅｒｙ day", "everyday"]
    assert again["already_there"][0] == first["added"][0] | {"kept_back": "milky"}
    assert "milky" not in json.dumps(pupil.call("get_due_cards"))
    shown = pupil.call("get_due_cards", limit=1, show_answers=True)["cards"]
    assert shown == [first["added"][0] | {"status": "new", "back": "milky", "example": "Un café."}]
    assert (
        categories(pupil.api)["General: cards"]["entry_count"],
        pupil.api.get(ENTRIES, mistakes_only=True)["total"],
    ) == (4, 0)


def test_what_counts_within_one_day(pupil):
    card = pupil.write("log_cards", cards=cards("word"))["added"][0]["id"]
    steps = [
        ("free", "a", True),
        ("free", "b", False),
        ("missed", "a", True),
        ("missed", "a", False),
        ("missed", None, False),
        ("free", "c", False),
        ("missed", "b", True),
        ("with_help", None, True),
        ("with_help", None, False),
    ]
    for result, session_id, counts in steps:
        assert pupil.write("review_card", card=card, result=result, session_id=session_id)["counted"] == counts, (
            result,
            session_id,
        )
    assert (practice_of(pupil.api, card)["review_count"], practice_of(pupil.api, card)["lapses"]) == (4, 2)
    assert "not attempted" not in pupil.api.get(f"{ENTRIES}/{card}")["explanation"]


def test_reviews_in_deeptutors_own_app_make_no_card_secure(pupil):
    card = pupil.write("log_cards", cards=cards("word"))["added"][0]["id"]
    for version in range(7):
        pupil.api.post(
            f"{PRACTICE}/questions/{card}/review", request_id=f"in-the-app-{version:08}", version=version, rating="good"
        )
    assert pupil.write("review_card", card="word", result="free") | {"due_at": None} == {
        "due_at": None,
        "id": card,
        "subject": "General",
        "front": "word",
        "status": "learning",
        "counted": False,
        "free_days": 1,
    }


def test_a_number_that_is_both_an_id_and_a_front_is_not_guessed(pupil, serve, signed_in):
    pupil.write("log_cards", cards=cards("2", "1"))
    with over_http(f"{serve(**signed_in).base_url}/mcp", pupil.key) as restarted:
        assert "id:1" in restarted.error("review_card", card=1, result="free", confirm=True)["message"]
    assert "id:1" in pupil.error("review_card", card=1, result="free", confirm=True)["message"]
    assert [pupil.write("review_card", card=name, result="missed")["front"] for name in ("id:1", "front:1")] == [
        "2",
        "1",
    ]


def test_focus(pupil):
    pupil.write("log_cards", cards=cards(*"abcdefghij"))
    assert focus(pupil) == [*"abcd"]
    finish(
        pupil,
        1,
        card_results=[
            {"card": card, "result": result}
            for card, result in zip("ijab", ["missed", "missed", "free", "free"], strict=True)
        ],
    )
    assert focus(pupil) == [*"cdie"]
    assert fronts(pupil.write("update_focus", move_on=["i"], practise_next=["h"])["focus"]) == [*"hcde"]
    finish(pupil, 2)
    assert focus(pupil) == [*"hcde"]
    finish(pupil, 3)
    assert focus(pupil) == [*"hejf"]
    for number in range(4, 12):
        assert "i" not in fronts(finish(pupil, number)["next_focus"])
    filed = {
        role: pupil.api.get(ENTRIES, category_id=categories(pupil.api)[f"General: {role}"]["id"])["items"]
        for role in ("focus", "in review")
    }
    assert {row["question"] for row in filed["focus"]} == set(focus(pupil))
    assert "i" in [row["question"] for row in filed["in review"]]
    pupil.write("set_study_goal", focus_size=2)
    changed = pupil.write("update_focus", practise_next=[*"iab"])
    assert (fronts(changed["focus"]), len(changed["queued"])) == ([*"ia"], 1)
    pupil.write("review_card", card="a", result="free")
    assert focus(pupil) == [*"ib"]


@pytest.mark.parametrize("logged_in", ["s", None])
@pytest.mark.parametrize("finished_in", ["s", None])
@pytest.mark.slow
def test_a_finish_may_repeat_what_was_logged_and_itself(pupil, logged_in, finished_in):
    pupil.write("log_mistake", **MISTAKE, session_id=logged_in)
    card = pupil.write("log_cards", cards=cards("word"), session_id=logged_in)["added"][0]["id"]
    pupil.write("review_card", card="word", result="missed", session_id=logged_in)
    whole = FINISH | {"session_id": finished_in, "transcript": TALK, "mistakes": [MISTAKE], "new_cards": cards("word")}
    whole |= {"card_results": [{"card": "word", "result": "missed"}], "confirm": True}
    assert all(map(structured, pupil.at_once([("finish_session", whole)] * 3)))
    assert pupil.call("finish_session", **whole)["debrief"] == {"status": "already_saved"}
    assert (pupil.api.get(ENTRIES)["total"], practice_of(pupil.api, card)["review_count"]) == (2, 1)
    assert len(pupil.api.get("/api/imports/chat-history")["sessions"]) == 1
    assert [record["title"].split()[-2:][0] for record in notebook_of(pupil.api)["records"]] == [
        "Bookkeeping",
        "session,",
    ]


def test_a_later_finish_adds_only_the_new_part(pupil):
    pupil.write("finish_session", **FINISH, transcript=TALK[:2], mistakes=[MISTAKE | {"misconception": None}])
    later = pupil.write("finish_session", **FINISH, transcript=TALK, mistakes=[MISTAKE], next_priorities=["Chain rule"])
    parts = [pupil.call("get_deeptutor_session", session_id=part) for part in later["transcript"]["conversation_ids"]]
    assert [[message["content"] for message in part["messages"]] for part in parts] == [
        ["Line 0", "Line 1"],
        ["Line 2", "Line 3"],
    ]
    assert [row["id"] for row in pupil.call("list_deeptutor_sessions")["sessions"]] == [
        part["id"] for part in reversed(parts)
    ]
    assert pupil.call("list_deeptutor_sessions", all_workspaces=True, offset=1)["sessions"][0]["id"] == parts[0]["id"]
    briefing = pupil.call("start_session")
    assert (briefing["sessions_finished"], briefing["recent_debriefs"][0]["priorities"]) == (1, ["Chain rule"])
    assert (later["mistakes"][0]["status"], briefing["open_misconceptions"][0]["misconception"]) == (
        "completed",
        "Inner derivative",
    )
    assert json.dumps(notebook_of(pupil.api)).count(FINISH["report"]) == 1


def test_a_bad_card_name_or_link_costs_nothing_else(pupil):
    results = [{"card": name, "result": "free"} for name in ("typo", "", "word")]
    mistakes = [MISTAKE | {"path_id": "missing"}]
    error = pupil.error(
        "finish_session", **FINISH, mistakes=mistakes, new_cards=cards("word"), card_results=results, confirm=True
    )
    assert error["code"] == "PARTIAL_SAVE"
    assert re.search("Saved: debrief.*no path 'missing'.*no card 'typo'.*call again", error["message"])
    progress = pupil.call("get_progress")
    assert (progress["sessions"]["total"], progress["mistakes"]["total"], progress["cards"]["learning"]) == (1, 1, 1)


def test_a_barred_account_keeps_everything_here_and_gives_deeptutor_what_it_can(serve, owner, enrol):
    with over_http(f"{serve(**owner).base_url}/mcp", enrol("pupil", "learner")) as client:
        whole = FINISH | {"subject": "Maths", "transcript": TALK, "mistakes": [MISTAKE], "new_cards": cards("word")}
        assert "status" not in client.write("finish_session", **whole)
        briefing = client.call("start_session")
    assert (briefing["subject"], fronts(briefing["plan"]["focus"]), len(briefing["open_misconceptions"])) == (
        "Maths",
        ["word"],
        1,
    )
    assert ("barred" in briefing["notice"], briefing["recent_debriefs"][0]["debrief"]) == (True, FINISH["debrief"])
    assert enrol.api.get(ENTRIES)["total"] == 2


def test_goals_merge_and_benchmarks_leave_gaps_empty(pupil):
    phases = [
        {"name": "Late", "until": "2099-01-01"},
        {"name": "Over", "until": "2001-01-01"},
        {"name": "Now", "until": "2090-01-01"},
    ]
    pupil.write(
        "set_study_goal",
        subject="Piano",
        goal="Grade 5",
        mission="Why",
        phases=phases,
        milestones=[{"name": "Exam", "date": "2090-01-01"}],
    )
    for expected in ("saved", "unchanged"):
        assert (
            pupil.write("set_study_goal", goal="", phases=[], deadline="2099-01-01", clear=["mission"])["status"]
            == expected
        )
    goal = pupil.call("start_session")["goal"]
    assert (goal["goal"], goal["mission"], goal["phase"]["name"], goal["next_milestone"]["name"]) == (
        "Grade 5",
        None,
        "Now",
        "Exam",
    )
    assert pupil.error("set_study_goal", deadline="01/02/2030", confirm=True)["field"] == "deadline"
    assert pupil.error("set_study_goal", path_id="missing", confirm=True)["code"] == "NOT_FOUND"
    measures = [{"name": "Tempo", "value": 0, "unit": "bpm"}, {"name": "Sight-reading", "value": None}]
    assert [pupil.write("log_benchmark", measures=measures)["status"] for _ in range(2)] == ["saved", "already_saved"]
    assert pupil.call("get_progress")["benchmarks"][0]["measures"] == {"Tempo": 0, "Sight-reading": None}
    assert notebook_of(pupil.api)["records"][-1]["output"].startswith("- Tempo: 0 bpm\n- Sight-reading: not measured")


def test_the_briefing_stays_small_with_everything_at_its_limit(pupil):
    def long(size, seed=""):
        return (seed + '"\x01' * size)[:size]

    lines = [long(200, str(n)) for n in range(10)]
    pupil.write(
        "set_study_goal",
        subject=long(60),
        goal=long(500),
        mission=long(20_000),
        rules=lines,
        end_words=lines[:5],
        focus_size=12,
    )
    for n in range(3):
        mistakes = [
            {name: long(4000, f"{n}{m}") for name in ("question", "learner_answer", "correct_answer")} for m in range(2)
        ]
        new = [{"front": long(500, f"{n}-{m}"), "back": long(2000), "example": long(2000)} for m in range(7)]
        pupil.write(
            "finish_session",
            report="R",
            debrief=long(4000, str(n)),
            next_priorities=lines[:3],
            mistakes=mistakes,
            new_cards=new,
        )
    reply = structured(pupil.reply("start_session"))
    assert len(compact(reply)) <= 8000
    assert all(len(reply["result"][part]) >= 2 for part in ("recent_debriefs", "open_misconceptions"))


def test_renaming_and_editing_in_deeptutor_is_followed(pupil):
    api = pupil.api
    pupil.write("finish_session", **FINISH, subject="Calculus", mistakes=[MISTAKE], new_cards=cards(*"abcde"))
    notebook = notebook_of(api)
    route = f"/api/notebooks/{notebook['id']}"
    api.send("PUT", route, json={"name": "Maths", "description": "My own words"})
    api.send("PUT", f"{route}/records/{notebook['records'][0]['id']}", json={"summary": "Edited"})
    api.new_record(notebook["id"], metadata={"deeptutor_mcp": {"format": 2, "kind": "debrief"}})
    for name, row in categories(api).items():
        api.send("PATCH", f"/api/question-notebook/categories/{row['id']}", json={"name": f"My {name}"})
    ids = {row["question"]: row["id"] for row in api.get(ENTRIES)["items"]}
    for front, link in (("a", False), ("e", True)):
        api.post(
            f"{ENTRIES}/categories/bulk",
            entry_ids=[ids[front]],
            category_id=categories(api)["My Calculus: focus"]["id"],
            link=link,
        )
    for subject in (None, "Calculus", "Maths"):
        briefing = pupil.call("start_session", subject=subject)
        assert (briefing["subject"], briefing["recent_debriefs"][0]["debrief"], fronts(briefing["plan"]["focus"])) == (
            "Maths",
            "Edited",
            [*"ebcd"],
        )
    before = set(categories(api))
    finish(pupil, 2, subject="Maths", mistakes=[MISTAKE], new_cards=cards("a", "f"))
    assert (set(categories(api)), categories(api)["My Calculus: cards"]["entry_count"]) == (before, 6)
    assert notebook_of(api)["description"].startswith("My own words [study-1:")


@pytest.mark.slow
def test_deleting_in_deeptutor_does_not_break_the_loop(pupil):
    api = pupil.api
    path_id, course_id = api.new_path()["path_id"], api.new_course()
    pupil.write("set_study_goal", subject="Calculus", path_id=path_id, course_id=course_id)
    pupil.write("finish_session", **FINISH, mistakes=[MISTAKE], new_cards=cards(*"abcde"))
    doomed = [
        f"{PATHS}/progress/{path_id}",
        f"/api/courses/{course_id}",
        f"{ENTRIES}/{pupil.call('get_due_cards')['cards'][0]['id']}",
    ]
    for route in doomed + [f"/api/question-notebook/categories/{row['id']}" for row in categories(api).values()]:
        api.send("DELETE", route)
    assert "no longer exists" in pupil.call("start_session")["notice"]
    assert focus(pupil) == fronts(finish(pupil, 2, mistakes=[MISTAKE])["next_focus"]) == [*"bcde"]
    assert categories(api)["Calculus: cards"]["entry_count"] == 4
    api.send("DELETE", f"/api/notebooks/{notebook_of(api)['id']}")
    assert (focus(pupil), finish(pupil, 3)["subject"], pupil.call("get_progress")["mistakes"]["total"]) == (
        [*"bcde"],
        "Calculus",
        2,
    )


def test_forgetting_a_session_leaves_others_and_what_was_used(pupil):
    finish(pupil, 1, session_id="s1", transcript=TALK, mistakes=[MISTAKE], new_cards=cards("used", "unused"))
    finish(
        pupil,
        10,
        session_id="s10",
        transcript=TALK,
        mistakes=[MISTAKE],
        card_results=[{"card": "used", "result": "free"}],
    )
    pupil.write("log_cards", subject="Other", cards=cards("elsewhere"))
    forgotten = pupil.write("forget_session", session_id="s1")
    assert [row["kind"] for row in forgotten["removed"]] == ["mistake", "card", "transcript", "debrief"]
    assert [row["text"] for row in forgotten["kept"]] == ["used"]
    progress = pupil.call("get_progress", subject="General")
    assert (
        [row["session_id"] for row in progress["sessions"]["recent"]],
        progress["mistakes"]["total"],
        progress["cards"]["total"],
    ) == (["s10"], 1, 1)
    assert len(pupil.api.get("/api/imports/chat-history")["sessions"]) == 1
    assert pupil.error("forget_session", session_id="s2", confirm=True)["code"] == "NOT_FOUND"


@pytest.mark.uses_model
@pytest.mark.slow
def test_a_continued_chat_is_not_forgotten(in_memory, owner, api):
    with in_memory(**owner, DEEPTUTOR_MCP_ALLOW_TURNS="true") as client:
        saved = client.write("finish_session", **FINISH, subject="Continued", transcript=TALK)
        (chat,) = saved["transcript"]["conversation_ids"]
        client.call(
            "send_message_to_deeptutor", capability="chat", message="More", session_id=chat, direct_dt_conversation=True
        )
        assert client.write("finish_session", **FINISH, transcript=TALK)["transcript"]["status"] == "already_saved"
        assert [row["id"] for row in client.write("forget_session", session_id=saved["session_id"])["kept"]] == [chat]
    assert len(api.get(f"/api/sessions/{chat}")["messages"]) == 6
