"""Tables of cards, as people save them and as they arrive damaged."""

import itertools

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from deeptutor_mcp.material.decks.cards import DeckCard
from deeptutor_mcp.material.decks.jobs import DeckOutcome, Sides
from deeptutor_mcp.material.decks.tables.delimited import as_csv
from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from deeptutor_mcp.text.likeness import identity_of
from tests.support.decks import sides, workbook, zipped

PAIRS = [("café", "coffee, black"), ("bank", "河岸"), ("bank", "银行")]
TABLE = 'café,"coffee, black"\nbank,河岸\nbank,银行\n'
TABS = "café\tcoffee, black\nbank\t河岸\nbank\t银行"


@pytest.mark.parametrize(
    ("content", "suffix"),
    [
        (TABLE, ".csv"),
        (TABLE, ".txt"),
        (f"```csv\n{TABLE}```\n", ".txt"),
        ("café\xa0-\xa0coffee, black\nbank - 河岸\nbank - 银行", ".txt"),
        (TABLE.replace("\n", "\r\n").encode("utf-8-sig"), ".csv"),
        ("sep=;\ncafé;coffee, black\n;\nbank;河岸\nbank;银行", ".csv"),
        ('My words,,\n,,\n,Back,Front\n,"coffee, black",café\n,河岸,bank\n,银行,bank', ".csv"),
        (f"正面\t背面\r\n{TABS}".encode("utf-16"), ".txt"),
        (TABS, ".txt"),
        (f"# Exported in May\n# Week 3\n{TABS}\n# The end", ".txt"),
        (f"Week 3\n{TABS}", ".txt"),
        (f"# From May, week 3\n{TABLE}", ".csv"),
        *((f"{headings}\n{TABLE}", ".csv") for headings in ("French,English", "Français,中文", "Wort,Übersetzung")),
        ('No.,French,English\n1,café,"coffee, black"\n2,bank,河岸\n3,bank,银行', ".csv"),
        ('1.,café,"coffee, black"\n2.,bank,河岸\n3.,bank,银行', ".csv"),
        ('guid,meaning,term\nx!,"coffee, black",café\ny?,河岸,bank\nz#,银行,bank', ".csv"),
        ("café\tcoffee, black;bank\t河岸;bank\t银行;", ""),
        ("café,coffee, black;bank,河岸;bank,银行;", ".txt"),
        ("café - coffee, black\n\nbank - 河岸\n\nbank - 银行\n", ".txt"),
        ("café::coffee, black\nbank::河岸\nbank :: 银行", ".txt"),
        ("café---coffee, black\nbank---河岸\nbank---银行", ".txt"),
        ("| In French | In others |\n|---|---|\n| café | coffee, black |\n| bank | 河岸 |\n| bank | 银行 |", ".txt"),
        ("Q: café\nA: coffee, black\n\nQ: bank\nA: 河岸\n\nQ: bank\nA: 银行", ".txt"),
        ("Week 3\nterm:café\ndef:coffee, black\nterm:bank\ndef:河岸\nterm:bank\ndef:银行", ".txt"),
        ("Question: café :: Answer: coffee, black\nQ: bank | A: 河岸\n问：bank\n答：银行", ".txt"),
        ('<b>café</b>,"coffee,&nbsp;black"\nbank,<div>河岸</div>\nbank,银行', ".csv"),
        ("<b>café</b>\tcoffee,&nbsp;black [sound:a.mp3]\nbank\t<div>河岸</div>\nbank\t银行", ".txt"),
        *(
            (workbook(kind, Words=[["Week 3"], ["French", "English"], *PAIRS], Empty=[]), "")
            for kind in ("xlsx", "ods")
        ),
    ],
    ids=lambda each: ascii(each)[:30],
)
def test_the_same_cards_however_they_were_saved(read, content, suffix):
    outcome = read(content, suffix)
    assert sides(outcome) == PAIRS
    assert {each.reason for each in outcome.deck.skipped} <= {"TITLE"}
    assert outcome.deck.rows == len(PAIRS) + outcome.deck.heading_rows + len(outcome.deck.skipped)


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("el pan\tbread\tfood\nel tren\ttrain\ttravel\nla sal\tsalt\tfood", ("el pan", "bread", "", ("food",))),
        ("el pan\tbread\tComo pan.\nla sal\tsalt\tFalta sal.", ("el pan", "bread", "Como pan.", ())),
        (
            "expression,reading,meaning,tags,guid\n会う,あう,to meet,N5 verb,k!",
            ("会う", "to meet", "あう", ("N5", "verb")),
        ),
        ("1,eins\n2,zwei\n3,drei", ("1", "eins", "", ())),
        ("# of roots\t2\n# of sides\t3", ("# of roots", "2", "", ())),
        ("Spanish,español\nGerman,alemán\nFrench,francés", ("Spanish", "español", "", ())),
        ("What does <br> do?,breaks\nx,<b>y</b>", ("What does <br> do?", "breaks", "", ())),
        ("A list,vector<int><br>or<br>git add <file>", ("A list", "vector<int>\nor\ngit add <file>", "", ())),
        ("question_id,question_text,correct_answer,topic\n7,Two and two?,4,Sums", ("Two and two?", "4", "", ("Sums",))),
        ("<br>\ta line break\n<b>x</b>\tbold", ("<br>", "a line break", "", ())),
        ("Zug,train,Der Zug kommt.\nZug,train,Ein Zug fährt.", ("Zug", "train", "Der Zug kommt.\nEin Zug fährt.", ())),
        ("{{c1::a, b}} {{c1::c}}\tTwo gaps\nx\ty", ("[…] […]", "a, b; c", "Two gaps", ())),
        ("{{c1::No}} {{c1::No}} {{c1::Yes}},Three votes", ("[…] […] […]", "No, No, Yes", "Three votes", ())),
    ],
)
def test_the_first_card(read, text, first):
    card = read(text).deck.cards[0]
    assert (card.front, card.back, card.example, card.tags) == first


