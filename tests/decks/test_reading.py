"""Files of cards, as people save them and as they arrive damaged."""

import io
import itertools
import sqlite3
import zipfile
from contextlib import closing

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from deeptutor_mcp.decks.cards import DeckCard
from deeptutor_mcp.decks.html_fields import as_text
from deeptutor_mcp.decks.reading import read_deck
from deeptutor_mcp.decks.reasons import Reason, UnusableFileError
from deeptutor_mcp.decks.writing import Exported, as_csv, as_package

PAIRS = [("café", "coffee, black"), ("bank", "河岸"), ("bank", "银行")]
TABLE = 'café,"coffee, black"\nbank,河岸\nbank,银行\n'


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("deck") / "file"

    def read(content, name, kind=None):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_deck(path, name, kind)

    return read


def sides(deck):
    return [card[:2] for card in deck.cards]


def zipped(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name.replace("_", "."), content)
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (TABLE, "a.csv"),
        (TABLE, "a.txt"),
        (TABLE.replace("\n", "\r\n").encode("utf-8-sig"), "a.CSV"),
        (TABLE.encode("gb18030"), "a.csv"),
        ("sep=;\ncafé;coffee, black\n;\nbank;河岸\nbank;银行", "a.csv"),
        ('My words,,\n,,\n,Back,Front\n,"coffee, black",café\n,河岸,bank\n,银行,bank', "a.csv"),
        ('正面\t背面\r\ncafé\t"coffee, black"\r\nbank\t河岸\r\nbank\t银行\r\n'.encode("utf-16"), "a.txt"),
        ("café\tcoffee, black\nbank\t河岸\nbank\t银行", "quizlet.txt"),
        ("café\tcoffee, black;bank\t河岸;bank\t银行;", ""),
        ("café - coffee, black\n\nbank - 河岸\n\nbank - 银行\n", "quizlet.txt"),
        ("café##coffee, black@@bank##河岸@@bank##银行", "quizlet.txt"),
        (
            "#separator:Pipe\n#html:true\n#guid column:1\nx|<b>café</b>|coffee,&nbsp;black\ny|bank|河岸\nz|bank|银行",
            "a.txt",
        ),
    ],
)
def test_the_same_cards_however_they_were_saved(read, content, name):
    deck = read(content, name)
    assert (sides(deck), deck.skipped) == (PAIRS, [])


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", "привет кошка собака спасибо пожалуйста книга"),
        ("cp932", "こんにちは ありがとう 食べる 飲む 友達 学校"),
        ("cp950", "你好 謝謝 麵包 窗戶 學校 老師"),
        ("gb18030", "你好 谢谢 面包 窗户 学校 老师"),
    ],
)
def test_a_code_page_is_read_and_the_guess_is_shown(read, encoding, words):
    pairs = list(zip(words.split(), ["one", "two", "three", "four", "five", "six"], strict=True))
    table = "".join(f"{front},{back}\r\n" for front, back in pairs)
    deck = read(table.encode(encoding), "a.csv")
    assert (sides(deck), deck.guessed_text) == (pairs, words.rpartition(" ")[0])
    assert [read(table.encode(each), "a.csv").guessed_text for each in ("utf-8", "utf-16")] == ["", ""]


def test_utf_8_is_never_left_to_a_guess(read):
    words = ["Reë Fénâ-Muçdösü", "∫₀¹ x² dx ≤ π", "α→β", "°C ± µ", "/ˈkæfeɪ/", "nǐ hǎo", "nghiệm", "水", "ночь", "cat"]
    for front, back in itertools.permutations(words, 2):
        deck = read(f"{front},{back}\n", "a.csv")
        assert (sides(deck), deck.guessed_text) == ([(front, back)], "")


def test_windows_1252_and_what_only_looks_like_html(read):
    assert sides(read("l'été,summer\nMädchen,girl\n".encode("cp1252"), "a.csv")) == [
        ("l'été", "summer"),
        ("Mädchen", "girl"),
    ]
    assert sides(read("vector<int>,a <br> list\n", "a.csv")) == [("vector<int>", "a <br> list")]


@pytest.mark.parametrize(
    "text",
    [
        "Limits, in short, are values.\nThey are approached, not reached.\nSee the book, or ask, or wait.\nThe end.",
        "One line",
        "It rained, so we left.\nWe ran, and fell.\nLater, it cleared.\nAt last, we slept.",
        "下雨了，我们走了。\n后来，天晴了。\n最后，大家睡了。",
        "# Title\n---\nText\n---\n",
    ],
)
def test_notes_are_no_deck(read, text):
    assert read(text, "notes.txt") is None


@pytest.mark.parametrize("name", ["quizlet.txt", "a.tsv"])
@pytest.mark.parametrize(
    "pairs",
    [
        [('"Cogito" author', "Descartes"), ("inch", '"'), ("foot", "'"), ("ditto", '"'), ("mile", "1760 yards")],
        [("a", '"never closed'), ("b", "2"), ("c", "3")],
        [("hot", "cold"), ("up", "down"), ("front", "back"), ("day", "night")],
    ],
)
def test_no_row_is_swallowed_by_a_quote_or_a_word_like_a_heading(read, pairs, name):
    assert sides(read("".join(f"{front}\t{back}\n" for front, back in pairs), name)) == pairs


