"""Makes the cards of one Anki note, from its fields and templates."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from deeptutor_mcp.decks.html_fields import as_text
from deeptutor_mcp.decks.reasons import Reason
from deeptutor_mcp.text.cloze import anki_cloze_cards

MAX_FILLED_CHARS = 1_000_000

_TAG = re.compile(r"\{\{([^{}]*)\}\}")
_ANSWER_LINE = re.compile(r"<hr id=[\"']?answer[\"']?\s*/?>", re.IGNORECASE)

# A front, a back and an example, or why there is no card.
Sides = tuple[str, str, str] | Reason


class Template(NamedTuple):
    question: str
    answer: str

    @property
    def is_cloze(self) -> bool:
        return "cloze:" in self.question


def plain_sides(template: Template, fields: Mapping[str, str]) -> Sides:
    front = _filled(template.question, fields, leave_out=("type", "hint"))
    # As in our own export.
    example = fields.get("Example", "") if "{{Example}}" in template.answer and "Back" in fields else ""
    back = _ANSWER_LINE.split(_filled(template.answer, {**fields, "Example": ""} if example else fields))[-1]
    return as_text(front), as_text(back), as_text(example)


def cloze_sides(template: Template, fields: Mapping[str, str]) -> dict[int, Sides]:
    """By cloze number."""
    question = _filled(template.question, fields, leave_out=("type", "hint"))
    if "image-occlusion:" in question:
        return dict.fromkeys(range(1000), Reason.PICTURE)
    remarks = as_text(_filled(template.answer, fields, leave_out=("type", "cloze")))
    text = as_text(question)
    return cloze_sides_of(text, remarks) or {1: (text, remarks, "")}


def cloze_sides_of(text: str, remarks: str) -> dict[int, Sides]:
    return {number: (*card, remarks) if card else Reason.NO_BACK for number, card in anki_cloze_cards(text).items()}


def _filled(template: str, fields: Mapping[str, str], leave_out: tuple[str, ...] = ()) -> str:
    """Anki's template language: fields with filters, and sections that depend on a field. FrontSide stays empty."""
    pieces, is_shown = [], [True]
    for number, piece in enumerate(_TAG.split(template)):
        tag = piece.strip() if number % 2 else ""
        if tag[:1] in ("#", "^"):
            is_shown.append(is_shown[-1] and bool(fields.get(tag[1:].strip(), "").strip()) == (tag[0] == "#"))
        elif tag[:1] == "/":
            is_shown = is_shown[:-1] or [True]
        elif is_shown[-1]:
            *filters, name = tag.split(":")
            is_left_out = any(each.split(" ")[0] in (*leave_out, "tts") for each in filters)
            pieces.append(piece if number % 2 == 0 else "" if is_left_out else fields.get(name.strip(), ""))
    # A template can name a long field any number of times.
    if sum(map(len, pieces)) > MAX_FILLED_CHARS:
        raise ValueError
    return "".join(pieces)
