"""Notes that are written for Obsidian's Spaced Repetition plugin."""

import pytest

from deeptutor_mcp.material.decks.jobs import DeckOutcome
from tests.support.decks import sides

WITH_PROSE = "sun::sol\n\nWe saw it at noon.\nIt was hot.\n\nmoon::luna"
CODE = "```cpp\nstd::swap(a, b);\n\nreturn a==b || b==c;\n```"


@pytest.mark.parametrize(
    ("note", "cards"),
    [
        ("Intro.\nsun::sol\n<!--SR:!2027-01-09,7,250-->\n- moon :: luna", [("sun", "sol"), ("moon", "luna")]),
        (
            "## Sky\nTwo\nplanets\n?\nMars\nVenus\n<!--SR:!2027-01-09,7,250-->\n\nProse.",
            [("Two\nplanets", "Mars\nVenus")],
        ),
        ("#include::a header", [("#include", "a header")]),
        ("12$_{10}$::C\n$5::$6", [(r"12\(_{10}\)", "C"), ("$5", "$6")]),
        ("A ==red== ==star==^[noun].", [("A […] star.", "red"), ("A red [noun].", "star")]),
        (
            "==Io==[^1], ==Titan==[^2], ==Europa==[^1]",
            [("[…], Titan, […]", "Io, Europa"), ("Io, […], Europa", "Titan")],
        ),
        (f"Swap\n?\n{CODE}\n\n{CODE}\n\nUse `a::b` if x == 1 or y == 2.", [("Swap", CODE)]),
        ("The [[Sun|star]]::[[Sol]]\n<!-- off::card -->\n%% off::too %%", [("The star", "Sol")]),
        ("Red?\n- [ ] Venus\n- [x] Mars\n?\nIt rusts.", [("Red?\n- Venus\n- Mars", "Mars\nIt rusts.")]),
    ],
)
def test_the_cards_of_a_note(read, note, cards):
    assert sides(read(f"#flashcards\n{note}", ".md")) == cards
    assert sides(read(note, ".md", kind="cards")) == cards
    assert read(note, ".md") == DeckOutcome()


def test_three_colons_and_two_question_marks_ask_both_ways(read):
    cards = read("a::b\nc:::d\n\ne\n?\nf\n\ng\n??\nh", ".txt", kind="cards").deck.cards
    assert [card.front for card in cards if card.is_both_ways] == ["c", "g"]


def test_decks_become_tags(read):
    note = "--- \ntags: [x, flashcards/sky]\n--- \na::b\n#flashcards/sea/deep\nc::d\n#flashcards/land e::f\ng::h"
    tags = [(card.front, *card.tags) for card in read(note, ".md").deck.cards]
    assert tags == [("a", "sky"), ("c", "sea::deep"), ("e", "land"), ("g", "sea::deep")]


@pytest.mark.parametrize(
    "note", ["#flashcards\nOnly prose.", "Tag it `#flashcards`.\n\na::b", "On flashcards\n\na - b\nc - d"]
)
def test_a_note_with_no_cards_or_no_tag_is_a_document(read, note):
    assert read(note, ".md") == DeckOutcome()


def test_a_card_that_cannot_be_asked_is_listed_by_its_line(read):
    note = "#flashcards\na::b\nc::d\ne::f\n![[map.png]]::Peru\n\ng ->-> h\n<!--SR:!2027-01-09,7,250-->"
    assert [(each.number, each.reason) for each in read(note, ".md").deck.skipped] == [
        (5, "NO_PICTURE"),
        (7, "NO_BACK"),
    ]


def test_a_picture_on_the_back_is_counted_as_left_out(read):
    note = "#flashcards\nPeru::Lima ![[lima.png]]\nChile::![[map.JPG|500]]\nEmbed::`![[a.png]]`"
    outcome = read(note, ".md")
    assert sides(outcome) == [("Peru", "Lima"), ("Embed", "`![[a.png]]`")]
    assert outcome.deck.images_left_out == 2
    assert [(each.number, each.reason) for each in outcome.deck.skipped] == [(3, "NO_BACK")]


def test_prose_in_a_note_without_the_tag_is_listed(read):
    deck = read(WITH_PROSE, ".md", kind="cards").deck
    assert len(deck.cards) == 2
    assert [each.text for each in deck.skipped] == ["We saw it at noon.", "It was hot."]


def test_a_plain_text_with_much_prose_between_its_cards_is_shown_first(read):
    preview = read(WITH_PROSE, ".txt", kind="cards").preview
    assert preview.misfit_count == 2
    assert sides(read(WITH_PROSE, ".txt", choices=(preview.suggested,))) == [("sun", "sol"), ("moon", "luna")]
