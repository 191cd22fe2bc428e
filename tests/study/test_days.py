"""What counts as a day, and as a day's use of a card."""

import os
from datetime import datetime, timedelta

import pytest

from tests.study.test_loop import FINISH, MISTAKE, TALK, cards, notebook_of, practice_of
from tests.support.client import over_http
from tests.support.clock import machine_zone
from tests.support.ledger import rows
from tests.support.service import wait_for

DAY = 86400


def at(hour, minute=0, day=0):
    return datetime(2030, 3, 4, hour, minute, tzinfo=machine_zone()) + timedelta(days=day)


@pytest.fixture
def card(pupil, clock):
    clock.set(at(12))
    return pupil.write("log_cards", subject="Words", cards=cards("word"))["added"][0]["id"]


@pytest.mark.slow
def test_one_session_id_for_six_days(pupil, clock, card):
    session = pupil.call("start_session")["session_id"]
    for day in range(6):
        clock.set(at(20, day=day))
        if day % 2:
            assert pupil.write("review_card", card=card, result="missed", session_id=session)["counted"]
        whole = {"mistakes": [MISTAKE], "card_results": [{"card": card, "result": "missed"}], "minutes_observed": 10}
        whole["transcript"] = TALK
        saved = pupil.write("finish_session", report="Drill", debrief=f"Day {day // 2}", session_id=session, **whole)
        assert saved["transcript"]["messages"] == len(TALK)
    sessions = pupil.call("get_progress")["sessions"]
    assert [sessions[name] for name in ("total", "participation_streak_days", "minutes_observed")] == [6, 6, 60]
    assert practice_of(pupil.api, card)["review_count"] == 6
    briefing = pupil.call("start_session")
    assert [row["debrief"] for row in briefing["recent_debriefs"]] == ["Day 2", "Day 2", "Day 1"]
    assert briefing["open_misconceptions"][0]["seen"].startswith("in 6 of 6 sessions")


@pytest.mark.slow
def test_reviews_with_no_finish_are_a_study_day(pupil, clock, card, state):
    for result in ("missed", "missed", "with_help"):
        pupil.write("review_card", card=card, result=result)
    clock.advance(DAY)
    poke = pupil.another("poke")
    (done,) = poke.call("start_session")["since_last_debrief"]
    assert (done["date"], done["client"], done["results"]) == ("2030-03-04", "pupil", {"missed": 1, "with_help": 1})
    assert done["latest"][-1] == {"question": "word", "result": "with_help"}
    assert poke.call("get_progress")["sessions"]["participation_streak_days"] == 1
    poke.write("review_card", card=card, result="free")
    poke.write("finish_session", **FINISH)
    assert "since_last_debrief" not in poke.call("start_session")
    assert poke.call("get_progress")["sessions"]["days_with_a_session"] == 2
    wait_for(lambda: not rows(state, "SELECT 1 FROM outbox"))
    assert sum("practice" in record["title"] for record in notebook_of(pupil.api)["records"]) == 1


@pytest.mark.parametrize("way", ["one by one", "in a finish", "both"])
@pytest.mark.slow
def test_missed_free_missed_is_shaky(pupil, card, way):
    results = ["missed", "free", "missed"]
    for result in results if way != "in a finish" else ():
        pupil.write("review_card", card=card, result=result, session_id="s")
    for _ in range(2 if way != "one by one" else 0):
        listed = [{"card": "word", "result": result} for result in results]
        pupil.write("finish_session", **FINISH, session_id="s", card_results=listed)
    assert (pupil.call("get_progress")["cards"]["shaky"], practice_of(pupil.api, card)["lapses"]) == (1, 2)


def test_use_before_a_card_is_due_counts_and_leaves_deeptutors_schedule(pupil, clock, card):
    pupil.write("update_question_entry", entry_id=card, ai_judgment="A first note")
    for day in range(6):
        clock.set(at(13, day, day))
        reply = pupil.write("review_card", card=card, result="free")
        assert (reply["counted"], reply["free_days"]) == (True, day + 1)
    schedule = practice_of(pupil.api, card)
    assert (reply["status"], schedule["review_count"], schedule["interval_days"]) == ("secure", 2, 7.5)
    assert pupil.write("review_card", card=card, result="with_help")["status"] == "shaky"
    assert practice_of(pupil.api, card) == schedule
    assert pupil.call("get_question_entry", entry_id=card)["ai_judgment"] == "A first note"
    pupil.write("update_question_entry", entry_id=card, ai_judgment="The learner's own note")
    assert pupil.call("start_session")["plan"]["focus"][0]["status"] == "shaky"
    assert pupil.call("get_question_entry", entry_id=card)["ai_judgment"] == "The learner's own note"


