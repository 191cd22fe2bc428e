"""The language for DeepTutor's memory, which has prompts in English and Chinese."""

import re
from functools import partial
from typing import Literal

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.study.ledger.records import RECORDS
from deeptutor_mcp.study.reports.memory import answer_language
from deeptutor_mcp.study.service.call import StudyService

Language = Literal["en", "zh"]

DEBRIEFS = 5


async def learners_language(call: Call) -> Language:
    """Chinese if DeepTutor is set to it. Many never open its settings, so the latest debriefs count too."""
    if (await answer_language(call.api) or "").startswith("zh"):
        return "zh"
    latest = partial(RECORDS.where, condition="kind = 'debrief'", order=f"ORDER BY position DESC LIMIT {DEBRIEFS}")
    debriefs = await (await StudyService.open(call)).read(latest)
    return "zh" if is_chinese(" ".join(debrief.summary for debrief in debriefs)) else "en"


def is_chinese(text: str) -> bool:
    """Not for a few Chinese words in an English text, nor for Japanese."""
    han, kana, words = (
        len(re.findall(each, text)) for each in (r"[\u4e00-\u9fff]", r"[\u3040-\u30ff]", r"[^\W\d_\u3040-\u9fff]{2,}")
    )
    return han > 2 * words and han > 3 * kana
