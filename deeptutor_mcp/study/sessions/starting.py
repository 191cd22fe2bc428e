"""Starts a session, or takes one up again."""

from datetime import UTC, datetime
from typing import Any

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.errors import ToolError
from deeptutor_mcp.state.journal import State, Write
from deeptutor_mcp.study.sessions.added_material import recently_added
from deeptutor_mcp.study.sessions.briefing import briefing
from deeptutor_mcp.study.sessions.current_subject import load_index, study_at, study_of
from deeptutor_mcp.study.sessions.placing import Place, change_session, open_session, place_call
from deeptutor_mcp.study.store.checks import unfinished_checks
from deeptutor_mcp.study.store.ids import new_session_id, subject_id_of
from deeptutor_mcp.study.store.subject import Subject

MAX_FAILURES_SHOWN = 3
MAX_OPEN_CHECKS = 3


async def start(call: Call, name: str | None, session_id: str | None) -> dict[str, Any]:
    place = await place_call(call, name, session_id) if session_id else Place(name)
    undelivered = await call.backend.courier.catch_up(call.scope)
    try:
        index = await load_index(call)
        study = await study_at(call, index, place)
    except ToolError as error:
        if not (error.is_outage and name):
            raise
        # The learner can study without a briefing, and what is saved meanwhile must go to this subject.
        subject = Subject(subject_id_of(name), name)
        session_id = place.session or new_session_id(subject.id, study_of(call, subject).today)
        await open_session(call, session_id, name, None, is_named=True)
        advice = f"You can teach without a briefing: what you save with the session_id {session_id} is queued."
        raise ToolError(error.code, f"{error.message} {advice}") from None
    session_id = place.session or new_session_id(study.subject.id, study.today)
    await open_session(call, session_id, study.subject.name, study.subject.id, is_named=bool(name or place.session))
    others = {subject_id: other for subject_id, other in index.names.items() if subject_id != study.subject.id}
    with_memory = call.may_use("get_deeptutor_memory_doc")
    open_checks = [
        {"check_id": check.id, "title": check.title, "questions_left": left}
        for check, left in await unfinished_checks(call, MAX_OPEN_CHECKS)
        if check.subject_id == study.subject.id
    ]
    under_way = {"open_checks": open_checks, "added_material": await recently_added(call)}
    reply = await briefing(
        study, session_id, others, _report_on(undelivered), with_memory=with_memory, under_way=under_way
    )
    if "did_you_mean" in reply or (not name and {"courses", "paths"} & reply.keys()):
        # Another start will probably follow, and this one must not then pass for a second chat.
        await change_session(call, Place(session=session_id), subject_id=None, is_settled=False)
    return reply


def _report_on(undelivered: list[Write]) -> dict[str, Any] | None:
    if not undelivered:
        return None
    failed = [each for each in undelivered if each.state == State.FAILED]
    report: dict[str, Any] = {"waiting": len(undelivered) - len(failed), "failed": len(failed)}
    if failed:
        report["latest_failures"] = [
            {
                "write_id": each.id,
                "date": str(datetime.fromtimestamp(each.at, UTC).date()),
                "tool": each.tool,
                "reason": each.reason,
            }
            for each in failed[-MAX_FAILURES_SHOWN:]
        ]
    return report
