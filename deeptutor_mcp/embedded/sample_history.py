"""Three weeks of invented study sessions for the demo, saved as a client would save them."""

import json
import sqlite3
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from deeptutor_mcp.caller import Caller
from deeptutor_mcp.server import create_runner
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.study.service.call import StudyService

LABEL = "(Invented for the demo.)"
DELIVERY_SECONDS = 300


async def add_history(settings: Settings, history: dict[str, Any], links: dict[str, str], home: Path) -> None:
    """Save the sessions in DeepTutor through a throwaway state folder. The service later imports them from there."""
    now = datetime.now(ZoneInfo(settings.timezone))
    subject = history["subject"]

    def day_in(days: int) -> str:
        return str((now + timedelta(days=days)).date())

    goal: dict[str, Any] = history["goal"] | links
    goal["deadline"] = day_in(goal.pop("deadline_in_days"))
    for phase in goal["phases"]:
        phase["until"] = day_in(phase.pop("in_days"))
    for milestone in goal["milestones"]:
        milestone["date"] = day_in(milestone.pop("in_days"))
    with tempfile.TemporaryDirectory(dir=home) as scratch:
        runner = create_runner(settings.model_copy(update={"state_dir": Path(scratch)}))

        async def call_on(day: dict[str, Any], tool: str, **arguments: Any) -> Any:
            """Call a tool as if on an earlier day, and backdate what the call saves in DeepTutor."""
            caller = Caller(day["client"], settings.timezone)
            began = time.time()
            shift = day["days_ago"] * 86400
            reply = await runner.run_as_of(caller, tool, arguments, began - shift)
            await StudyService(runner.call_for(caller)).publisher.deliver_everything(DELIVERY_SECONDS)
            _backdate_reviews(home, began, shift)
            _backdate_attempts(home, links["path_id"], began, shift)
            return reply

        try:
            await call_on(history["sessions"][0], "set_study_goal", subject=subject, confirm=True, **goal)
            for number, session in enumerate(history["sessions"], 1):
                ids = {"subject": subject, "session_id": f"invented-{number}", "confirm": True}
                await call_on(session, "finish_session", **_finish_session_arguments(session), **ids)
                if session.get("benchmark"):
                    await call_on(session, "log_benchmark", measures=session["benchmark"], note=LABEL, **ids)
            await _take_check(partial(call_on, history["check"]), history["check"], subject)
        finally:
            await runner.close()


async def _take_check(call: Callable[..., Awaitable[Any]], check: dict[str, Any], subject: str) -> None:
    """Take a check and answer every question rightly, unless an earlier attempt has done so."""
    benchmarks = (await call("get_progress", subject=subject))["benchmarks"]
    if not any(check["title"] in row["measures"] for row in benchmarks):
        begun = await call(
            "start_check", subject=subject, title=check["title"], questions=check["questions"], confirm=True
        )
        answers = [{"question_id": f"q{n}", "answer": each["answer"]} for n, each in enumerate(check["questions"], 1)]
        await call("answer_check", check_id=begun["check_id"], answers=answers, confirm=True)


def _backdate_attempts(home: Path, path_id: str, since: float, seconds: float) -> None:
    """Move back the answers on the path that came after `since`, in DeepTutor's database. No route can do that."""
    database = home / "data" / "user" / "workspace" / "learning" / "mastery" / "mastery.sqlite3"
    with closing(sqlite3.connect(database, timeout=30)) as db, db:
        (stored,) = db.execute("SELECT state_json FROM mastery_paths WHERE path_id = ?", [path_id]).fetchone()
        state = json.loads(stored)
        for attempt in state["quiz_attempts"]:
            if attempt["timestamp"] >= since:
                attempt["timestamp"] -= seconds
        db.execute("UPDATE mastery_paths SET state_json = ? WHERE path_id = ?", [json.dumps(state), path_id])


def _backdate_reviews(home: Path, since: float, seconds: float) -> None:
    """Move back each review that was made after `since`, in DeepTutor's database. No route can do that."""
    shift = {"since": since, "by": seconds}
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
