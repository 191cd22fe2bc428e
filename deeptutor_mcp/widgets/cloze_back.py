"""Draws the back of a cloze card: its whole text, with what the blanks hid marked."""

import re

from deeptutor_mcp.text.maths import with_each_formula
from deeptutor_mcp.text.rendering import rendered

# A blank is "[…]" or a hint in square brackets. Brackets that the whole text has too are not blanks.
_BRACKETS = re.compile(r"(\[[^][\n]*\])")
# These stand around an answer while the text is drawn. They are letters that no card uses (Cuneiform), because
# Markdown's emphasis has to begin before a letter.
_START = "\U00012000"
_END = "\U00012001"
_MARKED = re.compile(f"{_START}([^{_START}{_END}]*){_END}")


def cloze_back(front: str, whole_text: str, answer: str, *, has_dollar_maths: bool) -> str:
    """The back as HTML. If marks would change how the text is drawn, the answer stands marked below the text."""

    def draw(text: str) -> str:
        return rendered(text, has_dollar_maths=has_dollar_maths)

    marked = with_each_formula(_with_answers_marked(front, whole_text), _boxed, has_dollar_maths=has_dollar_maths)
    html = draw(marked)
    is_drawn_alike = _MARKED.sub(r"\1", html) == draw(_MARKED.sub(r"\1", marked)) and r"\boxed" not in html
    if marked != whole_text and is_drawn_alike:
        return _MARKED.sub(r'<span class="answer">\1</span>', html)
    if answer == whole_text:
        return draw(whole_text)
    return f'{draw(whole_text)}<div class="answer">{draw(answer)}</div>'


def _with_answers_marked(front: str, whole_text: str) -> str:
    """Mark the parts of the whole text that stand where the front has blanks. If the two do not match, mark none."""
    opening, *rest = _BRACKETS.split(front.strip())
    text = whole_text.strip()
    if not text.startswith(opening) or _START in text or _END in text:
        return whole_text
    pieces = [opening]
    position = len(opening)
    for number in range(0, len(rest), 2):
        brackets, following = rest[number : number + 2]
        if text.startswith(brackets + following, position):
            pieces.append(brackets + following)
            position += len(brackets + following)
            continue
        is_last = number + 2 == len(rest)
        end = text.rfind(following, position + 1) if is_last else text.find(following, position + 1)
        if end < 0:
            return whole_text
        pieces += [_START, text[position:end], _END, following]
        position = end + len(following)
    return "".join(pieces) if position == len(text) else whole_text


def _boxed(_latex: str, _is_block: bool, source: str) -> str:
    """Put a box around each answer inside a formula, where HTML cannot stand."""
    return _MARKED.sub(r"{\\boxed{\1}}", source)
