"""The HTML report, in Chromium."""

import json
import os
import shutil

import pytest
from playwright.sync_api import expect
from report.made_up import NEW, OLD, OPENING, SPOKEN, UNKNOWN_METHOD, add_run, printed

from mcpprobe.evidence.root import Root
from mcpprobe.spec.terms import Status

from support.browser import chromium
from support.keys import needs_ssh_keygen
from support.running import PROJECT, cli
from support.scripted import Scripted

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("page")]

MARKUP = '</script><img src=x onerror="window.ran=1"><!--'
ROWS = "#grid .probe"
PING = "ping.empty-result"
PHONE = {"viewport": {"width": 360, "height": 640}}
CLIPBOARD = {"permissions": ["clipboard-read", "clipboard-write"]}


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
    assert set(texts(page, ".cards .probe")) == {"client.made-up", PING, UNKNOWN_METHOD}
    assert "my-editor, watched by the tap: SUPPORTED" in texts(page, "#seen dd")
    assert texts(page, ".facts h2")[:3] == ["Scope", "Method", "Limitations"]
    assert "2026-12-02 12:00 to 2026-12-03 12:00 UTC" in page.inner_text("#observed")
    assert f"{NEW} only locally 0 2 0 0 0" in texts(page, "#revisions tr")
    assert "Core: violations" in texts(page, "summary")


