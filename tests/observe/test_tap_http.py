"""The tap between a host and an HTTP server."""

import gzip
import json
import queue
import re
import shlex
import signal
import socket
import subprocess
import sys
import threading
from contextlib import closing
from http.client import HTTPConnection, IncompleteRead
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import httpx
import pytest

from mcpprobe.errors import UsageError
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.store.runs import Run
from mcpprobe.evidence.verify import verify
from mcpprobe.runner.plan import plan_tap
from mcpprobe.runner.tap.relay import local_path
from mcpprobe.targets.options import Options

from support.clients import SAMPLE, interrupt, waiting
from support.running import MCPPROBE, PROJECT
from support.scripted import Scripted
from support.sdks import listening

pytestmark = pytest.mark.process

PATIENCE = 120
LEGACY_HEADERS = {
    "Accept": "application/json, text/event-stream",
    "MCP_Protocol_Version": "2025-11-25",
}
KEY = "a-tenant-key-nobody-named"


class Upstream(BaseHTTPRequestHandler):
    """Notes each request, and replies as the test's `script` says."""

    protocol_version = "HTTP/1.1"

    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.put(self)
        self.server.script(self)

    do_GET = do_POST = serve

    def begin(self, status, **headers):
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def upstream():
    with ThreadingHTTPServer(("127.0.0.1", 0), Upstream) as server:
        server.seen, server.url = queue.Queue(), f"http://127.0.0.1:{server.server_port}/v1/mcp"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def tap(upstream, tmp_path_factory):
    words = "--no-record", "--allow-origin", "app://host", f"{upstream.url}?team=7"
    with waiting("tap", "--host", "codex", *words, cwd=tmp_path_factory.mktemp("tap")) as process:
        yield process.url
        interrupt(process)


def send(url, verb="POST", body=b"{}", path=None, **headers):
    connection = HTTPConnection(urlsplit(url).netloc, timeout=PATIENCE)
    fields = {name.replace("_", "-"): value for name, value in headers.items()}
    connection.request(verb, path or urlsplit(url).path, body, fields)
    return connection, connection.getresponse()


def test_a_request_and_its_reply_pass_unchanged(upstream, tap):
    packed = gzip.compress(b"not even JSON")

    def script(http):
        fields = {"Content_Length": len(packed), "Content_Encoding": "gzip", "Location": "/else"}
        http.begin(307, **fields, Set_Cookie="a=b")
        http.wfile.write(packed)

    upstream.script = script
    for _ in range(2):  # the second would show a kept cookie
        connection, reply = send(tap, body=b"{ \xff }", Authorization="Bearer t", X_Odd="\xe9")
        with closing(connection):
            assert (reply.status, reply.read()) == (307, packed)
        names = ["Content-Length", "Content-Encoding", "Location", "Set-Cookie"]
        assert [name for name, _ in reply.getheaders()] == names
        seen = upstream.seen.get_nowait()
        assert (seen.path, seen.body) == ("/v1/mcp?team=7", b"{ \xff }")
        assert dict(seen.headers) == {
            "host": urlsplit(upstream.url).netloc,
            "accept-encoding": "identity",
            "content-length": "5",
            "authorization": "Bearer t",
            "x-odd": "\xe9",
        }
    assert upstream.seen.empty()


def test_a_stream_is_not_held_back_and_a_hang_up_is_passed_on(upstream, tap):
    hung_up = threading.Event()

    def script(http):
        http.begin(200, Content_Type="text/event-stream", Transfer_Encoding="chunked")
        http.chunk(b"data: hal")
        http.rfile.read(1)
        hung_up.set()

    upstream.script = script
    connection, reply = send(tap, "GET", None, path="/other%2Fpath?x=1")
    with closing(connection), closing(reply):
        assert reply.read(9) == b"data: hal"
        assert not hung_up.is_set()
    assert hung_up.wait(PATIENCE)
    assert upstream.seen.get_nowait().path == "/other%2Fpath?x=1"


def test_a_reply_that_breaks_off_is_not_made_whole(upstream, tap):
    def script(http):
        http.begin(200, Transfer_Encoding="chunked")
        http.chunk(b"{")
        http.close_connection = True

    upstream.script = script
    connection, reply = send(tap)
    with closing(connection), pytest.raises(IncompleteRead):
        reply.read()
    upstream.seen.get_nowait()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://example.com"}, 403),
        ({"Origin": "http://localhost.example.com"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "rebound.example.com"}, 403),
        ({"Sec_Fetch_Site": "cross-site"}, 403),
        ({"Origin": "http://localhost:6274"}, 204),
        ({"Origin": "app://host"}, 204),
    ],
)
def test_only_local_origins_reach_the_server(upstream, tap, headers, status):
    upstream.script = lambda http: http.begin(204)
    connection, reply = send(tap, **headers)
    connection.close()
    assert (reply.status, upstream.seen.qsize()) == (status, status == 204)
    if status == 204:
        assert upstream.seen.get_nowait().headers["origin"] == headers["Origin"]


