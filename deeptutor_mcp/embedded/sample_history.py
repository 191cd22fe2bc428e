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
from deeptutor_mcp.server import create_runner
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.study.inputs import CardResult, Message, NewCard, NewMistake
from deeptutor_mcp.study.sessions.finishing import Finish, Report
from deeptutor_mcp.study.sessions.goals import save_benchmark, save_goal
from deeptutor_mcp.study.store.formats import GoalTerms, StoredMeasure
from deeptutor_mcp.study.store.subject import Study
from deeptutor_mcp.study.store.subject_index import SubjectIndex
from deeptutor_mcp.upstream.api import Api

LABEL = "(Invented for the demo.)"
CHECK_TRIES = 10


async def add_history(api: Api, history: dict[str, Any], links: dict[str, str], timezone: str, home: Path) -> None:
    now = datetime.now(ZoneInfo(timezone))

    async def study_on(days_ago: int, client: str) -> Study:
        subject = await (await SubjectIndex.load(api)).subject(history["subject"])
        assert subject
        return Study(api, client, now - timedelta(days=days_ago), subject)

    def day_in(days: int) -> str:
        return str((now + timedelta(days=days)).date())

    goal = history["goal"] | links | {"deadline": day_in(history["goal"]["deadline_in_days"])}
    goal["phases"] = [each | {"until": day_in(each["in_days"])} for each in goal["phases"]]
    goal["milestones"] = [each | {"date": day_in(each["in_days"])} for each in goal["milestones"]]
    first = history["sessions"][0]
    await save_goal(await study_on(first["days_ago"], first["client"]), GoalTerms(**goal))
    for number, session in enumerate(history["sessions"], 1):
        study, session_id = await study_on(session["days_ago"], session["client"]), f"invented-{number}"
        began = time.time()
        await Finish(study, _report_of(session), session_id).run()
        _move_back(home, began, session["days_ago"])
        if measures := session.get("benchmark"):
            await save_benchmark(study, [StoredMeasure(**each) for each in measures], LABEL, session_id)


async def add_check(settings: Settings, history: dict[str, Any], home: Path) -> None:
    """All of it answered rightly. It has a state folder of its own, to leave nothing in the owner's."""
    check, subject = history["check"], {"subject": history["subject"]}
    answers = [{"question_id": f"q{n}", "answer": each["answer"]} for n, each in enumerate(check["questions"], 1)]
    with tempfile.TemporaryDirectory(dir=home) as scratch:
        runner = create_runner(settings.model_copy(update={"state_dir": Path(scratch)}))
        run = partial(runner.run, Caller("claude", settings.timezone))
        try:
            benchmarks = (await run("get_progress", subject)).result["benchmarks"]
            if not any(check["title"] in row["measures"] for row in benchmarks):
                begun = (await run("start_check", check | subject | {"confirm": True})).result
                sent = {"check_id": begun["check_id"], "answers": answers, "confirm": True}
                # On a slow machine the first reply can come before the grading.
                for _ in range(CHECK_TRIES):
                    if (await run("answer_check", sent)).result.get("status") != "queued":
                        break
        finally:
            await runner.close()


def _move_back(home: Path, since: float, days: int) -> None:
    """DeepTutor stamps reviews with its own clock and has no route to change that, so the demo edits its database."""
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


def _report_of(session: dict[str, Any]) -> Report:
    mistakes = [NewMistake(**each) for each in session.get("mistakes", ())]
    exchanges = [
        [("assistant", each.question), ("user", each.learner_answer), ("assistant", f"It is {each.correct_answer}.")]
        for each in mistakes
    ]
    lines = [line for exchange in exchanges for line in exchange]
    return Report(
        report=f"{session['report']} {LABEL}",
        debrief=f"{session['debrief']} {LABEL}",
        priorities=session.get("priorities", []),
        minutes=session.get("minutes"),
        transcript=[Message.model_validate({"role": role, "content": content}) for role, content in lines],
        mistakes=mistakes,
        new_cards=[NewCard(front=front, back=back) for front, back in session.get("cards", {}).items()],
        card_results=[CardResult(card=card, result=result) for card, result in session.get("results", {}).items()],
    )
