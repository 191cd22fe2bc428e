"""Every browser on an iPhone is WebKit, whose storage and service workers are not Chromium's."""

from urllib.parse import urlsplit

import pytest

from tests.support.anki import Anki
from tests.support.decks import ADD_MAP_AND_SOUND, PICTURE
from tests.support.ledger import STANDING, rows
from tests.support.material import imported
from tests.support.service import path_of, wait_for
from tests.support.webkit import running_webkit

pytestmark = pytest.mark.slow

ADD_CARDS = r"""
add("Basic", r"\(\frac{1}{2}\)", "a half")
add("Basic", "<img src='map.png'>", "Peru [sound:say.wav]")
"""


def test_a_round_with_maths_and_media_outlasts_the_service(learner, serve, state, tmp_path):
    deck = Anki(tmp_path / "anki").package(ADD_MAP_AND_SOUND + ADD_CARDS, picture=PICTURE.hex())
    imported(learner, deck, "a.apkg")
    origin = learner.url.removesuffix("/mcp")
    with running_webkit(tmp_path) as webkit:
        webkit.open(origin + path_of(learner.call("show_cards")["page_url"]))
        webkit.shows("with no signal")
        serve.stop()
        webkit.reload()
        webkit.shows("1 / 2")
        assert webkit.evaluate("document.querySelector('mfrac') instanceof MathMLElement")
        webkit.press_keys(" 1z2")
        wait_for(lambda: webkit.evaluate("document.querySelector('img')?.naturalWidth") == 1)
        webkit.press_keys(" ")
        wait_for(lambda: webkit.evaluate("document.querySelector('audio')?.src"))
        webkit.evaluate("(sound => { sound.preload = 'metadata'; sound.load() })(document.querySelector('audio'))")
        wait_for(lambda: webkit.evaluate("document.querySelector('audio').duration") == 10)
        webkit.press_keys("4")
        webkit.reload()
        webkit.shows("waiting on this phone: 2")
        serve(port=urlsplit(origin).port)
        webkit.reload()
        webkit.shows("done for today")
    assert [result for _, result in rows(state, STANDING)] == ["hard", "easy"]
