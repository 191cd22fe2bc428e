"""Anki's [latex]…[/latex], [$]…[/$] and [$$]…[/$$] as Markdown with formulas. Only the common commands are known."""

import re

from deeptutor_mcp.text.maths import DEFINITION, GROUP, in_brackets, with_each_formula

_BLOCK = re.compile(r"\[(latex|\$\$?)\](.{0,50000}?)\[/\1\]", re.DOTALL | re.IGNORECASE)
_STYLED = re.compile(
    rf"\\(textbf|textit|emph|texttt|underline|textrm|textsf|textsc|text|mbox|(?:sub)*section\*?)({GROUP})"
)
_MARKS = {"textbf": "**", "textit": "*", "emph": "*", "texttt": "`"}
_LIST_PART = re.compile(r"\s*\\(?:(begin|end)\{(itemize|enumerate|description)\}|item\b(?:\[([^]]*)\])?)\s*")
_LAYOUT = re.compile(r"\\(?:(?:begin|end)\{(?:center|flushleft)\}|noindent\b|centering\b|(?:big|med|small)skip\b) ?")
_HELD = re.compile("\ue002([0-9]+)\ue003")


def without_latex_blocks(text: str) -> str:
    return _BLOCK.sub(
        lambda match: _prose(match[2]) if len(match[1]) > 2 else in_brackets(match[2], match[1] == "$$"), text
    )


def _prose(latex: str) -> str:
    formulas: list[str] = []

    def hold(formula: str, is_block: bool, _source: str = "") -> str:
        formulas.append(in_brackets(formula, is_block))
        return f"\ue002{len(formulas) - 1}\ue003"

    text = with_each_formula(latex.replace("\ue002", ""), hold)
    text = DEFINITION.sub(lambda match: match[0] if _HELD.search(match[0]) else hold(match[0], False), text)
    # Styles may be nested.
    for _ in range(3):
        text = _STYLED.sub(lambda match: (mark := _MARKS.get(match[1], "")) + match[2][1:-1] + mark, text)
    text = re.sub(r" ?(?:\\\\|\\newline\b|\\par\b)\s*", "\n", _LAYOUT.sub("", _with_lists(text)))
    return _HELD.sub(lambda match: formulas[int(match[1])], re.sub(r"\\([%&_#$])", r"\1", text)).strip()


def _with_lists(text: str) -> str:
    # For each open list, the number of its last item, or None if it has no numbers.
    open_lists: list[int | None] = []

    def part(match: re.Match[str]) -> str:
        if match[1] == "begin":
            open_lists.append(0 if match[2] == "enumerate" else None)
            return ""
        if match[1] == "end":
            del open_lists[-1:]
            return "\n\n"
        if match[3] or not open_lists or open_lists[-1] is None:
            return f"\n{match[3] or '-'} "
        open_lists[-1] += 1
        return f"\n{open_lists[-1]}. "

    return re.sub("\n{2,}(?=- |[0-9]+\\. )", "\n", _LIST_PART.sub(part, text))
