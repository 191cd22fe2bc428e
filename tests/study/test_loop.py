"""The study loop as a whole, and what DeepTutor makes of it."""

import json
import re

import pytest

from deeptutor_mcp.catalog.cleaning import compact
from tests.support.checks import grader_of
from tests.support.client import over_http, structured
from tests.support.deeptutor import ENTRIES, PATHS
from tests.support.entries import (
    categories_in,
    entry_of,
    notebook_of,
    practice_state_of,
    review_in_the_app,
)
from tests.support.ledger import delivered
from tests.support.service import ROOT, wait_for
from tests.support.study import FINISH, MISTAKE, TALK, cards, finish, fronts


def focus(client):
    return fronts(client.call("start_session")["plan"]["focus"])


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
    assert len(steps) == 4
    result = {}
    for step in steps:
        arguments = {name: result[name] if value == "…" else value for name, value in step["arguments"].items()}
        result = clients[step["client"]].call(step["tool"], **arguments)
        assert holds(result, step["result"]), result


def test_an_empty_deeptutor_says_how_to_begin_and_reading_creates_nothing(pupil):
    first = pupil.call("start_session")
    second = pupil.call("start_session", subject="粵語")
    assert "set_study_goal" in first["how_to_begin"]
    assert first["session_id"] != pupil.call("start_session")["session_id"]
    assert pupil.call("get_due_cards")["cards"] == pupil.call("list_misconceptions")["misconceptions"] == []
    assert pupil.call("get_progress")["sessions"]["participation_streak_days"] == 0
    assert pupil.api.get("/api/notebooks")["total"] == 0
    assert categories_in(pupil.api) == {}
    assert pupil.write("finish_session", **FINISH, session_id=second["session_id"])["subject"] == "粵語"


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
    assert categories_in(pupil.api)["General: cards"]["entry_count"] == 4
    assert pupil.api.get(ENTRIES, mistakes_only=True)["total"] == 0


def test_what_counts_within_one_day(pupil):
    card = pupil.write("log_cards", cards=cards("word"))["added"][0]["id"]
    steps = [
        ("free", "a", True),
        ("free", "b", False),
        ("missed", "a", True),
        ("missed", "a", False),
        ("missed", None, False),
        ("free", "c", True),
        ("missed", "b", True),
        ("with_help", None, True),
        ("with_help", None, False),
        ("free", None, False),
    ]
    for result, session_id, counts in steps:
        assert pupil.write("review_card", card=card, result=result, session_id=session_id)["counted"] == counts, (
            result,
            session_id,
        )
    assert practice_state_of(pupil.api, "word")["review_count"] == 4
    assert practice_state_of(pupil.api, "word")["lapses"] == 3
    assert "not attempted" not in entry_of(pupil.api, "word")["explanation"]


def test_reviews_in_deeptutors_own_app_make_no_card_secure(pupil):
    card = pupil.write("log_cards", cards=cards("word"))["added"][0]["id"]
    for _ in range(7):
        review_in_the_app(pupil.api, "word", "good")
    assert pupil.call("get_progress")["cards"]["learning"] == 1
    assert pupil.write("review_card", card="word", result="free") | {"due_at": None} == {
        "due_at": None,
        "id": card,
        "subject": "General",
        "front": "word",
        "status": "learning",
        "counted": False,
        "free_days": 1,
        "notice": "The card was answered today already, so knowing it now does not change when it is due.",
    }


def test_a_number_that_is_both_an_entry_and_a_front_means_the_front(pupil):
    pupil.write("log_cards", cards=cards("first"))
    number = str(entry_of(pupil.api, "first")["id"])
    pupil.write("log_cards", cards=cards(number))
    assert pupil.write("review_card", card=number, result="free")["front"] == number
    assert pupil.write("review_card", card=f"id:{number}", result="missed")["front"] == "first"
    assert pupil.write("review_card", card=f"front:{number}", result="missed")["front"] == number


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
        role: pupil.api.get(ENTRIES, category_id=categories_in(pupil.api)[f"General: {role}"]["id"])["items"]
        for role in ("focus", "in review")
    }
    assert {row["question"] for row in filed["focus"]} == set(focus(pupil))
    assert "i" in [row["question"] for row in filed["in review"]]
    pupil.write("set_study_goal", focus_size=2)
    changed = pupil.write("update_focus", practise_next=[*"iab"])
    assert fronts(changed["focus"]) == [*"ia"]
    assert len(changed["queued"]) == 1
    pupil.write("review_card", card="a", result="free")
    assert focus(pupil) == [*"ib"]


