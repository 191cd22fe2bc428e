"""Cloze deletions in Anki's syntax: {{c1::answer}}, or {{c1::answer::hint}}."""

import re
from dataclasses import dataclass, field

from deeptutor_mcp.text.maths import is_in_a_formula

BLANK = "[…]"
# Each deletion costs a pass over the text, and each number a copy of it.
MAX_CHARS, MAX_CHARS_TIMES_DELETIONS = 100_000, 2_000_000

_OPENING = re.compile(r"\{\{[cC]([0-9]{1,3}(?:,[0-9]{1,3})*)::")
_CHINESE = re.compile(r"[\u3040-\u9fff]")


@dataclass
class _Deletion:
    numbers: set[int]
    parts: "list[str | _Deletion]" = field(default_factory=list)
    hint: str | None = None
    # Braces that its text has opened. Anki closes at the first }}, which would cut \frac{a}{b} short.
    depth: int = 0


def has_cloze(text: str) -> bool:
    return _OPENING.search(text) is not None


def cloze_cards(text: str) -> dict[int, tuple[str, str]]:
    """By number, a front and a back. A ValueError says what is wrong with the text."""
    count = sum(each.count(",") + 1 for each in _OPENING.findall(text[:MAX_CHARS]))
    if count * len(text) > MAX_CHARS_TIMES_DELETIONS or len(text) > MAX_CHARS:
        raise ValueError(f"is too long for its {count} deletions")
    whole, deletions = _parsed(text)
    numbers = sorted({number for each in deletions for number in each.numbers})
    return {number: _card(whole, deletions, number) for number in numbers}


def filled(text: str) -> str:
    """With every deletion shown."""
    try:
        return _shown(_parsed(text)[0])
    except ValueError:
        return text


def with_braces_apart(text: str) -> str:
    """For Anki, which ends a deletion at the first }}, even in a formula."""

    def source(part: str | _Deletion) -> str:
        if isinstance(part, str):
            return part
        inside = "".join(" }" if each == "}" else source(each) for each in part.parts)
        hint = "" if part.hint is None else f"::{part.hint}"
        return f"{{{{c{','.join(map(str, sorted(part.numbers)))}::{inside}{hint}{' ' * inside.endswith('}')}}}}}"

    return "".join(map(source, _parsed(text)[0].parts))


def _card(whole: _Deletion, deletions: list[_Deletion], number: int) -> tuple[str, str]:
    """The back is what the blanks hide. Inside a formula that means nothing alone, so it is the whole text."""
    answers = [_shown(each).strip() for each in deletions if number in each.numbers]
    if not all(answers):
        raise ValueError(f"has an empty deletion c{number}")
    front = _shown(whole, number, answers)
    return front, _shown(whole) if is_in_a_formula(BLANK, front) else as_one_back(answers)


def _parsed(text: str) -> tuple[_Deletion, list[_Deletion]]:
    stack, found, place = [_Deletion(set())], [], 0
    while place < len(text):
        inner, step = stack[-1], 1
        is_at_top = len(stack) > 1 and inner.depth == 0
        if opening := _OPENING.match(text, place):
            found.append(_Deletion(set(map(int, opening[1].split(",")))))
            inner.parts.append(found[-1])
            stack.append(found[-1])
            step = len(opening[0])
        elif is_at_top and text.startswith("}}", place):
            stack.pop()
            step = 2
        elif is_at_top and inner.hint is None and text.startswith("::", place):
            inner.hint, step = "", 2
        else:
            # An escaped brace, as in \{, is no group.
            step = 2 if text.startswith(("\\{", "\\}"), place) else 1
            piece = text[place : place + step]
            inner.depth = max(0, inner.depth + (piece == "{") - (piece == "}"))
            if inner.hint is None:
                inner.parts.append(piece)
            else:
                inner.hint += piece
        place += step
    if len(stack) > 1:
        raise ValueError("has a deletion that is not closed with }}, or an unmatched { inside one")
    return stack[0], found


def _shown(deletion: _Deletion, hidden: int | None = None, answers: list[str] | None = None) -> str:
    """The text, with the deletions of one number blank."""

    def render(part: str | _Deletion) -> str:
        if isinstance(part, str):
            return part
        if hidden not in part.numbers:
            return "".join(map(render, part.parts))
        hint = (part.hint or "").strip()
        gives_away = any(answer.casefold() in hint.casefold() for answer in answers or ())
        return f"[{hint}]" if hint and not gives_away else BLANK

    text = "".join(map(render, deletion.parts))
    for answer in answers or ():
        text = _without(text, answer)
    return text


def _without(front: str, answer: str) -> str:
    """The answer may stand in the text a second time. A letter or two, such as x, gives nothing away."""
    if _CHINESE.search(answer):
        return front.replace(answer, BLANK) if len(answer) > 1 else front
    alone = rf"(?<![A-Za-z0-9\u00c0-\u04ff\\]){re.escape(answer)}(?![A-Za-z0-9\u00c0-\u04ff])"
    return re.sub(alone, BLANK, front, flags=re.IGNORECASE) if len(answer) > 2 else front


def as_one_back(answers: list[str]) -> str:
    """What several blanks hide, set apart by a sign that the answers do not have."""
    between = next((sign for sign in (", ", "; ") if not any(sign in each for each in answers)), " | ")
    return between.join(answers)
