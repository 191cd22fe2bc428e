"""Keeps count of what a chat does before its finish, because many chats never send one."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from deeptutor_mcp.study.store.formats import Activity, Debrief
from deeptutor_mcp.study.store.ids import is_derived
from deeptutor_mcp.study.store.notebooks import StoredRecord
from deeptutor_mcp.study.store.subject import Study
from deeptutor_mcp.study.store.times import is_same_occasion

MAX_NAMED = 8
MAX_KEPT = 40
NAME_CHARS = 80

_IN_WORDS = {"free": "used freely", "with_help": "needed help", "missed": "missed", "mistake": "logged as a mistake"}


async def note_activity(
    study: Study, session: str | None, result: str, question: str, replaced: str | None = None
) -> None:
    """Count a card's result, or a "mistake", in the record of this session's day, in place of any `replaced`."""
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
    latest, counted = list(before.latest), Counter(before.counts) + Counter([result])
    if replaced:
        slips = [place for place, each in enumerate(latest) if each == (question[:NAME_CHARS], replaced)]
        if not slips:
            return
        del latest[slips[-1]]
        counted -= Counter([replaced])
    counts, latest = dict(counted), [*latest, (question[:NAME_CHARS], result)][-MAX_KEPT:]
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
    for record, _ in _covered_by(study, debrief):
        await study.remove(record)


def practised_in(study: Study, debrief: Debrief, sent: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    """The cards and results for a debrief to keep: those logged along the way, and then those in its finish."""
    logged = [each for _, data in _covered_by(study, debrief) for each in data.latest if each[1] != "mistake"]
    return list(dict.fromkeys([*logged, *((card[:NAME_CHARS], result) for card, result in sent)]))[-MAX_KEPT:]


def _covered_by(study: Study, debrief: Debrief) -> list[tuple[StoredRecord, Activity]]:
    def is_covered(data: Activity) -> bool:
        may_be_same = data.session in (None, debrief.session) or is_derived(debrief.session)
        is_before = is_same_occasion((data.day, data.at), (debrief.day, debrief.at)) and data.at <= debrief.at
        return data.client == debrief.client and may_be_same and is_before

    return [(record, data) for record, data in _activities(study) if is_covered(data)]


def unfinished_work(study: Study, count: int) -> list[dict[str, Any]]:
    """What was done since the last debrief in chats that sent none, newest first."""
    debriefs = len(study.records(Debrief))
    return [
        {
            "date": str(data.day),
            "client": data.client,
            "results": data.counts,
            "latest": [{"question": question, "result": result} for question, result in data.latest[-MAX_NAMED:]],
        }
        for data in reversed(study.records(Activity))
        if data.debriefs >= debriefs
    ][:count]


def _activities(study: Study) -> list[tuple[StoredRecord, Activity]]:
    return [(each, each.data) for each in study.subject.saved if isinstance(each.data, Activity)]
