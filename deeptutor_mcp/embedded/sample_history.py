"""Three weeks of invented study sessions for the demo, saved as a client would save them."""

import sqlite3
import tempfile
import time
from contextlib import closing
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from deeptutor_mcp.caller import Caller
from deeptutor_mcp.catalog.runner import Runner
from deeptutor_mcp.server import create_runner
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.study.service.call import StudyService

LABEL = "(Invented for the demo.)"
DELIVERY_SECONDS = 300


async def add_history(settings: Settings, history: dict[str, Any], links: dict[str, str], home: Path) -> None:
    """Save the sessions in DeepTutor through a throwaway state folder. The service later imports them from there."""
    now = datetime.now(ZoneInfo(settings.timezone))
    subject = {"subject": history["subject"], "confirm": True}

    def day_in(days: int) -> str:
        return str((now + timedelta(days=days)).date())

    goal: dict[str, Any] = history["goal"] | links
    goal["deadline"] = day_in(goal.pop("deadline_in_days"))
    for plural, field in (("phases", "until"), ("milestones", "date")):
        goal[plural] = [_without(each, "in_days") | {field: day_in(each["in_days"])} for each in goal[plural]]
    with tempfile.TemporaryDirectory(dir=home) as scratch:
        runner = create_runner(settings.model_copy(update={"state_dir": Path(scratch)}))

        async def call_on(day: dict[str, Any], tool: str, arguments: dict[str, Any]) -> None:
            """Call a tool as if on an earlier day, and backdate the reviews that the call saves in DeepTutor."""
            caller = Caller(day["client"], settings.timezone)
            began = time.time()
            await runner.run_as_of(caller, tool, arguments | subject, began - day["days_ago"] * 86400)
            await StudyService(runner.call_for(caller)).publisher.deliver_everything(DELIVERY_SECONDS)
            _backdate_reviews(home, began, day["days_ago"])

        try:
            await call_on(history["sessions"][0], "set_study_goal", goal)
            for number, session in enumerate(history["sessions"], 1):
                session_id = {"session_id": f"invented-{number}"}
                await call_on(session, "finish_session", _finish_session_arguments(session) | session_id)
                if session.get("benchmark"):
                    benchmark = {"measures": session["benchmark"], "note": LABEL}
                    await call_on(session, "log_benchmark", benchmark | session_id)
            await _add_check(runner, history["check"], history["subject"])
        finally:
            await runner.close()


async def _add_check(runner: Runner, check: dict[str, Any], subject: str) -> None:
    """Take a check and answer every question rightly, unless an earlier attempt has done so."""
    run = partial(runner.run, Caller("claude", runner.settings.timezone))
    answers = [{"question_id": f"q{n}", "answer": each["answer"]} for n, each in enumerate(check["questions"], 1)]
    benchmarks = (await run("get_progress", {"subject": subject})).result["benchmarks"]
    if not any(check["title"] in row["measures"] for row in benchmarks):
        begun = (await run("start_check", check | {"subject": subject, "confirm": True})).result
        await run("answer_check", {"check_id": begun["check_id"], "answers": answers, "confirm": True})
        # On a slow machine the reply can come before the grading.
        service = StudyService(runner.call_for(Caller("claude", runner.settings.timezone)))
        await service.publisher.deliver_everything(DELIVERY_SECONDS)


def _without(fields: dict[str, Any], name: str) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key != name}


def _backdate_reviews(home: Path, since: float, days: int) -> None:
    """Move each review made after `since` back by `days`, in DeepTutor's database. No route can do that."""
    shift = {"since": since, "by": days * 86400}
    with closing(sqlite3.connect(home / "data" / "user" / "chat_history.db", timeout=30)) as db, db:
        db.execute(
            "UPDATE practice_review_events SET reviewed_at = reviewed_at - :by WHERE reviewed_at >= :since", shift
        )
        db.execute(
            "UPDATE practice_review_state SET due_at = due_at - :by, "
            "first_wrong_at = first_wrong_at - :by * (first_wrong_at >= :since), "
            "last_review_at = last_review_at - :by * (last_review_at >= :since) "
            "WHERE first_wrong_at >= :since OR last_review_at >= :since",
            shift,
        )


def _finish_session_arguments(session: dict[str, Any]) -> dict[str, Any]:
    mistakes = session.get("mistakes", [])
    lines = [
        {"role": role, "content": content}
        for each in mistakes
        for role, content in (
            ("assistant", each["question"]),
            ("user", each["learner_answer"]),
            ("assistant", f"It is {each['correct_answer']}."),
        )
    ]
    return {
        "report": f"{session['report']} {LABEL}",
        "debrief": f"{session['debrief']} {LABEL}",
        "next_priorities": session.get("priorities"),
        "minutes_observed": session.get("minutes"),
        "transcript": lines,
        "mistakes": mistakes,
        "new_cards": [{"front": front, "back": back} for front, back in session.get("cards", {}).items()],
        "card_results": [{"card": card, "result": result} for card, result in session.get("results", {}).items()],
    }
