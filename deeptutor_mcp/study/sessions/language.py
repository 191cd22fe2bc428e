"""The language for DeepTutor's memory, which has prompts in English and Chinese."""

import re
from typing import Literal

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.study.sessions.current_subject import load_index
from deeptutor_mcp.study.store.formats import Debrief
from deeptutor_mcp.study.store.memory import answer_language

Language = Literal["en", "zh"]

DEBRIEFS = 5


async def learners_language(call: Call) -> Language:
    """Chinese if DeepTutor is set to it. Many never open its settings, so the latest debriefs count too."""
    if (await answer_language(call.api) or "").startswith("zh"):
        return "zh"
    subject = await (await load_index(call)).subject()
    debriefs = [each.summary for each in subject.saved if isinstance(each.data, Debrief)] if subject else []
    return "zh" if is_chinese(" ".join(debriefs[-DEBRIEFS:])) else "en"


def is_chinese(text: str) -> bool:
    """Not for a few Chinese words in an English text, nor for Japanese."""
    han, kana, words = (
        len(re.findall(each, text)) for each in (r"[\u4e00-\u9fff]", r"[\u3040-\u30ff]", r"[^\W\d_\u3040-\u9fff]{2,}")
    )
    return han > 2 * words and han > 3 * kana
