"""Decides which subject a call is for, from the open sessions alone. DeepTutor may be down when a call arrives."""

import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.errors import shown
from deeptutor_mcp.state.journal import OpenSession
from deeptutor_mcp.study.store.ids import content_hash, subject_id_of, subject_in
from deeptutor_mcp.study.store.times import is_near
from deeptutor_mcp.text.likeness import normal

# A session that is not used for this long is no longer anyone's default. Its id goes on working.
OPEN_SECONDS = 24 * 3600
ACTIVE_SECONDS = 3600
# Spares a Raspberry Pi's memory card a write for every call.
NOTE_USE_SECONDS = 600


@dataclass(frozen=True)
class Place:
    """A subject by name, by id or by both. With neither, it is the most recent."""

    subject: str | None = None
    subject_id: str | None = None
    # The open session that the call counts for.
    session: str | None = None
    # Set if another chat of this client may have meant another subject.
    doubt: str | None = None
    # Whether that session's subject was settled before this call.
    was_settled: bool = True


async def place_call(call: Call, name: str | None, session_id: str | None, finish: str = "") -> Place:
    """Place a call. `finish` is the hash of a finish's words."""
    everyone, now = await call.backend.sessions.in_scope(call.scope), time.time()
    own = [each for each in everyone if each.client == call.caller.name]
    session: OpenSession | None
    if session_id:
        session = _with_id(session_id, own, everyone) or _unstarted(call, session_id, name, own, now)
        # An id that the client made up may be used again for anything.
        is_following = not session.is_settled or not subject_in(session_id)
    else:
        session = _without_id(name, finish, own, now)
        is_following = session is not None and not session.is_settled
    if session is None:
        return Place(name)
    placed = session
    if name and is_following:
        subject_id = session.subject_id if _is_named(session, name) else None
        placed = replace(session, subject=name, subject_id=subject_id, is_settled=True)
    if placed != session or session not in everyone or abs(now - session.used_at) > NOTE_USE_SECONDS:
        await call.backend.sessions.save(call.scope, replace(placed, used_at=now))
    if name:
        return Place(name, session=placed.id if _is_named(placed, name) else None)
    is_certain = session_id or (finish and finish == session.last_finish)
    return Place(
        placed.subject,
        placed.subject_id,
        placed.id,
        None if is_certain else _doubt(placed, own, now),
        placed.is_settled,
    )


async def place_write(call: Call, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Place a write as it arrives. The result is kept with it in the journal."""
    finish = content_hash(arguments["report"], arguments["debrief"]) if "debrief" in arguments else ""
    place = await place_call(call, arguments["subject"], arguments["session_id"], finish)
    changes: dict[str, Any] = {"is_settled": True}
    if finish:
        changes |= {"is_open": False, "last_finish": finish}
    elif subject_in(arguments["session_id"]):
        # A chat goes on after its finish.
        changes["is_open"] = True
    await change_session(call, place, **changes)
    return asdict(place)


async def nowhere(call: Call, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """For a write that finds its own subjects, and settles no session's."""
    return {}


async def open_session(call: Call, session_id: str, subject: str, subject_id: str | None, *, is_named: bool) -> None:
    everyone = await call.backend.sessions.in_scope(call.scope)
    started = 1 + max((each.started for each in everyone), default=0)
    session = OpenSession(call.caller.name, session_id, subject, subject_id, started, time.time(), is_named, True)
    await call.backend.sessions.save(call.scope, session)


async def change_session(call: Call, place: Place, **changes: Any) -> None:
    if place.session:
        everyone = await call.backend.sessions.in_scope(call.scope)
        session = _with_id(place.session, [each for each in everyone if each.client == call.caller.name], everyone)
        if session and replace(session, **changes) != session:
            await call.backend.sessions.save(call.scope, replace(session, **changes))


async def move_sessions(call: Call, source_id: str, source_name: str, target_id: str, target_name: str) -> None:
    """After a merge, the chats that are on the one subject go on in the other."""
    for session in await call.backend.sessions.in_scope(call.scope):
        if session.subject_id == source_id or normal(session.subject or "") == normal(source_name):
            await call.backend.sessions.save(call.scope, replace(session, subject=target_name, subject_id=target_id))


def _with_id(session_id: str, own: list[OpenSession], everyone: list[OpenSession]) -> OpenSession | None:
    """The session with that id. One that we gave out may be carried to another client."""
    return next((each for each in own + (everyone if subject_in(session_id) else []) if each.id == session_id), None)


def _unstarted(call: Call, session_id: str, name: str | None, own: list[OpenSession], now: float) -> OpenSession:
    """A session for an id that is not in the journal: the client's own, or a very old one."""
    session = OpenSession(call.caller.name, session_id, None, subject_in(session_id), 0, now, False, False)
    if session.subject_id:
        return replace(session, is_settled=True)
    default = None if name else _without_id(None, "", own, now)
    return replace(session, subject=default.subject, subject_id=default.subject_id) if default else session


def _without_id(name: str | None, finish: str, own: list[OpenSession], now: float) -> OpenSession | None:
    if finish and not name:
        for session in own:
            if session.last_finish == finish and is_near(session.used_at, now):
                return session
    candidates = [each for each in own if _is_open(each, now) and not _is_given_up(each, own, now)]
    if name:
        # A chat that is at work on that subject is likelier to have named it than one that has just begun.
        same = [each for each in candidates if _is_named(each, name)]
        active = [each for each in same if abs(now - each.used_at) < ACTIVE_SECONDS]
        candidates = active or [each for each in candidates if not each.is_settled] or same
    return next(iter(candidates), None)


def _is_open(session: OpenSession, now: float) -> bool:
    return session.is_open and abs(now - session.used_at) < OPEN_SECONDS


def _is_given_up(session: OpenSession, own: list[OpenSession], now: float) -> bool:
    """Whether its client has started another, while this one has settled nothing or has long been idle."""
    return session is not own[0] and not (session.is_settled and is_near(session.used_at, now))


def _is_named(session: OpenSession, name: str) -> bool:
    return session.subject_id == subject_id_of(name) or normal(session.subject or "") == normal(name)


def _doubt(session: OpenSession, own: list[OpenSession], now: float) -> str | None:
    others = {
        each.subject: None
        for each in own
        if each.subject
        and (each.is_settled or each.subject_id)
        and (_is_open(each, now) or (each.started > session.started and is_near(each.used_at, now)))
        and not _is_named(session, each.subject)
    }
    if not others:
        return None
    return (
        f"No session_id was given, so {shown(session.subject)} was taken, the last open session to be started. This "
        f"connection also has a session on {', '.join(map(shown, list(others)[:5]))}. Send session_id or subject."
    )
