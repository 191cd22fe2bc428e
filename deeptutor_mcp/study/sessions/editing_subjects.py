"""Renames a subject, or merges it into another. Every step can be repeated."""

from collections.abc import Sequence
from typing import Any

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.study.cards.deck import Deck
from deeptutor_mcp.study.cards.editing import join_twins, move_cards
from deeptutor_mcp.study.mistakes.editing import move_mistakes
from deeptutor_mcp.study.sessions.current_subject import load_index, note_written, study_at
from deeptutor_mcp.study.sessions.goals import save_goal
from deeptutor_mcp.study.sessions.placing import Place, move_sessions
from deeptutor_mcp.study.store import bank
from deeptutor_mcp.study.store.documents import share_documents
from deeptutor_mcp.study.store.formats import Goal
from deeptutor_mcp.study.store.mending import move_records, retire, save_names
from deeptutor_mcp.study.store.subject import Study
from deeptutor_mcp.study.store.subject_index import DEFAULT_SUBJECT, SubjectIndex
from deeptutor_mcp.text.likeness import close_names, distinct, normal

MAX_ALIASES = 20


async def destination(call: Call, name: str, field: str) -> Study:
    """A subject to move things to. It may be new, but not by a slip in the name of one that exists."""
    index = await load_index(call)
    target = await study_at(call, index, Place(name))
    if target.subject.notebook is None and (close := close_names(name, index.names.values())):
        raise invalid(
            field,
            f"Nothing was changed: there is no subject {shown(name)}. Did you mean {shown(close[0])}? If it is a new "
            "one, begin it with set_study_goal first.",
        )
    return target


async def require_stored(study: Study, index: SubjectIndex) -> None:
    if study.subject.barred:
        raise study.subject.barred
    if not await _is_stored(study):
        known = ", ".join(map(shown, list(index.names.values())[:20])) or "none"
        message = f"There is no subject {shown(study.subject.name)}. The subjects are: {known}."
        raise ToolError(Code.NOT_FOUND, message, "subject")


async def _is_stored(study: Study) -> bool:
    return bool(study.subject.notebook or await bank.cards(study, 1) or await bank.mistakes(study, 1))


def refuse_taken_names(study: Study, index: SubjectIndex, name: str | None, aliases: Sequence[str] | None) -> None:
    taken = {normal(other): key for other, key in index.aliases.items()}
    taken |= {normal(other): key for key, other in index.names.items()}
    for field, wanted in (("name", [name] if name else []), ("aliases", aliases or [])):
        if clashes := [each for each in wanted if taken.get(normal(each), study.subject.id) != study.subject.id]:
            message = f"Nothing was changed: {shown(clashes[0])} is another subject. To join the two, use merge_into."
            raise invalid(field, message)


async def rename_subject(study: Study, name: str | None, aliases: Sequence[str] | None) -> None:
    """The old name stays as an alias: a chat may still use it, and a course may be linked by it."""
    subject = study.subject
    await study.ensure_notebook()
    old_name, new_name = subject.name, name or subject.name
    deck = await Deck.load(study)
    kept = [*(subject.all_names[1:] if aliases is None else aliases), old_name]
    await save_names(study, new_name, _aliases(new_name, kept))
    if name:
        await deck.rename(old_name)
        # Each entry shows its subject's name in DeepTutor, and is found by it if the notebook is deleted.
        for card in await bank.cards(study):
            if card.subject_name != new_name:
                await bank.save_card(study, card, subject)
        for mistake in await bank.mistakes(study):
            await bank.save_mistake(study, mistake, subject)


async def merge_subject(call: Call, name: str, into: str) -> dict[str, Any]:
    index = await load_index(call)
    source, target = await study_at(call, index, Place(name)), await destination(call, into, "merge_into")
    if source.subject.id == target.subject.id or (call.is_late and not await _is_stored(source)):
        return {"subject": target.subject.name, "notice": "The two are one subject already."}
    await require_stored(source, index)
    receipt = await _merge(call, index, source, target)
    await note_written(call, target)
    return receipt


async def _merge(call: Call, index: SubjectIndex, source: Study, target: Study) -> dict[str, Any]:
    """The source's notebook goes last, so that an attempt that is cut off still finds it by its name."""
    had_goals = bool(source.records(Goal) and target.records(Goal))
    await target.ensure_notebook()
    if target.records(Goal) and all(each.first_subject for each in target.records(Goal)):
        # Its goal came from an earlier merge, and would give way to this one's.
        await save_goal(target, target.goal, even_if_unchanged=True)
    cards, mistakes = await bank.cards(source), await bank.mistakes(source)
    left, twins = await join_twins(source, cards, target) if cards else ([], 0)
    if left:
        await move_cards(source, left, target)
    await share_documents(source, target)
    await move_mistakes(mistakes, target)
    await (await Deck.load(source)).delete_empty_categories()
    names = [*target.subject.all_names[1:], *source.subject.all_names]
    await save_names(target, target.subject.name, _aliases(target.subject.name, names))
    await move_sessions(call, source.subject.id, source.subject.name, target.subject.id, target.subject.name)
    notices = [f"{shown(target.subject.name)} keeps its own goal."] if had_goals else []
    if twins:
        notices.append(f"Cards that it now has twice, since each copy has reviews or notes of its own: {twins}.")
    homes = [each for each in index.notebooks if each.marked_subject == source.subject.id]
    for notebook in homes or filter(None, [source.subject.notebook]):
        await move_records(notebook, target)
        if await retire(target, notebook.id):
            notices.append(f"The notebook {shown(notebook.name)} stays, with the learner's own notes.")
    moved = {"sessions": len(source.sittings), "cards": len(cards), "mistakes": len(mistakes)}
    return {"subject": target.subject.name, "merged": source.subject.name, "moved": moved} | (
        {"notice": " ".join(notices)} if notices else {}
    )


def _aliases(name: str, others: Sequence[str]) -> tuple[str, ...]:
    """General stays free, for what is next saved with no subject."""
    left_out = {normal(name), normal(DEFAULT_SUBJECT)}
    return distinct(each for each in others if normal(each) not in left_out)[-MAX_ALIASES:]
