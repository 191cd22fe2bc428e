"""What counts as a day, and as a day's use of a card."""

import os
from datetime import datetime, timedelta

import pytest

from deeptutor_mcp.publish import delivery
from tests.support.client import over_http
from tests.support.clock import machine_zone
from tests.support.entries import (
    notebook_of,
    practice_state_of,
)
from tests.support.ledger import rows
from tests.support.service import wait_for
from tests.support.study import DAY, FINISH, MISTAKE, TALK, cards


def at(hour, minute=0, day=0):
    return datetime(2030, 3, 4, hour, minute, tzinfo=machine_zone()) + timedelta(days=day)


@pytest.fixture
def card(learner, clock):
    clock.set(at(12))
    return learner.write("log_cards", subject="Words", cards=cards("word"))["added"][0]["id"]


def reviews_and_lapses(state):
    """How often the only card was reviewed, and how often it was missed."""
    ((reviews, lapses),) = rows(
        state, "SELECT json_extract(schedule, '$.reviews'), lapses FROM items WHERE kind = 'card'"
    )
    return {"reviews": reviews, "lapses": lapses}


def test_one_session_id_for_six_days(learner, clock, card, state):
    session = learner.call("start_session")["session_id"]
    for day in range(6):
        clock.set(at(20, day=day))
        if day % 2:
            assert learner.write("review_card", card=card, result="missed", session_id=session)["counted"]
        whole = {"mistakes": [MISTAKE], "card_results": [{"card": card, "result": "missed"}], "minutes_observed": 10}
        whole["transcript"] = TALK
        saved = learner.write("finish_session", report="Drill", debrief=f"Day {day // 2}", session_id=session, **whole)
        assert saved["transcript"]["messages"] == len(TALK)
    sessions = learner.call("get_progress")["sessions"]
    assert [sessions[name] for name in ("total", "participation_streak_days", "minutes_observed")] == [6, 6, 60]
    assert reviews_and_lapses(state)["reviews"] == 6
    briefing = learner.call("start_session")
    assert [row["debrief"] for row in briefing["recent_debriefs"]] == ["Day 2", "Day 2", "Day 1"]
    assert briefing["open_misconceptions"][0]["seen"].startswith("in 6 of 6 sessions")


def test_reviews_with_no_finish_are_a_study_day(learner, clock, card):
    for result in ("missed", "missed", "with_help"):
        learner.write("review_card", card=card, result=result)
    clock.advance(DAY)
    poke = learner.another("poke")
    (done,) = poke.call("start_session")["since_last_debrief"]
    assert done["date"] == "2030-03-04"
    assert done["client"] == "learner"
    assert done["results"] == {"missed": 1, "with_help": 1}
    assert done["latest"][-1] == {"question": "word", "result": "with_help"}
    assert poke.call("get_progress")["sessions"]["participation_streak_days"] == 1
    poke.write("review_card", card=card, result="free")
    poke.write("finish_session", **FINISH)
    assert "since_last_debrief" not in poke.call("start_session")
    assert poke.call("get_progress")["sessions"]["days_with_a_session"] == 2


def test_deeptutor_gets_a_record_of_practice_until_the_finish_replaces_it(pupil, monkeypatch):
    def titles():
        return " ".join(record["title"] for record in notebook_of(pupil.api)["records"])

    monkeypatch.setattr(delivery, "PAUSE_SECONDS", 0)
    pupil.write("log_cards", subject="Words", cards=cards("word"))
    pupil.write("review_card", card="word", result="missed")
    wait_for(lambda: "practice" in titles())
    pupil.write("finish_session", **FINISH)
    assert "practice" not in titles()


@pytest.mark.parametrize("way", ["one by one", "in a finish", "both"])
def test_missed_free_missed_is_shaky(learner, card, way, state):
    results = ["missed", "free", "missed"]
    for result in results if way != "in a finish" else ():
        learner.write("review_card", card=card, result=result, session_id="s")
    for _ in range(2 if way != "one by one" else 0):
        listed = [{"card": "word", "result": result} for result in results]
        learner.write("finish_session", **FINISH, session_id="s", card_results=listed)
    assert learner.call("get_progress")["cards"]["shaky"] == 1
    assert reviews_and_lapses(state)["lapses"] == 2