@pytest.mark.parametrize(
    ("text", "suggested", "first"),
    [
        (
            "7001\tdie Brücke\tSie ist alt.\tbridge\tIt is old.\t\t[sound:1.mp3]\n"
            "7002\tder Zug\tEr kommt.\ttrain\tIt comes.",
            Sides(2, 4, 3, has_headings=False),
            ("die Brücke", "bridge"),
        ),
        ("会う,あう,to meet\n青,あお,blue", Sides(1, 2, 3, has_headings=False), ("会う", "あう")),
        ("German,English,French\nHund,dog,chien", Sides(1, 2, 3, has_headings=True), ("Hund", "dog")),
        ("Event,Year\nHastings,1066\nWaterloo,1815\nVerdun,1916", Sides(1, 2, has_headings=True), ("Hastings", "1066")),
    ],
)
def test_sides_that_are_not_certain_are_asked_for(read, text, suggested, first):
    asked = read(text)
    assert asked.deck is None
    assert asked.preview.suggested == suggested
    assert sides(read(text, choices=(suggested,)))[0] == first
    assert sides(read(text, choices=(Sides(suggested.back, suggested.front),)))[0] == first[::-1]


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", "привет кошка собака спасибо пожалуйста книга"),
        ("cp932", "こんにちは ありがとう 食べる 飲む 友達 学校"),
        ("cp950", "你好 謝謝 麵包 窗戶 學校 老師"),
        ("gb18030", "你好 谢谢 面包 窗户 学校 老师"),
        ("cp949", "사과 학교 물 친구 책 고양이"),
        ("cp1250", "jabłko szkoła żółw książka miłość dzień"),
    ],
)
def test_a_code_page_is_shown_before_it_is_stored(read, encoding, words):
    pairs = list(zip(words.split(), ["one", "two", "three", "four", "five", "six"], strict=True))
    table = "".join(f"{front},{back}\r\n" for front, back in pairs)
    preview = read(table.encode(encoding)).preview
    assert preview.are_letters_guessed is True
    assert preview.rows[0] == list(pairs[0])
    assert sides(read(table.encode(encoding), choices=(preview.suggested,))) == pairs
    assert [sides(read(table.encode(each))) for each in ("utf-8", "utf-16")] == [pairs] * 2


