"""What Anki writes, read by the worker."""

import io
import zipfile

import pytest

from deeptutor_mcp.material.decks.html_fields import as_text
from deeptutor_mcp.material.decks.jobs import Sides
from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from tests.support.anki import Anki
from tests.support.decks import PICTURE, in_the_worker, sides, workbook, zipped

pytestmark = pytest.mark.versioned

TEMPLATES = r"""
ANSWER = "{{FrontSide}}<hr id=answer>"
note_type("Kanji", ["Word", "Means"], ("Read", "{{kanji:Word}}", "{{furigana:Word}}<hr id=answer>{{Means}}"))
note_type("Typed", ["Ask", "Say"], ("Type", "{{Ask}}<br>{{type:Say}}", "{{FrontSide}}"))
note_type(
    "Verb", ["Verb", "Past", "Participle"],
    ("past", "{{Verb}}: {{Card}}?", ANSWER + "{{Past}}"),
    ("participle", "{{Verb}}: {{Card}}?", ANSWER + "{{Participle}}"),
)
note_type(
    "Hiding", ["Ask", "Say", "Clue"],
    ("Card", "{{Ask}}<div class=secret>{{Say}}</div>{{hint:Clue}}<script>x = '{{Say}}'</script>", "{{Ask}}<br>{{Say}}"),
    css=".secret { display: none }",
)
PREAMBLE = r"\(\newcommand{\R}{\mathbb{R}}\newcommand{\N}{\mathbb{N}}\)"
note_type("Maths", ["Ask", "Say"], ("Card", PREAMBLE + "{{Ask}}", ANSWER + "{{Say}}"))
note_type("Covered", ["Id", "Image"], ("Card", "<div id=io-overlay>{{Image}}</div>", "{{Image}}"))
col.media.write_data("map.png", bytes.fromhex(sent["picture"]))
col.media.write_data("hola.mp3", b"sound")

add("Kanji", "図書館[としょかん]", "library", deck="Japanese::Unit 1", tags=["n5"])
add("Typed", "capital of Peru", "Lima")
add("Verb", "sing", "sang", "sung")
add("Hiding", "A halogen", "chlorine", "in pools")
add("Maths", r"The reals", r"\(\R\)")
add("Cloze", "{{c1::No}}, {{c1::No}}, {{c1::Yes::last}}", "Three votes")
add("Cloze", r"\(e^{ {{c1::i\pi}} } = -1\)")
add("Basic", "<img src='map.png'>", "Peru")
add("Basic", "[sound:hola.mp3]", "hello")
add("Basic", "hola [sound:hola.mp3]", "export PATH=$HOME/bin:$PATH")
(last,) = add("Basic", "first", "by its place")
col.sched.reposition_new_cards([last], 0, 1, False, False)
add("Basic", "Which bone? <img src='missing.png'>", "femur")
add("Covered", "abc", "<img src='map.png'>")
add("Image Occlusion", "{{c1::image-occlusion:rect:left=.1:top=.1:width=.2:height=.2}}", "<img src='map.png'>", "Heart")
"""


@pytest.fixture(scope="module")
def anki(tmp_path_factory):
    anki = Anki(tmp_path_factory.mktemp("anki"))
    anki.run(TEMPLATES + "export('new.apkg'); export('legacy.apkg', legacy=True)", picture=PICTURE.hex())
    # The oldest format is the middle one under its earlier name.
    with zipfile.ZipFile(anki.folder / "legacy.apkg") as legacy:
        members = {name: legacy.read(name) for name in legacy.namelist() if name not in ("collection.anki2", "meta")}
    members["collection.anki2"] = members.pop("collection.anki21")
    (anki.folder / "oldest.apkg").write_bytes(zipped(members))
    return anki


@pytest.mark.parametrize("name", ["new.apkg", "legacy.apkg", "oldest.apkg"])
def test_each_side_says_what_anki_shows(anki, name, tmp_path):
    outcome = in_the_worker(tmp_path, (anki.folder / name).read_bytes(), ".apkg")
    picture, sound = sorted((each.name for each in (tmp_path / "media").iterdir()), key=lambda each: "mp3" in each)
    assert sides(outcome) == [
        ("first", "by its place"),
        ("図書館", "⟦図書館《としょかん》⟧\nlibrary"),
        ("capital of Peru", "Lima"),
        ("sing: past?", "sang"),
        ("sing: participle?", "sung"),
        ("A halogen", "chlorine"),
        ("The reals", r"\(\newcommand{\R}{\mathbb{R}}\)\(\R\)"),
        ("[…], […], [last]", "No, No, Yes"),
        (r"\(e^{ […] } = -1\)", r"\(e^{ i\pi } = -1\)"),
        (f"![picture](media:{picture})", "Peru"),
        (f"![listen](media:{sound})", "hello"),
        (f"hola ![sound](media:{sound})", "export PATH=$HOME/bin:$PATH"),
    ]
    cards = outcome.deck.cards
    assert cards[1].tags == ("n5", "Japanese::Unit_1")
    assert cards[7].cloze == "No, No, Yes"
    assert cards[7].example == "Three votes"
    assert [each[1:] for each in outcome.deck.skipped] == [
        ("Which bone?", "NO_PICTURE"),
        ("", "PICTURE"),
        ("Heart", "PICTURE"),
    ]