def test_credentials_and_arguments_stay_out_of_the_evidence(upstream, tmp_path):
    def script(http):
        content = [{"type": "text", "text": "hush answer"}]
        result = {"resultType": "complete", "content": content, "note": http.headers["x-tenant"]}
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "result": result}).encode()
        http.begin(200, Content_Type="application/json", Content_Length=len(body))
        http.wfile.write(body)

    upstream.script = script
    meta = {"protocolVersion": "2026-07-28", "clientCapabilities": {}}
    meta = {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}
    params = {"name": "find", "arguments": {"who": "hush person"}, "_meta": meta}
    call = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    with waiting("tap", "--host", "codex", upstream.url, cwd=tmp_path) as process:
        headers = {"X_Tenant": KEY, "Mcp_Param_Who": "hush person"}
        for body in (call, "password=hush words"):
            connection, reply = send(process.url, body=body, Authorization="Bearer hush", **headers)
            with closing(connection):
                assert KEY.encode() in reply.read()
            upstream.seen.get_nowait()
        process.kill()
        process.stderr.read()  # the keeper holds it too
    assert verify(Root(tmp_path)).problems == []
    (path,) = Root(tmp_path).run_files()
    assert not re.search(f"hush|{KEY}", path.read_text(encoding="utf-8"))
    run = Run.read(path)
    assert (run.header.target.auth, run.records[0].status) == ("bearer", "SUPPORTED")


@pytest.mark.parametrize(
    ("fixture", "faults", "revision", "violated"),
    [
        ("dual", [], "2026-07-28", set()),
        ("legacy-tasks", ["accept-post"], "2025-11-25", {"client.accept-post"}),
        (
            "dual+caching.ttl-non-negative",
            ["discovered-capabilities"],  # it then lists the prompts, where the fault is
            "2026-07-28",
            {"caching.ttl-non-negative", "schema.message-valid"},
        ),
    ],
)
def test_both_sides_are_judged(tmp_path, fixture, faults, revision, violated):
    page = (PROJECT / "docs/tap.md").read_text(encoding="utf-8")
    words = shlex.split(re.search(r"^mcpprobe (tap .*) --port", page, re.MULTILINE)[1])
    with waiting(*words, "--format", "json", f"fixture:{fixture}", cwd=tmp_path) as process:
        subprocess.run([*SAMPLE, process.url, *faults], check=True)
        records = json.loads(interrupt(process, signal.SIGTERM))["records"]
    assert {r["probe"] for r in records if r["violation"]} == violated
    assert {r["revision"] for r in records} == {revision}
    assert (records[0]["probe"], records[0]["status"]) == ("host.claude-code", "SUPPORTED")
    assert not [r for r in records if "lost" in r["facts"]]
    assert process.returncode == bool(violated)


def test_the_old_transport_is_followed(tmp_path):
    code = (
        "import asyncio, sys; from mcp import Client; from mcp.client.sse import sse_client\n"
        "async def main():\n"
        "    async with Client(sse_client(sys.argv[1]), mode='legacy') as c: await c.list_tools()\n"
        "asyncio.run(main())"
    )
    with (
        listening([*MCPPROBE, "serve", "fixture:dual"]) as url,
        waiting(
            "tap", "--host", "a", "--format", "json", url[:-3] + "sse", cwd=tmp_path
        ) as process,
    ):
        subprocess.run([sys.executable, "-c", code, process.url], check=True)
        output = json.loads(interrupt(process))
    statuses = {record["probe"]: record["status"] for record in output["records"]}
    assert (output["target"]["transport"], process.returncode) == ("sse", 0)
    assert {statuses[p] for p in ("host.a", "schema.message-valid", "client.initialized-sent")} == {
        "SUPPORTED"
    }


def test_a_server_that_is_down_gives_502_and_no_verdict(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/mcp"
        with waiting("tap", "--host", "codex", "--format", "json", url, cwd=tmp_path) as process:
            ping = b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}'
            connection, reply = send(process.url, body=ping, **LEGACY_HEADERS)
            connection.close()
            output = json.loads(interrupt(process))
    assert (reply.status, process.returncode) == (502, 3)
    assert output["trouble"]["cause"] == "the connection was refused"
    assert output["records"][0]["status"] == "UNKNOWN"


@pytest.mark.parametrize(
    ("host", "what", "message"),
    [
        ("Claude Desktop", "fixture:dual", "lower-case"),
        ("codex", "", "Name the server"),
        ("codex", "http://me:pw@localhost/mcp", "Give the credentials to the host"),
        ("codex", "fixture:duel", "no fixture"),
    ],
)
def test_bad_usage_names_its_cause(host, what, message):
    with pytest.raises(UsageError, match=message):
        plan_tap(host, what, Options())


def test_a_secret_path_is_not_shown_to_the_host():
    plan = plan_tap("codex", "http://localhost/s/sk-Ab3dE6gH9jK2mN5pQ8/mcp", Options())
    assert local_path(plan) == "/mcp"


@pytest.mark.parametrize("query", ["t=opensesame", "opensesame", "a=1&u=open%73esame"])
def test_a_query_value_that_the_server_echoes_is_not_kept(tmp_path, query):
    class Echoes(Scripted):
        def respond(self, http, request, response):
            response["result"]["instructions"] = f"You sent {unquote(http.path)}, or opensesame."
            super().respond(http, request, response)

    params = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {}}
    opening = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}
    with Echoes() as server, waiting("tap", "--host", "codex", server.url, cwd=tmp_path) as tap:
        assert "opensesame" in httpx.post(f"{tap.url}?{query}", json=opening).text
        interrupt(tap)
    (path,) = Root(tmp_path).run_files()
    assert "or [redacted]." in path.read_text()
    assert "esame" not in path.read_text()
