"""Converts LaTeX to MathML that is safe in a page. Of the converter's markup, only what is listed here is kept."""

import re

from math_core import LatexError, LatexToMathML

from deeptutor_mcp.text.cloze import BLANK
from deeptutor_mcp.text.maths import DEFINITION, GROUP

MAX_MATHML_CHARS = 60_000
# A longer formula may break after its operators.
UNBROKEN_CHARS = 24

_TAGS = frozenset(
    "math mrow mi mn mo mtext mspace mfrac msqrt mroot msub msup msubsup munder mover munderover mtable mtr mtd "  # noqa: SIM905
    "mstyle mpadded mphantom menclose mmultiscripts mprescripts b em i".split()
)
_ATTRIBUTE = re.compile(
    r" (?:accent|accentunder|display|displaystyle|form|largeop|linethickness|lspace|mathvariant|maxsize|minsize"
    r'|movablelimits|notation|rspace|scriptlevel|stretchy|symmetric|width)="[a-z0-9 .%+-]{1,60}"'
)
# The converter escapes angle brackets everywhere else.
_TAG = re.compile(r"<(?P<closes>/?)(?P<name>[a-z]+)(?P<attributes>[^<>]*?)(?P<is_empty>/?)>")
_OPERATOR_AT_END = re.compile(r">(?:[=+−,≤≥≈≡→⇒⇔⇌⟹⟺]|&[lg]t;)</mo>$")
# Commands and environments that MathJax knows and the converter does not, with what to use in their place.
_SYNONYMS = {
    **dict.fromkeys(("mbox", "hbox", "textnormal"), r"\text"),
    **dict.fromkeys(("nonumber", "large", "Large", "small", "hfill", "smash"), ""),
    **{f"dots{kind}": r"\dots" for kind in "bcimo"},
    **{"tag": r"\quad\text", "pmb": r"\boldsymbol", "AA": r"\text{Å}", "textdegree": r"\text{°}"},
    **{"abs": r"\left|#1\right|", "norm": r"\left\|#1\right\|", "substack": r"\begin{matrix}#1\end{matrix}"},
}
_ENVIRONMENTS = {"split": "aligned", "eqnarray": "aligned", "smallmatrix": "matrix"} | {
    name: f"{name}*" for name in ("align", "equation", "gather", "multline")
}

# The patterns from here on are for chemistry, inside \ce{…}.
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


class Formulas:
    """Converts the formulas of one text. A command that one formula defines holds for the formulas after it."""

    def __init__(self) -> None:
        self._converter = LatexToMathML(
            macros=_SYNONYMS, global_group=True, allow_unreliable_rendering=True, fancy_error=False
        )

    def as_mathml(self, latex: str, *, is_block: bool) -> str | None:
        """Convert one formula.

        Returns "" for a formula that only defines commands, and None for one that is broken or too large.
        """
        try:
            mathml = self._converter.convert_with_global_state(_for_the_converter(latex), displaystyle=is_block)
        except LatexError:
            return None
        if not DEFINITION.sub("", latex).strip():
            return ""
        safe = _TAG.sub(_safe_tag, mathml)
        if len(safe) > MAX_MATHML_CHARS:
            return None
        return _with_break_points(safe) if len(latex) > UNBROKEN_CHARS else safe


def _for_the_converter(latex: str) -> str:
    """Rewrite what cards often have and the converter would refuse or misread."""
    latex = _without_ce(latex)
    # On a card, a percent sign starts no comment.
    latex = re.sub(r"(?<!\\)%", r"\\%", latex)
    latex = DEFINITION.sub(_as_def, latex)
    # A cloze's blank is one symbol, also as an exponent.
    latex = latex.replace(BLANK, f"{{{BLANK}}}")
    latex = re.sub(rf"\\text{GROUP}", _with_maths_outside_text, latex)
    latex = re.sub(rf"\\label{GROUP}", "", latex)
    latex = re.sub(r"(\\begin|\\end)\{(\w+)\}", _with_known_environment, latex)
    # The converter drops a line break that is outside every environment.
    if r"\\" in latex and r"\begin" not in latex:
        return rf"\begin{{gathered}}{latex}\end{{gathered}}"
    return latex


def _with_maths_outside_text(text_command: re.Match[str]) -> str:
    """Rewrite \\text{if $x$ is} as \\text{if }x\\text{ is}."""
    return re.sub(r"\$([^$]+)\$", r"}\1\\text{", text_command[0])


def _with_known_environment(boundary: re.Match[str]) -> str:
    command, name = boundary.groups()
    return f"{command}{{{_ENVIRONMENTS.get(name, name)}}}"


def _as_def(definition: re.Match[str]) -> str:
    """Rewrite a definition with \\def. Unlike \\newcommand, that may replace a command of the converter's, like \\R."""
    parameters = definition["parameters"]
    body = definition["body"]
    if parameters.startswith("["):
        parameters = "".join(f"#{number + 1}" for number in range(int(parameters[1])))
    if "DeclareMathOperator" in definition[0]:
        body = rf"{{\operatorname{body}}}"
    return rf"\def{definition['name']}{parameters}{body}"


def _safe_tag(tag: re.Match[str]) -> str:
    """Remove a tag that is not allowed, and the attributes that are not."""
    if tag["name"] not in _TAGS:
        return ""
    kept = "".join(_ATTRIBUTE.findall(tag["attributes"]))
    # The pages allow no style attribute, so rendering.css draws a table's alignment and borders.
    looks = re.findall(r"(text-align: (?:left|right)|border-(?:left|right|top|bottom))", tag["attributes"])
    if looks:
        kept += f' data-look="{" ".join(each.replace("text-align: ", "") for each in looks)}"'
    return f"<{tag['closes']}{tag['name']}{kept}{tag['is_empty']}>"


def _with_break_points(mathml: str) -> str:
    """Split a formula into rows that end in an operator, which rendering.css lets wrap. Browsers never break one."""
    opening, _, inside = mathml.removesuffix("</math>").partition(">")
    rows = []
    start = 0
    depth = 0
    for tag in _TAG.finditer(inside):
        if not tag["is_empty"]:
            depth += -1 if tag["closes"] else 1
        if depth == 0 and _OPERATOR_AT_END.search(inside, max(start, tag.end() - 12), tag.end()):
            # An operator at the very end of a row would lose its spacing.
            rows.append(f"<mrow>{inside[start : tag.end()]}<mrow></mrow></mrow>")
            start = tag.end()
    return f"{opening} data-wraps>{''.join(rows)}<mrow>{inside[start:]}</mrow></math>" if rows else mathml


def _without_ce(latex: str) -> str:
    """Rewrite the common forms of mhchem's \\ce{…} as plain LaTeX, since the converter lacks mhchem."""
    return re.sub(rf"\\ce\s*({GROUP})", lambda match: _reaction(match[1][1:-1]), latex)


def _reaction(text: str) -> str:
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
    return r"\,".join(_SIGNS.get(word) or _PART.sub(_chemical_part, word) for word in text.split())


def _chemical_part(match: re.Match[str]) -> str:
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
