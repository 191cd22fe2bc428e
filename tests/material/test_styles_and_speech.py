"""Underlining, colour, readings and speech, from Anki's fields to a model, the widget, DeepTutor and the exports."""

import pytest

from deeptutor_mcp.material.decks.html_fields import as_text
from deeptutor_mcp.text.media_marks import in_words, keeping_media, needs_media
from deeptutor_mcp.text.rendering import rendered
from tests.support.anki import Anki
from tests.support.decks import in_the_worker, sides
from tests.support.deeptutor import ENTRIES
from tests.support.ledger import delivered
from tests.support.material import exported, imported, linked

DECK = """
ANSWER = "{{FrontSide}}<hr id=answer>{{B}}"
note_type("Fancy", ["F", "B"], ("Card", '<u>Say:</u> <div style="color: blue">{{F}}</div>', ANSWER),
          css=".card { color: green } .wrong { color: #d00 }")
note_type("Pointing", ["A", "Word", "Z", "B"], ("Card", "{{A}} <u>{{Word}}</u> {{Z}}", ANSWER))
note_type("Titled", ["T", "F", "B"], ("Card", "<u>{{T}}</u><br>{{F}}", ANSWER))
note_type("Hear", ["F", "B"], ("Card", "What do you hear? {{tts es_ES:F}}", ANSWER))
note_type("Hear a block", ["F", "B"], ("Card", "<p hidden>[anki:tts lang=fr_FR]{{F}}[/anki:tts]</p>Listen", ANSWER))
note_type("Read out", ["F", "B"], ("Card", "{{F}} {{tts es_ES:F}}", ANSWER))
add("Basic", "I <u>can</u> open the can", "verb")
add("Fancy", "plain", "one")
add("Fancy", 'a <font color="red">light</font> <span class="wrong">bag</span>', "two")
add("Pointing", "the", "old", "man", "three")
add("Titled", "Unit 1", "a <u>b</u>", "four")
add("Hear", "el gato", "the cat")
add("Hear", "el perro", "the dog")
add("Hear a block", "le chat", "a cat")
add("Read out", "hola", "hello")
"""
HEARD = 'What do you hear? ![listen](speech:es-ES "el gato")'
READ_OUT = 'hola ![sound](speech:es-ES "hola")'


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    return Anki(tmp_path_factory.mktemp("anki")).package(DECK)


def cards_of(client):
    return {card["back"]: card for card in client.call("list_cards", subject="Words")["cards"]}


@pytest.mark.parametrize(
    ("field", "text"),
    [
        ('habl<span style="color: rgb(0, 170, 0);">o</span>', "habl⟦green: o⟧"),
        ('<u>a <font color="#00f">b</font></u> c', "⟦underlined: a⟧ ⟦underlined blue: b⟧ c"),
        ('<font color=red>a <span style="color: black">b</span></font>', "⟦red: a⟧ b"),
        ('a <span style="background-color: rgb(255, 255, 0)">b</span>', "a ⟦highlighted yellow: b⟧"),
        ('<strike>a</strike> <s>b</s> <i style="text-decoration: line-through">c</i>', "~~a~~ ~~b~~ *~~c~~*"),
        ("<u>a<br>b</u>", "⟦underlined: a⟧\n⟦underlined: b⟧"),
        ("<ruby>漢<rp>(</rp><rt>かん</rt>字<rt>じ</rt></ruby>を", "⟦漢《かん》⟧⟦字《じ》⟧を"),
        ('<span style="color: rgb(33, 37, 41); background-color: rgba(255, 0, 0, 0)">pasted</span>', "pasted"),
        ('<code><span style="color: red">if</span> x</code>', "`if x`"),
        (r'\(a + <font color="red">b</font>\)', r"\(a + b\)"),
        (r"<font color=red>\[a<br>b\]</font>", "⟦red: \\[a\nb\\]⟧"),
        ("[latex]$N<sub>_G</sub>$[/latex]", r"\(N_G\)"),
        ("x<u>\u20d7</u>", "x\u20d7"),
        ("<u>[sound:a.mp3]</u> b", "b"),
    ],
)
def test_a_field_keeps_the_styles_that_mean_something(field, text):
    assert as_text(field, lambda *_: "").strip() == text


