"""What the study loop takes from DeepTutor's memory and settings."""

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.memory.document import parse_document
from deeptutor_mcp.upstream.api import Api, if_offered

EXCERPT_CHARS = 500
_DOCUMENTS = ("preferences", "profile", "recent")


async def memory_excerpts(api: Api) -> dict[str, str]:
    """The start of each document about the learner."""
    stored = await together(*(if_offered(api.get("/api/memory/doc/{}/{}", "L3", key)) for key in _DOCUMENTS))
    texts = {key: document["content"] for key, document in zip(_DOCUMENTS, stored, strict=True) if document}
    excerpts = {key: _excerpt_of(text, is_a_log=key == "recent") for key, text in texts.items()}
    return {key: excerpt for key, excerpt in excerpts.items() if excerpt}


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
