"""What a user sees first: an ordinary server, a gated one, and the usual mistakes."""

import socket
import ssl
import sys

import pytest
import trustme

from mcpprobe.probes.catalogue import server_probes

from support.running import cli, probe
from support.scripted import OldSse, Scripted, error

pytestmark = pytest.mark.slow

TOOLS = [{"name": f"tool_{n}", "inputSchema": {"type": "object"}} for n in range(103)]
HOSTS = {"host.claude-desktop", "host.claude-code", "host.chatgpt-connector", "host.codex"}


class Paged(Scripted):
    def answer(self, method, params):
        if method != "tools/list" or not str(params.get("cursor", 0)).isdecimal():
            return super().answer(method, params)
        start = int(params.get("cursor", 0))
        more = {"nextCursor": str(start + self.size)} if start + self.size < len(TOOLS) else {}
        return {"result": {"tools": TOOLS[start : start + self.size], **more}}


class Gated(Scripted):
    status, challenge = 401, "Bearer"

    def handle(self, http):
        if http.headers.get("Authorization") == "Bearer let-me-in":
            return super().handle(http)
        return http.reply(self.status, headers={"WWW-Authenticate": self.challenge})


@pytest.fixture
def said(tmp_path):
    """Runs the command, checks its exit code, and gives all that it printed as one line."""

    def run(*arguments, exit=3, env=None):
        done = cli("run", "--quick", *arguments, cwd=tmp_path, env=env)
        assert done.returncode == exit, done.stdout + done.stderr
        assert len((done.stdout + done.stderr).splitlines()) < 20
        return " ".join((done.stdout + done.stderr).split())

    return run


@pytest.mark.parametrize(("size", "pages"), [(103, 1), (10, 11)])
def test_a_server_with_103_tools(size, pages):
    with Paged(size=size) as server:
        run = probe(server.url, "2025-06-18")
    facts = run["lifecycle.initialize-result"].facts
    assert (facts["method"], facts["http_status"]) == ("initialize", 200)
    assert facts["protocol_version"] == "2025-06-18"
    listed = run["tools.list-result"]
    assert (listed.status, listed.facts["tool_count"]) == ("SUPPORTED", 103)
    assert listed.facts["pages"] == pages
    unknown = run["jsonrpc.unknown-method"]
    assert (unknown.status, unknown.facts["error_code"]) == ("SUPPORTED", -32601)
    assert (run.violations("MUST"), run.exit) == (set(), 0)


def test_tasks_get_where_it_exists():
    run = probe("fixture:legacy-tasks", "2025-11-25", only=["tasks.get-method"])
    assert run["tasks.get-method"].status == "SUPPORTED"


def test_tasks_get_where_it_does_not():
    run = probe("fixture:modern", "2026-07-28", only=["tasks.get-method"])
    record = run["tasks.get-method"]
    assert (record.status, record.facts["error_code"]) == ("NOT_SUPPORTED", -32601)
    assert (record.scope, record.violation, run.exit) == ("extension", None, 0)


@pytest.mark.parametrize("status", [401, 403])
def test_a_gated_server(status):
    with Gated(status=status) as server:
        run = probe(server.url)
    at_gate = {id_ for id_, entry in server_probes().items() if entry.at_gate}
    others = [
        r
        for r in run.records
        if r.probe not in at_gate and not r.probe.startswith(("host.", "auth."))
    ]
    assert {record.status for record in others} == {"AUTH_REQUIRED"}
    assert {r.status for r in run.records if r.probe in HOSTS} == {"NOT_TESTED"}
    assert run.exit == 3
    assert "--bearer-env" in run.output.trouble.next_step


def test_a_403_with_no_challenge_is_not_about_credentials():
    with Gated(status=403, challenge="") as server:
        run = probe(server.url, quick=True)
    assert {r.status for r in run.records if r.probe == "revision.supported"} == {"UNKNOWN"}
    assert run.exit == 3


def test_credentials_open_a_gated_server():
    with Gated() as server:
        run = probe(
            server.url, "2025-06-18", quick=True, headers=["Authorization: Bearer let-me-in"]
        )
    assert {record.status for record in run.records} == {"SUPPORTED"}


def test_hosts_stay_untested_on_a_conforming_server():
    run = probe("fixture:dual", "2026-07-28", only=["host.*"])
    assert run["revision.supported"].status == "SUPPORTED"
    assert {r.probe: r.status for r in run.records[1:]} == dict.fromkeys(HOSTS, "NOT_TESTED")