@pytest.mark.parametrize(
    ("text", "tags"),
    [
        ("#separator:Comma\n#columns:Tags,Front,Back\ngreet,hola,hello\ngreet,adios,bye", ("greet",)),
        ("#deck:Spanish\n#notetype:Basic\nhola,hello\nadios,bye", ("Spanish",)),
        (
            "#separator:tab\n# by hand\n#guid column:1\n#notetype column:2\n"
            "A3\tBasic\thola\thello\nZ9\tMine\tadios\tbye",
            (),
        ),
        ("# Mine\n#separator:Semicolon\n#html:true\n#tags:a b\nhola;<b>hello</b>\nadios;bye", ("a", "b")),
        (
            "#separator:tab\n#if matches:update current\n#tags column:3\nhola\thello\tgreet\nadios\tbye\tgreet",
            ("greet",),
        ),
    ],
)
@pytest.mark.slow
def test_ankis_text_files(text, tags, tmp_path):
    outcome = in_the_worker(tmp_path, text, ".txt")
    assert sides(outcome) == [("hola", "hello"), ("adios", "bye")]
    assert outcome.deck.cards[0].tags == tags


def test_a_text_export_has_a_card_for_each_of_ankis_and_lists_the_rest(tmp_path):
    outcome = in_the_worker(
        tmp_path,
        "#separator:tab\n#html:true\n#notetype column:1\n#tags column:4\n"
        "Basic (and reversed card)\tperro\tdog\tes\n问答题（附翻转卡片）\t猫\tcat\t\n"
        "Cloze\t{{c1::H<sub>2</sub>O}} boils at {{c2::100}}\tAt sea level\t\n"
        "Basic\tperro\tdog\t\nBasic\tperro\thound\t\nBasic\tno back\t\t\nBasic\t\tno front\t\n",
        ".txt",
    )
    assert sides(outcome) == [
        *(("perro", "dog"), ("dog", "perro"), ("猫", "cat"), ("cat", "猫")),
        *(("[…] boils at 100", "H₂O"), ("H₂O boils at […]", "100"), ("perro", "hound")),
    ]
    assert [each.reason for each in outcome.deck.skipped] == ["TWICE", "NO_BACK", "NO_FRONT"]


def test_a_note_type_that_only_the_learners_anki_has_is_asked_about(tmp_path):
    text = "#separator:tab\n#notetype:Goethe\n#tags column:5\n93\tder Zug\tm\ttrain\ta1\n17\tdie Uhr\tf\tclock\ta1"
    assert in_the_worker(tmp_path, text, ".txt").preview.rows[0] == ["93", "der Zug", "m", "train"]
    card = in_the_worker(tmp_path, text, ".txt", choices=(Sides(2, 4, 3),)).deck.cards[0]
    assert card.front == "der Zug"
    assert card.back == "train"
    assert card.example == "m"
    assert card.tags == ("a1",)


@pytest.mark.parametrize(
    ("field", "text"),
    [
        (r"\(a_1 &lt; b * c\)<br>[$]x^2[/$]", "\\(a_1 < b * c\\)\n\\(x^2\\)"),
        ("one<div>two</div><ul><li><b>x</b></li></ul><script>no</script>", "one\ntwo\n\n- **x**"),
        ("if a:<br>&nbsp; &nbsp; b", "if a:\n    b"),
        ("x<sub>1</sub>q<sup>T</sup>", "x₁q<sup>T</sup>"),
        (r"[latex]\textbf{Thm} $x$ \begin{itemize}\item a\item b\end{itemize}[/latex]", "**Thm** \\(x\\)\n- a\n- b"),
    ],
)
def test_html_becomes_markdown(field, text):
    assert as_text(field, lambda *_: "") == text


@pytest.mark.parametrize("name", ["collection.anki21b", "collection.anki2"])
def test_a_damaged_package_says_so(name, tmp_path):
    with pytest.raises(UnusableFileError) as refusal:
        in_the_worker(tmp_path, zipped({name: "no collection", "media": "{}"}), ".apkg")
    assert refusal.value.reason is Reason.DAMAGED


def test_a_file_that_needs_too_much_memory_ends_only_the_worker(tmp_path):
    """One cell in the far corner asks for a sheet of 52 million."""
    with zipfile.ZipFile(io.BytesIO(workbook("xlsx", Far=[["a", "b"]]))) as archive:
        members = {name: archive.read(name).decode() for name in archive.namelist()}
    far = '<row r="1000000"><c r="AZ1000000"><v>1</v></c></row></sheetData>'
    members["xl/worksheets/sheet1.xml"] = members["xl/worksheets/sheet1.xml"].replace("</sheetData>", far)
    with pytest.raises(UnusableFileError) as refusal:
        in_the_worker(tmp_path, zipped(members), ".xlsx")
    assert refusal.value.reason is Reason.TOO_HEAVY