def test_utf_8_is_never_left_to_a_guess(read):
    words = ["Reë Fénâ-Muçdösü", "∫₀¹ x² dx ≤ π", "α→β", "°C ± µ", "/ˈkæfeɪ/", "nǐ hǎo", "nghiệm", "水", "ночь", "cat"]
    for front, back in itertools.permutations(words, 2):
        assert sides(read(f"{front},{back}\n")) == [(front, back)]


def test_a_workbooks_sheets_become_tags_and_its_numbers_stay_as_typed(read):
    content = workbook("xlsx", Wars=[["War ends", 1945], ["Pi", 3.14]], Help=[["Read me"]], Words=PAIRS[:1])
    cards = [(card.front, card.back, card.tags) for card in read(content, ".xlsx").deck.cards]
    assert cards == [("War ends", "1945", ("Wars",)), ("Pi", "3.14", ("Wars",)), (*PAIRS[0], ("Words",))]


@pytest.mark.parametrize(
    "content",
    [
        "Limits, in short, are values.\nThey are approached, not reached.\nSee the book, or ask, or wait.\nThe end.",
        "One line",
        "It rained, so we left.\nWe ran, and fell.\nLater, it cleared.\nAt last, we slept.",
        "下雨了，我们走了。\n后来，天晴了。\n最后，大家睡了。",
        "# Title\n---\nText\n---\n",
        "\tIt began in May.\n\tIt ended in June.\n",
        workbook("xlsx", Lab=[["t", "x", "v"], *([n / 7, n * n, 2 * n] for n in range(9))]),
    ],
    ids=lambda each: ascii(each)[:30],
)
def test_notes_and_measurements_are_no_deck(read, content):
    assert read(content, ".txt") == DeckOutcome()


@pytest.mark.parametrize("suffix", [".txt", ".tsv"])
@pytest.mark.parametrize(
    "pairs",
    [
        [('"Cogito" author', "Descartes"), ("inch", '"'), ("foot", "'"), ("ditto", '"'), ("mile", "1760 yards")],
        [("a", '"never closed'), ("b", "2"), ("c", "3")],
        [("hot", "cold"), ("up", "down"), ("front", "back"), ("day", "night")],
    ],
)
def test_no_row_is_swallowed_by_a_quote_or_a_word_like_a_heading(read, pairs, suffix):
    assert sides(read("".join(f"{front}\t{back}\n" for front, back in pairs), suffix)) == pairs


def test_a_cell_may_have_several_lines_and_a_card_may_sound_like_headings(read):
    outcome = read('front\tback\nloop\t"for x:\n\ty" \nquestion\tanswer\nfront\tback\n', ".tsv")
    assert sides(outcome) == [("loop", "for x:\n\ty"), ("question", "answer")]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("x<br>" * 200_000, Reason.TOO_LONG),
        ("<b>x</b>" * 10_001, Reason.UNREADABLE),
        ("{{c" + ",".join(map(str, range(1, 1000))) + "::x}}" + "a" * 9000, Reason.UNREADABLE),
    ],
    ids=["long", "tags", "deletions"],
)
def test_a_row_that_would_fill_the_memory_is_listed(read, row, reason):
    outcome = read(f"c\td&nbsp;\n{row}\tb\n", ".tsv")
    assert sides(outcome) == [("c", "d")]
    assert [each.reason for each in outcome.deck.skipped] == [reason.name]


WORDS = ["=1+1", "'=", "-", "$x^2$", "<b>", "&amp;", "a_b*", "\n", "  ", "\t", '"', ",", "中", "{{c1::x}}", "# A"]
SIDES = st.lists(st.sampled_from(WORDS), min_size=1, max_size=6).map("".join).filter(str.strip)


@settings(max_examples=40)
@pytest.mark.versioned
@given(SIDES, SIDES)
@example("=1+1", "  '=")
def test_what_is_exported_reads_as_the_same_card(read, front, back):
    (again,) = read(as_csv([DeckCard(front, back, "e.g.", ("a",), is_suspended=True)])).deck.cards
    assert identity_of(again.front, again.back) == identity_of(front, back)
    assert again.example == "e.g."
    assert again.tags == ("a",)
    assert again.is_suspended is True


