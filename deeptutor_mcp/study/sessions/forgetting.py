"""Removes a session's records, except what has been used since."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from deeptutor_mcp.study.store import bank, chats
from deeptutor_mcp.study.store.entries import Card, Entry
from deeptutor_mcp.study.store.formats import Activity, Benchmark, Debrief, Results
from deeptutor_mcp.study.store.subject import Study


@dataclass
class Forgotten:
    removed: list[dict[str, str]] = field(default_factory=list)
    kept: list[dict[str, str]] = field(default_factory=list)
    # How a memory fact's citation of a removed item ends.
    citations: set[tuple[str, str]] = field(default_factory=set)
    # For the search index: by kind, the ids of what held forgotten text, and a question's title.
    indexed: dict[str, dict[str, str | None]] = field(default_factory=lambda: defaultdict(dict))


async def forget(study: Study, session: str, done: Forgotten, heirs: Mapping[str, str]) -> None:
    """Remove the session from one subject. Debriefs go last, so that a repeat of a cut-off call still finds it.

    `heirs` names, by a card's key, a later import that has the card too.
    """
    for entry in (*await bank.mistakes(study, search=session), *await bank.cards(study, search=session)):
        if entry.signature and entry.signature.session == session:
            kind = "card" if isinstance(entry, Card) else "mistake"
            row = {"kind": kind, "id": str(entry.id), "text": entry.question[:100]}
            if reason := _use_of(entry):
                done.kept.append(row | {"reason": reason})
            elif isinstance(entry, Card) and (heir := heirs.get(entry.key)):
                await bank.save_card(study, replace(entry, signature=replace(entry.signature, session=heir)))
                done.kept.append(row | {"reason": f"{heir} has it too. Undo that as well to remove it."})
            else:
                await bank.delete_entry(study, entry)
                done.removed.append(row)
                done.citations.add(("quiz", entry.key))
                done.indexed["question"][str(entry.id)] = entry.question
    parts = await chats.stored_parts(study, session)
    with_threads = await chats.conversations_with_threads(study) if parts else set()
    for part in reversed(parts):
        row = {"kind": "transcript", "id": part.conversation_id, "text": part.title}
        # DeepTutor would delete the continuation, and every side thread, with it.
        if part.conversation_id in with_threads or part.is_continued:
            done.kept.append(row | {"reason": "The learner has continued this chat in DeepTutor."})
        else:
            await chats.delete_part(study, part)
            done.removed.append(row)
            done.citations.add(("chat", part.conversation_id))
            done.indexed["conversation"][part.conversation_id] = None
    for saved in list(study.subject.saved):
        if isinstance(saved.data, Debrief | Benchmark | Activity | Results) and saved.data.session == session:
            await study.remove(saved)
            done.removed.append({"kind": saved.data.kind, "id": saved.id, "text": saved.title})
            done.citations.add(("notebook", saved.id))
            done.indexed["note"][saved.notebook_id] = None


def _use_of(entry: Entry) -> str | None:
    if entry.reviews.is_attempted:
        return "It has been reviewed, and DeepTutor cannot undo a review."
    return "It has been bookmarked or worked on in DeepTutor." if entry.was_worked_on else None
