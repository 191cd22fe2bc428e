"""Keeps count of what a chat does before its finish, because many chats never send one."""

from typing import Any

from deeptutor_mcp.study.store.formats import Activity, Debrief
from deeptutor_mcp.study.store.ids import is_derived
from deeptutor_mcp.study.store.notebooks import StoredRecord
from deeptutor_mcp.study.store.subject import Study
from deeptutor_mcp.study.store.times import is_same_occasion

MAX_NAMED = 8
NAME_CHARS = 80

_IN_WORDS = {"free": "used freely", "with_help": "needed help", "missed": "missed", "mistake": "logged as a mistake"}


async def note_activity(study: Study, session: str | None, result: str, question: str) -> None:
    """Count a card's result, or a "mistake", in the record of this session's day."""
    if study.subject.barred or study.has_stored(Activity):
        return
    now = (study.today, study.now.timestamp())
    stored, before = next(
        (
            (record, data)
            for record, data in _activities(study)
            if (data.client, data.session) == (study.client, session) and is_same_occasion((data.day, data.at), now)
        ),
        (None, Activity(**study.stamp, session=session)),
    )
    counts = before.counts | {result: before.counts.get(result, 0) + 1}
    latest = [*before.latest, (question[:NAME_CHARS], result)][-MAX_NAMED:]
    after = before.model_copy(
        update={"counts": counts, "latest": latest, "write": study.write_id, "debriefs": len(study.records(Debrief))}
    )
    summary = "Questions: " + ", ".join(f"{count} {_IN_WORDS.get(each, each)}" for each, count in counts.items()) + "."
    if stored:
        await study.change(stored, after, summary=summary)
    else:
        text = f"The learner practised through {study.client}, and that chat has sent no debrief."
        await study.add(after, title=f"{study.subject.name} practice, {study.today}", summary=summary, text=text)


async def clear_activity(study: Study, debrief: Debrief) -> None:
    """Remove the counts that a debrief now speaks for."""
    for record, data in _activities(study):
        may_be_same = data.session in (None, debrief.session) or is_derived(debrief.session)
        is_covered = is_same_occasion((data.day, data.at), (debrief.day, debrief.at)) and data.at <= debrief.at
        if data.client == debrief.client and may_be_same and is_covered:
            await study.remove(record)


def unfinished_work(study: Study, count: int) -> list[dict[str, Any]]:
    """What was done since the last debrief in chats that sent none, newest first."""
    debriefs = len(study.records(Debrief))
    return [
        {
            "date": str(data.day),
            "client": data.client,
            "results": data.counts,
            "latest": [{"question": question, "result": result} for question, result in data.latest],
        }
        for data in reversed(study.records(Activity))
        if data.debriefs >= debriefs
    ][:count]


def _activities(study: Study) -> list[tuple[StoredRecord, Activity]]:
    return [(each, each.data) for each in study.subject.saved if isinstance(each.data, Activity)]
