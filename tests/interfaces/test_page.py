"""The search page in Chromium, against a real server.

With OPSQL_SCREENSHOTS naming a folder, each state is saved there, wide and narrow.
"""

import csv
import os
import re
from pathlib import Path
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.server import serving

pytestmark = pytest.mark.services

WIDE, NARROW = {"width": 1360, "height": 800}, {"width": 400, "height": 800}
MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
# Chromium itself tries an inline style when typing replaces coloured text, and is rightly refused.
REFUSED = re.compile("(?!Applying inline style.*style attributes).*Content Security", re.DOTALL)
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("page"), command=("demo", "--serve")) as server:
        yield server


@pytest.fixture
def page(browser):
    with browser.new_context(viewport=WIDE, timezone_id="UTC") as context:
        page, problems = context.new_page(), []
        page.on("pageerror", problems.append)
        page.on("console", lambda said: REFUSED.match(said.text) and problems.append(said))
        page.on("request", lambda asked: "//127.0.0.1" in asked.url or problems.append(asked))
        yield page
    assert problems == []


def visit(page, server, **state):
    page.goto(f"{server.url}/?{urlencode(state, doseq=True)}#token={server.token}")


def state_of(page):
    return parse_qs(urlsplit(page.evaluate("location.href")).query)


def search(page, text):
    page.get_by_label("Query", exact=True).fill(text)
    page.get_by_role("button", name="Search", exact=True).click()


def look(page, name):
    if folder := os.environ.get("OPSQL_SCREENSHOTS"):
        for kind, size in (("narrow", NARROW), ("wide", WIDE)):
            page.set_viewport_size(size)
            page.wait_for_timeout(200)
            page.screenshot(path=Path(folder, f"{name}-{kind}.png"))


def count(server, text):
    return f"{server.rows(f'{text} | stats count()')[0][0]:,} event"


def test_from_an_alert_to_the_cause(page, server):
    visit(page, server, q="source=app")
    expect(page.locator("output")).to_contain_text("20,000 events")
    assert "token" not in page.evaluate("location.href")
    expect(page.locator("aside .top").first).to_be_visible()
    look(page, "events")

    page.locator("aside").get_by_label("Filter for level ERROR").click()
    expect(page.locator("output")).to_contain_text(count(server, "source=app level=ERROR"))
    bars = page.locator(".u-over").bounding_box()
    page.mouse.move(bars["x"] + bars["width"] * 0.5, bars["y"] + 20)
    page.mouse.down()
    page.mouse.move(bars["x"] + bars["width"] * 0.7, bars["y"] + 20, steps=4)
    page.mouse.up()
    page.wait_for_url(re.compile("from="))
    (start,), (end,) = state_of(page)["from"], state_of(page)["to"]
    zoomed = f"source=app earliest={start} latest={end}"
    expect(page.locator("output")).to_contain_text(count(server, f"{zoomed} level=ERROR"))

    search(page, 'source=app "connection refused"')
    expect(page.locator("mark").first).to_have_text("connection refused")
    page.locator("button.line").first.click()
    details = page.locator(".details")
    details.get_by_label("Show host as a column").click()
    host = page.locator("button.line .cell").first.text_content()
    look(page, "details")
    details.get_by_role("button", name="Show context").click()
    expect(page.locator("dialog .event")).to_have_count(50)
    expect(page.locator("dialog .chosen")).to_contain_text("connection refused")
    look(page, "context")
    page.keyboard.press("Escape")
    details.get_by_label(f"Filter out host {host}").click()
    expected = count(server, f"{zoomed} refused NOT host={host}")
    expect(page.locator("output")).to_contain_text(expected)

    page.reload()
    expect(page.locator("output")).to_contain_text(expected)
    expect(page.locator(".heading")).to_contain_text("host")
    page.get_by_role("button", name="Patterns").click()
    expect(page.locator(".table td").nth(1)).to_contain_text("connection refused by")
    look(page, "patterns")
    page.get_by_role("button", name="SQL and sources").click()
    expect(page.locator(".plan")).to_contain_text(re.compile(r"SELECT.*gave \d+ rows", re.DOTALL))
    look(page, "plan")
    page.go_back()
    expect(page.locator(".filters button")).to_have_count(1)


def test_scrolling_shows_each_of_one_moments_rows_once(page, server):
    server.append("ties", [{"ts": "2024-03-01T00:00:00Z", "message": f"n{n}"} for n in range(650)])
    visit(page, server, table="ties")
    ending = page.locator(".events > .gap")
    for loaded in (200, 400, 600):
        expect(page.locator("button.line").nth(loaded - 1)).to_be_attached()
        ending.scroll_into_view_if_needed()
    expect(ending).to_contain_text("No older events")
    assert page.locator("button.line .text").all_text_contents() == [
        f"n{n}" for n in reversed(range(650))
    ]


