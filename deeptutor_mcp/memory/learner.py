"""What the study tools read from DeepTutor's memory and settings: notes on the learner, and their language."""

import re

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


def _excerpt_of(markdown: str, *, is_a_log: bool) -> str:
    """The start of a document: the lines that the learner typed, and then the facts (a log's latest first)."""
    document = parse_document(markdown)
    typed = [line.strip().removeprefix("- ") for line in document.loose_lines if not line.startswith(("#", "[^"))]
    facts = [fact.text for fact in (reversed(document.facts) if is_a_log else document.facts)]
    text = " | ".join(typed + facts)
    return text if len(text) <= EXCERPT_CHARS else f"{text[:EXCERPT_CHARS]}…"


async def answers_in_chinese(api: Api) -> bool:
    """Whether the learner has set DeepTutor to answer in Chinese."""
    settings = await if_offered(api.get("/api/settings"))
    ui: dict[str, str] = settings["ui"] if settings else {}
    return (ui.get("response_language") or ui.get("language") or "").startswith("zh")


def is_chinese(text: str) -> bool:
    """Whether a text is mostly Chinese, as against English with a few Chinese words, or Japanese."""
    han = len(re.findall(r"[\u4e00-\u9fff]", text))
    kana = len(re.findall(r"[\u3040-\u30ff]", text))
    other_words = len(re.findall(r"[^\W\d_\u3040-\u9fff]{2,}", text))
    return han > 2 * other_words and han > 3 * kana
