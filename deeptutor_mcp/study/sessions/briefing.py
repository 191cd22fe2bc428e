"""What a tutor needs to carry on, in a fixed space however long the history."""

from typing import Any

from deeptutor_mcp.catalog.json_text import compact
from deeptutor_mcp.concurrency import together
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.study.cards.due import Bank, Due
from deeptutor_mcp.study.cards.focus import todays_focus
from deeptutor_mcp.study.cards.lookup import card_view
from deeptutor_mcp.study.mistakes.misconceptions import misconceptions_in
from deeptutor_mcp.study.sessions.activity import unfinished_work
from deeptutor_mcp.study.sessions.from_deeptutor import beginning, course_work
from deeptutor_mcp.study.sessions.goals import benchmarks_over_time, goal_view, is_benchmark_day
from deeptutor_mcp.study.store import bank
from deeptutor_mcp.study.store.courses import linked_to
from deeptutor_mcp.study.store.entries import Mistake
from deeptutor_mcp.study.store.memory import memory_excerpts
from deeptutor_mcp.study.store.subject import Study

# Leaves room for the wrapper within 8,000.
MAX_CHARS = 7900
RECENT_MISTAKES = 100
UNFINISHED = 2
DEBRIEFS, MISCONCEPTIONS, NEW_CARDS, DUE_CARDS, OTHER_SUBJECTS, MEASURES = 3, 5, 3, 6, 8, 6
# Below this, a cut text says too little, and whole items go instead.
SHORTEST_TEXT = 60

_NEVER_CUT = ("subject", "date", "deadline", "until", "status", "result", "tool", "since", "proposal")

RULES = [
    "Ask one thing at a time, and let the learner try before you hint, correct or show a card's back.",
    "Work in the focus cards, then open misconceptions. A card is free only if it was used unprompted.",
    "Report only what happened: no invented minutes or scores, and nothing about the learner's character.",
    "When the learner ends the session, call finish_session with this session_id. It saves everything at once.",
]
UNDELIVERED = (
    "This briefing lacks those. Waiting ones arrive by themselves. Tell the learner of failed ones: the owner can "
    f"show, retry or discard them with `{MANAGE} writes`."
)
ON_POINTS = "Only start_check earns mastery. Report other work on a point in finish_session's point_results."
BACKLOG = "More reviews are due than are shown. Do reviews before any new card; get_due_cards gives the rest."


