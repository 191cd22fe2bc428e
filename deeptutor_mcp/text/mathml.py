"""Converts LaTeX to MathML that is safe in a page. Of the converter's markup, only what is listed here is kept."""

import re

from math_core import LatexError, LatexToMathML

from deeptutor_mcp.text.chemistry import without_mhchem
from deeptutor_mcp.text.cloze import BLANK
from deeptutor_mcp.text.maths import DEFINITION, GROUP
from deeptutor_mcp.text.styling import colour_name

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
_IGNORED = (
    "nonumber hfill smash strut allowbreak mathclap rlap llap ensuremath mathnormal "
    "tiny scriptsize footnotesize small normalsize large Large LARGE huge Huge"
)
_SYNONYMS = {
    **dict.fromkeys(("mbox", "hbox", "textnormal", "textup", "intertext"), r"\text"),
    **dict.fromkeys(_IGNORED.split(), ""),
    **dict.fromkeys(("mathds", "mathbbm"), r"\mathbb"),
    **dict.fromkeys(("nicefrac", "sfrac"), r"{#1}/{#2}"),
    **dict.fromkeys(("substack", "matrix", "displaylines"), r"\begin{matrix}#1\end{matrix}"),
    **dict.fromkeys(("class", "style", "href"), "{#2}"),
    **{f"dots{kind}": r"\dots" for kind in "bcimo"},
    **{name: rf"\operatorname{{{name}}}" for name in ("sgn", "tr", "rank", "lcm", "arccot", "sech", "csch")},
    **{name: rf"\begin{{{name}}}#1\end{{{name}}}" for name in ("pmatrix", "cases")},
    **{"tag": r"\quad\text", "pmb": r"\boldsymbol", "AA": r"\text{Å}", "textdegree": r"\text{°}"},
    **{"celsius": r"\text{°C}", "euro": r"\text{€}", "ohm": r"\Omega", "textmu": r"\text{µ}", "upmu": r"\text{µ}"},
    **{"Q": r"\mathbb{Q}", "C": r"\mathbb{C}", "hdots": r"\dots", "qed": r"\square", "ca": r"{\sim}", "cr": r"\\"},
    **{"longrightleftharpoons": r"\rightleftharpoons", "overarc": r"\overparen", "cancelto": r"\cancel{#2}^{#1}"},
    **{"textsubscript": r"_{\text{#1}}", "textsuperscript": r"^{\text{#1}}"},
    **{"abs": r"\left|#1\right|", "norm": r"\left\|#1\right\|", "dd": r"\mathrm{d}", "vb": r"\mathbf"},
    **{"dv": r"\frac{\mathrm{d}#1}{\mathrm{d}#2}", "pdv": r"\frac{\partial #1}{\partial #2}"},
}
_ENVIRONMENTS = {
    **dict.fromkeys(("split", "eqnarray", "flalign", "alignat", "alignedat"), "aligned"),
    **{name: f"{name}*" for name in ("align", "equation", "gather", "multline")},
    **{"smallmatrix": "matrix", "tabular": "array"},
}
# What only sets spacing or loads a package, and a label that nothing shows.
_WITHOUT_EFFECT = re.compile(
    rf"\\(?:label|require|vspace\*?){GROUP}|\\(?:begin|end)\{{(?:display)?math\}}|\\bbox(?:\[[^]]*\])?|@\{{\}}"
    r"|(?<!\\)\\[-/]|(?<!\\)\\\s*$"
)
_TEXT_COMMAND = re.compile(rf"(\\(?:text(?:bf|it|rm|sf|tt|normal)?|mbox))({GROUP})")
# Inside \text, a formula between its delimiters, or a Greek letter that lacks them.
_MATHS_IN_TEXT = re.compile(
    r"(?<!\\)\$([^$]+)\$|\\\((.+?)\\\)|(\\(?:alpha|beta|gamma|[dD]elta|lambda|mu|nu|pi|sigma|theta|[oO]mega)\b) ?"
)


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
    latex = without_mhchem(latex)
    # On a card, a percent sign starts no comment.
    latex = re.sub(r"(?<!\\)%", r"\\%", latex)
    latex = DEFINITION.sub(_as_def, latex)
    # A cloze's blank is one symbol, also as an exponent.
    latex = latex.replace(BLANK, f"{{{BLANK}}}")
    latex = _TEXT_COMMAND.sub(_with_only_text_inside, latex)
    latex = _WITHOUT_EFFECT.sub("", latex)
    latex = re.sub(
        r"(\\begin|\\end)\{(\w+)(\*?)\}(?:(?<=at\})\{\d\}|(?<=at\*\})\{\d\})?", _with_known_environment, latex
    )
    latex = re.sub(r"(\\(?:text)?color)\{#([0-9A-Fa-f]{6})\}", r"\1[HTML]{\2}", latex)
    latex = re.sub(r"\\left\s*<", r"\\left\\langle ", re.sub(r"\\right\s*>", r"\\right\\rangle ", latex))
    latex = re.sub(r"(?<![\\])#(?![0-9])", r"\\#", latex.replace(r"\hspace*", r"\hspace"))
    # The converter drops a line break that is outside every environment, and refuses an alignment there.
    if r"\begin" not in latex and r"\\" in latex:
        environment = "aligned" if re.search(r"(?<!\\)&", latex) else "gathered"
        return rf"\begin{{{environment}}}{latex}\end{{{environment}}}"
    return latex


def _with_only_text_inside(text_command: re.Match[str]) -> str:
    """Rewrite \\text{if $x$ is} as \\text{if }x\\text{ is}. In the text, _ ^ and & are only signs, as in MathJax."""
    command, group = text_command.groups()
    pieces = []
    position = 1
    for maths in _MATHS_IN_TEXT.finditer(group):
        pieces += [_as_text(command, group[position : maths.start()]), maths[maths.lastindex or 0]]
        position = maths.end()
    pieces.append(_as_text(command, group[position:-1]))
    return "{" + "".join(pieces) + "}" if len(pieces) > 1 else pieces[0]


def _as_text(command: str, words: str) -> str:
    escaped = re.sub(r"(?<!\\)([_&])", r"\\\1", re.sub(r"(?<!\\)\^", "ˆ", words))
    return f"{command}{{{escaped}}}"


def _with_known_environment(boundary: re.Match[str]) -> str:
    command, name, star = boundary.groups()
    return f"{command}{{{_ENVIRONMENTS.get(name, name + star)}}}"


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
    # The pages allow no style attribute, so rendering.css draws colours, and a table's alignment and borders.
    looks = re.findall(r"(text-align: (?:left|right)|border-(?:left|right|top|bottom))", tag["attributes"])
    if looks:
        kept += f' data-look="{" ".join(each.replace("text-align: ", "") for each in looks)}"'
    css_colour = re.search("color:(#[0-9A-F]{6})", tag["attributes"])
    colour = colour_name(css_colour[1]) if css_colour else None
    if colour:
        kept += f' data-colour="{colour}"'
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
