"""What the widgets are given, and the one function that draws stored text for them and for the page."""

import html
import re
import tomllib
from html.parser import HTMLParser
from importlib.resources import files

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deeptutor_mcp.text.rendering import rendered
from tests.support.study import MISTAKE, cards


@pytest.mark.parametrize(
    ("text", "drawn"),
    [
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
    assert (drawn.count("<math"), re.findall(r"[$\\&]| style=", html.unescape(drawn))) == (1, [])


def test_a_functions_name_stands_apart():
    assert re.search(r"<mspace[^>]*><mi>cos</mi>|<mo [^>]*lspace[^>]*>cos</mo>", rendered(r"$6x\cos x$"))


def test_a_card_from_anki_has_no_dollar_maths():
    assert rendered("$x$ or $y$", has_dollar_maths=False) == "$x$ or $y$"


# Without the pairs that are meant as markup.
PLAIN = st.text("ab1 9.)(-+>=<#_~|[]!&;:/^%水א'\"{}", max_size=12)


@given(PLAIN, st.sampled_from(["", "*", "$", "`", "\\"]), PLAIN)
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


def test_both_languages_have_every_word():
    words = tomllib.loads((files("deeptutor_mcp.widgets") / "words.toml").read_text())
    assert (words["en"].keys(), words["en"]["errors"].keys()) == (words["zh"].keys(), words["zh"]["errors"].keys())


def test_the_text_is_enough_alone_and_holds_no_back(pupil, clock):
    pupil.write("log_mistake", subject="Spanish", **MISTAKE)
    pupil.write("log_cards", cards=cards("uno", "dos"))
    clock.advance(2 * 86400)
    for arguments in ({}, {"all_subjects": True}):
        reply = pupil.reply("show_cards", limit=2, **arguments)
        shown = reply.structured_content["result"]
        assert ([each["front"] for each in shown["cards"]], shown["due_in_all"]) == ([MISTAKE["question"], "uno"], 3)
        assert ("means" in reply.content[0].text, reply.meta["deeptutor"]["cards"][1]["back"]) == (False, "uno means")
    assert pupil.call("show_progress")["due"] == {"reviews": 0, "mistakes": 1, "new_cards": 2}
    uris = [tool.meta["ui"]["resourceUri"] for tool in pupil.tools() if "ui" in (tool.meta or ())]
    documents = [pupil.portal.call(pupil.client.read_resource, uri).contents[0] for uri in uris]
    assert [each.mime_type for each in documents] == ["text/html;profile=mcp-app"] * 3
    assert not any(re.search("https?:|src=", each.text) for each in documents)
