"""Follows a remembered fact's citations down to the conversation, question or note."""

from typing import Any, Self

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.memory.document import Fact, parse_document
from deeptutor_mcp.study.names import one_line
from deeptutor_mcp.tools.terms import Query
from deeptutor_mcp.upstream.api import Api, given, together

MAX_CITATIONS = 10
MAX_CANDIDATES = 3
EXCERPT_CHARS = 800

# The tool that a caller needs in order to be shown what a citation says.
_READERS = {"chat": "get_deeptutor_session", "quiz": "list_question_entries", "notebook": "get_notebook"}


class Evidence:
    def __init__(self, call: Call, facts: list[tuple[str, Fact]]) -> None:
        self._call = call
        self._facts = facts
        self._snapshots: dict[str, dict[str, Any]] = {}

    @classmethod
    async def load(cls, call: Call, names: list[str]) -> Self:
        stored = await together(*(call.api.get("/api/memory/doc/{}/{}", *name.split("/")) for name in names))
        documents = zip(names, (parse_document(each["content"]) for each in stored), strict=True)
        return cls(call, [(name, fact) for name, document in documents for fact in document.facts])

    def find(self, wanted: str, within: str | None = None) -> list[tuple[str, Fact]]:
        """Best first."""
        facts = [(name, fact) for name, fact in self._facts if within in (None, name)]
        if exact := [(name, fact) for name, fact in facts if fact.id in wanted]:
            return exact
        query = Query(wanted)
        scored = [(match.score, (name, fact)) for name, fact in facts if (match := query.match(fact.text))]
        return [each for _, each in sorted(scored, key=lambda pair: -pair[0])]

    async def trace(self, document: str, fact: Fact) -> dict[str, Any]:
        cites = [{"ref": ref} | await self._follow(ref, fact, document) for ref in fact.refs[:MAX_CITATIONS]]
        return {
            "id": fact.id,
            "document": document,
            "text": fact.text,
            "citation_count": len(fact.refs),
            "cites": cites,
        }

    async def _follow(self, ref: str, fact: Fact, document: str) -> dict[str, Any]:
        surface, _, entity_id = ref.partition(":")
        if entity_id:
            try:
                return await self._source(surface, entity_id, fact)
            except ToolError as error:
                if error.code not in (Code.NOT_FOUND, Code.INVALID_ARGUMENT):
                    raise
                return {"missing": True}
        if document.startswith("L2"):
            return {"missing": True}
        if exact := [(name, other) for name, other in self._facts if other.id == ref and name.startswith("L2")]:
            return {"facts": [await self.trace(*exact[0])]}
        cited = f"L2/{ref}"
        candidates = self.find(fact.text, cited) or [each for each in reversed(self._facts) if each[0] == cited]
        return {
            "notice": f"DeepTutor cites all of {cited}. These are its closest or latest facts, not proven sources.",
            "facts": [await self.trace(*each) for each in candidates[:MAX_CANDIDATES]],
        }

    async def _source(self, surface: str, entity_id: str, fact: Fact) -> dict[str, Any]:
        if surface in _READERS and not self._call.may_use(_READERS[surface]):
            return {"notice": "This connection may not read that."}
        workspace, own_id = (
            entity_id.split(":", 2)[1:]
            if entity_id.count(":") > 1 and entity_id.startswith("ws:")
            else (None, entity_id)
        )
        api = Api(self._call.api.session, workspace)
        if surface == "chat":
            # The snapshot of this surface would be every conversation ever held.
            session = await api.get("/api/sessions/{}", own_id)
            text = "\n".join(f"{message['role']}: {message['content']}" for message in session["messages"])
            return given(session_id=own_id, workspace_id=workspace) | _quoted(session["title"], text, fact)
        if surface not in self._snapshots:
            entities = (await self._call.api.get("/api/memory/snapshot/{}", surface))["entities"]
            self._snapshots[surface] = {entity["id"]: entity for entity in entities}
        if (entity := self._snapshots[surface].get(entity_id)) is None:
            return {"missing": True}
        ids = given(workspace_id=workspace)
        if surface == "notebook":
            ids |= {"notebook_id": entity["metadata"]["notebook_id"], "record_id": entity_id}
        elif surface == "quiz":
            listing = await api.get("/api/question-notebook/entries", search=entity["label"], limit=200)
            same = (row for row in listing["items"] if row["question_id"] == entity["metadata"]["question_id"])
            ids |= next(({"entry_id": str(row["id"]), "result": row["result"]} for row in same), {})
        return ids | _quoted(entity["label"], entity["content"], fact)


def _quoted(title: str, text: str, fact: Fact) -> dict[str, str]:
    match = Query(fact.text).match(text) if fact.text and len(text) > EXCERPT_CHARS else None
    start = max(0, match.offset - EXCERPT_CHARS // 2) if match else 0
    return {"title": title, "excerpt": one_line(text[start : start + EXCERPT_CHARS])}