def test_a_card_that_falls_due_again_today_leaves_the_queue_when_it_is_known(pupil, clock, card):
    for result in ("free", "missed", "free"):
        pupil.write("review_card", card=card, result=result, session_id="a")
    clock.advance(3600)
    assert len(pupil.call("get_due_cards")["cards"]) == 1
    assert pupil.write("review_card", card=card, result="free", session_id="a")["free_days"] == 1
    assert pupil.call("get_due_cards")["cards"] == []


def test_midnight_and_time_zones_make_no_second_day(pupil, clock, card):
    clock.set(at(23, 55))
    pupil.write("log_mistake", **MISTAKE)
    clock.set(at(23, 58))
    assert pupil.write("review_card", card=card, result="free", session_id="a")["counted"]
    clock.set(at(0, 2, day=1))
    for client, session in ((pupil, "b"), (pupil.another("east", timezone="Pacific/Kiritimati"), "c")):
        assert client.write("review_card", card=card, result="free", session_id=session)["free_days"] == 1
    clock.set(at(0, 5, day=1))
    pupil.write("finish_session", **FINISH, mistakes=[MISTAKE], session_id="b")
    assert pupil.call("get_progress")["mistakes"]["total"] == 1


def test_a_finish_next_morning_repeats_nothing_and_keeps_the_last_result(pupil, clock, card):
    clock.set(at(21))
    pupil.write("log_mistake", **MISTAKE, session_id="s")
    pupil.write("review_card", card=card, result="missed", session_id="s")
    clock.set(at(8, day=1))
    results = [{"card": card, "result": result} for result in ("free", "missed")]
    saved = pupil.write("finish_session", **FINISH, mistakes=[MISTAKE], card_results=results, session_id="s")
    assert (saved["mistakes"][0]["status"], saved["card_results"][1]["status"]) == ("already_saved", "shaky")
    assert practice_of(pupil.api, card)["review_count"] == 1


def test_the_hour_at_which_a_day_starts(pupil, clock, serve, signed_in):
    clock.set(at(3, 59, day=1))
    with over_http(f"{serve(**signed_in, DEEPTUTOR_MCP_DAY_STARTS='0').base_url}/mcp", pupil.key) as lark:
        assert [each.call("start_session")["today"] for each in (pupil, lark)] == ["2030-03-04", "2030-03-05"]
    clock.set(at(4, 1, day=1))
    briefing = pupil.call("start_session")
    assert (briefing["today"], briefing["timezone"]) == ("2030-03-05", os.environ["TZ"])


@pytest.mark.slow
def test_a_clock_that_steps_back(pupil, clock, card):
    pupil.write("set_study_goal", goal="Old")
    pupil.write("set_study_goal", subject="Other", goal="Other")
    clock.advance(-1800)
    pupil.write("set_study_goal", subject="Words", goal="New")
    assert pupil.another("poke").call("start_session")["goal"]["goal"] == "New"

    clock.set(at(12, day=4000))
    pupil.write(
        "finish_session",
        subject="Words",
        report="R",
        debrief="From the future",
        card_results=[{"card": card, "result": "free"}],
    )
    clock.set(at(12, day=1))
    saved = pupil.write("finish_session", **FINISH, card_results=[{"card": card, "result": "missed"}])
    assert saved["card_results"][0]["status"] == "shaky"
    assert pupil.call("start_session")["recent_debriefs"][0]["debrief"] == FINISH["debrief"]
    assert pupil.call("get_progress")["sessions"]["days_with_a_session"] == 1


def test_two_scores_on_one_day_and_a_deadline_with_a_time(pupil):
    for score in (70, 85):
        pupil.write("log_benchmark", measures=[{"name": "Mock", "value": score}])
    assert [row["measures"]["Mock"] for row in pupil.call("get_progress")["benchmarks"]] == [70, 85]
    assert pupil.write("set_study_goal", deadline="2040-06-30T23:30:00-08:00")["deadline"] == "2040-06-30"