@pytest.mark.parametrize(
    ("content", "suffix", "reason"),
    [
        (b"", ".pdf", Reason.EMPTY),
        (b"<html>Sign in</html>", ".apkg", Reason.DAMAGED),
        (zipped({"xl/workbook.xml": "no"}), ".xlsx", Reason.DAMAGED),
        (zipped({"big": bytes(3 << 20)}), ".docx", Reason.UNPACKS_TOO_LARGE),
        (zipped({str(n): "" for n in range(100)}), ".apkg", Reason.TOO_MANY_FILES),
        ("a,b" + "," * 100_001, ".csv", Reason.TOO_WIDE),
        ("one column\nonly\n", ".csv", Reason.NO_CARDS),
        ("".join(f"{n},b\n" for n in range(20_001)), ".csv", Reason.DECK_TOO_LARGE),
    ],
    ids=lambda each: each.name if isinstance(each, Reason) else "",
)
def test_a_file_that_cannot_be_used_says_why(read, monkeypatch, content, suffix, reason):
    monkeypatch.setattr("deeptutor_mcp.material.formats.MAX_UNPACKED_BYTES", 2 << 20)
    monkeypatch.setattr("deeptutor_mcp.material.formats.MAX_LIST_BYTES", 4000)
    with pytest.raises(UnusableFileError) as refusal:
        read(content, suffix)
    assert refusal.value.reason is reason


def test_without_ankis_package_its_files_say_so_and_tables_work(read, monkeypatch):
    monkeypatch.setattr("deeptutor_mcp.material.decks.worker.has_anki", lambda: False)
    with pytest.raises(UnusableFileError, match="cannot read or write Anki's files"):
        read(zipped({"collection.anki2": "x"}), ".apkg")
    assert sides(read(TABLE)) == PAIRS


def test_pasted_rows_with_three_cells_each_are_a_table_and_not_a_list(read):
    assert read("Hund,Hunde,dog\nKatze,Katzen,cat\nMaus,Mäuse,mouse", ".txt", kind="cards").preview.rows[0] == [
        "Hund",
        "Hunde",
        "dog",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "A Book (A. Writer)\n- Your Highlight on page 1 | Location 10 | Monday, 4 May\n\nThe sea.\n==========\n" * 9,
        "- Cells - the unit of life\n  - Nucleus - holds DNA\n  - Membrane - a barrier\n- Tissues - many cells",
        "1. Cells - an overview\n2. Tissues - four kinds\n3. Organs - examples",
        "First, read the text; then, answer the questions; last, check them",
        "Date: 4 May\nTopic: tides\nRead: chapter 2\nBring: a ruler",
        "Tides\nThey come twice a day.\nThey vary.\nWind matters.\nSo do bays.\nneap - weak\nspring - strong",
        "The tides are long.\n" * 9 + "Q: Why?\nA: The moon.\nQ: When?\nA: Twice a day.",
        "t\tx\tv\n" + "".join(f"{n / 7}\t{n * n}\t{2 * n}\n" for n in range(9)),
    ],
    ids=lambda each: ascii(each)[:30],
)
def test_a_text_in_no_known_format_is_a_document(read, text):
    assert read(text, ".txt") == DeckOutcome()


@pytest.mark.parametrize(
    "text",
    [
        "café##coffee, black@@bank##河岸@@bank##银行",
        "café*coffee, black\nbank*河岸\nbank*银行",
        "café\ncoffee, black\n\nbank\n河岸\n\nbank\n银行\n",
        "café\n\ncoffee, black\n\n\nbank\n\n河岸\n\n\n\nbank\n\n银行",
        "café\n\ncoffee, black\n\nbank\n\n河岸\n\nbank\n\n银行",
    ],
)
def test_a_split_that_is_only_a_guess_is_shown_first(read, text):
    assert read(text, ".txt") == DeckOutcome()
    preview = read(text, ".txt", kind="cards").preview
    assert preview.rows == [list(pair) for pair in PAIRS]
    assert sides(read(text, ".txt", choices=(preview.suggested,))) == PAIRS


@pytest.mark.parametrize(
    "text",
    ["- café: coffee, black\n- bank: 河岸\n- bank: 银行", "1. café - coffee, black\n2. bank – 河岸\n3. bank — 银行"],
)
def test_a_list_that_is_sent_as_cards_loses_its_bullets(read, text):
    assert sides(read(text, ".txt", kind="cards")) == PAIRS