async def briefing(
    study: Study,
    session_id: str,
    other_subjects: dict[str, str],
    undelivered: dict[str, Any] | None = None,
    *,
    with_memory: bool = False,
    under_way: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """`other_subjects` has each one's name by its id. `under_way` is what the state folder adds."""

    async def memory() -> dict[str, str]:
        return await memory_excerpts(study) if with_memory else {}

    goal = study.goal
    plan, mistakes, counted, linked, remembered = await together(
        todays_focus(study), bank.mistakes(study, RECENT_MISTAKES), Bank.counted(study), linked_to(study), memory()
    )
    counted.note([*plan.cards.values(), *mistakes])
    due = counted.due_in(study.subject.id, plan.focus.places, goal.new_cards_per_day)
    (cards, has_backlog), in_deeptutor = await together(
        _plan(counted, due, [card.id for card in plan.in_focus]), course_work(study, linked, counted, mistakes)
    )
    stored = {
        "subject": study.subject.name,
        "other_subjects": list(other_subjects.values())[:OTHER_SUBJECTS],
        "learner_rules": goal.rules or [],
        "end_words": goal.end_words or [],
        "goal": goal_view(goal, study.today) | {"mission": goal.mission}
        if goal.model_dump(exclude_none=True)
        else None,
        "sessions_finished": len(study.sittings),
        "recent_debriefs": recent_debriefs(study, DEBRIEFS),
        "open_misconceptions": _open_misconceptions(study, mistakes),
        "due": due.counts | {"deeptutor_questions": len(counted.own_questions())} | counted.caveat,
        "plan": cards | {"benchmark_day": is_benchmark_day(study)},
        **in_deeptutor,
    }
    optional = {
        "due_in_other_subjects": _due_elsewhere(counted, other_subjects),
        "latest_benchmark": _latest_benchmark(study),
        **(under_way or {}),
        "memory": remembered,
        "since_last_debrief": unfinished_work(study, UNFINISHED),
        "undelivered_writes": undelivered,
    }
    stored |= {name: value for name, value in optional.items() if value}
    fixed: dict[str, Any] = {}
    if not (study.subject.saved or counted.by_subject[study.subject.id]):
        fixed, offers = beginning(study, linked, list(other_subjects.values()))
        stored |= offers
    rules = RULES + ([BACKLOG] if has_backlog else []) + ([ON_POINTS] if "points" in stored else [])
    fixed |= {"session_id": session_id, "today": str(study.today), "timezone": str(study.now.tzinfo), "rules": rules}
    if study.subject.barred:
        fixed["notice"] = "This account is barred from notebooks and imports, so only cards and mistakes are kept."
    elif goal.path_id and goal.path_id not in linked.path_ids:
        fixed["notice"] = "The goal's path no longer exists. Link another with set_study_goal."
    if undelivered:
        fixed["about_undelivered_writes"] = UNDELIVERED
    return _fitted(fixed, stored)


def recent_debriefs(study: Study, count: int) -> list[dict[str, Any]]:
    """The latest debriefs, newest first. A session that was finished again shows its latest words and priorities."""
    summaries = {id(saved.data): saved.summary for saved in study.subject.saved}
    return [
        {
            "date": str(sitting.first.day),
            "client": sitting.debriefs[-1].client,
            "debrief": summaries[id(sitting.debriefs[-1])],
            "priorities": next((each.priorities for each in reversed(sitting.debriefs) if each.priorities), []),
        }
        for sitting in reversed(study.sittings[-count:])
    ]


def _open_misconceptions(study: Study, mistakes: list[Mistake]) -> list[dict[str, Any]]:
    rows, active = [], [each for each in mistakes if not each.marks.is_suspended]
    for each in [each for each in misconceptions_in(study, active) if each.is_open][:MISCONCEPTIONS]:
        summary, last = each.summary(), each.history[0].view()
        said = {name: last[name] for name in ("entry_id", "question", "learner_answer", "correct_answer")}
        rows.append({"misconception": summary["misconception"], "seen": summary["seen"]} | said)
    return rows


async def _plan(counted: Bank, due: Due, in_focus: list[int]) -> tuple[dict[str, Any], bool]:
    """The cards to show, and whether more reviews are due than those."""
    reviews, new = ([card for card in cards if card not in in_focus] for cards in (due.reviews, due.new))
    has_backlog = len(reviews) > DUE_CARDS
    groups = {
        "focus": [card for card in in_focus if card in due.first],
        "review": reviews[:DUE_CARDS],
        "new": [] if has_backlog else new[:NEW_CARDS],
    }
    read = await together(*map(counted.entries, groups.values()))
    views = ([card_view(card, with_answer=True) for card in cards] for cards in read)
    return dict(zip(groups, views, strict=True)), has_backlog


def _due_elsewhere(counted: Bank, names: dict[str, str]) -> list[dict[str, Any]]:
    dues = [(name, counted.due_in(subject_id)) for subject_id, name in names.items()]
    busiest = sorted(dues, key=lambda each: -len(each[1].reviews) - len(each[1].mistakes))[:OTHER_SUBJECTS]
    return [{"subject": name} | due.counts for name, due in busiest if due.reviews or due.mistakes]


def _latest_benchmark(study: Study) -> dict[str, Any] | None:
    for row in benchmarks_over_time(study)[-1:]:
        measured = [(name, value) for name, value in row["measures"].items() if value is not None]
        measures = [
            {"name": name, "value": value} | ({"unit": row["units"][name]} if name in row["units"] else {})
            for name, value in measured[:MEASURES]
        ]
        return {"date": row["date"], "measures": measures}
    return None


def _fitted(fixed: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    """The briefing within MAX_CHARS. It cuts the longest texts, then the longest lists, and no more than it must."""
    limit, most = 1200, 12
    while len(compact(whole := {**fixed, **_clipped(stored, limit, most)})) > MAX_CHARS and limit > 1:
        if limit <= SHORTEST_TEXT and most > 2:
            most -= 1
        else:
            limit = limit * 4 // 5
    return whole


def _clipped(value: Any, limit: int, most: int) -> Any:
    if isinstance(value, dict):
        return {
            name: each if name.endswith("id") or name in _NEVER_CUT else _clipped(each, limit, most)
            for name, each in value.items()
        }
    if isinstance(value, list):
        return [_clipped(each, limit, most) for each in value[:most]]
    if not isinstance(value, str):
        return value
    return value if len(value) <= limit else f"{value[:limit]}…"
