"""Stored text as HTML, for the progress page and the widgets: Markdown and maths are drawn, and nothing is live."""

import re
from functools import cache
from html import escape
from typing import TYPE_CHECKING, Any

from deeptutor_mcp.text.maths import with_each_formula

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

# Private-use characters stand in for what Markdown must leave alone.
_HELD = re.compile("\ue000([0-9]+)\ue001")
# As in 2*3*4 and __init__, which are no emphasis, and a line's indentation, which Markdown would drop.
_LITERAL = re.compile(r"(?<=[A-Za-z0-9)])\*{1,2}(?=[A-Za-z0-9(])|_+|^ +(?![ ]|[-*+] |[0-9]+[.)] |```|$)", re.MULTILINE)


def rendered(text: str) -> str:
    """One paragraph comes without its <p>, so that it can stand in a line."""
    # Loaded on first use: most processes never draw anything.
    from deeptutor_mcp.text.mathml import as_mathml

    held: list[tuple[str, str]] = []

    def hold(source: str, drawn: str) -> str:
        held.append((source, drawn))
        return f"\ue000{len(held) - 1}\ue001"

    def hold_formula(latex: str, is_block: bool, source: str) -> str:
        return hold(source, as_mathml(latex, is_block=is_block) or f"<code>{escape(source)}</code>")

    marked = with_each_formula(re.sub("[\ue000\ud800-\udfff]", "\ufffd", text), hold_formula)
    marked = _LITERAL.sub(lambda match: hold(match[0], match[0].replace(" ", "\xa0")), marked)
    tokens = _markdown().parse(marked)
    is_one_paragraph = [each.type for each in tokens] == ["paragraph_open", "inline", "paragraph_close"]
    html = _markdown().renderer.render(tokens[1:2] if is_one_paragraph else tokens, _markdown().options, {"held": held})
    return str(html).strip()


@cache
def _markdown() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    markdown = MarkdownIt("commonmark", {"html": False, "breaks": True, "xhtmlOut": False}).enable("table")
    markdown.disable(["image", "link", "autolink", "reference", "entity", "escape", "code", "lheading"])
    rules = {"text": _text, "code_inline": _code, "fence": _code, "th_open": _cell, "td_open": _cell}
    for name, rule in (rules | dict.fromkeys(("heading_open", "heading_close"), _heading)).items():
        markdown.add_render_rule(name, rule)
    return markdown


def _text(_: Any, tokens: Any, place: int, __: Any, env: Any) -> str:
    return _HELD.sub(lambda match: env["held"][int(match[1])][1], escape(tokens[place].content))


def _code(_: Any, tokens: Any, place: int, __: Any, env: Any) -> str:
    code = escape(_HELD.sub(lambda match: env["held"][int(match[1])][0], tokens[place].content))
    return f"<pre><code>{code}</code></pre>" if tokens[place].block else f"<code>{code}</code>"


def _cell(_: Any, tokens: Any, place: int, *__: Any) -> str:
    """Without its alignment, which is a style."""
    return f"<{tokens[place].tag}>"


def _heading(_: Any, tokens: Any, place: int, *__: Any) -> str:
    """The page's own headings stay its outline."""
    return "<p><strong>" if tokens[place].nesting > 0 else "</strong></p>"
