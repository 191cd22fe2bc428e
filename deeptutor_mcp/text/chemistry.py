"""Rewrites the common forms of mhchem's \\ce{…} as plain LaTeX, since the converter to MathML lacks mhchem."""

import re

from deeptutor_mcp.text.maths import GROUP

_ARROWS = {"<=>": r"\rightleftharpoons", "<->": r"\leftrightarrow", "->": r"\rightarrow", "<-": r"\leftarrow"}
# An arrow, and the labels that may follow it in square brackets: one above it and one below.
_ARROW = re.compile(r"(<=>|<->|->|<-)(?:\[([^]]*)\])?(?:\[([^]]*)\])?")
_SIGNS = {"+": "+", "=": "=", "^": r"\uparrow", "v": r"\downarrow"}
# A part of a chemical formula such as SO4^2-.
_PART = re.compile(
    rf"(?P<latex>\\[A-Za-z]+|_(?:{GROUP}|\w))"
    rf"|\^(?P<raised>{GROUP}|[0-9]*[+-]|[0-9]+)"
    r"|(?<=[A-Za-z)\]])(?P<count>[0-9]+)"
    r"|(?<=[A-Za-z0-9)\]])(?P<charge>[+-])(?=$|\([a-z])"
    r"|(?P<letters>[A-Za-z]+)|(?P<bond>[-=#*]|(?<![0-9])\.|\.(?=[0-9]+[A-Z]))"
)
_BONDS = {"-": "{-}", "=": "{=}", "#": r"{\equiv}", "*": r"\cdot ", ".": r"\cdot "}


def without_ce(latex: str) -> str:
    return re.sub(rf"\\ce\s*({GROUP})", lambda match: _equation(match[1][1:-1]), latex)


def _equation(text: str) -> str:
    pieces = []
    position = 0
    for arrow in _ARROW.finditer(text):
        pieces += [_terms(text[position : arrow.start()]), _arrow(*arrow.groups(default=""))]
        position = arrow.end()
    return " ".join([*pieces, _terms(text[position:])])


def _arrow(sign: str, label_above: str, label_below: str) -> str:
    if not (label_above or label_below):
        return _ARROWS[sign]
    with_label_above = rf"\overset{{{_terms(label_above)}}}{{{_ARROWS[sign]}}}"
    return rf"\mathrel{{\underset{{{_terms(label_below)}}}{{{with_label_above}}}}}"


def _terms(text: str) -> str:
    """Rewrite the substances and signs on one side of an arrow."""
    return r"\,".join(_SIGNS.get(word) or _PART.sub(_part, word) for word in text.split())


def _part(match: re.Match[str]) -> str:
    match match.lastgroup:
        case "letters":
            return rf"\mathrm{{{match[0]}}}"
        case "count":
            return f"_{{{match[0]}}}"
        case "raised" | "charge":
            return f"{{}}^{{{match[0].removeprefix('^')}}}"
        case "bond":
            return _BONDS[match[0]]
    return f"{match[0]} "
