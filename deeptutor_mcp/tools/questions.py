"""The tools for DeepTutor's Question Bank, whose rows are entries.

An "own" entry is a card or mistake that study tools saved, under the origin ORIGIN. It is changed in our own study
record, which is then copied to DeepTutor. After another entry changes, `sync_ledger_if_any` lets that record see it.
"""

from typing import Annotated, Any, Literal

from pydantic import Field

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import NotBlank, Stripped, about
from deeptutor_mcp.catalog.tool import JsonList, JsonObject, Toolset
from deeptutor_mcp.courses.paths import all_paths, path_if_any, point_among
from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.publish.entry_format import ORIGIN, entry_by_key
from deeptutor_mcp.publish.stamp import is_stamp
from deeptutor_mcp.search.sources.questions import mark_reworded
from deeptutor_mcp.study.service.own_entries import entry_number, own_entry, sync_ledger_if_any
from deeptutor_mcp.tools.support.edits import Clear, changes_from, required_changes
from deeptutor_mcp.tools.support.params import CourseId, EntryId, Id, Label, Limit, Offset, PathId, PointId, RowId, Text

questions = Toolset("questions")

# Part of an entry's key. Existing installations stored theirs under this one.
DEFAULT_ORIGIN_REF = "codex-mcp"

Source = Literal["deep_question", "mastery_path", "immersive_reading", "book", "partner_chat", "import"]
Options = Annotated[
    dict[Annotated[str, Field(max_length=20)], Annotated[str, Field(max_length=2000)]],
    Field(max_length=26),
    about("Each option's text, by its letter"),
]
ClearableContent = Literal[
    "question_type", "options", "correct_answer", "explanation", "difficulty", "user_answer", "material_title"
]


@questions.read("List questions", takes_workspace=True)
async def list_question_entries(
    call: Call,
    search: Label | None = None,
    mistakes_only: bool = False,
    bookmarked: bool | None = None,
    category_id: Annotated[RowId, about("From list_question_categories")] | None = None,
    mastery_path_id: PathId | None = None,
    knowledge_point_id: PointId | None = None,
    source: Source | None = None,
    limit: Limit = 20,
    offset: Offset = 0,
) -> JsonObject:
    """Find questions and past mistakes in the Question Bank, newest first."""
    if knowledge_point_id:
        paths = [await path_if_any(call.api, mastery_path_id)] if mastery_path_id else await all_paths(call.api)
        # A question may still name a point that its path has dropped.
        found = point_among(filter(None, paths), knowledge_point_id)
        mastery_path_id, knowledge_point_id = found or (mastery_path_id, knowledge_point_id)
    return await call.api.get(
        "/api/question-notebook/entries",
        search=search,
        mistakes_only=mistakes_only,
        bookmarked=bookmarked,
        category_id=category_id,
        mastery_path_id=mastery_path_id,
        knowledge_point_id=knowledge_point_id,
        source=source,
        limit=limit,
        offset=offset,
    )


@questions.read("Get a question", takes_workspace=True)
async def get_question_entry(call: Call, entry_id: EntryId) -> JsonObject:
    """Read one question with the learner's answer, the solution and its categories."""
    return await call.api.get("/api/question-notebook/entries/{}", await entry_number(call, entry_id))


