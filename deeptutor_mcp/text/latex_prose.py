"""Rewrites Anki's [latex]…[/latex], [$]…[/$] and [$$]…[/$$] as Markdown with formulas. It knows the common commands."""

import re

from deeptutor_mcp.text.maths import DEFINITION, GROUP, in_brackets, with_each_formula

_BLOCK = re.compile(r"\[(latex|\$\$?)\](.{0,50000}?)\[/\1\]", re.DOTALL | re.IGNORECASE)
_STYLED = re.compile(
    rf"\\(textbf|textit|emph|texttt|underline|textrm|textsf|textsc|text|mbox|(?:sub)*section\*?)({GROUP})"
)
_MARKDOWN_BY_STYLE = {"textbf": "**", "textit": "*", "emph": "*", "texttt": "`"}
_LIST_PART = re.compile(r"\s*\\(?:(begin|end)\{(itemize|enumerate|description)\}|item\b(?:\[([^]]*)\])?)\s*")
_LAYOUT = re.compile(r"\\(?:(?:begin|end)\{(?:center|flushleft)\}|noindent\b|centering\b|(?:big|med|small)skip\b) ?")
_LINE_BREAK = re.compile(r" ?(?:\\\\|\\newline\b|\\par\b)\s*")
_ESCAPED_SIGN = re.compile(r"\\([%&_#$])")
_MAX_NESTED_STYLES = 3
# While the prose is rewritten, a number between two private-use characters stands in for each formula.
_PLACEHOLDER = re.compile("\ue002([0-9]+)\ue003")


def without_latex_blocks(text: str) -> str:
    return _BLOCK.sub(_rewrite_block, text)


def _rewrite_block(block: re.Match[str]) -> str:
    tag, latex = block.groups()
    if tag in ("$", "$$"):
        return in_brackets(latex, is_block=tag == "$$")
    return _prose_as_markdown(latex)


def _prose_as_markdown(latex: str) -> str:
    formulas: list[str] = []

    def set_aside(formula: str, is_block: bool, _source: str = "") -> str:
        formulas.append(in_brackets(formula, is_block))
        return f"\ue002{len(formulas) - 1}\ue003"

    def set_aside_definition(definition: re.Match[str]) -> str:
        has_formula = _PLACEHOLDER.search(definition[0])
        return definition[0] if has_formula else set_aside(definition[0], is_block=False)

    text = with_each_formula(latex.replace("\ue002", ""), set_aside)
    text = DEFINITION.sub(set_aside_definition, text)
    for _ in range(_MAX_NESTED_STYLES):
        text = _STYLED.sub(_style_as_markdown, text)
    text = _LAYOUT.sub("", _lists_as_markdown(text))
    text = _ESCAPED_SIGN.sub(r"\1", _LINE_BREAK.sub("\n", text))
    return _PLACEHOLDER.sub(lambda placeholder: formulas[int(placeholder[1])], text).strip()


def _style_as_markdown(styled: re.Match[str]) -> str:
    command, group = styled.groups()
    mark = _MARKDOWN_BY_STYLE.get(command, "")
    return mark + group[1:-1] + mark


def _lists_as_markdown(text: str) -> str:
    # For each open list, the number of its last item, or None if the list has no numbers.
    open_lists: list[int | None] = []

    def rewrite(part: re.Match[str]) -> str:
        command, environment, label = part.groups()
        if command == "begin":
            open_lists.append(0 if environment == "enumerate" else None)
            return ""
        if command == "end":
            del open_lists[-1:]
            return "\n\n"
        if label or not open_lists or open_lists[-1] is None:
            return f"\n{label or '-'} "
        open_lists[-1] += 1
        return f"\n{open_lists[-1]}. "

    return re.sub("\n{2,}(?=- |[0-9]+\\. )", "\n", _LIST_PART.sub(rewrite, text))