def test_sentences_with_a_semicolon_and_no_space_between_them_are_cards(read):
    pairs = [("Name three moons.", "Io, Europa, and Titan."), ("Name two stars.", "Sirius, and Vega.")]
    assert sides(read("\n".join(map(";".join, pairs)), ".txt")) == pairs


def test_a_column_of_topics_is_not_taken_for_the_back(read):
    assert read("".join(f"Why {n}?,Physics,It is so {n}.\n" for n in range(6))).deck is None


def test_a_row_with_an_extra_comma_is_listed_whole(read):
    deck = read("to run,to jog,correr\n" + "".join(f"word {n},meaning {n}\n" for n in range(9))).deck
    assert len(deck.cards) == 9
    assert deck.skipped == [(1, "to run,to jog,correr", "TOO_MANY_CELLS")]


def test_many_rows_with_an_extra_comma_are_shown_first(read):
    text = "Katze,cat\nHund,dog,hound\nMaus,mouse"
    preview = read(text).preview
    assert preview.misfit_count == 1
    assert preview.rows[1] == ["Hund", "dog", "hound"]
    assert sides(read(text, choices=(preview.suggested,))) == [("Katze", "cat"), ("Maus", "mouse")]
    assert read(text, choices=(Sides(1, 2, 3),)).deck.cards[1].example == "hound"


def test_the_learner_says_whether_a_line_with_no_tab_continues_a_back(read):
    text = "Three states\tice\nliquid\nsteam\nTwo gases\thelium\nneon"
    suggested = read(text, ".txt", kind="cards").preview.suggested
    joined = read(text, ".txt", choices=(suggested,))
    assert sides(joined) == [("Three states", "ice\nliquid\nsteam"), ("Two gases", "helium\nneon")]
    apart = read(text, ".txt", choices=(Sides(1, 2, joins_lines=False),))
    assert [each.text for each in apart.deck.skipped] == ["liquid", "steam", "neon"]


def test_rows_that_differ_only_in_case_are_two_cards(read):
    pairs = [("Sie", "you"), ("sie", "you"), ("A symbol", "CO"), ("A symbol", "Co")]
    assert sides(read("".join(f"{front},{back}\n" for front, back in pairs))) == pairs


def test_a_table_with_double_colons_in_its_rows_is_no_obsidian_note(read):
    text = "The stream for output?,std::cout\nThe keyword for a constant?,const\nThe growing array?,std::vector"
    assert sides(read(text, ".txt", kind="cards")) == [tuple(line.split(",")) for line in text.split("\n")]


@pytest.mark.parametrize(
    "form",
    [
        "**Q: {}**\nA: {}\n",
        "**Q:** {}\n**A:** {}\n\n---\n",
        "### Q: {}\n**Answer:** {}\n",
        "- **Q: {}**\n  **A:** {}\n",
        "## A section\n\nQ: {}\nA: {}\n",
    ],
)
@pytest.mark.parametrize("suffix", [".txt", ".md"])
def test_markdown_around_labelled_lines_stays_off_the_cards(read, form, suffix):
    assert sides(read("\n".join(form.format(*pair) for pair in PAIRS), suffix, kind="cards")) == PAIRS


def test_code_in_an_answer_stays_whole(read):
    code = "```yaml\n---\n# A comment\n\nquestion: why\n```"
    assert sides(read(f"Q: A file\nA:\n{code}\nQ: Its suffix\nA: .yml", ".txt", kind="cards")) == [
        ("A file", code),
        ("Its suffix", ".yml"),
    ]


def test_backticks_that_open_no_code_swallow_no_question(read):
    assert sides(read("Q: A fence?\nA: ```\nQ: A heading?\nA: #", ".txt")) == [("A fence?", "```"), ("A heading?", "#")]


def test_a_pasted_list_that_became_a_document_can_be_sent_again_as_cards(pupil):
    assert "kind cards" in pupil.write("add_material", subject="Words", text=TABS)["notice"]


def test_a_column_called_kind_does_not_make_a_table_our_export(read):
    (card,) = read("Word,Meaning,Kind\n<b>Hund</b>,dog,noun").deck.cards
    assert card.front == "Hund"
    assert card.example == "noun"
