"""The one function that draws stored text for the widgets and the progress page."""

import html
import re
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deeptutor_mcp.text.rendering import rendered


@pytest.mark.parametrize(
    ("text", "drawn"),
    [
        ("r**e**cord", "r<strong>e</strong>cord"),
        ("a**b**c", "a**b**c"),
        ("~~1~~ of ~2", "<s>1</s> of ~2"),
        ("a\nb **c**", "a<br>\nb <strong>c</strong>"),
        ("$5 and $10, 2*3*4, __init__, C:\\new", "$5 and $10, 2*3*4, __init__, C:\\new"),
        ("if a:\n  b", "if a:<br>\n\xa0\xa0b"),
        ("```\n  $x_1$ <b>\n```", "<pre><code>  $x_1$ &lt;b&gt;\n</code></pre>"),
        ("![a](b) [c](d) <i>", "![a](b) [c](d) &lt;i&gt;"),
        ("$\\frac{1}{$ and $\\nosuch$", "<code>$\\frac{1}{$</code> and <code>$\\nosuch$</code>"),
        ("# Title\ntext", "<p><strong>Title</strong></p><p>text</p>"),
        *((each, html.escape(each)) for each in ("1945.", "24. Dezember", "> 0", ">= 3", "+", "-", "# of roots")),
        ("1945.\n> 0\n- 3", "1945.<br>\n&gt; 0<br>\n- 3"),
        ("export PATH=$HOME/bin:$PATH", "export PATH=$HOME/bin:$PATH"),
        ("**注意：**这是重点", "<strong>注意：</strong>这是重点"),
        ("x<sub>1</sub>q<sup>T</sup>", "x<sub>1</sub>q<sup>T</sup>"),
        ("<ruby>駅<rt>えき</rt></ruby>", "<ruby>駅<rt>えき</rt></ruby>"),
        ("[the rule](https://example.org/a)", "the rule <small>(example.org)</small>"),
    ],
)
def test_markdown(text, drawn):
    assert rendered(text) == drawn


@pytest.mark.parametrize(
    "text",
    ["是$a_1*b_1$吗", "so \\(x<y\\) holds", "so \\[x^2\\] holds",
     "$$\n\\begin{aligned}a &= 1\\\\\n- b &= 2\\end{aligned}\n$$",
     "$\\text{速度} = \\boxed{\\sqrt{2}}$", "| $x$ |\n|:-:|\n| 1 |", "$ x^2 $", "\\ce{2H2 + O2 -> 2H2O}",
     "\\(\\newcommand{\\R}{\\mathbb{R}}\\)\\(x \\in \\R\\)", "[latex]\\textbf{So} $x$[/latex]", "$\\abs{x} \\large y$",
     "$\\sum_{\\substack{i\\\\j}} \\begin{smallmatrix}1\\end{smallmatrix}$"],
)  # fmt: skip
def test_maths(text):
    drawn = rendered(text)
    assert drawn.count("<math") == 1
    assert re.findall(r"[$\\&]| style=", html.unescape(drawn)) == []


def test_a_functions_name_stands_apart():
    assert re.search(r"<mspace[^>]*><mi>cos</mi>|<mo [^>]*lspace[^>]*>cos</mo>", rendered(r"$6x\cos x$"))


def test_a_card_from_anki_has_no_dollar_maths():
    assert rendered("$x$ or $y$", has_dollar_maths=False) == "$x$ or $y$"


# Without the pairs that are meant as markup.
PLAIN = st.text("ab1 9.)(-+>=<#_|[]!&;:/^%水א'\"{}", max_size=12)


@given(PLAIN, st.sampled_from(["", "*", "$", "`", "\\", "~", "~~"]), PLAIN)
def test_nothing_of_a_plain_line_is_lost(before, sign, after):
    text = before + sign + after
    assert html.unescape(rendered(text)) == text


class Markup(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.names = set()
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.names |= {tag, *dict(attributes)}


PIECES = [
    "$", "\\text{", "}", "<script>", "<img src=x onerror=a>", "\\href{javascript:a}{b}", "\\style{color:red}{a}",
    "&lt;img&gt;", '\\color{" onclick="a}', "[a](javascript:b)", "`", "\n", "\ue0000\ue001", "\\(", "\\)",
]  # fmt: skip


@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join), st.sampled_from(["{}", "${}$", "$\\text{{{}}}$"]))
def test_stored_text_stays_inert(text, frame):
    live = {"script", "img", "a", "href", "src", "style", "class", "onerror", "onclick"}
    assert Markup(rendered(frame.format(text))).names & live == set()