@pytest.mark.parametrize(
    ("text", "drawn"),
    [
        ("⟦underlined red: a<b⟧", '<span data-colour="red"><u>a&lt;b</u></span>'),
        ("⟦highlighted green: a⟧ ~~b~~", '<mark data-colour="green">a</mark> <s>b</s>'),
        ("⟦⟦red: 駅⟧《えき》⟧", '<ruby><span data-colour="red">駅</span><rt>えき</rt></ruby>'),
        ('![listen](speech:en "<$a$>")', '<span data-speak="&lt;$a$&gt;" lang="en" data-role="listen"></span>'),
        *((each, each) for each in ("⟦f(x)⟧", "[red: rojo]", "⟦teal: a⟧", "~5 to ~~6", "《红楼梦》")),
        ("<u>a</u> `⟦red: b⟧`", "&lt;u&gt;a&lt;/u&gt; <code>⟦red: b⟧</code>"),
    ],
)
def test_drawing(text, drawn):
    assert rendered(text) == drawn


def test_only_a_notes_own_styles_count_and_speech_is_kept(package, tmp_path):
    assert {back: front for front, back in sides(in_the_worker(tmp_path, package, ".apkg"))} == {
        "verb": "I ⟦underlined: can⟧ open the can",
        "one": "Say:\nplain",
        "two": "Say:\na ⟦red: light⟧ ⟦red: bag⟧",
        "three": "the ⟦underlined: old⟧ man",
        "four": "Unit 1\na ⟦underlined: b⟧",
        "the cat": HEARD,
        "the dog": HEARD.replace("gato", "perro"),
        "a cat": 'Listen\n![listen](speech:fr-FR "le chat")',
        "hello": READ_OUT,
    }


def test_a_model_reads_no_answer_in_a_listening_card():
    assert in_words(HEARD) == "What do you hear? [sound]"
    assert needs_media(HEARD, "the cat")
    assert not needs_media(READ_OUT, "hello")


@pytest.mark.parametrize(
    ("old", "new", "kept"),
    [
        (HEARD, "Listen [sound]", 'Listen\n![listen](speech:es-ES "el gato")'),
        (READ_OUT, "adiós", "adiós"),
        ("⟦駅《えき》⟧", "駅(えき)", "⟦駅《えき》⟧"),
    ],
)
def test_a_models_edit_keeps_what_still_fits(old, new, kept):
    assert keeping_media(old, new) == kept


@pytest.mark.slow
def test_a_styled_card_is_asked_found_copied_and_exported(pupil, package, state, tmp_path):
    imported(pupil, package, "a.apkg", subject="Words")
    asked = [card["front"] for card in pupil.call("get_due_cards", subject="Words")["cards"]]
    assert "I ⟦underlined: can⟧ open the can" in asked
    assert len(asked) == 6
    assert pupil.write("review_card", subject="Words", card="I can open the can", result="free")["counted"]
    delivered(state)
    assert "I ⟦underlined: can⟧ open the can" in [each["question"] for each in pupil.api.get(ENTRIES)["items"]]
    pupil.write("edit_card", card=cards_of(pupil)["hello"]["id"], front="¡hola!")
    pupil.write("log_cards", subject="Words", cards=[{"front": "a ⟦red: b⟧ ⟦駅《えき》⟧", "back": "own"}])
    in_anki = [card["fields"] for card in Anki(tmp_path / "anki").take(exported(pupil))["cards"]]
    assert ["I <u>can</u> open the can", "verb"] in in_anki
    assert ["¡hola!", "hello"] in in_anki
    assert ['a <span style="color: red;">b</span> <ruby>駅<rt>えき</rt></ruby>', "own", ""] in in_anki
    table = linked(pupil, pupil.call("export_cards", format="csv")["url"]).content
    for content, name in ((table, "a.csv"), (exported(pupil), "a.apkg")):
        assert "Cards added: 0" in imported(pupil, content, name, subject="Words")


def test_a_cell_keeps_its_highlight_and_strike_through(read):
    table = "front,back\na <mark>b</mark>,<strike>c</strike> d\n"
    assert sides(read(table)) == [("a ⟦highlighted yellow: b⟧", "~~c~~ d")]


def test_a_table_that_came_in_without_its_styles_is_updated(learner):
    table = "front,back,example\nI <u>can</u> go,verb,Yes I <u>can</u>.\n<ruby>駅<rt>えき</rt></ruby>,station,\n"
    earlier = [{"front": "I can go", "back": "verb", "example": "Yes I can."}, {"front": "駅(えき)", "back": "station"}]
    learner.write("log_cards", subject="Words", cards=earlier)
    receipt = learner.write("add_material", subject="Words", text=table, kind="cards")
    assert receipt["added"] == 0
    assert receipt["updated"] == 2
    assert ",verb,Yes I ⟦underlined: can⟧.," in linked(learner, learner.call("export_cards", format="csv")["url"]).text