def test_summaries_get_a_chart_and_export(page, server):
    visit(page, server, q="source=access status>=500 | timechart span=1m count() by host")
    expect(page.locator(".u-legend")).to_contain_text("web-5")
    page.get_by_role("button", name="Dark").click()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    look(page, "series")
    search(page, "SELECT count(*) AS requests FROM access WHERE $__timeFilter")
    expect(page.locator(".figures")).to_contain_text("20,000")
    search(page, "source=access | top 3 path")
    expect(page.locator(".bars > div")).to_have_count(3)
    look(page, "bars")
    search(page, "source=app level=ERROR")
    page.get_by_role("button", name="Export").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
    assert f"{len(rows):,} event" == count(server, "source=app level=ERROR")


def test_the_editor_completes_and_marks_mistakes(page, server):
    visit(page, server, table="app")
    editor = page.get_by_label("Query", exact=True)
    editor.press_sequentially("😀 | top tra")
    expect(page.get_by_role("option")).to_contain_text("trace_id")
    look(page, "completion")
    page.get_by_role("option").click()
    expect(editor.locator(".keyword").last).to_have_text("top")
    editor.press_sequentially("x")
    editor.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("did you mean 'trace_id'")
    expect(page.locator(".cm-lintRange-error")).to_have_text("trace_idx")
    look(page, "mistake")


def test_pickers_saved_searches_and_keys(page, server):
    visit(page, server)
    expect(page.get_by_title("Table")).to_have_text("access")
    page.get_by_title("Table").click()
    look(page, "tables")
    page.get_by_role("button", name="app", exact=True).click()
    page.get_by_title("Time range").click()
    look(page, "times")
    page.get_by_label("Time zone").select_option("Asia/Tokyo")
    page.get_by_label("To", exact=True).fill("-2h")
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_text("No events match")).to_be_visible()
    look(page, "nothing")
    page.get_by_role("button", name="Search all time").click()
    search(page, "timeout")
    expect(page.locator("mark").first).to_be_visible()
    [(newest,)] = server.rows(
        "SELECT format_datetime(max(ts) AT TIME ZONE 'Asia/Tokyo', 'yyyy-MM-dd HH:mm:ss.SSS')"
        " FROM app WHERE match_text('timeout')"
    )
    expect(page.locator("button.line time").first).to_have_text(newest)
    for key in ("j", "j", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("button.line").nth(1)).to_have_attribute("aria-expanded", "true")
    page.keyboard.press("/")
    expect(page.get_by_label("Query", exact=True)).to_be_focused()

    page.get_by_role("button", name="Saved").click()
    page.get_by_label("Name", exact=True).fill("Timeouts")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="app · timeout")).to_be_visible()
    look(page, "saved")
    page.goto(server.url)
    page.get_by_role("button", name="Saved").click()
    page.get_by_role("button", name="Timeouts", exact=True).click()
    assert state_of(page) == {"q": ["timeout"], "table": ["app"], "tz": ["Asia/Tokyo"]}


def test_live_tail_and_log_text_that_stays_text(page, server):
    server.append("tailed", [{"message": MARKUP, MARKUP: MARKUP, "constructor": "x"}])
    visit(page, server, q="source=tailed script")
    expect(page.locator("button.line")).to_contain_text(MARKUP)
    with page.expect_response("**/tail"):
        page.get_by_role("button", name="Live").click()
    server.append("tailed", [{"message": "other"}, {"message": "a new script"}])
    expect(page.locator("button.line .text")).to_contain_text(["a new script", MARKUP])
    expect(page.locator("button.line")).to_have_count(2)
    page.locator("button.line").last.click()
    look(page, "live")
    assert page.locator("body img, body script").count() == 0
    assert "script-src 'self';" in page.goto(server.url).headers["content-security-policy"]


def test_a_link_cannot_change_anything(page, server):
    visit(page, server, q="DROP TABLE app")
    expect(page.get_by_role("alert")).to_contain_text("cannot be run from a page")


def test_signing_in_to_an_empty_home(page, tmp_path):
    with serving(tmp_path) as empty:
        page.goto(f"{empty.url}/#token=wrong")
        expect(page.get_by_role("alert")).to_contain_text("not valid")
        look(page, "sign-in")
        page.get_by_label("Token").fill(empty.token)
        page.keyboard.press("Enter")
        expect(page.get_by_text("opsql ingest")).to_be_visible()
        look(page, "empty")
        empty.post("/api/v1/ingest/first", b"hello")
        search(page, "")
        expect(page.locator("button.line")).to_contain_text("hello")
    search(page, "hello")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
