"""What `get_study_history` lists."""

from datetime import datetime

from tests.support.clock import machine_zone
from tests.support.study import DAY, TALK, finish


def debriefs_in(history):
    return [session["debrief"] for session in history["sessions"]]


def test_a_long_history_says_how_to_get_the_earlier_sessions(learner, clock):
    clock.set(datetime(2031, 3, 1, 12, tzinfo=machine_zone()))
    for number in range(12):
        finish(learner, number)
        clock.advance(DAY)
    latest = learner.call("get_study_history")
    assert debriefs_in(latest) == [f"Debrief {number}" for number in range(11, 1, -1)]
    assert latest["notice"] == "Earlier sessions that are not shown: 2. To see them, call again with until=2031-03-02."
    assert debriefs_in(learner.call("get_study_history", until="2031-03-02")) == ["Debrief 1", "Debrief 0"]


def test_a_named_session_comes_alone_and_with_its_transcript(learner):
    finish(learner, 1, session_id="first", transcript=TALK)
    finish(learner, 2, session_id="second")
    history = learner.call("get_study_history", session_id="first")
    assert debriefs_in(history) == ["Debrief 1"]
    assert history["transcript"] == TALK


def test_a_session_with_nothing_saved_shows_all_sessions(learner):
    finish(learner, 1, session_id="first")
    history = learner.call("get_study_history", session_id="another")
    assert debriefs_in(history) == ["Debrief 1"]
    assert "all sessions are shown" in history["notice"]


def test_the_report_is_shown_as_it_was_sent_even_after_an_addition(learner):
    sent = {"report": "We did limits.\n\nIt went well.", "debrief": "Go on.", "session_id": "first"}
    learner.write("finish_session", **sent, next_priorities=["Series"])
    learner.write("finish_session", **sent, minutes_observed=20)
    (session,) = learner.call("get_study_history")["sessions"]
    assert session["report"] == sent["report"]


def test_a_long_report_is_whole_only_for_a_named_session(learner):
    report = "We did limits. " * 100 + "The end."
    learner.write("finish_session", report=report, debrief="Go on.", session_id="first")
    assert learner.call("get_study_history")["sessions"][0]["report"].endswith("for the whole report.)")
    assert learner.call("get_study_history", session_id="first")["sessions"][0]["report"] == report
