import asyncio
from typing import Annotated, Any, Literal

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import about
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.errors import Code, ToolError, shown
from deeptutor_mcp.memory.consolidation import USUAL_DOCUMENTS
from deeptutor_mcp.memory.evidence import Evidence
from deeptutor_mcp.study.service.reports import Language, learners_language
from deeptutor_mcp.tools.support.params import SearchText

memory = Toolset("memory")

MAX_FACTS = 3

DocumentName = Literal[
    "L2/chat", "L2/quiz", "L2/notebook", "L2/kb", "L2/book", "L2/partner", "L2/cowriter",
    "L3/recent", "L3/profile", "L3/scope"
]  # fmt: skip


@memory.read("Trace a memory to its evidence", spans_workspaces=True)
async def get_memory_evidence(
    call: Call, fact: Annotated[SearchText, about("A fact's m_ id, or some of its words")] | None = None
) -> JsonObject:
    """Show the chats, questions or notes that a fact in DeepTutor's memory came from, before you rely on it. With no
    argument, list the memory documents."""
    overview = (await call.api.get("/api/memory/overview"))["docs"]
    documents = [
        {name: row[name] for name in ("layer", "key", "entry_count", "updated_at")} for row in overview if row["exists"]
    ]
    if fact is None:
        return {"documents": documents}
    evidence = await Evidence.load(call.api, call.may_use, [f"{row['layer']}/{row['key']}" for row in documents])
    found = evidence.find(fact)
    if not found:
        message = f"No remembered fact matches {shown(fact)}. Take its id or words from get_deeptutor_memory_doc."
        raise ToolError(Code.NOT_FOUND, message, "fact")
    return {"total_matches": len(found), "facts": [await evidence.trace(*each) for each in found[:MAX_FACTS]]}


@memory.write("Update DeepTutor's memory", destructive=True, spans_workspaces=True)
async def update_deeptutor_memory(
    call: Call, document: DocumentName | None = None, language: Language | None = None
) -> JsonObject:
    """Have DeepTutor fold new chats, questions and notes into its memory. It spends the owner's model budget. While
    status is running, call again."""
    jobs = call.runtime.consolidations
    account = call.learner.user
    wanted = (document,) if document else USUAL_DOCUMENTS
    job = jobs.job_for(call.api, account, wanted, language or await learners_language(call))
    await asyncio.wait([job.task], timeout=call.seconds_left)
    if not job.task.done():
        return {"status": "running", "documents": job.reports}
    jobs.mark_collected(account, wanted)
    return _finished(job.reports)


def _finished(reports: list[dict[str, Any]]) -> dict[str, Any]:
    """The tool's result for a job that has ended. It raises if a document failed, or if all were skipped."""
    summary = " ".join(f"{each['document']}: {each['status']}. {each.get('reason', '')}".strip() for each in reports)
    for report in reports:
        if report["status"] == "failed":
            raise ToolError(Code(report.get("code", Code.DEEPTUTOR_ERROR)), summary)
    skipped = [each for each in reports if each["status"] == "not_started"]
    if len(skipped) == len(reports):
        raise ToolError(Code.HISTORY_WOULD_BE_LOST, summary)
    return {"status": "partly_done" if skipped else "done", "documents": reports}