def test_a_closed_port(said):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        text = said(f"http://127.0.0.1:{unused.getsockname()[1]}/mcp")
    assert "the connection was refused. Check that the server is running" in text


def test_a_private_certificate_authority(said, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Scripted(tls=context) as server:
        text = said(server.url)
        assert "the TLS certificate was rejected" in text
        assert "set SSL_CERT_FILE" in text
        assert server.received == []
        text = said(server.url, exit=0, env={"SSL_CERT_FILE": str(tmp_path / "ca.pem")})
        assert "2025-06-18 yes" in text
        text = said(server.url, exit=2, env={"SSL_CERT_FILE": str(tmp_path / "absent.pem")})
        assert "SSL_CERT_FILE cannot be read" in text


@pytest.mark.parametrize(
    ("url", "env", "cause"),
    [
        ("https://127.0.0.1:9/mcp", {"HTTPS_PROXY": "unusable://127.0.0.1:9"}, "cannot be used"),
        ("https://127.0.0.1:9/mcp", {"SSL_CERT_FILE": "absent.pem"}, "cannot be read"),
        ("http://127.0.0.999/mcp", {}, "The URL is not valid"),
    ],
)
def test_a_target_that_cannot_be_dialled_stops_the_others_before_they_begin(
    said, tmp_path, url, env, cause
):
    with Scripted() as server:
        assert cause in said(server.url, url, exit=2, env=env)
    assert (server.received, list(tmp_path.iterdir())) == ([], [])


def test_https_to_a_plain_port():
    with Scripted() as server:
        trouble = probe(server.url.replace("http:", "https:"), quick=True, timeout=2).output.trouble
    assert (trouble.cause, trouble.next_step) == (
        "the TLS handshake failed",
        "Try http:// for this port.",
    )


def test_an_html_page(said):
    class Site(Scripted):
        def handle(self, http):
            http.reply(200, b"<!doctype html><h1>Welcome</h1>", media_type="text/html")

    with Site() as server:
        text = said(server.origin)
    assert "no MCP server answered: initialize got HTTP 200 with an HTML page" in text
    assert "Check that the URL is the MCP endpoint" in text


def test_a_url_with_no_scheme(said, tmp_path):
    with Scripted() as server:
        assert f"Did you mean {server.url}?" in said(server.url.removeprefix("http://"), exit=2)
    assert server.received == []
    assert list(tmp_path.iterdir()) == []


def test_a_missing_command(said, tmp_path):
    text = said("--", tmp_path / "absent")
    assert "the command was not found. Check its spelling and PATH" in text


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        (["MODE=test", "node", "server.js"], "Set variables with --env"),
        (["cd", "server", "&&", "node", "."], "No shell runs it"),
        (["server.js"], "Name its interpreter first"),
        (["./server.js"], "its #! line"),
        (["node server.js"], "as separate words"),
    ],
)
def test_a_command_that_is_mistyped(said, tmp_path, command, advice):
    (tmp_path / "server.js").write_text("#!/absent/node\n")
    (tmp_path / "server.js").chmod(0o755)
    assert advice in said("--", *command)


def test_a_command_that_dies_at_once(said):
    program = "import sys; print('x\\n' * 9999, file=sys.stderr); sys.exit('no ' + 'database')"
    text = said("--", sys.executable, "-Sc", program)
    assert "the server process exited with code 1" in text
    assert "| no database Run the command by hand" in text


@pytest.mark.parametrize(("kind", "path"), [(Scripted, "/mcp"), (OldSse, "/sse")])
def test_the_root_in_place_of_the_endpoint(said, kind, path):
    class Routed(kind):
        def handle(self, http):
            return super().handle(http) if http.path == path else http.reply(404, b"Not Found")

    with Routed() as server:
        assert f"MCP answers at {server.origin}{path}. Probe that URL." in said(f"{server.origin}/")


def test_the_root_in_place_of_a_protected_endpoint(said):
    class Routed(Gated):
        challenge = 'Bearer resource_metadata="/metadata"'

        def handle(self, http):
            return super().handle(http) if http.path == "/mcp" else http.reply(404)

    with Routed() as server:
        assert f"MCP answers at {server.url}." in said(f"{server.origin}/")


@pytest.mark.parametrize("path", ["/", "/mcp"])
def test_a_refusal_on_every_path_points_to_a_key_and_to_no_other_path(said, path):
    class Keyed(Scripted):
        def handle(self, http):
            return http.reply(403, {"jsonrpc": "2.0", "id": None, **error(-32001)})

    with Keyed() as server:
        text = said(server.origin + path)
    assert "MCP answers at" not in text
    assert "a missing or wrong key" in text
