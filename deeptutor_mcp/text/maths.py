"""LaTeX in a text: its formulas, the commands that they define, and the common commands of its prose."""

import re
import unicodedata
from collections.abc import Callable

from deeptutor_mcp.text.styling import COLOURS, UNDERLINED, styled

# A group in braces, with up to three more levels inside it.
GROUP = r"\{(?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+\})*+\}"
_ENVIRONMENTS = r"(?:align|alignat|flalign|eqnarray|equation|gather|multline|displaymath)\*?"

# In both patterns, the name of a group ends in "block" if its formula stands on a line of its own.
# The pattern for code comes first, so that what looks like maths inside code is passed over.
_MARKED = (
    r"(?P<code>```.{0,50000}?```|`[^`\n]{0,4000}`)"
    r"|\\\[(?P<bracketed_block>.{1,4000}?)\\\]|\\\((?P<bracketed>.{1,4000}?)\\\)"
    rf"|(?P<bare_block>\\begin\{{{_ENVIRONMENTS}\}}.{{1,4000}}?\\end\{{{_ENVIRONMENTS}\}})"
    rf"|(?P<bare>\\(?:ce|pu){GROUP})"
)
_IN_DOLLARS = (
    r"\$\$(?P<block>[^$]{1,4000})\$\$"
    # Not "$5 and $10", "$HOME/bin:$PATH" or "$B$2", but "$n$th" and "$\mu$m".
    r"|(?<![\\0-9])\$(?P<inline>[^\s$](?:[^$\n]{0,2000}[^\s$\\])?)(?<![^\^_][-+*/:=])\$(?![0-9_{]|(?!th\b|s\b)[A-Za-z])"
    r"|(?<![\\0-9])\$(?P<symbol>[^\s$]{0,40}[\\^][^\s$]{1,40})\$(?![0-9])"
    # A formula with spaces inside its dollar signs must also look like maths.
    r"|(?<![\\0-9])(?<![0-9] )\$(?P<spaced> [^$\n]{0,1000}?[\\^_=][^$\n]{0,1000} | [A-Za-z] )\$(?!\w)"
)
_WITH_DOLLARS = re.compile(f"{_MARKED}|{_IN_DOLLARS}", re.DOTALL)
_WITHOUT_DOLLARS = re.compile(_MARKED, re.DOTALL)

# The definition of a command, such as \newcommand{\R}{\mathbb{R}}.
DEFINITION = re.compile(
    rf"\\(?:(?:re)?newcommand|providecommand|DeclareMathOperator|def)\*?\s*\{{?(?P<name>\\[A-Za-z]+)\}}?\s*"
    rf"(?P<parameters>\[\d\]|(?:#\d)*)\s*(?P<body>{GROUP})"
)

