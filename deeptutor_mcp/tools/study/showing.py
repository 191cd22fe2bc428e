"""The tools that draw a widget and nothing else. Their text must be enough where none is drawn."""

import asyncio

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.study.cards.due import due_counts
from deeptutor_mcp.study.checks.readiness import names_by_step
from deeptutor_mcp.study.reports.progress import progress_report
from deeptutor_mcp.study.study_call import StudyCall
from deeptutor_mcp.tools.study.cards import get_due_cards
from deeptutor_mcp.tools.study.params import SessionId, Subject
from deeptutor_mcp.tools.support.params import Limit
from deeptutor_mcp.upstream.api import given
from deeptutor_mcp.widgets.data import with_cards
from deeptutor_mcp.widgets.documents import CARDS, PROGRESS

_ON_THE_ROUND = (
    "If the learner sees these as cards, each result is saved already: ask none of them, and read the outcome with "
    "get_study_history. If not, ask each front yourself, take its back from get_due_cards with show_answers, and "
    "record it with review_card."
)

showing_tools = Toolset("study", is_verbatim=True, works_offline=True)


@showing_tools.read("Show cards", meta=CARDS.tool_meta)
async def show_cards(
    call: Call,
    subject: Subject | None = None,
    limit: Limit = 10,
    all_subjects: bool = False,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Show a round of due cards for the learner to flip and rate in the chat."""
    due = await get_due_cards(call, subject, limit, show_answers=True, session_id=session_id, all_subjects=all_subjects)
    counts = due["subjects"] if all_subjects else [due["due"]]
    in_all = sum(
        each["reviews"] + each["mistakes"] + each.get("last_review", 0) + each.get("new_cards_today", each["new_cards"])
        for each in counts
    )
    # What has been met before comes first.
    everything = sorted(
        [*due["cards"], *due["mistakes"]], key=lambda each: each["status"] == "new" and each in due["cards"]
    )
    everything += due.get("questions", ())
    reply = given(subject=due.get("subject"), session_id=session_id) | {
        "asked": given(subject=due.get("subject"), limit=limit, all_subjects=all_subjects or None),
        "due_in_all": max(len(everything), in_all + due.get("questions_due", 0)),
        "can_save": call.may_use("review_card"),
        "notice": " ".join(filter(None, (due.get("notice"), _ON_THE_ROUND if everything else "Nothing is due."))),
    }
    return await asyncio.to_thread(with_cards, reply, everything[:limit])


@showing_tools.read("Show progress", meta=PROGRESS.tool_meta)
async def show_progress(call: Call, subject: Subject | None = None, session_id: SessionId | None = None) -> JsonObject:
    """Show the learner what is due, their readiness, pace and streak."""
    opened = await StudyCall.open(call, subject, session_id)
    progress = await progress_report(opened)
    due = await opened.read_in((await opened.choice()).subject, due_counts)
    due |= {"course_questions": progress["in_deeptutor"]["due_questions"]} if "in_deeptutor" in progress else {}
    readiness = progress["readiness"]
    steps = names_by_step((each["name"], each["next"]) for each in readiness["points"])
    return given(
        subject=progress["subject"],
        notice=progress.get("notice"),
        outlook=progress.get("outlook"),
        missing=progress.get("missing"),
    ) | {
        "due": due,
        "streak_days": progress["sessions"]["participation_streak_days"],
        "days_left": progress["goal"]["days_left"],
        "pace": progress["pace"],
        "readiness": {"counts": readiness["counts"], "summary": readiness["summary"]} | steps
        if readiness["points"]
        else None,
    }