def test_a_barred_account_keeps_everything_here_and_gives_deeptutor_what_it_can(serve, owner, enrol, state):
    with over_http(f"{serve(**owner).base_url}/mcp", enrol("pupil", "learner")) as client:
        whole = FINISH | {"subject": "Maths", "transcript": TALK, "mistakes": [MISTAKE], "new_cards": cards("word")}
        assert "status" not in client.write("finish_session", **whole)
        delivered(state)
        briefing = client.call("start_session")
    assert briefing["subject"] == "Maths"
    assert fronts(briefing["plan"]["focus"]) == ["word"]
    assert len(briefing["open_misconceptions"]) == 1
    assert "barred" in briefing["notice"]
    assert briefing["recent_debriefs"][0]["debrief"] == FINISH["debrief"]
    assert enrol.api.get(ENTRIES)["total"] == 2


def test_the_briefing_stays_small_with_everything_at_its_limit(learner):
    def long(size, seed=""):
        return (seed + '"\x01' * size)[:size]

    lines = [long(200, str(n)) for n in range(10)]
    learner.write(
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
        learner.write(
            "finish_session",
            report="R",
            debrief=long(4000, str(n)),
            next_priorities=lines[:3],
            mistakes=mistakes,
            new_cards=new,
        )
    reply = structured(learner.reply("start_session"))
    assert len(compact(reply)) <= 8000
    assert all(len(reply["result"][part]) >= 2 for part in ("recent_debriefs", "open_misconceptions"))


def test_edits_in_deeptutor_to_names_debriefs_and_focus_stay_there(pupil):
    api = pupil.api
    pupil.write("finish_session", **FINISH, subject="Calculus", mistakes=[MISTAKE], new_cards=cards(*"abcde"))
    notebook = notebook_of(api)
    route = f"/api/notebooks/{notebook['id']}"
    api.send("PUT", route, json={"name": "Maths", "description": "My own words"})
    api.send("PUT", f"{route}/records/{notebook['records'][-1]['id']}", json={"summary": "Edited"})
    for name, row in categories_in(api).items():
        api.send("PATCH", f"/api/question-notebook/categories/{row['id']}", json={"name": f"My {name}"})
    in_focus = categories_in(api)["My Calculus: focus"]["id"]
    api.post(f"{ENTRIES}/categories/bulk", entry_ids=[entry_of(api, "e")["id"]], category_id=in_focus, link=True)
    briefing = pupil.call("start_session")
    assert briefing["subject"] == "Calculus"
    assert briefing["recent_debriefs"][0]["debrief"] == FINISH["debrief"]
    assert fronts(briefing["plan"]["focus"]) == [*"abcd"]
    before = set(categories_in(api))
    finish(pupil, 2, subject="Calculus", mistakes=[MISTAKE], new_cards=cards("a", "f"))
    assert set(categories_in(api)) == before
    assert categories_in(api)["My Calculus: cards"]["entry_count"] == 6
    assert notebook_of(api)["description"].startswith("My own words")


@pytest.mark.slow
def test_deleting_in_deeptutor_does_not_break_the_loop(pupil):
    api = pupil.api
    path_id = api.new_path()["path_id"]
    course_id = api.new_course()
    pupil.write("set_study_goal", subject="Calculus", path_id=path_id, course_id=course_id)
    pupil.write("finish_session", **FINISH, mistakes=[MISTAKE], new_cards=cards(*"abcde"))
    doomed = [
        f"{PATHS}/progress/{path_id}",
        f"/api/courses/{course_id}",
        f"{ENTRIES}/{entry_of(api, 'a')['id']}",
    ]
    for route in doomed + [f"/api/question-notebook/categories/{row['id']}" for row in categories_in(api).values()]:
        api.send("DELETE", route)
    assert "no longer exists" in pupil.call("start_session")["notice"]
    assert focus(pupil) == fronts(finish(pupil, 2, mistakes=[MISTAKE])["next_focus"]) == [*"bcde"]
    assert categories_in(api)["Calculus: cards"]["entry_count"] == 4
    api.send("DELETE", f"/api/notebooks/{notebook_of(api)['id']}")
    assert focus(pupil) == [*"bcde"]
    assert finish(pupil, 3)["subject"] == "Calculus"
    assert pupil.call("get_progress")["mistakes"]["total"] == 2