# The patterns from here on are for LaTeX prose, which Anki has between [latex] and [/latex].
_BLOCK = re.compile(r"\[(latex|\$\$?)\](.{0,50000}?)\[/\1\]", re.DOTALL | re.IGNORECASE)
# In LaTeX itself every pair of dollar signs is a formula, whatever stands around it. Code comes first here too.
_CODE_OR_FORMULA = re.compile(
    r"\\begin\{(?P<listing>verbatim|lstlisting|minted)\}(?:\[[^]\n]*\])?(?:(?<=minted\})\{\w+\})?"
    r"(?P<lines>.{0,8000}?)\\end\{(?P=listing)\}"
    r"|\\(?:verb|lstinline)(?P<delimiter>[^\w\s{])(?P<code>[^\n]{0,2000}?)(?P=delimiter)"
    r"|(?P<escaped>\\[$\\](?:\[[0-9.]+[a-z]{2}\])?)"
    r"|\$\$(?P<block>.{1,4000}?)\$\$|\\\[(?P<bracketed_block>.{1,4000}?)\\\]|\\\((?P<bracketed>.{1,4000}?)\\\)"
    rf"|\$(?P<inline>(?:\\text{GROUP}|\\.|[^$\\]){{1,4000}}+)\$|\\begin\{{math\}}(?P<math>.{{1,4000}}?)\\end\{{math\}}"
    rf"|(?P<bare_block>\\begin\{{(?P<name>{_ENVIRONMENTS}|array|cases|aligned|[pbv]?matrix)\}}.{{1,4000}}?"
    rf"\\end\{{(?P=name)\}})|(?P<bare>\\(?:ce|pu){GROUP})",
    re.DOTALL,
)
_STYLED = re.compile(
    r"\\(textbf|textit|textsl|emph|texttt|underline|uline|sout|textrm|textsf|textsc|textnormal|text|mbox|url|paragraph"
    rf"|textsubscript|textsuperscript|(?:sub)*section\*?|textcolor\{{\w+\}})({GROUP})"
)
# The older way to write a style, as in {\bf word}.
_SWITCHED = re.compile(r"\{\\(bf|it|em|tt)(?:series|shape|family)?\b\s*")
_COMMAND_BY_SWITCH = {"bf": r"\textbf{", "it": r"\textit{", "em": r"\emph{", "tt": r"\texttt{"}
_FORM_BY_STYLE = {
    **dict.fromkeys(("textit", "textsl", "emph"), "*{}*"),
    **dict.fromkeys(("underline", "uline"), styled("{}", [UNDERLINED])),
    **{f"textcolor{{{colour}}}": styled("{}", [colour]) for colour in COLOURS},
    **{"textbf": "**{}**", "texttt": "`{}`", "sout": "~~{}~~"},
    **{"textsubscript": "<sub>{}</sub>", "textsuperscript": "<sup>{}</sup>"},
}
_TABLE = re.compile(rf"\\begin\{{tabular\}}(?:\[\w\])?{GROUP}(.{{0,8000}}?)\\end\{{tabular\}}", re.DOTALL)
_RULE = re.compile(rf"\\(?:hline|(?:top|mid|bottom)rule)\b|\\cline{GROUP}")
_ACCENT = re.compile(r"\\([\"'`^~])(?:\{([A-Za-z])\}|([A-Za-z]))")
_COMBINING_BY_ACCENT = {'"': "\u0308", "'": "\u0301", "`": "\u0300", "^": "\u0302", "~": "\u0303"}
_SIGN_BY_COMMAND = {"ldots": "…", "dots": "…", "ss": "ß", "LaTeX": "LaTeX", "quad": " ", "qquad": " ", "hfill": " "}
_SIGN = re.compile(rf"\\({'|'.join(_SIGN_BY_COMMAND)})(?![A-Za-z])(?:\{{\}})?|\\[ ,;]|(?<=[\w.\ue003])~(?=[\w\ue002])")
_LIST_PART = re.compile(
    r"\s*\\(?:(begin|end)\{(itemize|enumerate|description)\}(?:\[[^]]*\])?|item\b(?:\[([^]]*)\])?)\s*"
)
_LAYOUT = re.compile(
    r"\\(?:(?:begin|end)\{(?:center|flushleft|flushright|quote|table)\}|[hv]space\*?\{[^{}]*\}"
    r"|(?:noindent|centering|(?:big|med|small)skip|tiny|footnotesize|small|normalsize|[lL]arge|LARGE|[hH]uge)\b) ?"
)
_LINE_BREAK = re.compile(r" ?(?:\\\\(?:\[[0-9.]+[a-z]{2}\])?|\\newline\b|\\par\b)\s*")
_ESCAPED_SIGN = re.compile(r"\\([%&_#${}])")
_MAX_NESTED_STYLES = 3
# While the prose is rewritten, a number between two private-use characters stands in for each formula or code.
_PLACEHOLDER = re.compile("\ue002([0-9]+)\ue003")


def with_each_formula(text: str, rewrite: Callable[[str, bool, str], str], *, has_dollar_maths: bool = True) -> str:
    """Replace each formula with what `rewrite` returns for it.

    `rewrite` takes the formula's LaTeX, whether it stands on a line of its own, and its source with the delimiters.
    """

    def rewritten(match: re.Match[str]) -> str:
        kind = str(match.lastgroup)
        return match[0] if kind == "code" else rewrite(match[kind], kind.endswith("block"), match[0])

    return (_WITH_DOLLARS if has_dollar_maths else _WITHOUT_DOLLARS).sub(rewritten, text)


def in_brackets(latex: str, is_block: bool) -> str:
    return rf"\[{latex}\]" if is_block else rf"\({latex}\)"


def with_dollars(text: str) -> str:
    """Write every formula between dollar signs, so that texts can be compared however their maths is marked."""
    if "\\" not in text:
        return text
    return re.sub(r"\\[][]", "$$", re.sub(r"\\[()]", "$", text))


def is_in_a_formula(part: str, text: str) -> bool:
    without_formulas = with_each_formula(text, lambda *_: "")
    return without_formulas.count(part) < text.count(part)