def test_a_cell_may_have_several_lines_and_a_card_may_sound_like_headings(read):
    deck = read('front\tback\nloop\t"for x:\n\ty" \nquestion\tanswer\nfront\tback\n', "a.tsv")
    assert sides(deck) == [("loop", "for x:\n\ty"), ("question", "answer")]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("<br>" * 200_000, Reason.TOO_LONG),
        ("<b>" * 20_001, Reason.UNREADABLE),
        ("{{c" + ",".join(map(str, range(1, 1000))) + "::x}}" + "a" * 9000, Reason.UNREADABLE),
    ],
    ids=["long", "tags", "deletions"],
)
def test_a_note_that_would_fill_the_memory_is_listed(read, row, reason):
    deck = read(f"#html:true\n{row}\tb\nc\td\n", "a.txt")
    assert (sides(deck), [each.reason for each in deck.skipped]) == ([("c", "d")], [reason])


def test_ankis_text_export_has_a_card_for_each_of_ankis(read):
    deck = read(
        "#separator:tab\n#html:true\n#notetype column:1\n#tags column:4\n"
        "Basic (and reversed card)\tperro\tdog\tes animals\n"
        "Cloze\t{{c1::H<sub>2</sub>O}} boils at {{c2::100}}\tAt sea level\t\n"
        'Basic\t"<img src=""a.png"">"\t[sound:a.mp3]\t\nBasic\tperro\tdog\t\nBasic\tno back\t\t\n',
        "a.txt",
    )
    assert [card[:4] for card in deck.cards] == [
        ("perro", "dog", "", ("es", "animals")),
        ("dog", "perro", "", ("es", "animals")),
        ("[…] boils at 100", "H_2O", "At sea level", ()),
        ("H_2O boils at […]", "100", "At sea level", ()),
    ]
    skipped = [(each.number, each.reason) for each in deck.skipped]
    assert (skipped, deck.images, deck.sounds) == ([(3, Reason.NO_FRONT), (4, Reason.TWICE), (5, Reason.NO_BACK)], 1, 1)


@pytest.mark.parametrize(
    ("field", "text"),
    [
        (r"\(a_1 &lt; b * c\)<br>[$]x^2[/$]", "\\(a_1 < b * c\\)\n\\(x^2\\)"),
        ("one<div>two</div><ul><li><b>x</b></li></ul><script>no</script>", "one\ntwo\n\n- **x**"),
        ("if a:<br>&nbsp; &nbsp; b", "if a:\n    b"),
    ],
)
def test_html_becomes_markdown(field, text):
    assert as_text(field) == text


WORDS = st.sampled_from(
    ["=1+1", "'=", "-", "$x^2$", "$5", "<b>", "&amp;", "a_b*", "\n", "  ", "\t", '"', ",", "中", "`$a$`", "{{c1::x}}"]
) | st.sampled_from(["[sound:a.mp3]", "[$]", "[/latex]"])
SIDES = st.lists(WORDS, min_size=1, max_size=6).map("".join).filter(str.strip)


@settings(max_examples=40)
@pytest.mark.versioned
@given(SIDES, SIDES)
def test_what_is_exported_reads_as_the_same_card(read, front, back):
    card = DeckCard(front, back, "e.g.", ("a",), is_suspended=True)
    for write, name in ((as_csv, "a.csv"), (as_package, "a.apkg")):
        (again,) = read(write([Exported("S", "key", False, card)]), name).cards
        assert (again.identity, again[2:]) == (card.identity, card[2:])


def endless_collection():
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript("CREATE TABLE col (crt, models); CREATE TABLE cards (id); CREATE VIEW notes AS SELECT 1")
        return db.serialize()


@pytest.mark.parametrize(
    ("content", "name", "reason"),
    [
        (b"", "a.pdf", Reason.EMPTY),
        (b"<html>Sign in</html>", "a.apkg", Reason.DAMAGED),
        (as_package([Exported("S", "key", False, DeckCard("a", "b"))])[:-200], "a.apkg", Reason.DAMAGED),
        (zipped(collection_anki21b=b"no zstd"), "a.apkg", Reason.DAMAGED),
        (zipped(collection_anki2=endless_collection()), "a.apkg", Reason.DAMAGED),
        (
            zipped(collection_anki21b=zstandard.compress(b"SQLite format 3" + bytes(3 << 20))),
            "a",
            Reason.UNPACKS_TOO_LARGE,
        ),
        (zipped(big=bytes(3 << 20)), "a.docx", Reason.UNPACKS_TOO_LARGE),
        (zipped(**{str(n): "" for n in range(100)}), "a.apkg", Reason.TOO_MANY_FILES),
        ("a,b" + "," * 100_001, "a.csv", Reason.TOO_WIDE),
        ("one column\nonly\n", "a.csv", Reason.NO_CARDS),
        ("".join(f"{n},b\n" for n in range(20_001)), "a.csv", Reason.DECK_TOO_LARGE),
    ],
    ids=lambda each: each.name if isinstance(each, Reason) else "",
)
def test_a_file_that_cannot_be_used_says_why(read, monkeypatch, content, name, reason):
    for module in ("archives", "anki_package"):
        monkeypatch.setattr(f"deeptutor_mcp.decks.{module}.MAX_UNPACKED_BYTES", 2 << 20)
    monkeypatch.setattr("deeptutor_mcp.decks.archives.MAX_LIST_BYTES", 4000)
    with pytest.raises(UnusableFileError) as refusal:
        read(content, name)
    assert refusal.value.reason is reason
