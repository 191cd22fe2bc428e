"""Follows a remembered fact's citations down to the conversation, question or note.

A surface is DeepTutor's word for a kind of activity, such as `chat` or `quiz`, and its snapshot lists all its items. An
L2 memory document has the facts from one surface, which cite those items. An L3 document's facts cite L2.
"""

from collections.abc import Callable
from typing import Any, Self

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.errors import Code
from deeptutor_mcp.memory.document import Fact, read_document
from deeptutor_mcp.text.query import Query
from deeptutor_mcp.text.spacing import one_line
from deeptutor_mcp.upstream.api import Api, given, if_offered, none_on

MAX_CITATIONS = 10
MAX_CANDIDATES = 3
EXCERPT_CHARS = 800

# The tool that a caller needs in order to be shown what a citation says.
_READERS = {
    "chat": "get_deeptutor_session",
    "quiz": "list_question_entries",
    "notebook": "get_notebook",
    "kb": "read_knowledge_file",
    "book": "get_book_page",
}
# Partners' chats and co-written documents have no tool of their own, so they need the one for conversations.
_OTHER_READER = "get_deeptutor_session"


class Evidence:
    """The facts of some memory documents, each with its document's name, and the way to their sources."""

    def __init__(self, api: Api, may_use: Callable[[str], bool], facts: list[tuple[str, Fact]]) -> None:
        self._api = api
        self._may_use = may_use
        self._facts = facts
        self._snapshots: dict[str, dict[str, Any]] = {}

    @classmethod
    async def load(cls, api: Api, may_use: Callable[[str], bool], names: list[str]) -> Self:
        documents = zip(names, await together(*(read_document(api, name) for name in names)), strict=True)
        return cls(api, may_use, [(name, fact) for name, document in documents for fact in document.facts])

    def find(self, wanted: str, within: str | None = None) -> list[tuple[str, Fact]]:
        """The facts with that id or those words, each with its document, best first. `within` names one document."""
        facts = [(name, fact) for name, fact in self._facts if within in (None, name)]
        exact = [(name, fact) for name, fact in facts if fact.id in wanted]
        if exact:
            return exact
        query = Query(wanted)
        scored = []
        for name, fact in facts:
            match = query.match(fact.text)
            if match:
                scored.append((match.score, name, fact))
        scored.sort(key=lambda each: -each[0])
        return [(name, fact) for _, name, fact in scored]

    async def trace(self, document: str, fact: Fact) -> dict[str, Any]:
        """The fact, with what each of its citations leads to."""
        cites = [{"ref": ref} | await self._follow(ref, fact, document) for ref in fact.refs[:MAX_CITATIONS]]
        return {
            "id": fact.id,
            "document": document,
            "text": fact.text,
            "citation_count": len(fact.refs),
            "cites": cites,
        }

    async def _follow(self, ref: str, fact: Fact, document: str) -> dict[str, Any]:
        """What one citation leads to. `ref` is `surface:id`, or in L3 also an L2 fact's id or a surface alone."""
        surface, _, entity_id = ref.partition(":")
        if entity_id:
            source = await none_on(self._source(surface, entity_id, fact), Code.NOT_FOUND, Code.INVALID_ARGUMENT)
            return source or {"missing": True}
        if document.startswith("L2"):
            return {"missing": True}
        for name, other in self._facts:
            if other.id == ref and name.startswith("L2"):
                return {"facts": [await self.trace(name, other)]}
        cited = f"L2/{ref}"
        candidates = self.find(fact.text, cited)
        if not candidates:
            candidates = [(name, other) for name, other in reversed(self._facts) if name == cited]
        return {
            "notice": f"DeepTutor cites the whole document {cited} and no single fact. These are that document's "
            "closest or latest facts, which may not be the real sources.",
            "facts": [await self.trace(*each) for each in candidates[:MAX_CANDIDATES]],
        }

    async def _source(self, surface: str, entity_id: str, fact: Fact) -> dict[str, Any]:
        """The ids, title and an excerpt of the conversation, question, note or other item that a fact cites."""
        if not self._may_use(_READERS.get(surface, _OTHER_READER)):
            return {"notice": "This connection may not read the cited item."}
        workspace = None
        own_id = entity_id
        if entity_id.startswith("ws:") and entity_id.count(":") > 1:
            _, workspace, own_id = entity_id.split(":", 2)
        api = Api(self._api.login, workspace)
        if surface == "chat":
            # The snapshot of this surface would be every conversation ever held.
            conversation = await api.get("/api/sessions/{}", own_id)
            text = "\n".join(f"{message['role']}: {message['content']}" for message in conversation["messages"])
            return given(session_id=own_id, workspace_id=workspace) | _quoted(conversation["title"], text, fact)
        if surface not in self._snapshots:
            entities = (await self._api.get("/api/memory/snapshot/{}", surface))["entities"]
            self._snapshots[surface] = {entity["id"]: entity for entity in entities}
        entity = self._snapshots[surface].get(entity_id)
        if entity is None:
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
    """The title, and the part of the text that best matches the fact."""
    match = Query(fact.text).match(text) if fact.text and len(text) > EXCERPT_CHARS else None
    start = max(0, match.offset - EXCERPT_CHARS // 2) if match else 0
    return {"title": title, "excerpt": one_line(text[start : start + EXCERPT_CHARS])}


async def facts_citing(api: Api, citations: set[tuple[str, str]]) -> list[dict[str, Any]]:
    """The L2 facts that cite any of these (surface, id) pairs."""
    surfaces = sorted({surface for surface, _ in citations})
    documents = await together(*(if_offered(read_document(api, f"L2/{surface}")) for surface in surfaces))
    return [
        {"id": fact.id, "document": f"L2/{surface}", "text": fact.text}
        for surface, document in zip(surfaces, documents, strict=True)
        if document
        for fact in document.facts
        if any((surface, ref.rpartition(":")[2]) in citations for ref in fact.refs)
    ]
