"""Saves a mistake as its own Question Bank entry, once."""

from typing import Any

from deeptutor_mcp.study import bank
from deeptutor_mcp.study.formats import MistakeNotes, Signature, material_id
from deeptutor_mcp.study.inputs import Mistake
from deeptutor_mcp.study.links import Links
from deeptutor_mcp.study.names import digest, is_derived, normal
from deeptutor_mcp.study.rules import Entry
from deeptutor_mcp.study.subject import Study

NO_ANSWER = "(no answer)"
RECENT = 100
FILING_SECONDS = 60


async def save_mistake(
    study: Study, links: Links, mistake: Mistake, point: dict[str, str], session: str | None
) -> dict[str, Any]:
    """Sent again with more detail, it gains what it lacked."""
    answer = mistake.learner_answer if mistake.learner_answer.strip() else NO_ANSWER
    content = f"mistake-{study.subject.id}-{digest(*map(normal, (mistake.question, answer, mistake.correct_answer)))}"
    # Unique, because DeepTutor's memory would take a later entry with the same id for one that it has read.
    question_id = f"{content}-{digest(session or study.today, length=10)}"
    stored = await bank.entry_by_key(study.api, question_id) or await _logged_today(study, content, session)
    text, signature = Signature.split(stored["explanation"]) if stored else ("", None)
    known = MistakeNotes.parse(text, stored["section_title"] if stored else "")
    notes = MistakeNotes(
        known.explanation or (mistake.explanation or "").strip(),
        known.misconception or mistake.misconception or "",
        known.corrected if mistake.corrected is None else mistake.corrected or bool(known.corrected),
    )
    signature = signature or Signature(study.client, study.today, session)
    if signature.session is None:
        signature = Signature(signature.client, signature.day, session)
    entry = stored or {
        "question_id": question_id,
        "question": mistake.question,
        "question_type": "short_answer",
        "user_answer": answer,
        "correct_answer": mistake.correct_answer,
        "is_correct": False,
        "result": "incorrect",
        "material_id": material_id(study.subject.id, "mistakes"),
        "material_title": study.subject.name,
    }
    whole = entry | ({} if entry.get("knowledge_point_id") else point)
    whole |= {
        "explanation": f"{notes}\n{signature}".lstrip(),
        "hints_used": max(entry.get("hints_used", 0), mistake.hints_used or 0),
        "section_id": digest(normal(notes.misconception)) if notes.misconception else "",
        "section_title": notes.misconception,
        "session_id": entry.get("session_id") or await links.conversation_for(whole.get("mastery_path_id")),
    }
    saved = whole if whole == stored else await bank.store(study.api, whole)
    if notes.misconception:
        await bank.file_under(study.api, await _category_for(study, saved), [saved["id"]])
    status = "saved" if stored is None else "already_saved" if whole == stored else "completed"
    return {"entry_id": str(saved["id"]), "status": status}


async def _logged_today(study: Study, content: str, session: str | None) -> Entry | None:
    """The same mistake today is the same event, unless two real session ids, or a finish, tell them apart."""
    for entry in await bank.entries(study, "mistakes", limit=RECENT):
        signature = Signature.split(entry["explanation"])[1]
        if entry["question_id"].startswith(content) and signature:
            unsure = any(each is None or is_derived(each) for each in (session, signature.session))
            both_finishes = all(each and is_derived(each) for each in (session, signature.session))
            is_over = both_finishes or (session and signature.session in study.sessions)
            if (session and signature.session == session) or (signature.day == study.today and unsure and not is_over):
                return entry
    return None


async def _category_for(study: Study, entry: Entry) -> int:
    """The category's name is the only place where DeepTutor's tutor sees the label."""
    categories = await bank.list_categories(study.api)
    if named := bank.category_named(categories, entry["section_title"]):
        return named
    if alike := [each["id"] for each in categories if normal(each["name"]) == normal(entry["section_title"])]:
        return int(alike[0])
    # The learner may have renamed it, and filed its entries elsewhere too. Ours is the one made along with an entry.
    made = {each["id"]: each["created_at"] for each in categories}
    delays = [
        (made[category["id"]] - earlier["created_at"], int(category["id"]))
        for earlier in await bank.entries(study, "mistakes", section_id=entry["section_id"], limit=RECENT)
        for category in earlier["categories"]
        if category["id"] in made
    ]
    if ours := [each for each in delays if 0 <= each[0] <= FILING_SECONDS]:
        return min(ours)[1]
    return await bank.create_category(study.api, entry["section_title"])
