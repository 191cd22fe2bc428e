"""What the study loop takes from DeepTutor's memory and settings."""

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.memory.document import parse_document
from deeptutor_mcp.study.store.subject import Study
from deeptutor_mcp.upstream.api import Api, if_offered

EXCERPT_CHARS = 500
_DOCUMENTS = ("preferences", "profile", "recent")
_REMEMBERED_AS = "memory"


async def memory_excerpts(study: Study) -> dict[str, str]:
    """The start of each document about the learner. One is read again only when DeepTutor's list shows a change."""
    overview = await if_offered(study.api.get("/api/memory/overview")) or {"docs": []}
    versions = {row["key"]: row["updated_at"] for row in overview["docs"] if row["layer"] == "L3" and row["exists"]}
    known: dict[str, tuple[str, str]] = study.subject.remembered.setdefault(_REMEMBERED_AS, {})

    async def excerpt(key: str) -> str:
        if key not in known or known[key][0] != versions[key]:
            stored = await study.api.get("/api/memory/doc/{}/{}", "L3", key)
            known[key] = versions[key], _excerpt_of(stored["content"], is_a_log=key == "recent")
        return known[key][1]

    keys = [key for key in _DOCUMENTS if key in versions]
    return {key: text for key, text in zip(keys, await together(*map(excerpt, keys)), strict=True) if text}


async def answer_language(api: Api) -> str | None:
    """The language in which the learner has DeepTutor answer."""
    settings = await if_offered(api.get("/api/settings"))
    ui: dict[str, str] = settings["ui"] if settings else {}
    return ui.get("response_language") or ui.get("language")


def _excerpt_of(markdown: str, *, is_a_log: bool) -> str:
    """The learner's own lines come first. Facts are appended, so of a log the last are taken."""
    document = parse_document(markdown)
    typed = [line.strip().removeprefix("- ") for line in document.loose_lines if not line.startswith(("#", "[^"))]
    facts = [fact.text for fact in (reversed(document.facts) if is_a_log else document.facts)]
    text = " | ".join(typed + facts)
    return text if len(text) <= EXCERPT_CHARS else f"{text[:EXCERPT_CHARS]}…"
