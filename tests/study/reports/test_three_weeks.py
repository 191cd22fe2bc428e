"""Three weeks to an exam, with a study key and no model in DeepTutor. The tutor only follows the agenda."""

import json
from datetime import date, datetime, time, timedelta
from itertools import count

import pytest

from tests.support.checks import answered, objective, take
from tests.support.clock import machine_zone
from tests.support.study import FINISH

FIRST = date(2031, 5, 5)  # A Monday
MODULES = {"Cells": range(7), "Genes": range(7, 14), "Ecology": range(14, 20)}
POINTS = [f"Topic {number}" for number in range(20)]
EXPLANATION = "It is what keeps the inside steady while the outside changes."


class Tutor:
    """A chat's model, with a learner who knows some points and learns those that are taught."""

    def __init__(self, chat, clock):
        self.chat, self.clock, self.known, self.numbers = chat, clock, set(POINTS[:12]), count()

    def begin(self, day):
        self.clock.set(datetime.combine(FIRST + timedelta(day), time(18), machine_zone()))
        briefing = self.chat.call("start_session")
        assert sum(step["minutes"] for step in briefing["agenda"]) <= briefing.get("minutes_today", 0)
        assert {step["call"]["tool"] for step in briefing["agenda"]} <= self.chat.tool_names()
        return briefing

    def ask(self, points, **arguments):
        questions = [
            {"point": point, "question": f"Explain {point}, case {next(self.numbers)}.", "answer": "Homeostasis"}
            for point in points
        ]
        answers = [
            each | {"judged": "correct" if point in self.known else "incorrect"}
            for each, point in zip(answered(*[EXPLANATION] * len(points)), points, strict=True)
        ]
        return take(self.chat, questions, answers, **arguments)

    def follow(self, briefing, only=None):
        for step in (each for each in briefing["agenda"] if only in (None, each["action"])):
            tool, arguments = step["call"]["tool"], step["call"].get("arguments", {})
            if tool == "start_check":
                self.ask(step["points"], **arguments)
            elif tool == "explain_topic":
                (point,) = self.chat.call(tool, **arguments)["knowledge_points"]
                self.known.add(point["name"])
                self.ask([point["name"]])
            elif tool == "get_due_cards":
                due = self.chat.call(tool, **arguments)["cards" if step["action"] == "cards" else "mistakes"]
                assert len(due) == step["count"], (step, due)
                for card in due:
                    self.chat.write("review_card", card=card["id"], result="free")
        self.chat.write("finish_session", **FINISH | {"next_priorities": []}, session_id=briefing["session_id"])
        return actions_in(briefing)


def actions_in(briefing):
    return [step["action"] for step in briefing["agenda"]]


@pytest.mark.slow
def test_from_the_syllabus_to_the_archive(with_no_model, clock):
    chat, tutor = with_no_model, Tutor(with_no_model, clock)
    tutor.begin(0)
    modules = [
        {"name": name, "knowledge_points": [{"name": POINTS[n]} for n in numbers]} for name, numbers in MODULES.items()
    ]
    path = chat.write("create_mastery_path", name="Biology", goal="Pass", modules=modules, subject="Biology")
    chat.write("set_study_goal", deadline=str(FIRST + timedelta(21)), minutes_per_day=40, days_off=["Sun"])
    chat.write("log_cards", cards=[{"front": f"Term {n}", "back": "b"} for n in range(6)])

    whole, brief = (chat.call("create_study_plan", topic="Biology", brief=is_brief) for is_brief in (False, True))
    planned = [[task["action"] for task in day["tasks"]] for day in whole["days"]]
    assert planned[0][0] == "placement_check"
    assert "mock_exam" in planned[16]
    assert planned[6] == []
    assert whole["does_not_fit"] == []
    assert "last_review" in planned[19]
    assert "learn" not in planned[21]
    assert len(json.dumps(brief)) < 4500
    assert "placement" in chat.call("get_progress")["no_outlook"]
    assert "outlook" not in chat.call("get_progress")

    assert tutor.follow(chat.call("start_session"))[0] == "placement_check"
    assert objective(chat.api, path)["assessed_mastered"]
    briefing = tutor.begin(1)
    assert briefing["readiness_summary"].startswith("The pace is not known yet, with 20 days left")
    assert "the expected score is 61%" in briefing["readiness_summary"]
    assert "learning “Topic 12” would gain the most marks" in briefing["readiness_summary"]
    assert briefing["outlook"]["low"] < 0.6 < briefing["outlook"]["high"]
    assert briefing["next_point"]["knowledge_point_name"] == briefing["agenda"][2]["point"] == "Topic 12"
    assert tutor.follow(briefing) == ["review_mistakes", "cards", "learn", "learn"]

    # A week is missed, and what is left is laid out anew.
    assert tutor.begin(6)["agenda"] == []
    for day in (9, 10, 11):
        assert "learn" in tutor.follow(tutor.begin(day))
    assert tutor.begin(14)["pace"]["points_left"] == 0

    # The tutor's key is wrong, and the learner says so.
    before = chat.call("get_progress")
    wrong_key = {"point": POINTS[0], "question": "How many chromatids?", "answer": "46"}
    disputed = take(chat, [wrong_key], answered("92"))
    assert "going over “Topic 0” again" in chat.call("get_progress")["readiness"]["summary"]
    chat.write("answer_check", check_id=disputed["check_id"], answers=[{"question_id": "q1", "void": True}])
    after = chat.call("get_progress")
    assert [after[name] for name in ("readiness", "mistakes", "paths")] == [
        before[name] for name in ("readiness", "mistakes", "paths")
    ]

    tutor.known -= {POINTS[3], POINTS[17]}
    assert "mock_exam" in tutor.follow(tutor.begin(16), only="mock_exam")
    progress, briefing = chat.call("get_progress"), tutor.begin(17)
    assert "going over “Topic 3” again" in progress["readiness"]["summary"]
    assert briefing["points"]["to_repair"] == ["Topic 3", "Topic 17"]
    assert progress["pace"]["status"] == "ahead"
    assert progress["outlook"]["low"] < 0.9 < progress["outlook"]["high"]
    assert [step["point"] for step in briefing["agenda"] if step["action"] == "repair"] == ["Topic 3", "Topic 17"]
    assert "mock_exam" not in tutor.follow(briefing)

    # The exam is brought forward to the day after tomorrow.
    chat.write("set_study_goal", deadline=str(FIRST + timedelta(19)))
    assert "last review" in next(step["why"] for step in tutor.begin(18)["agenda"] if step["action"] == "cards")
    assert chat.call("get_progress")["card_recall"]["expected"] > 0.8
    assert set(actions_in(tutor.begin(19))) <= {"review_mistakes", "cards", "revise"}

    briefing = tutor.begin(22)
    assert actions_in(briefing)[0] == "ask_how_it_went"
    assert briefing["pace"]["status"] == "deadline_passed"
    kept, call = chat.call("get_progress"), briefing["agenda"][0]["call"]
    chat.write(call["tool"], **call["arguments"])
    assert tutor.begin(22)["archived_subjects"] == ["Biology"]
    everywhere = chat.call("get_due_cards", all_subjects=True)
    assert [everywhere[name] for name in ("subjects", "cards", "mistakes", "questions")] == [[]] * 4
    chat.write("edit_subject", subject="Biology", archived=False)
    assert chat.call("get_progress", subject="Biology") == kept
