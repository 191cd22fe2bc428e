"""The widgets' shared script and style in Chromium, which has no voices of its own here."""

import re

import pytest
from playwright.sync_api import expect

from deeptutor_mcp.text.rendering import rendered
from deeptutor_mcp.text.styling import COLOURS
from deeptutor_mcp.widgets.documents import script_of, shared_style

pytestmark = pytest.mark.slow

HEARD = rendered('What do you hear? ![listen](speech:es-ES "el gato")')
VOICES = """
window.spoken = [];
window.SpeechSynthesisUtterance = class { constructor(text) { this.text = text; } };
speechSynthesis.getVoices = () => ["en-US", "es-MX", "es_ES"].map((lang) => ({ lang, localService: true }));
speechSynthesis.speak = (utterance) => spoken.push([utterance.text, utterance.voice.lang]);
undefined
"""


@pytest.fixture
def page(browser):
    page = browser.new_page()
    page.set_content(f"<style>{shared_style()}</style><main></main><script>{script_of()}</script>")
    return page


def show(page, html):
    page.evaluate("(html) => show(text(html))", html)


def luminance(css):
    channels = [int(each) / 255 for each in re.findall(r"\d+", css)]
    linear = [each / 12.92 if each < 0.04045 else ((each + 0.055) / 1.055) ** 2.4 for each in channels]
    return sum(weight * each for weight, each in zip((0.2126, 0.7152, 0.0722), linear, strict=True))


def test_a_question_is_spoken_once_and_again_on_request(page):
    page.evaluate(VOICES)
    for _ in range(2):
        show(page, HEARD)
    assert page.evaluate("spoken") == [["el gato", "es_ES"]]
    page.get_by_role("button", name="Listen").click()
    assert page.evaluate("spoken") == [["el gato", "es_ES"]] * 2
    assert "gato" not in page.inner_text("main")


def test_a_browser_without_the_voice_says_so(page):
    page.evaluate("speechSynthesis.getVoices = () => []")
    show(page, HEARD)
    expect(page.locator("main")).to_contain_text("This browser has no Spanish voice")
    assert "gato" not in page.inner_text("main")


def test_every_colour_is_readable_in_light_and_dark(page):
    show(page, rendered(" ".join(f"⟦{colour}: a⟧" for colour in COLOURS)))
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        page.evaluate("main.style.background = 'var(--raised)'")
        background = luminance(page.evaluate("getComputedStyle(main).backgroundColor"))
        shades = page.locator("[data-colour]").evaluate_all("all => all.map((each) => getComputedStyle(each).color)")
        assert len(set(shades)) == len(COLOURS)
        for shade in shades:
            darker, lighter = sorted((luminance(shade), background))
            assert (lighter + 0.05) / (darker + 0.05) >= 4.5, (scheme, shade)