@questions.write("Save a question", destructive=True, takes_workspace=True)
async def upsert_question_entry(
    call: Call,
    question_id: Annotated[Label, NotBlank, Stripped, about("A unique id of your choosing; reuse it to update")],
    question: Annotated[Text, NotBlank],
    question_type: Label | None = None,
    options: Options | None = None,
    correct_answer: Text | None = None,
    explanation: Text | None = None,
    difficulty: Label | None = None,
    user_answer: Text | None = None,
    is_correct: bool | None = None,
    material_title: Label | None = None,
    origin_ref: Annotated[Label, Stripped] = DEFAULT_ORIGIN_REF,
    clear: Clear[ClearableContent] = None,
) -> JsonObject:
    """Save a question for practice. With user_answer and is_correct=false it is a mistake. Omitted fields keep their
    values."""
    texts = [text.strip() for text in (options or {}).values() if text.strip()]
    repeated = [text for text in texts if texts.count(text) > 1]
    if repeated:
        raise invalid("options", f"Two options say {shown(repeated[0])}. Make them differ, or leave one out.")
    changes = changes_from(
        clear,
        question=question,
        question_type=question_type,
        options=options or None,
        correct_answer=correct_answer,
        explanation=explanation,
        difficulty=difficulty,
        user_answer=user_answer,
        material_title=material_title,
    )
    # A `question_id` may be any text, but `own_entry` would take digits for an entry's number.
    own = None if question_id.isdigit() else await own_entry(call, question_id)
    if own and origin_ref != ORIGIN["origin_ref"]:
        advice = f"That is a study card or mistake: use edit_card with the card id:{question_id}."
        raise invalid("question_id", f"Nothing was changed. {advice}")
    if own:
        replaced = await own.reword(changes)
        return await get_question_entry(call, question_id) | replaced
    if origin_ref == ORIGIN["origin_ref"]:
        raise ToolError(Code.NOT_FOUND, f"No card or mistake has the id {shown(question_id)}.", "question_id")
    key = {"origin_type": "external_import", "origin_ref": origin_ref, "question_id": question_id}
    async with call.lock("question", call.caller.username, *key.values()):
        stored = await entry_by_key(call.api, key)
        # DeepTutor blanks every field that an upsert leaves out, except the images, which it would store anew.
        entry = {"source": "import"} | (stored or {}) | key | changes
        entry.pop("user_answer_images", None)
        entry |= {"options": entry.get("options") or {}} | _grade(entry.get("user_answer", ""), is_correct, stored)
        saved = await call.api.post("/api/question-notebook/entries/upsert", body=entry)
    await sync_ledger_if_any(call)
    if stored and call.api.workspace == call.caller.workspace:
        await mark_reworded(call, saved["id"])
    return saved


@questions.write("Update a question", destructive=True, takes_workspace=True)
async def update_question_entry(
    call: Call,
    entry_id: EntryId,
    bookmarked: bool | None = None,
    resolved: bool | None = None,
    ai_judgment: Text | None = None,
    followup_session_id: Id | None = None,
    clear: Clear[Literal["ai_judgment", "followup_session_id"]] = None,
) -> JsonObject:
    """Bookmark a question, mark a mistake resolved, or store your assessment of the answer."""
    changes = required_changes(
        clear,
        bookmarked=bookmarked,
        resolved=resolved,
        ai_judgment=ai_judgment,
        followup_session_id=followup_session_id,
    )
    own = await own_entry(call, entry_id) if "resolved" in changes else None
    saved = await own.mark_resolved(changes.pop("resolved")) if own else None
    if changes:
        number = await entry_number(call, entry_id)
        saved = await call.api.patch("/api/question-notebook/entries/{}", number, body=changes)
    if "resolved" in changes:
        await sync_ledger_if_any(call)
    return saved


@questions.write("Delete a question", destructive=True, takes_workspace=True)
async def delete_question_entry(call: Call, entry_id: EntryId) -> JsonObject:
    """Delete a question and its reviews for good. A card or mistake from the study tools can still be restored for a
    while."""
    own = await own_entry(call, entry_id)
    if own:
        return await own.move_to_the_bin()
    deleted = await call.api.delete("/api/question-notebook/entries/{}", await entry_number(call, entry_id))
    await sync_ledger_if_any(call)
    return deleted


@questions.read("List question categories")
async def list_question_categories(call: Call, course_id: CourseId | None = None) -> JsonList:
    """List the Question Bank's categories with their counts."""
    categories = await call.api.get("/api/question-notebook/categories", course_id=course_id)
    return [category for category in categories if not is_stamp(category["name"])]


def _grade(answer: str, is_correct: bool | None, stored: dict[str, Any] | None) -> dict[str, Any]:
    """The grade to send with an entry, since DeepTutor files an entry that has none as a mistake."""
    if is_correct is None and stored and answer == stored["user_answer"]:
        return {"is_correct": stored["is_correct"], "result": stored["result"]}
    if is_correct:
        return {"is_correct": True, "result": "correct"}
    # Clients send `is_correct=false` when they have no value, so it means wrong only if there is an answer.
    if is_correct is False and answer:
        return {"is_correct": False, "result": "incorrect"}
    return {"is_correct": False, "result": "ungraded"}
