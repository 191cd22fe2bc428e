"""Converting HTML by its shape gives what converting the HTML itself gives."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deeptutor_mcp.material.decks.html_fields import Hiding, ToMarkdown
from deeptutor_mcp.material.decks.html_shapes import convert_by_shape

WORDS = ["word", "two words", "漢字", "2", "-", "*", "`", "|", "{0}", "}", ">", '"', "https://a.org", "\ufdd0", "\\"]
SPACING = [" ", "  ", "\n", "\t", "\xa0", "\u3000", "&nbsp;", "&amp;", "&lt;", "&#39;", "&#xfdd0;", "&", "&x", "<"]
ELEMENTS = "b i s u mark q div p h1 ul ol li table tr td th pre code sup sub a ruby rt details script blockquote dd dt"
TAGS = [
    *(f"<{name}>" for name in ELEMENTS.split()),
    *(f"</{name}>" for name in [*ELEMENTS.split(), "span"]),
    *(
        "<br>",
        "<BR/>",
        "<hr id=answer>",
        "<!-- c -->",
        "<!--",
        "<sup>2</sup>",
        "<SUP>",
        "<code>`</code>",
        "<b title=a'>",
    ),
    *(
        '<a href="https://a.org">',
        '<span class="cloze">',
        '<span style="color: red">',
        "<div class=secret>",
        '<span title="a > b">',
        "<audio src=a>",
    ),
    *('<img src="a.png">', '<img alt="x" src="missing.png">', "<img src='b.png'>", '<img src="a&amp;b.png">', "<img>"),
]
CONVERSIONS = [
    ToMarkdown(),
    ToMarkdown(Hiding(frozenset(["secret"]), hides_hints=True)),
    ToMarkdown(Hiding(frozenset(["secret"]), hides_hints=True), lists_blanks=True),
]
markups = st.lists(st.sampled_from(WORDS) | st.sampled_from(SPACING) | st.sampled_from(TAGS), max_size=14).map("".join)


def mark(role, name):
    return "" if name == "missing.png" else f"![{role}]({name})"


@pytest.mark.parametrize("convert", CONVERSIONS, ids=["everything", "what is visible", "a cloze"])
@settings(max_examples=300)
@given(markup=markups)
def test_the_result_is_the_same(convert, markup):
    assert convert_by_shape(markup, convert, mark) == convert(markup, mark)


def test_cards_that_differ_only_in_words_and_pictures_are_converted_once():
    converted = []

    def convert(markup, mark):
        converted.append(markup)
        return ToMarkdown()(markup, mark)

    texts = [convert_by_shape(f'<b>{word}</b> is<img src="{word}.png">', convert, mark) for word in ("one", "a pair")]
    assert texts == [["**one** is![picture](one.png)"], ["**a pair** is![picture](a pair.png)"]]
    assert len(converted) == 1
