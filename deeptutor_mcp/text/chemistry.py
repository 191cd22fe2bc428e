"""The common forms of mhchem's \\ce{…} as plain LaTeX, since the converter to MathML lacks it."""

import re

from deeptutor_mcp.text.maths import GROUP

_ARROWS = {"<=>": r"\rightleftharpoons", "<->": r"\leftrightarrow", "->": r"\rightarrow", "<-": r"\leftarrow"}
_ARROW = re.compile(r"(<=>|<->|->|<-)(?:\[([^]]*)\])?(?:\[([^]]*)\])?")
_SIGNS = {"+": "+", "=": "=", "^": r"\uparrow", "v": r"\downarrow"}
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
    first, *rest = _ARROW.split(text)
    pieces = [_terms(first)]
    for arrow, above, below, after in zip(*[iter(rest)] * 4, strict=True):
        labelled = (
            rf"\mathrel{{\underset{{{_terms(below or '')}}}{{\overset{{{_terms(above or '')}}}{{{_ARROWS[arrow]}}}}}}}"
        )
        pieces += [labelled if above or below else _ARROWS[arrow], _terms(after)]
    return " ".join(pieces)


def _terms(text: str) -> str:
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
