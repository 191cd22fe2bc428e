"""LaTeX as MathML that is safe in a page: of the converter's markup, only what is listed here is kept."""

import re

from math_core import LatexError, LatexToMathML

from deeptutor_mcp.text.chemistry import without_ce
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
# What MathJax takes, and the converter does not.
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


class Formulas:
    """Draws the formulas of one text, in which a command that one defines holds for those after it."""

    def __init__(self) -> None:
        self._converter = LatexToMathML(
            macros=_SYNONYMS, global_group=True, allow_unreliable_rendering=True, fancy_error=False
        )

    def as_mathml(self, latex: str, *, is_block: bool) -> str | None:
        """Empty for one that only defines commands. None for one that is broken, or has an unknown command."""
        try:
            mathml = self._converter.convert_with_global_state(_as_understood(latex), displaystyle=is_block)
        except LatexError:
            return None
        if not DEFINITION.sub("", latex).strip():
            return ""
        safe = _TAG.sub(_allowed, mathml)
        return None if len(safe) > MAX_MATHML_CHARS else _breakable(safe) if len(latex) > UNBROKEN_CHARS else safe


def _as_understood(latex: str) -> str:
    # On a card, a percent sign is no comment, and a cloze's blank is one thing.
    latex = DEFINITION.sub(_as_def, re.sub(r"(?<!\\)%", r"\\%", without_ce(latex))).replace(BLANK, f"{{{BLANK}}}")
    latex = re.sub(rf"\\text({GROUP})", lambda match: re.sub(r"\$([^$]+)\$", r"}\1\\text{", match[0]), latex)
    latex = re.sub(rf"\\label{GROUP}", "", latex)
    latex = re.sub(
        r"(\\begin|\\end)\{(\w+)\}", lambda match: f"{match[1]}{{{_ENVIRONMENTS.get(match[2], match[2])}}}", latex
    )
    # Outside an environment it would drop a line break.
    return rf"\begin{{gathered}}{latex}\end{{gathered}}" if r"\\" in latex and r"\begin" not in latex else latex


def _as_def(definition: re.Match[str]) -> str:
    """Unlike \\newcommand, this may replace a command that the converter has already, such as \\R."""
    parameters, body = definition["parameters"], definition["body"]
    if parameters.startswith("["):
        parameters = "".join(f"#{number + 1}" for number in range(int(parameters[1])))
    if "DeclareMathOperator" in definition[0]:
        body = rf"{{\operatorname{body}}}"
    return rf"\def{definition['name']}{parameters}{body}"


def _allowed(tag: re.Match[str]) -> str:
    if tag["name"] not in _TAGS:
        return ""
    kept = "".join(_ATTRIBUTE.findall(tag["attributes"]))
    # The pages allow no style attribute, so rendering.css draws these.
    if looks := re.findall(r"(text-align: (?:left|right)|border-(?:left|right|top|bottom))", tag["attributes"]):
        kept += f' data-look="{" ".join(each.replace("text-align: ", "") for each in looks)}"'
    return f"<{tag['closes']}{tag['name']}{kept}{tag['is_empty']}>"


def _breakable(mathml: str) -> str:
    """As rows that end in an operator, which rendering.css lets wrap. Browsers never break a formula themselves."""
    opening, _, inside = mathml.removesuffix("</math>").partition(">")
    rows, start, depth = [], 0, 0
    for tag in _TAG.finditer(inside):
        depth += 0 if tag["is_empty"] else -1 if tag["closes"] else 1
        if depth == 0 and _OPERATOR_AT_END.search(inside, max(start, tag.end() - 12), tag.end()):
            # An operator at the very end of a row would lose its spacing.
            rows.append(f"<mrow>{inside[start : tag.end()]}<mrow></mrow></mrow>")
            start = tag.end()
    return f"{opening} data-wraps>{''.join(rows)}<mrow>{inside[start:]}</mrow></math>" if rows else mathml
