"""What the study tools read from DeepTutor's memory and settings: notes on the learner, and their language."""

import re

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.memory.document import read_document
from deeptutor_mcp.upstream.api import Api, if_offered

EXCERPT_CHARS = 500
_DOCUMENTS = ("preferences", "profile", "recent")


async def memory_excerpts(api: Api) -> dict[str, str]:
    """The start of each document about the learner."""
    excerpts = await together(*(if_offered(_excerpt_of(api, key)) for key in _DOCUMENTS))
    return {key: excerpt for key, excerpt in zip(_DOCUMENTS, excerpts, strict=True) if excerpt}


async def _excerpt_of(api: Api, key: str) -> str:
    """The start of a document: the lines that the learner typed, and then the facts."""
    document = await read_document(api, f"L3/{key}")
    typed = [line.strip().removeprefix("- ") for line in document.loose_lines if not line.startswith(("#", "[^"))]
    facts = [fact.text for fact in document.facts]
    if key == "recent":
        # This document is a log, whose latest facts come last.
        facts.reverse()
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