def with_only_used_definitions(sides: list[str], preamble: str) -> list[str]:
    """Make each side of a card define the LaTeX commands that it uses, and no others.

    An Anki deck's templates repeat all its definitions on every side, where a model would have to read them.
    `preamble` is the LaTeX preamble of the Anki note type, and may define more commands.
    """
    if "\\" not in "".join(sides):
        return sides
    known = {match["name"]: match[0] for match in DEFINITION.finditer(preamble)}

    def take_out_definitions(latex: str, _is_block: bool, source: str) -> str:
        if DEFINITION.sub("", latex).strip():
            return source
        known.update({match["name"]: match[0] for match in DEFINITION.finditer(latex)})
        return ""

    stripped = [with_each_formula(side, take_out_definitions, has_dollar_maths=False).strip("\n") for side in sides]
    return [_with_definitions(side, known) for side in stripped] if known else stripped


def _with_definitions(side: str, known: dict[str, str]) -> str:
    """Begin a side with the known definitions that it needs, including those that other definitions need."""
    used: set[str] = set()
    unread = [side]
    while unread:
        commands = set(re.findall(r"\\[A-Za-z]+", unread.pop()))
        newly_used = (commands & known.keys()) - used
        used |= newly_used
        unread += [known[name] for name in newly_used]
    definitions = "".join(source for name, source in known.items() if name in used)
    return in_brackets(definitions, is_block=False) + side if definitions else side


def without_latex_blocks(text: str) -> str:
    """Rewrite Anki's [latex]…[/latex], [$]…[/$] and [$$]…[/$$] as Markdown with formulas."""
    return _BLOCK.sub(_rewrite_block, text)


def _rewrite_block(block: re.Match[str]) -> str:
    tag, latex = block.groups()
    if tag in ("$", "$$"):
        return in_brackets(latex, is_block=tag == "$$")
    return _prose_as_markdown(latex)


def _prose_as_markdown(latex: str) -> str:
    """Rewrite LaTeX prose as Markdown. Its code, formulas and definitions are set aside meanwhile."""
    parts: list[str] = []

    def set_aside(part: str) -> str:
        parts.append(part)
        return f"\ue002{len(parts) - 1}\ue003"

    def set_aside_code_or_formula(match: re.Match[str]) -> str:
        if match["escaped"]:
            return match[0]
        if match["listing"]:
            return "\n" + set_aside("```\n" + match["lines"].strip("\n") + "\n```") + "\n"
        if match["delimiter"]:
            return set_aside(f"`{match['code']}`")
        kind = str(match.lastgroup)
        return set_aside(in_brackets(match[kind], is_block=kind.endswith("block")))

    def set_aside_definition(definition: re.Match[str]) -> str:
        has_formula = _PLACEHOLDER.search(definition[0])
        return definition[0] if has_formula else set_aside(in_brackets(definition[0], is_block=False))

    text = _CODE_OR_FORMULA.sub(set_aside_code_or_formula, latex.replace("\ue002", ""))
    text = DEFINITION.sub(set_aside_definition, text)
    text = _ACCENT.sub(_accented_letter, _SWITCHED.sub(lambda switch: _COMMAND_BY_SWITCH[switch[1]], text))
    for _ in range(_MAX_NESTED_STYLES):
        text = _STYLED.sub(lambda style: _FORM_BY_STYLE.get(style[1], "{}").format(style[2][1:-1]), text)
    text = _LAYOUT.sub("", _lists_as_markdown(_TABLE.sub(_table_as_markdown, text)))
    text = _SIGN.sub(lambda sign: _SIGN_BY_COMMAND.get(sign[1], " "), _LINE_BREAK.sub("\n", text))
    text = _ESCAPED_SIGN.sub(r"\1", text)
    return _PLACEHOLDER.sub(lambda placeholder: parts[int(placeholder[1])], text).strip()


def _accented_letter(accent: re.Match[str]) -> str:
    return unicodedata.normalize("NFC", (accent[2] or accent[3]) + _COMBINING_BY_ACCENT[accent[1]])


def _table_as_markdown(table: re.Match[str]) -> str:
    rows = [re.split(r"(?<!\\)&", row) for row in _RULE.sub("", table[1]).split("\\\\") if row.strip()]
    width = max(map(len, rows), default=0)
    rows = [row + [""] * (width - len(row)) for row in rows]
    rows.insert(1, ["---"] * width)
    lines = ["| " + " | ".join(" ".join(cell.split()) for cell in row) + " |" for row in rows]
    return "\n\n" + "\n".join(lines) + "\n\n" if width else ""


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
