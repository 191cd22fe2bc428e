"""LaTeX in a text: its formulas, the commands that they define, and the common commands of its prose."""

import re
from collections.abc import Callable

# A group in braces, with up to three more levels inside it.
GROUP = r"\{(?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+\})*+\}"
_ENVIRONMENTS = r"(?:align|equation|gather|multline)\*?"

# In both patterns, the name of a group ends in "block" if its formula stands on a line of its own.
# The pattern for code comes first, so that what looks like maths inside code is passed over.
_MARKED = (
    r"(?P<code>```.{0,50000}?```|`[^`\n]{0,4000}`)"
    r"|\\\[(?P<bracketed_block>.{1,4000}?)\\\]|\\\((?P<bracketed>.{1,4000}?)\\\)"
    rf"|(?P<bare_block>\\begin\{{{_ENVIRONMENTS}\}}.{{1,4000}}?\\end\{{{_ENVIRONMENTS}\}})"
    rf"|(?P<bare>\\ce{GROUP})"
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
    """Rewrite LaTeX prose as Markdown. Its formulas and definitions are set aside meanwhile, and stay LaTeX."""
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
