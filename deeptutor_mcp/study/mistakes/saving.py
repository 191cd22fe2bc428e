"""Saves a mistake as its own Question Bank entry, once."""

from dataclasses import replace
from typing import Any

from deeptutor_mcp.study.inputs import NewMistake
from deeptutor_mcp.study.mistakes.links import Links
from deeptutor_mcp.study.store import bank
from deeptutor_mcp.study.store.categories import category_named, create_category, file_under, list_categories
from deeptutor_mcp.study.store.entries import Mistake, PointKey
from deeptutor_mcp.study.store.formats import MistakeNotes, Signature
from deeptutor_mcp.study.store.ids import digest, is_derived, normal
from deeptutor_mcp.study.store.subject import Study

NO_ANSWER = "(no answer)"
RECENT = 100
FILING_SECONDS = 60


async def save_mistake(
    study: Study, links: Links, sent: NewMistake, point: PointKey | None, session: str | None
) -> dict[str, Any]:
    """Save a mistake and return its receipt. Sent again with more detail, it gains what it lacked."""
    answer = sent.learner_answer if sent.learner_answer.strip() else NO_ANSWER
    content = f"mistake-{study.subject.id}-{digest(*map(normal, (sent.question, answer, sent.correct_answer)))}"
    # Unique, because DeepTutor's memory would take a later entry with the same id for one that it has read.
    key = f"{content}-{digest(session or study.today, length=10)}"
    stored = await bank.entry_by_key(study.api, key) or await _logged_today(study, content, session)
    known = (
        stored
        if isinstance(stored, Mistake)
        else bank.blank_mistake(study, key, sent.question, answer, sent.correct_answer)
    )
    signature = known.signature or Signature(study.client, study.today, session)
    point = known.point if known.point[1] or not point else point
    saved = await bank.save_mistake(
        study,
        known,
        notes=MistakeNotes(
            known.notes.explanation or (sent.explanation or "").strip(),
            known.notes.misconception or sent.misconception or "",
            known.notes.corrected if sent.corrected is None else sent.corrected or bool(known.notes.corrected),
        ),
        signature=replace(signature, session=signature.session or session),
        point=point,
        hints_used=max(known.hints_used, sent.hints_used or 0),
        conversation_id=known.conversation_id or await links.conversation_for(point[0]),
    )
    if saved.notes.misconception:
        await file_under(study.api, await _category_for(study, saved), [saved.id])
    status = "saved" if stored is None else "already_saved" if saved is known else "completed"
    return {"entry_id": str(saved.id), "status": status}


async def _logged_today(study: Study, content: str, session: str | None) -> Mistake | None:
    """The same mistake from today: one event, unless two real session ids, or a finish, tell them apart."""
    for mistake in await bank.mistakes(study, RECENT):
        if mistake.key.startswith(content) and (signature := mistake.signature):
            unsure = any(each is None or is_derived(each) for each in (session, signature.session))
            both_finishes = all(each and is_derived(each) for each in (session, signature.session))
            is_over = both_finishes or (session and signature.session in study.sessions)
            if (session and signature.session == session) or (signature.day == study.today and unsure and not is_over):
                return mistake
    return None


async def _category_for(study: Study, mistake: Mistake) -> int:
    """The category of the mistake's label. Its name is the only place where DeepTutor's tutor sees the label."""
    categories, label = await list_categories(study.api), mistake.notes.misconception
    if named := category_named(categories, label):
        return named
    if alike := [each.id for each in categories if normal(each.name) == normal(label)]:
        return alike[0]
    # The learner may have renamed it, and filed its entries elsewhere too. Ours is the one made along with an entry.
    made = {each.id: each.created_at for each in categories}
    delays = [
        (made[category_id] - earlier.created_at, category_id)
        for earlier in await bank.mistakes(study, RECENT, section_id=mistake.label_id)
        for category_id in earlier.category_ids
        if category_id in made
    ]
    if ours := [each for each in delays if 0 <= each[0] <= FILING_SECONDS]:
        return min(ours)[1]
    return await create_category(study.api, label)
