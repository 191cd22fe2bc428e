"""The two ways of marking LaTeX in a text."""

import re
from collections.abc import Callable

# Code comes first, so that what looks like maths in it is passed over. "$5 and $10" is no formula.
_CODE_OR_MATHS = re.compile(
    r"(?P<code>```.{0,50000}?```|`[^`\n]{0,4000}`)"
    r"|\$\$(?P<block>[^$]{1,4000})\$\$|\\\[(?P<bracketed_block>.{1,4000}?)\\\]|\\\((?P<bracketed>.{1,2000}?)\\\)"
    r"|(?<![\\0-9])\$(?P<inline>[^\s$](?:[^$\n]{0,2000}[^\s$\\])?)\$(?![0-9])",
    re.DOTALL,
)


def with_each_formula(text: str, rewrite: Callable[[str, bool, str], str]) -> str:
    """`rewrite` takes a formula, whether it stands on a line of its own, and its source with its marks."""

    def rewritten(match: re.Match[str]) -> str:
        kind = str(match.lastgroup)
        return match[0] if kind == "code" else rewrite(match[kind], kind.endswith("block"), match[0])

    return _CODE_OR_MATHS.sub(rewritten, text)


def with_brackets(text: str) -> str:
    """With \\( \\) and \\[ \\] for dollar signs, which Anki does not know."""
    return with_each_formula(text, lambda latex, is_block, _: rf"\[{latex}\]" if is_block else rf"\({latex}\)")


def with_dollars(text: str) -> str:
    """One spelling for both ways, to compare texts by."""
    return re.sub(r"\\[][]", "$$", re.sub(r"\\[()]", "$", text))
