"""The HTML report, in Chromium."""

import json
import os

import pytest
from report.made_up import NEW, OLD, OPENING, SPOKEN, UNKNOWN_METHOD, add_run, printed

from mcpprobe.evidence.root import Root
from mcpprobe.spec.terms import Status

from support.browser import chromium
from support.running import cli
from support.scripted import Scripted

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("page")]

MARKUP = '</script><img src=x onerror="window.ran=1"><!--'
ROWS = "#grid .probe"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens a page. The test fails if it logs an error or asks for anything but itself."""
    contexts, troubles = [], []

    def visit(path, fragment="", **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("console", lambda message: troubles.append(message.text))
        page.on("request", lambda r: r.url.startswith(path.as_uri()) or troubles.append(r.url))
        page.goto(f"{path.as_uri()}#{fragment}")
        return page

    yield visit
    for context in contexts:
        context.close()
    assert troubles == []


def written(root):
    printed(root, "report", "--output", root.path / "report.html")
    return root.path / "report.html"


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    root = Root(tmp_path_factory.mktemp("small"))
    agreed = SPOKEN | {"tasks.made-up": "SUPPORTED", "host.codex": "NOT_TESTED"}
    add_run(root, "notes", 1, agreed | {UNKNOWN_METHOD: "UNKNOWN"})
    add_run(root, "notes", 2, agreed | {UNKNOWN_METHOD: "SUPPORTED", "auth.new": "AUTH_REQUIRED"})
    add_run(root, "notes", 2, {UNKNOWN_METHOD: "NOT_SUPPORTED SHOULD"}, transport="stdio")
    add_run(root, "notes", 2, {OPENING: "DEGRADED", "auth.new": "SUPPORTED"}, auth="bearer")
    add_run(root, "notes", 3, SPOKEN | {"ping.empty-result": "NOT_SUPPORTED MUST"}, revision=OLD)
    add_run(root, "notes", 3, {"host.my-editor": "SUPPORTED"})
    add_run(root, "app", 3, {"client.made-up": "PARTIALLY_SUPPORTED MUST"})
    return written(root)


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def row(page, probe):
    return page.locator("#grid tr", has=page.get_by_text(probe, exact=True))


def group(page, title):
    page.locator("#groups a", has_text=title).click()
    page.locator("#groups [aria-current=true]", has_text=title).wait_for()


def opened(page, link):
    link.click()
    page.locator("#panel #verdict").wait_for()
    return page.inner_text("#panel")


def test_the_heading_and_tables_need_no_script(visit, small):
    page = visit(small, java_script_enabled=False)
    assert texts(page, "header h2") == ["Scope", "Method", "Limitations", "Tracked revisions"]
    assert "2026-12-02 12:00 to 2026-12-03 12:00 UTC" in page.inner_text("#observed")
    assert f"{NEW} only locally 0 2 0 0 0" in texts(page, "#revisions tr")
    assert "Core: violations" in texts(page, "summary")


def test_each_kind_of_result_has_its_own_rows_and_columns(visit, small):
    page = visit(small)
    assert texts(page, "#grid .target") == ["notes http · bearer", "notes http", "notes stdio"]
    assert row(page, UNKNOWN_METHOD).locator("td").all_inner_texts() == ["", "✓", "✕", ""]
    for title, probes, targets in (
        ("Extensions", ["tasks.made-up"], ["notes http"]),
        ("Hosts", ["host.codex", "host.my-editor"], ["notes http"]),
        ("Clients", ["client.made-up"], ["app http"]),
    ):
        group(page, title)
        assert (texts(page, ROWS), texts(page, "#grid .target")) == (probes, targets)
    assert "what client.made-up asks" in page.inner_text("#grid")


def test_filters(visit, small):
    page = visit(small)
    every = [OPENING, "auth.new", UNKNOWN_METHOD]
    assert texts(page, ROWS) == every
    for change, shown in (
        (lambda: page.select_option("[name=revision]", OLD), [OPENING, "ping.empty-result"]),
        (lambda: page.select_option("[name=status]", "AUTH_REQUIRED"), ["auth.new"]),
        (lambda: page.select_option("[name=status]", "violation"), [UNKNOWN_METHOD]),
        (lambda: page.select_option("[name=level]", "MUST"), []),
        (lambda: page.check("[name=disagree]"), [UNKNOWN_METHOD]),
        (lambda: page.fill("[name=q]", "LACKS -32601"), [UNKNOWN_METHOD]),
        (lambda: page.fill("[name=targets]", "bearer"), [OPENING, "auth.new"]),
    ):
        change()
        assert texts(page, ROWS) == shown
        page.reload()
        assert texts(page, ROWS) == shown
        page.click("#reset")
        assert texts(page, ROWS) == every
    page.select_option("[name=revision]", "all")
    assert len(texts(page, ROWS)) == 5


def test_a_cell_opens_and_can_be_linked_to(visit, small):
    page = visit(small, "q=unknown", permissions=["clipboard-read", "clipboard-write"])
    text = opened(page, row(page, UNKNOWN_METHOD).locator("a").first)
    for part in ("2026-12-02T12:00:00.000Z", f"what {UNKNOWN_METHOD} asks", "seen on day 2"):
        assert part in text
    assert [line.split()[0] for line in texts(page, "#history li")] == ["SUPPORTED", "UNKNOWN"]

    def copied(label):
        before = page.get_by_text("Copied", exact=True).count()
        page.get_by_text(label).click()
        page.get_by_text("Copied", exact=True).nth(before).wait_for()
        return page.evaluate("navigator.clipboard.readText()")

    citation = copied("Copy citation")
    assert citation.startswith("On 2026-12-02, mcpprobe probed notes (made-up 1.0) over Streamable")
    assert citation.endswith(f"[mcpprobe:{page.inner_text('#panel dl code')}]")
    link = copied("Copy link")
    again = visit(small, link.partition("#")[2])
    again.locator("#grid .open").wait_for()
    assert (again.inner_text("#panel"), len(texts(again, ROWS))) == (text, 3)


def test_the_keyboard_is_enough(visit, small):
    page = visit(small)
    page.focus("#grid a[tabindex='0']")
    for key in ("ArrowRight", "ArrowDown", "ArrowDown", "ArrowRight", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    assert "NOT_SUPPORTED, a SHOULD violation" in page.inner_text("#verdict")
    page.keyboard.press("Escape")
    assert not page.is_visible("#panel")
    assert page.inner_text(":focus") == "✕"


def test_a_stale_link_says_so(visit, small):
    page = visit(small, f"group=x&revision=y&status=z&page=-9&cell={OPENING}+constructor+a")
    assert "no such cell" in page.inner_text("#panel")
    assert len(texts(page, ROWS)) == 3


def test_every_status_has_its_own_symbol(visit, root):
    add_run(root, "notes", 1, {f"x.{status}": status for status in Status})
    symbols = texts(visit(written(root)), "#grid td a")
    assert len(set(symbols)) == len(Status)


def test_themes(visit, small):
    def is_dark(page):
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour[4:].partition(",")[0]) < 64

    assert not is_dark(visit(small, color_scheme="light"))
    page = visit(small, color_scheme="dark")
    assert is_dark(page)
    page.select_option("#theme", "light")
    assert not is_dark(page)


def test_a_servers_words_stay_text(visit, root):
    class Loud(Scripted):
        def answer(self, method, params):
            outcome = super().answer(method, params)
            if method == "initialize":
                outcome["result"]["serverInfo"] = {"name": MARKUP, "version": "\u202e1"}
            return outcome

    with Loud() as server:
        options = ["--quick", "--revision", server.revision, "--name", MARKUP, "--root", root.path]
        assert cli("run", *options, server.url, cwd=root.path.parent).returncode == 0
    odd = {"spec_url": "javascript:window.ran=1", "expected": MARKUP}
    add_run(root, "odd", 1, {"x.y": "SUPPORTED"}, revision=server.revision, record=odd)
    page = visit(written(root), bypass_csp=True)
    text = opened(page, row(page, OPENING).locator("a"))
    assert f"{MARKUP} \\u202e1" in text
    assert "> POST http://127.0.0.1:" in text
    assert json.dumps(MARKUP) in text
    page.click("#close")
    assert "javascript:" in opened(page, row(page, "x.y").locator("a"))
    assert page.locator("img, #panel a").count() == 0
    assert page.evaluate("window.ran") is None


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """The page of 200 targets, and that of one more."""
    root, pages = Root(tmp_path_factory.mktemp("many")), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda _descriptor: None)
        for number in range(1, 202):
            status = "NOT_SUPPORTED MUST" if number == 187 else "SUPPORTED"
            more = {f"x.probe-{n}": "SUPPORTED" for n in range(20 * (number == 1))}
            add_run(root, f"server-{number}", 1, SPOKEN | {UNKNOWN_METHOD: status} | more)
            if number >= 200:
                pages.append(written(root).rename(root.path / f"{number}.html"))
    return pages


def test_200_targets_come_in_pages(visit, many):
    page = visit(many[0], "disagree=1")
    assert texts(page, "#grid td.tally") == ["✓ 199✕ 1"]
    for _ in range(7):
        page.click("#next")
    assert page.inner_text("#shown") == "1 row · targets 176 to 200 of 200"
    assert page.is_disabled("#next")
    assert "server-187" in opened(page, page.locator("td.must a"))
    linked = visit(many[0], page.evaluate("location.hash")[1:].replace("page=8", "page=1"))
    assert linked.inner_text("#grid .open") == "✕"


def test_more_are_counted(visit, many):
    page = visit(many[1])
    assert row(page, UNKNOWN_METHOD).locator("td").all_inner_texts() == ["200", "1", ""]
    assert "1 target" in opened(page, page.locator("td.must a"))
    page.click("#panel li a")
    assert page.inner_text("#panel pre").startswith(
        "mcpprobe history server-187@http@none jsonrpc."
    )
    page.click("#close")
    page.fill("[name=targets]", "server-20")
    assert texts(page, "#grid .target span") == ["server-20", "server-200", "server-201"]


def test_on_a_phone_only_the_matrix_scrolls_and_its_headers_stay(visit, many):
    page = visit(many[0], viewport={"width": 360, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.evaluate("document.getElementById('frame').scrollTo(300, 300)")
    assert page.evaluate("[byId('frame').scrollLeft, byId('frame').scrollTop]") == [300, 300]
    frame = page.locator("#frame").bounding_box()
    assert page.locator("#grid .target").last.bounding_box()["y"] - frame["y"] == pytest.approx(1)
    assert page.locator("th[scope=row]").last.bounding_box()["x"] - frame["x"] == pytest.approx(1)
