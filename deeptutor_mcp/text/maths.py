"""The two ways of marking LaTeX in a text."""

import re

# Code comes first, so that dollars in it are passed over. "$5 and $10" is no formula.
_CODE_OR_MATHS = re.compile(
    r"(?P<code>```.*?```|`[^`\n]*`)|\$\$(?P<block>[^$]+)\$\$|(?<![\\$0-9])\$(?P<inline>[^\s$](?:[^$\n]*[^\s$\\])?)\$(?![0-9])",
    re.DOTALL,
)


def with_brackets(text: str) -> str:
    """With \\( \\) and \\[ \\] for dollar signs, which Anki does not know."""

    def rewritten(match: re.Match[str]) -> str:
        return match["code"] or (rf"\[{match['block']}\]" if match["block"] else rf"\({match['inline']}\)")

    return _CODE_OR_MATHS.sub(rewritten, text) if "$" in text else text


def with_dollars(text: str) -> str:
    """One spelling for both ways, to compare texts by."""
    return re.sub(r"\\[][]", "$$", re.sub(r"\\[()]", "$", text))
