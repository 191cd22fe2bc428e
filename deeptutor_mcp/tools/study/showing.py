"""The tools that draw a widget and nothing else. Their text must be enough where none is drawn."""

import asyncio
import logging

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.state.links import Links, review_url
from deeptutor_mcp.study.inputs import RoundRequest, Tag
from deeptutor_mcp.study.service.call import Reply, StudyService, with_notices
from deeptutor_mcp.study.service.reports import all_subjects_at_a_glance, progress_at_a_glance
from deeptutor_mcp.study.service.shown_rounds import new_round
from deeptutor_mcp.tools.study.params import Ahead, SessionId, SubjectName
from deeptutor_mcp.tools.support.params import Limit
from deeptutor_mcp.upstream.api import given
from deeptutor_mcp.widgets.data import with_cards, with_readiness, with_summaries
from deeptutor_mcp.widgets.documents import CARDS, PROGRESS

_ON_THE_ROUND = (
    "If this app shows these as interactive cards, each result is saved as the learner rates it: ask none of them, "
    "and read the outcome with get_study_history. If it does not, ask each front yourself, take its back from "
    "get_due_cards with show_answers, and record the result with review_card."
)
_READ_ONLY = (
    "This connection is read-only, so no result can be saved. If this app shows no interactive cards, ask each "
    "front yourself, and take its back from get_due_cards with show_answers."
)

_ON_THE_PAGE = "page_url is the learner's private page for reviewing with no chat. Give it only to them."
_PAGE_IS_LOCAL = "It opens only on the service's own machine, while its HTTP server runs."

logger = logging.getLogger(__name__)

showing_tools = Toolset("study", is_verbatim=True, works_offline=True)


@showing_tools.read("Show cards", meta=CARDS.tool_meta)
async def show_cards(
    call: Call,
    subject: SubjectName | None = None,
    limit: Limit = 10,
    all_subjects: bool = False,
    tag: Tag | None = None,
    ahead: Ahead = False,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Show a round of due cards, with their pictures and sounds, for the learner to flip and rate in the chat.
    page_url is their review link."""
    service = await StudyService.open(call, subject, session_id)
    wanted = RoundRequest(limit, tag, all_subjects, in_words_only=False, ahead=ahead)
    dealt = await service.report(lambda context: new_round(context, wanted), is_on_all_subjects=all_subjects)
    counts = dealt["counts"]
    can_save = call.may_use("review_card")
    reply = {name: value for name, value in dealt.items() if name not in ("counts", "day_ends_at")}
    reply |= given(session_id=session_id)
    reply |= {
        # The widget sends these arguments again for its next round.
        "asked": given(
            subject=dealt.get("subject"), limit=limit, all_subjects=all_subjects or None, tag=tag, ahead=ahead or None
        ),
        "due_in_all": max(len(dealt["cards"]), counts["left_today"]),
        "tomorrow": counts["tomorrow"],
        "is_empty": counts["is_empty"],
        "can_save": can_save,
    }
    reply = with_notices(reply, _notice_on_round(dealt, can_save=can_save))
    reply = await asyncio.to_thread(_with_review_link, call, reply)
    return await asyncio.to_thread(with_cards, reply, with_backs=False)


def _notice_on_round(dealt: Reply, *, can_save: bool) -> str:
    """Tell the model what to do with the round's cards, or why there are none."""
    if dealt["cards"]:
        return _ON_THE_ROUND if can_save else _READ_ONLY
    if not dealt["counts"]["is_empty"]:
        return "Nothing more is due today."
    return "There is no such subject." if dealt.get("is_unknown") else "There are no cards yet."


def _with_review_link(call: Call, reply: Reply) -> Reply:
    """Add the address of the review page, for a key that may record reviews."""
    caller = call.caller
    settings = call.runtime.settings
    if caller.is_review_link or not call.may_use("review_card"):
        return reply
    try:
        secret = Links(settings.state_dir).review_secret(caller.name, caller.key_reference)
    except SetupError as error:
        logger.error("No review link can be stored. %s", error)
        return with_notices(reply, "No review link can be stored. The owner should check the state folder.")
    reach = None if settings.public_origins else _PAGE_IS_LOCAL
    return with_notices(reply | {"page_url": review_url(settings, secret)}, _ON_THE_PAGE, reach)


@showing_tools.read("Show progress", meta=PROGRESS.tool_meta)
async def show_progress(
    call: Call, subject: SubjectName | None = None, all_subjects: bool = False, session_id: SessionId | None = None
) -> JsonObject:
    """Show the learner what is due, their readiness, pace and streak."""
    service = await StudyService.open(call, subject, session_id)
    if all_subjects:
        return await asyncio.to_thread(with_summaries, await all_subjects_at_a_glance(service))
    return await asyncio.to_thread(with_readiness, await progress_at_a_glance(service))
