"""Cloze deletions in Anki's syntax: {{c1::answer}}, or {{c1::answer::hint}}."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from deeptutor_mcp.text.maths import is_in_a_formula

BLANK = "[…]"
# The work grows with the text's length times its number of deletions, so both are limited.
MAX_CHARS = 100_000
MAX_CHARS_TIMES_DELETIONS = 2_000_000

_OPENING = re.compile(r"\{\{[cC]([0-9]{1,3}(?:,[0-9]{1,3})*)::")
_CHINESE_OR_JAPANESE = re.compile(r"[\u3040-\u9fff]")


@dataclass
class _Deletion:
    """One {{c1::…}}, with the characters and deletions inside it. The whole text is a deletion with no numbers."""

    numbers: set[int]
    parts: "list[str | _Deletion]" = field(default_factory=list)
    hint: str | None = None
    # How many braces are open inside the deletion. A }} ends it only if none is, so that \frac{a}{b} stays whole.
    open_braces: int = 0

    def append(self, character: str) -> None:
        if character == "{":
            self.open_braces += 1
        elif character == "}" and self.open_braces:
            self.open_braces -= 1
        if self.hint is None:
            self.parts.append(character)
        else:
            self.hint += character


def has_cloze(text: str) -> bool:
    return _OPENING.search(text) is not None


def cloze_cards(text: str) -> dict[int, tuple[str, str]]:
    """Make a front and a back for each number that the deletions have. A ValueError says what is wrong with a text."""
    count = sum(numbers.count(",") + 1 for numbers in _OPENING.findall(text[:MAX_CHARS]))
    if count * len(text) > MAX_CHARS_TIMES_DELETIONS or len(text) > MAX_CHARS:
        raise ValueError(f"is too long for its {count} deletions")
    whole, deletions = _parse(text)
    numbers = sorted({number for deletion in deletions for number in deletion.numbers})
    return {number: _card(whole, deletions, number) for number in numbers}


def filled(text: str) -> str:
    """Fill in every deletion. A text that is no valid cloze is returned as it is."""
    try:
        whole, _ = _parse(text)
    except ValueError:
        return text
    return _render(whole)


def with_braces_apart(text: str) -> str:
    """Put spaces between the closing braces inside deletions. Anki ends a deletion at the first }}, even in maths."""

    def source_of(part: str | _Deletion) -> str:
        if isinstance(part, str):
            return part
        numbers = ",".join(map(str, sorted(part.numbers)))
        inside = "".join(" }" if inner == "}" else source_of(inner) for inner in part.parts)
        hint = "" if part.hint is None else f"::{part.hint}"
        closing = " }}" if inside.endswith("}") else "}}"
        return "{{c" + numbers + "::" + inside + hint + closing

    whole, _ = _parse(text)
    return "".join(map(source_of, whole.parts))


def as_one_back(answers: list[str]) -> str:
    """Join what several blanks hide, with a separator that the answers do not contain."""
    for separator in (", ", "; "):
        if not any(separator in answer for answer in answers):
            return separator.join(answers)
    return " | ".join(answers)


def _card(whole: _Deletion, deletions: list[_Deletion], number: int) -> tuple[str, str]:
    """Make the front and the back for one number.

    The back is what the blanks hide. A part of a formula means nothing alone, so then the back is the whole text.
    """
    answers = [_render(deletion).strip() for deletion in deletions if number in deletion.numbers]
    if not all(answers):
        raise ValueError(f"has an empty deletion c{number}")
    front = _render(whole, number, answers)
    for answer in answers:
        front = _blank_out(front, answer)
    back = _render(whole) if is_in_a_formula(BLANK, front) else as_one_back(answers)
    return front, back


def _parse(text: str) -> tuple[_Deletion, list[_Deletion]]:
    """Return the whole text as a tree, and a list of all the deletions in it."""
    whole = _Deletion(set())
    deletions = []
    unclosed = [whole]
    position = 0
    while position < len(text):
        current = unclosed[-1]
        opening = _OPENING.match(text, position)
        next_two = text[position : position + 2]
        can_end_here = current is not whole and current.open_braces == 0
        if opening:
            deletion = _Deletion(set(map(int, opening[1].split(","))))
            deletions.append(deletion)
            current.parts.append(deletion)
            unclosed.append(deletion)
            position = opening.end()
        elif can_end_here and next_two == "}}":
            unclosed.pop()
            position += 2
        elif can_end_here and next_two == "::" and current.hint is None:
            current.hint = ""
            position += 2
        else:
            # An escaped brace, as in \{, neither opens nor closes a group.
            character = next_two if next_two in ("\\{", "\\}") else text[position]
            current.append(character)
            position += len(character)
    if len(unclosed) > 1:
        raise ValueError("has a deletion that is not closed with }}, or an unmatched { inside one")
    return whole, deletions


def _render(deletion: _Deletion, hidden_number: int | None = None, answers: Sequence[str] = ()) -> str:
    """Write out a deletion's text, with a blank for each deletion in it that has the hidden number.

    A hint stands in place of its blank, unless the hint gives away one of the answers.
    """

    def render_part(part: str | _Deletion) -> str:
        if isinstance(part, str):
            return part
        if hidden_number not in part.numbers:
            return "".join(map(render_part, part.parts))
        hint = (part.hint or "").strip()
        gives_away = any(answer.casefold() in hint.casefold() for answer in answers)
        return f"[{hint}]" if hint and not gives_away else BLANK

    return "".join(map(render_part, deletion.parts))


def _blank_out(front: str, answer: str) -> str:
    """Blank out an answer wherever else the front has it. A very short one, such as x, is left."""
    if _CHINESE_OR_JAPANESE.search(answer):
        return front.replace(answer, BLANK) if len(answer) > 1 else front
    whole_word = rf"(?<![A-Za-z0-9\u00c0-\u04ff\\]){re.escape(answer)}(?![A-Za-z0-9\u00c0-\u04ff])"
    return re.sub(whole_word, BLANK, front, flags=re.IGNORECASE) if len(answer) > 2 else front