def test_use_before_a_card_is_due_counts_and_leaves_deeptutors_schedule(pupil, clock):
    clock.set(at(12))
    card = pupil.write("log_cards", subject="Words", cards=cards("word"))["added"][0]["id"]
    pupil.write("update_question_entry", entry_id=card, ai_judgment="A first note")
    for day in range(6):
        clock.set(at(13, day, day))
        reply = pupil.write("review_card", card=card, result="free")
        assert reply["counted"] is True
        assert reply["free_days"] == day + 1
        # DeepTutor schedules a review from the moment at which it arrives.
        schedule = practice_state_of(pupil.api, "word")
    assert reply["status"] == "secure"
    assert schedule["review_count"] == 2
    assert schedule["interval_days"] == 7.5
    assert pupil.write("review_card", card=card, result="with_help")["status"] == "shaky"
    assert practice_state_of(pupil.api, "word")["lapses"] == 1
    assert pupil.call("get_question_entry", entry_id=card)["ai_judgment"] == "A first note"
    pupil.write("update_question_entry", entry_id=card, ai_judgment="The learner's own note")
    assert pupil.call("start_session")["plan"]["focus"][0]["status"] == "shaky"
    assert pupil.call("get_question_entry", entry_id=card)["ai_judgment"] == "The learner's own note"


def test_a_card_that_falls_due_again_today_leaves_the_queue_when_it_is_known(learner, clock, card):
    for result in ("free", "missed"):
        learner.write("review_card", card=card, result=result, session_id="a")
    clock.advance(3600)
    assert len(learner.call("get_due_cards")["cards"]) == 1
    assert learner.write("review_card", card=card, result="free", session_id="a")["free_days"] == 1
    assert learner.call("get_due_cards")["cards"] == []


def test_midnight_and_time_zones_make_no_second_day(learner, clock, card):
    clock.set(at(23, 55))
    learner.write("log_mistake", **MISTAKE)
    clock.set(at(23, 58))
    assert learner.write("review_card", card=card, result="free", session_id="a")["counted"]
    clock.set(at(0, 2, day=1))
    for client, session in ((learner, "b"), (learner.another("east", timezone="Pacific/Kiritimati"), "c")):
        assert client.write("review_card", card=card, result="free", session_id=session)["free_days"] == 1
    clock.set(at(0, 5, day=1))
    learner.write("finish_session", **FINISH, mistakes=[MISTAKE], session_id="b")
    assert learner.call("get_progress")["mistakes"]["total"] == 1


def test_a_finish_next_morning_repeats_nothing_and_keeps_the_last_result(learner, clock, card, state):
    clock.set(at(21))
    learner.write("log_mistake", **MISTAKE, session_id="s")
    learner.write("review_card", card=card, result="missed", session_id="s")
    clock.set(at(8, day=1))
    results = [{"card": card, "result": result} for result in ("free", "missed")]
    saved = learner.write("finish_session", **FINISH, mistakes=[MISTAKE], card_results=results, session_id="s")
    assert saved["mistakes"][0]["status"] == "already_saved"
    assert saved["card_results"][1]["status"] == "shaky"
    assert reviews_and_lapses(state)["reviews"] == 1


def test_the_hour_at_which_a_day_starts(learner, clock, serve):
    clock.set(at(3, 59, day=1))
    with over_http(f"{serve(DEEPTUTOR_MCP_DAY_STARTS='0').base_url}/mcp", learner.key) as lark:
        assert [each.call("start_session")["today"] for each in (learner, lark)] == ["2030-03-04", "2030-03-05"]
    clock.set(at(4, 1, day=1))
    briefing = learner.call("start_session")
    assert briefing["today"] == "2030-03-05"
    assert briefing["timezone"] == os.environ["TZ"]


def test_a_clock_that_steps_back(learner, clock, card):
    learner.write("set_study_goal", goal="Old")
    learner.write("set_study_goal", subject="Other", goal="Other")
    clock.advance(-1800)
    learner.write("set_study_goal", subject="Words", goal="New")
    assert learner.another("poke").call("start_session")["goal"]["goal"] == "New"

    clock.set(at(12, day=4000))
    learner.write(
        "finish_session",
        subject="Words",
        report="R",
        debrief="From the future",
        card_results=[{"card": card, "result": "free"}],
    )
    clock.set(at(12, day=1))
    saved = learner.write("finish_session", **FINISH, card_results=[{"card": card, "result": "missed"}])
    assert saved["card_results"][0]["status"] == "shaky"
    assert learner.call("start_session")["recent_debriefs"][0]["debrief"] == FINISH["debrief"]
    assert learner.call("get_progress")["sessions"]["days_with_a_session"] == 1
