"""Times the search page in Chromium."""

from statistics import median, quantiles
from typing import Any
from urllib.parse import urlencode

from benchmarks import corpus
from benchmarks.timing import print_table
from tests.support.browser import chromium

_LINES = 10_000
# From the start of the navigation to the frame after the one that has both.
_NOTE_FIRST_PAINT = """window.painted = new Promise((done) => {
  const look = () => document.querySelector("button.line") && document.querySelector("canvas")
    ? requestAnimationFrame(() => done(performance.now())) : requestAnimationFrame(look);
  look();
});"""
_LOAD_LINES = """async (lines) => {
  const main = document.querySelector("main");
  while (document.querySelectorAll("button.line").length < lines) {
    main.scrollTop = main.scrollHeight;
    await new Promise((go) => setTimeout(go, 30));
  }
}"""
_SCROLL_UP = """async () => {
  const [main, gaps] = [document.querySelector("main"), []];
  main.scrollTop -= 5000;
  await new Promise((go) => setTimeout(go, 500));
  for (let last = await new Promise(requestAnimationFrame); gaps.length < 400; ) {
    main.scrollTop -= 60;
    const now = await new Promise(requestAnimationFrame);
    gaps.push(now - last);
    last = now;
  }
  return gaps;
}"""


def time_page(server: Any) -> None:
    """Each visit loads the page anew and searches for another word, over all time."""
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1360, "height": 800})
        page.add_init_script(_NOTE_FIRST_PAINT)
        # The browser's own start is not the page's.
        page.goto(f"{server.url}/health")
        page.wait_for_timeout(2000)
        visits = []
        for word in (*corpus.WORDS, ""):
            page.goto(
                f"{server.url}/?{urlencode({'q': f'source=logs {word}'})}#token={server.token}"
            )
            visits.append(page.evaluate("painted"))
            page.wait_for_selector("aside .top")
        page.evaluate(_LOAD_LINES, _LINES)
        frames = page.evaluate(_SCROLL_UP)
    print_table(
        ["the page, ms", ""],
        [
            ["first lines and histogram: the first visit", visits[0]],
            ["with a word, median", median(visits[1:-1])],
            ["with a word, slowest", max(visits[1:-1])],
            ["of all events", visits[-1]],
            [f"a frame while {_LINES:,} lines scroll, median", median(frames)],
            ["95th percentile", quantiles(frames, n=20)[18]],
        ],
    )