def test_each_kind_of_result_has_its_own_rows_and_columns(visit, small):
    page = visit(small, f"revision={NEW}")
    assert texts(page, "#grid .target") == ["notes http · bearer", "notes http", "notes stdio"]
    assert row(page, UNKNOWN_METHOD).locator("td").all_inner_texts() == ["", "✓", "✕S", ""]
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
    every = [OPENING, OPENING, "auth.new", UNKNOWN_METHOD, PING]
    assert texts(page, ROWS) == every
    for change, shown in (
        (lambda: page.select_option("[name=revision]", OLD), [OPENING, "ping.empty-result"]),
        (lambda: page.select_option("[name=status]", "AUTH_REQUIRED"), ["auth.new"]),
        (lambda: page.select_option("[name=status]", "violation"), [UNKNOWN_METHOD, PING]),
        (lambda: page.select_option("[name=level]", "MUST"), [PING]),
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


def test_a_cell_opens_and_can_be_linked_to(visit, small):
    page = visit(small, "q=unknown&status=SUPPORTED", **CLIPBOARD)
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
    assert (again.inner_text("#panel"), texts(again, ROWS)) == (text, [UNKNOWN_METHOD])
    assert [again.input_value(f"[name={n}]") for n in ("q", "status")] == ["unknown", "SUPPORTED"]


def test_it_opens_on_the_findings_of_all_revisions(visit, root):
    add_run(root, "notes", 1, SPOKEN | {"http.origin-403": "SUPPORTED"})
    add_run(root, "notes", 1, SPOKEN | {"http.origin-403": "NOT_SUPPORTED MUST"}, revision=OLD)
    add_run(root, "notes", 1, {f"tasks.x-{n}": "NOT_SUPPORTED SHOULD" for n in range(7)})
    page = visit(written(root))
    assert page.inner_text("#answer").startswith("1 finding exposes the server. 7 more")
    first = page.locator(".cards li").first
    assert "Compare the Origin header" in first.inner_text()
    assert first.bounding_box()["y"] < 350
    tops = [page.locator(part).bounding_box()["y"] for part in ("#findings", "#matrix", ".facts")]
    assert tops == sorted(tops)
    assert texts(page, "#grid td.must") == [f"✕M {OLD}"]

    text = opened(page, first.get_by_text(OLD))
    assert f"http.origin-403 · {OLD}" in text
    assert "Compare the Origin header" in text
    expect(page.locator("td.must .open")).to_be_in_viewport()
    page.locator("#at a", has_text=NEW).click()
    expect(page.locator("#verdict")).to_have_text("✓SUPPORTED")
    page.click("#close")
    expect(first.get_by_text(OLD)).to_be_focused()
    expect(first).to_be_in_viewport()

    page.get_by_text("2 more findings").click()
    assert "tasks.x-6" in opened(page, page.locator("#more .probe").last)
    assert texts(page, "#groups [aria-current=true]") == ["Extensions 7"]
    assert page.locator("#grid .open").count() == 1


@needs_ssh_keygen
def test_a_receipt_opens_with_what_was_seen_and_its_badge_fits(browser, visit, tmp_path):
    sample = Root(
        shutil.copytree(PROJECT / "tests/compatibility/format-1-additions", tmp_path / "s")
    )
    for name in ("receipt.html", "badge.svg"):
        printed(sample, "report", "notes", "--output", tmp_path / name)
    for options in ({}, PHONE):
        page = visit(tmp_path / "receipt.html", **options)
        for fact in ("v1.4.0", "2025-11-25", "c3dff14f83", "SHA256:p1Ck"):
            expect(page.locator("dd", has_text=fact).first).to_be_in_viewport()
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    with browser.new_page() as page:
        page.goto((tmp_path / "badge.svg").as_uri())
        whole = page.locator("svg").bounding_box()
        texts = [text.bounding_box() for text in page.locator("text").all()]
    edges = [edge for box in texts for edge in (box["x"], box["x"] + box["width"])]
    assert len(texts) == 3
    assert [0, *edges, whole["width"]] == sorted([0, *edges, whole["width"]])


def test_what_an_sdk_does_is_folded(visit, tmp_path):
    printed(Root(PROJECT), "report", "python-sdk-1@stdio", "--output", tmp_path / "sdk.html")
    page = visit(tmp_path / "sdk.html")
    link = page.locator("#findings").get_by_text("batch.receive", exact=True)
    assert not link.is_visible()
    page.click("#folded > summary")
    assert "the SDK, mcp 1." in opened(page, link)


def test_matches_elsewhere_are_mentioned(visit, small):
    page = visit(small, f"revision={NEW}")
    assert not page.is_visible("#elsewhere")
    page.fill("[name=q]", "ping")
    assert page.inner_text("#shown").startswith(f"No result at {NEW}")
    assert page.inner_text("#elsewhere span") == f"1 row at other revisions: {OLD}."
    page.get_by_text("Show all revisions").click()
    assert texts(page, ROWS) == [PING]
    page.fill("[name=q]", "made-up")
    assert page.inner_text("#shown").endswith("See Extensions and Clients.")


def test_search_reads_what_was_expected_and_observed(visit, root):
    add_run(root, "a", 1, {PING: "SUPPORTED"}, record={"expected": "an Aardvark"})
    add_run(root, "b", 1, {PING: "SUPPORTED"}, revision=OLD, record={"observed": "a Zebra"})
    add_run(root, "b", 2, {PING: "SUPPORTED", "x.y": "SUPPORTED"})
    page = visit(written(root))
    for words, found in (("aardvark", [f"✓ {NEW}"]), ("ping ZEBRA", [f"✓ {OLD}"]), ("okapi", [])):
        page.fill("[name=q]", words)
        assert texts(page, "#grid td:not(.dimmed) a") == found


def test_two_targets_can_be_compared(visit, root):
    for name, status in (("a", "SUPPORTED"), ("b", "NOT_SUPPORTED"), ("c", "SUPPORTED")):
        add_run(
            root, name, 1, {"x.y": status, "x.z": "SUPPORTED" if name < "c" else "NOT_SUPPORTED"}
        )
    page = visit(written(root), "disagree=1")
    assert texts(page, ROWS) == ["x.y", "x.z"]
    page.click("#compare")
    for name in "ca":
        page.get_by_label(f"{name} · local · Streamable HTTP", exact=True).check()
    expect(page.locator("#picker input").first).to_be_focused()
    page.reload()
    assert (texts(page, ROWS), texts(page, "#grid .target span")) == (["x.z"], ["c", "a"])
    assert page.inner_text("#compare") == "2 targets picked"
    page.click("#reset")
    assert len(texts(page, "#grid .target")) == 3


def test_back_has_no_dead_press(visit, small):
    page = visit(small)
    group(page, "Hosts")
    for close in (lambda: page.click("#close"), lambda: page.keyboard.press("Escape")):
        opened(page, page.locator("#grid td a").first)
        opened(page, page.locator("#grid td a").last)
        close()
        page.wait_for_url(lambda url: "cell=" not in url)
    opened(page, page.locator("#grid td a").first)
    page.go_back()
    expect(page.locator("#panel")).to_be_hidden()
    page.go_back()
    expect(page.locator("#groups [aria-current=true]")).to_contain_text("Core")


def test_closing_a_linked_cell_stays_on_the_page(visit, small):
    page = visit(small, visit(small).get_attribute(".cards .probe:text('client.')", "href")[1:])
    page.click("#close")
    assert page.url.endswith("#group=client&revision=all")
    assert page.inner_text(":focus").startswith("◐M")


def test_the_citation_is_that_of_cite(visit, small):
    page = visit(small)
    opened(page, row(page, UNKNOWN_METHOD).locator("td.should a"))
    cited = printed(Root(small.parent), "cite", page.inner_text("#panel dl code")).strip()
    assert cited.rpartition(" [")[0].endswith(" disagreed.")
    assert page.inner_text("#citation") == cited


def test_history_keeps_the_level_of_a_violation(visit, root):
    results = ["NOT_SUPPORTED MUST", "SUPPORTED", "NOT_SUPPORTED", *["NOT_SUPPORTED SHOULD"] * 2]
    for day, result in enumerate(results, 1):
        add_run(root, "notes", day, {"x.y": result})
    page = visit(written(root))
    opened(page, page.locator("#grid td a"))
    assert [line.split(" · ")[::2] for line in texts(page, "#history li")] == [
        ["NOT_SUPPORTED, a SHOULD violation", "2 runs"],
        ["NOT_SUPPORTED", "1 run"],
        ["SUPPORTED", "1 run"],
        ["NOT_SUPPORTED, a MUST violation", "1 run"],
    ]


@pytest.mark.parametrize("tenants", [2, 8])
def test_long_addresses_are_told_apart(visit, root, tenants):
    for number in range(tenants):
        add_run(
            root, f"https://gateway.example.com/tenants/team{number}/servers/notes/mcp", 1, SPOKEN
        )
    page = visit(written(root))
    shown = texts(page, "#grid .target span")
    assert [f"team{number}" in text for number, text in enumerate(shown)] == [True] * tenants
    is_cut = "spans => spans.some(span => span.scrollHeight > span.clientHeight + 1)"
    assert not page.locator("#grid .target span").evaluate_all(is_cut)


def test_a_hosts_record_says_what_became_of_each_tool(visit, root):
    tools = [
        {"name": "ping", "offered_as": "ping", "changes": []},
        {
            "name": "notes.get",
            "offered_as": "notes_get",
            "changes": ["renamed", "constraints-dropped"],
            "edits": [{"path": "$.properties.id", "keyword": "minimum", "change": "removed"}],
        },
        {"name": MARKUP, "offered_as": None, "changes": ["dropped"]},
    ]
    calls = [{"tool": "notes.get", "outcome": "ok", "model_saw": ["structured"]}]
    facts = {"host_version": "0.169.0", "model": "stand-in", "tools": tools, "calls": calls}
    add_run(root, "notes", 1, {"host.codex": "PARTIALLY_SUPPORTED"}, OLD, record={"facts": facts})
    add_run(root, "notes", 2, SPOKEN | {"host.codex": "NOT_TESTED"})
    page = visit(written(root), bypass_csp=True)
    assert texts(page, ".cards h3") == ["BREAKS host.codex", "DEGRADES host.codex"]
    group(page, "Hosts")
    opened(page, page.locator("#grid td a"))
    for place in ("#hosts", "#panel"):
        assert {"0.169.0", "A scripted stand-in. No real model took part."} <= {
            *texts(page, f"{place} dd")
        }
        assert texts(page, f"{place} tr:has(td)") == [
            "notes.get renamed to notes_get; loses minimum",
            f"{MARKUP} dropped",
            "ping nothing",
            "notes.get the model saw the structure",
        ]
    assert page.locator("img").count() == 0


def test_a_tab_keeps_the_focus(visit, small):
    page = visit(small)
    page.locator("#groups a", has_text="Hosts").press("Enter")
    assert page.inner_text("#groups [aria-current=true]:focus").startswith("Hosts")


def test_on_a_phone_the_focus_stays_in_the_panel(visit, small):
    page = visit(small, **PHONE)
    cell = page.locator("#grid td.must a")
    opened(page, cell)
    for key in ("Shift+Tab", "Tab"):
        reached = set()
        for _ in range(8):
            page.keyboard.press(key)
            assert page.locator("#panel :focus").count() == 1
            reached.add(page.inner_text(":focus"))
        assert reached == {"Close", "Copy link", "Copy citation"}
    assert page.evaluate("document.querySelector('main').inert")
    page.keyboard.press("Escape")
    expect(cell).to_be_focused()


def test_the_keyboard_is_enough(visit, small):
    page = visit(small, f"revision={NEW}")
    page.focus("#grid a[tabindex='0']")
    for key in ("ArrowRight", "ArrowDown", "ArrowDown", "ArrowRight", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    assert "NOT_SUPPORTED, a SHOULD violation" in page.inner_text("#verdict")
    page.keyboard.press("Escape")
    assert not page.is_visible("#panel")
    assert page.inner_text(":focus") == "✕S"


def test_a_stale_link_says_so(visit, small):
    page = visit(small, f"group=x&revision=y&status=z&page=-9&cell={OPENING}+constructor+a")
    assert "no such cell" in page.inner_text("#panel")
    assert len(texts(page, ROWS)) == 5


def test_every_status_and_level_has_its_own_symbol(visit, root):
    violations = [f"{s}_SUPPORTED {v}" for s in ("NOT", "PARTIALLY") for v in ("MUST", "SHOULD")]
    add_run(root, "notes", 1, {f"x.{n}": each for n, each in enumerate([*Status, *violations])})
    symbols = texts(visit(written(root), f"revision={NEW}"), "#grid td a")
    assert len(set(symbols)) == len(Status) + 4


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
    assert texts(page, "#grid td.tally") == ["✓ 199✕M 1"]
    for _ in range(7):
        page.click("#next")
    assert page.inner_text("#shown") == "1 row · targets 176 to 200 of 200"
    assert page.is_disabled("#next")
    expect(page.locator("#previous")).to_be_focused()
    assert "server-187" in opened(page, page.locator("td.must a"))
    linked = visit(many[0], page.evaluate("location.hash")[1:].replace("page=8", "page=1"))
    assert linked.inner_text("#grid .open") == "✕M"


def test_more_are_counted(visit, many):
    page = visit(many[1])
    assert texts(page, ".rules li") == [f"MUST {UNKNOWN_METHOD} 1 target · {NEW}"]
    page.click(".rules a")
    assert texts(page, ROWS) == [UNKNOWN_METHOD]
    assert row(page, UNKNOWN_METHOD).locator("td").all_inner_texts() == ["200", "1", ""]
    assert "1 target" in opened(page, page.locator("td.must a"))
    page.click("#panel li a")
    assert page.inner_text("#panel pre").startswith(
        "mcpprobe history server-187@http@none jsonrpc."
    )
    page.click("#close")
    page.click("#reset")
    page.fill("[name=targets]", "server-20")
    assert texts(page, "#grid .target span") == ["server-20", "server-200", "server-201"]


def test_on_a_phone_only_the_matrix_scrolls_and_its_headers_stay(visit, many):
    page = visit(many[0], **PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.evaluate("document.getElementById('frame').scrollTo(300, 300)")
    assert page.evaluate("[byId('frame').scrollLeft, byId('frame').scrollTop]") == [300, 300]
    frame = page.locator("#frame").bounding_box()
    assert page.locator("#grid .target").last.bounding_box()["y"] - frame["y"] == pytest.approx(1)
    assert page.locator("th[scope=row]").last.bounding_box()["x"] - frame["x"] == pytest.approx(1)
