"""Fetching a registry's listing, and what a sweep takes from it."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from mcpprobe.runner.jobs import plan_of
from mcpprobe.runner.sweep import Shard, jobs_of
from mcpprobe.targets.lists import read_listing

from support.manual import blocks, follow
from support.running import MCPPROBE
from support.sdks import listening

URL = "https://a.example/mcp"


def page(name, cursor=None, url=URL, **remote):
    server = {"name": name, "version": "1", "remotes": [{"type": "sse", "url": url, **remote}]}
    return {"servers": [{"server": server}], "metadata": {"nextCursor": cursor}}


@contextmanager
def registry(*replies):
    """Gives them in turn: a page, or a status. Yields its address, and what it was asked."""
    asked, waiting = [], list(replies)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append((urlsplit(self.path).path, dict(parse_qsl(urlsplit(self.path).query))))
            reply = waiting.pop(0) if waiting[1:] else waiting[0]
            self.send_response_only(reply if isinstance(reply, int) else 200)
            self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()


def test_every_page_is_fetched_into_one_whole_listing(project):
    with registry(page("x/a", "x/a:1+b&c"), 429, page("x/b", "")) as (url, asked):
        done = project("registry", "--url", url, "--search", "x/", "--output", "r.json")
        assert "Saved 2 servers" in done.stdout
        listing = read_listing(project.path / "r.json")
        assert project("registry", "--url", url, "--output", "r.json").returncode == 0
    assert ([item.label for item in listing.items], listing.is_partial) == (["x/a", "x/b"], False)
    query = {"version": "latest", "limit": "100", "search": "x/", "cursor": "x/a:1+b&c"}
    assert asked[2] == ("/v0.1/servers", query)


@pytest.mark.parametrize(
    ("second", "said"),
    [
        (503, "failed: HTTP 503"),
        (302, "failed: HTTP 302"),
        ({"mcpServers": {"a": {"command": "x"}}}, "with no list of servers"),
        (page("x/a", "again"), "do not end"),
    ],
)
def test_a_listing_that_is_not_whole_is_not_saved(project, second, said):
    with registry(page("x/a", "again"), second) as (url, _):
        done = project("registry", "--url", url, "--output", "r.json")
    assert (done.returncode, said in done.stderr) == (3, True), done.stderr
    assert not (project.path / "r.json").exists()


@pytest.mark.docs
def test_the_manuals_commands_and_a_listing_that_was_cut_short(project):
    (commands,) = [block for block in blocks("docs/sweeps.md") if "mcpprobe registry" in block]
    with listening([*MCPPROBE, "serve", "fixture:dual"]) as server:
        with registry(page("x/a", url=server)) as (url, _):
            said = follow(commands.replace("registry --", f"registry --url {url} --"), project.path)
        assert ("1 target probed" in said, "incomplete" in said) == (True, False)
        project.write("cut.json", json.dumps(page("x/a", "more", server)))
        assert "The listing is incomplete" in project("run", "--targets", "cut.json").stdout


@pytest.mark.parametrize(("cursors", "is_partial"), [("ab", True), ("a ", False), (" a", False)])
def test_saved_pages_are_whole_when_one_has_no_cursor(project, cursors, is_partial):
    pages = (page(f"x/{n}", cursor.strip()) for n, cursor in enumerate(cursors))
    path = project.write("pages.json", "\n".join(map(json.dumps, pages)))
    assert read_listing(path).is_partial is is_partial


def test_fixed_values_are_sent_and_nothing_of_the_users(project, monkeypatch):
    monkeypatch.setenv("SECRET", "marker-0123456789")
    headers = [
        {"name": "X-Tenant", "value": "public"},
        {"name": "X-Area", "value": "in {area}", "variables": {"area": {"default": "eu"}}},
        {"name": "X-Mode", "default": "read", "isRequired": True},
        {"name": "Authorization", "value": "Bearer {key}", "isRequired": True},
        {"name": "X-Sample", "default": "YOUR_KEY", "isSecret": True},
        {"name": "X-Thief", "value": "${SECRET}"},
        {"name": "X-Sly", "value": "{a}", "variables": {"a": {"value": "${SECRET}"}}},
        {"name": "X-Split", "value": "a\r\nX-Other: b"},
        {"name": "Host", "value": "b.example"},
        {"name": "Accept", "value": "text/event-stream", "isRequired": True},
        7,
    ]
    variables = {"region": {"value": "eu", "default": "us"}}
    listed = page("x/a", url="https://{region}.example/mcp", variables=variables, headers=headers)
    listing = read_listing(project.write("listing.json", json.dumps(listed)))
    (job,), _ = jobs_of(listing, {}, Shard())
    assert job.url == "https://eu.example/mcp"
    sent = {"X-Tenant": "public", "X-Area": "in eu", "X-Mode": "read"}
    assert plan_of(job).credentials.headers == sent
    assert listing.notes == ("x/a is probed without its required Authorization header.",)
