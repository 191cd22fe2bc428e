"""The review page on a throttled phone: its bytes, the time to the first card, and from a tap to the next card."""

import random
import statistics
import string
from collections.abc import Iterator

from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks.rig import new_rig
from tests.support.ledger import undelivered
from tests.support.programs import program
from tests.support.service import wait_for

CARDS = 200
VISITS = 9
TAPS = 40
# Lighthouse's mobile profile: a round trip of 150 ms, 1.6 Mbit/s down, 750 kbit/s up, and a CPU four times slower.
NETWORK = {"offline": False, "latency": 150, "downloadThroughput": 1_600_000 / 8, "uploadThroughput": 750_000 / 8}
CPU_SLOWDOWN = 4

# Records when each closed card has been painted, in ms since the latest tap, or else since the page was asked for.
_STOPWATCH = """
window.cardTimes = [];
let startedAt = 0;
addEventListener("pointerup", (event) => (startedAt = event.timeStamp), true);
const afterPaint = (work) => requestAnimationFrame(() => {
  const channel = new MessageChannel();
  channel.port1.onmessage = work;
  channel.port2.postMessage(null);
});
new MutationObserver((changes) => {
  const hasNewCard = changes.some((change) => [...change.addedNodes].some((node) => node.matches?.(".card.closed")));
  if (hasNewCard) afterPaint(() => cardTimes.push(performance.now() - startedAt));
}).observe(document, { childList: true, subtree: true });
"""


def main() -> None:
    with new_rig() as rig, rig.service() as (client, _), sync_playwright() as playwright:
        cards = list(_cards())
        for start in range(0, CARDS, 100):
            client.write("log_cards", subject="Words", cards=cards[start : start + 100])
        client.write("set_study_goal", new_cards_per_day=CARDS)
        link = client.call("show_cards")["page_url"]
        wait_for(lambda: not undelivered(rig.folder / "state"), 120)
        browser = playwright.chromium.launch(executable_path=program("chromium", "chromium-browser", "google-chrome"))
        visits = [_first_visit(browser, link) for _ in range(VISITS)]
        taps = _taps(browser, link)
    first_cards = [milliseconds for milliseconds, _ in visits]
    print(f"first visit        {max(size for _, size in visits) / 1000:.0f} KB for {CARDS} cards (target 100)")
    print(
        f"to the first card  median {statistics.median(first_cards):.0f} ms, most {max(first_cards):.0f} (target 1000)"
    )
    print(f"tap to next card   median {statistics.median(taps):.0f} ms, most {max(taps):.0f} (target 50)")


def _cards() -> Iterator[dict[str, str]]:
    """Cards of random words, which compress worse than a language. Every fourth has a formula on each side."""
    chance = random.Random(1)

    def words(count: int) -> str:
        return " ".join("".join(chance.choices(string.ascii_lowercase, k=6)) for _ in range(count))

    for number in range(CARDS):
        formula = rf" $\frac{{x^{{{number}}}}}{{\sqrt{{1+x}}}}$" if number % 4 == 0 else ""
        yield {"front": words(3) + formula, "back": words(4) + formula, "example": words(10)}


def _throttled_phone(browser: Browser) -> Page:
    context = browser.new_context(viewport={"width": 360, "height": 740}, is_mobile=True, has_touch=True)
    context.add_init_script(_STOPWATCH)
    page = context.new_page()
    devtools = context.new_cdp_session(page)
    devtools.send("Network.enable")
    devtools.send("Network.emulateNetworkConditions", NETWORK)
    devtools.send("Emulation.setCPUThrottlingRate", {"rate": CPU_SLOWDOWN})
    return page


def _first_visit(browser: Browser, link: str) -> tuple[float, int]:
    """With nothing cached: the ms until the first card, and the bytes received until the page is ready for offline."""
    page = _throttled_phone(browser)
    requests = []
    page.context.on("requestfinished", lambda request: requests.append(request))
    page.goto(link)
    page.get_by_text("work with no signal").wait_for()
    page.get_by_text(f"1 / {CARDS}").wait_for()
    sizes = [request.sizes() for request in requests]
    milliseconds = page.evaluate("cardTimes[0]")
    page.context.close()
    return milliseconds, sum(each["responseHeadersSize"] + each["responseBodySize"] for each in sizes)


def _taps(browser: Browser, link: str) -> list[float]:
    page = _throttled_phone(browser)
    page.goto(link)
    page.get_by_text("work with no signal").wait_for()
    page.evaluate("cardTimes.length = 0")
    for _ in range(TAPS):
        for label in ("Show answer", "Knew it"):
            page.get_by_role("button", name=label).tap()
            page.wait_for_timeout(500)
    times: list[float] = page.evaluate("cardTimes")
    assert len(times) == TAPS, times
    return times
