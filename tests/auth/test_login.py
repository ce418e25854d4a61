"""`login`, the store, refreshing and `logout`, against the fixture."""

import asyncio
import json
import socket
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import AsyncMock, Mock
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx
import pytest
from filelock import FileLock

from mcpprobe.auth.discovery import NoToken
from mcpprobe.auth.grant import Client
from mcpprobe.auth.oauth import TokenClient
from mcpprobe.auth.store import Store
from mcpprobe.errors import UsageError
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.store.matrix import read_rows
from mcpprobe.reference.authority import CLIENT_ID, CLIENT_SECRET
from mcpprobe.reference.faults import all_faults
from mcpprobe.runner.login import log_out, plan_login
from mcpprobe.runner.plan import plan_run
from mcpprobe.session.policy import RetryPolicy
from mcpprobe.session.session import Handshake, Services, Session
from mcpprobe.targets.options import Options
from mcpprobe.transports.base import TrafficLog
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.request import Request

from support.protected import RESOURCE, Protected, Visitor, Watched, login, oauth_fixture
from support.running import MCPPROBE, cli, probe, run_target
from support.scripted import BarelyModern, Scripted

MODERN = "2026-07-28"


@pytest.fixture
def url():
    with oauth_fixture() as served:
        yield served


def quick(url, **options):
    return probe(url, MODERN, quick=True, **options)


def forms(path):
    return [dict(parse_qsl(form)) for form in Watched.latest.asked(path)]


def expire(url, **changes):
    store = Store(url)
    store.write([replace(grant, issued_at=0, expires_at=1, **changes) for grant in store.grants()])


def altered(address, **changes):
    parts = urlsplit(address)
    query = {k: v for k, v in (dict(parse_qsl(parts.query)) | changes).items() if v is not None}
    return parts._replace(query=urlencode(query)).geturl()


def test_the_flow_with_dynamic_registration(url):
    grant = login(url)
    (registered,) = map(json.loads, Watched.latest.asked("/register"))
    (asked,), (redeemed,) = forms("/authorize"), forms("/token")
    assert registered["application_type"] == "native"
    assert registered["redirect_uris"] == [asked["redirect_uri"]]
    assert asked["redirect_uri"].startswith("http://127.0.0.1:")
    assert (asked["code_challenge_method"], asked["scope"]) == ("S256", "mcp offline_access")
    assert asked["resource"] == redeemed["resource"] == url
    assert len(asked["state"]) >= 32
    assert Store(url).grants() == [grant]


def test_a_run_uses_it_and_stays_apart_from_an_anonymous_one(url, tmp_path):
    login(url)
    signed_in, anonymous = quick(url, root=tmp_path), quick(url, root=tmp_path, anonymous=True)
    assert (signed_in.exit, anonymous.exit) == (0, 3)
    rows = read_rows(Root(tmp_path))
    assert {row.target.auth: row.core["revision.supported"] for row in rows} == {
        "login": "SUPPORTED",
        "none": "AUTH_REQUIRED",
    }
    assert len(Watched.latest.asked("/register")) == 1


def test_it_is_for_that_url_alone(url):
    login(url)
    assert quick(f"{url}/").output.target.auth == "login"
    for other in (url.replace("/mcp", "/sse"), f"{url}?tenant=2"):
        assert quick(other).output.target.auth == "none"
    assert quick(url, headers=["Authorization: Bearer given"]).output.target.auth == "bearer"


def test_over_the_old_transport():
    with oauth_fixture(transport="sse") as url:
        login(url)
        run = probe(url, "2024-11-05", quick=True)
    assert (run.output.target.transport, run.exit) == ("sse", 0)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no modes")
def test_only_the_user_can_read_the_store(url, config_folder):
    login(url)
    path = Store(url).path
    assert config_folder in path.parents
    assert [stat.S_IMODE(p.stat().st_mode) for p in (path, path.parent)] == [0o600, 0o700]


@pytest.mark.parametrize(
    "options",
    [
        {"client_id": CLIENT_ID, "client_secret_env": "SECRET"},
        {"client_metadata_url": "https://app.invalid/client.json"},
    ],
)
def test_a_client_that_needs_no_registration(url, monkeypatch, options):
    monkeypatch.setenv("SECRET", CLIENT_SECRET)
    assert login(url, **options).client.id == next(iter(options.values()))
    assert (Watched.latest.asked("/register"), quick(url).exit) == ([], 0)


def test_a_response_with_the_wrong_state_is_discarded_and_the_right_one_still_taken(url):
    def strays_first(address):
        forged = [altered(address, state=state, code="forged") for state in ("guess", "é", None)]
        return [*forged, address.replace("/callback", "/favicon.ico"), address]

    login(url, visitor := Visitor(strays_first))
    assert visitor.strays == 3
    assert [form["code"] == "forged" for form in forms("/token")] == [False]


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"iss": "https://other.invalid"}, "names another issuer"),
        ({"iss": None}, "lacks the promised iss"),
        ({"iss": "https://other.invalid", "error": "access_denied"}, "names another issuer"),
        (
            {"code": None, "error": "access_denied", "error_description": "No"},
            r"denied\). It says: No",
        ),
    ],
)
def test_a_response_that_is_not_believed_or_says_no(url, changes, said):
    with pytest.raises(NoToken, match=said):
        login(url, Visitor(lambda address: [altered(address, **changes)]))
    assert (forms("/token"), Store(url).grants()) == ([], [])


def test_iss_may_be_missing_where_it_was_not_promised():
    with oauth_fixture(all_faults()["auth.iss-parameter"].part) as url:
        assert login(url, Visitor(lambda address: [altered(address, iss=None)])).access_token


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("auth.pkce-advertised", "PKCE"),
        ("auth.as-issuer-match", "another issuer"),
        ("auth.resource-metadata-resource-match", "another resource"),
        ("auth.as-metadata-rfc8414-or-oidc", "metadata could not be had"),
        ("auth.dynamic-registration-may", "--client-id"),
    ],
)
def test_it_stops_before_the_browser_where_a_client_must(fault, said):
    with oauth_fixture(all_faults()[fault].part) as url, pytest.raises(NoToken, match=said):
        login(url, visitor := Visitor())
    assert visitor.pages == []


@pytest.mark.parametrize(
    "fault",
    ["auth.resource-metadata-discovery", "auth.as-metadata-rfc8414", "auth.default-endpoints"],
)
def test_it_finds_the_authorization_server_in_each_revisions_way(fault):
    with oauth_fixture(all_faults()[fault].part) as url:
        login(url)
        assert quick(url).exit == 0


class Issues(Protected):
    """Signs anyone in. The one token that works is the latest, and none says when it expires."""

    issued = 0

    def admits(self, http):
        return http.headers.get("Authorization") == f"Bearer access-{self.issued}"

    def handle(self, http):
        if http.path == "/registration":
            return http.reply(201, {"client_id": "new"})
        if http.path.startswith("/authorization"):
            asked = dict(parse_qsl(urlsplit(http.path).query))
            back = altered(asked["redirect_uri"], state=asked["state"], code="a-code")
            return http.reply(302, b"", {"Location": back})
        if http.path == "/token":
            self.issued += 1
            return http.reply(
                200, {f"{k}_token": f"{k}-{self.issued}" for k in ("access", "refresh")}
            )
        return super().handle(http)


class InSessions(Issues):
    versions = ("2025-06-18",)

    def handle(self, http):
        method = (http.message or {}).get("method", "initialize")
        in_order = http.headers.get("MCP-Protocol-Version") in self.versions
        if method != "initialize" and not (in_order and "Mcp-Session-Id" in http.headers):
            return http.reply(400)
        return super().handle(http)

    def respond(self, http, request, response):
        http.reply(200, response, {"Mcp-Session-Id": "one"})


class OnlyModern(BarelyModern, Issues):
    def handle(self, http):
        if http.message and http.headers.get("MCP-Protocol-Version") != MODERN:
            return http.reply(400) if http.path == "/mcp" else super().handle(http)
        return super().handle(http)


@pytest.mark.parametrize("kind", [InSessions, OnlyModern])
@pytest.mark.parametrize("method", ["tools/list", "tools/call"])
def test_it_finds_a_challenge_that_only_some_method_gets(kind, method):
    challenge = 'Bearer resource_metadata="{origin}/about", scope="write"'
    with kind(gates=[method], challenge=challenge, resource_at="/about") as server:
        assert login(server.url).scope == "write"


@pytest.mark.parametrize("reply", [(403,), (302, b"", {"Location": "/"})], ids=lambda r: r[0])
def test_a_server_of_march_that_has_no_404_for_unknown_paths(reply):
    replies = dict.fromkeys([RESOURCE, f"{RESOURCE}/mcp"], reply)
    with Issues(challenge="Bearer", replies=replies) as server:
        assert login(server.url).issuer == server.origin


def test_a_server_that_has_no_use_for_it():
    with Scripted() as server, pytest.raises(NoToken, match="open server"):
        login(server.url)
    keyed = Protected(challenge=None, resource_at=None, authority_at=None)
    with keyed, pytest.raises(NoToken, match="API key"):
        login(keyed.url)


def test_nobody_comes_back(url):
    with pytest.raises(NoToken, match="--wait"):
        login(url, Visitor(lambda _: []), wait=0.01)


def test_a_port_in_use(url):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UsageError, match="--port"):
        login(url, port=taken.getsockname()[1])


def test_an_expired_token_is_refreshed_once_however_many_runs_need_it(url):
    first = login(url)
    expire(url)
    with ThreadPoolExecutor(3) as pool:
        assert [run.exit for run in pool.map(quick, [url] * 3)] == [0, 0, 0]
    assert [form["grant_type"] for form in forms("/token")[1:]] == ["refresh_token"]
    assert forms("/token")[1]["resource"] == url
    assert Store(url).grant().refresh_token not in (None, first.refresh_token)


def test_a_token_that_is_refused_early_is_refreshed_too(url):
    login(url)
    Watched.latest.access.clear()
    assert {record.status for record in quick(url).records} == {"SUPPORTED"}


@pytest.mark.parametrize("method", ["notifications/initialized", "tools/list"])
def test_so_is_one_that_is_refused_after_an_open_handshake(method):
    with Issues(gates=[method]) as server:
        login(server.url)
        server.issued += 1
        run = probe(server.url, "2025-11-25", quick=True)
    assert ({record.status for record in run.records}, server.issued) == ({"SUPPORTED"}, 3)


@pytest.mark.parametrize(("runs_tool", "times"), [(False, 2), (True, 1)])
async def test_a_refused_request_is_sent_once_more_unless_it_runs_a_tool(runs_tool, times):
    attempt = AsyncMock(return_value=Exchange(Request(runs_tool=runs_tool), status=401))
    tokens = Mock(recover=AsyncMock(return_value=True))
    services = Services(TrafficLog(), RetryPolicy(Options()), tokens, None, Mock())
    await Session(services, Mock(), Mock(), None, Handshake.NONE)._with_retries(attempt)
    assert attempt.await_count == times


async def test_an_interrupt_does_not_lose_a_refresh_token_that_works_only_once(url, monkeypatch):
    first = await asyncio.to_thread(login, url)
    expire(url)
    stop, refresh = asyncio.Event(), TokenClient.refresh

    async def interrupted(self, grant):
        fresh = await refresh(self, grant)
        stop.set()
        await asyncio.sleep(0.05)
        return fresh

    monkeypatch.setattr(TokenClient, "refresh", interrupted)
    result = await run_target(plan_run(url, Options(quick=True)), None, stop)
    assert result.output.interrupted
    assert Store(url).grant().refresh_token != first.refresh_token


async def test_a_lock_that_is_never_released_is_reported(url, monkeypatch):
    monkeypatch.setattr("mcpprobe.auth.store._LOCK_SECONDS", 0.01)
    await asyncio.to_thread(login, url)
    with FileLock(Store(url).path.with_suffix(".lock")), pytest.raises(OSError, match="lock"):
        await log_out(plan_login(url, Options()), None)
    assert Store(url).grants()


def test_its_token_is_no_second_users(url, monkeypatch):
    monkeypatch.setenv("SAME", login(url).access_token)
    with pytest.raises(UsageError, match="token of its own"):
        quick(url, other_user_env="SAME")


@pytest.mark.parametrize(
    "changes",
    [
        {"client": Client("id", None, "unheard-of")},
        {"access_token": "a\nb"},
        {"revocation_endpoint": 1},
        {"scope": []},
    ],
)
def test_a_stored_login_with_an_impossible_value_is_damaged(url, changes):
    grant = login(url)
    Store(url).write([replace(grant, **changes)])
    with pytest.raises(UsageError, match="damaged"):
        quick(url)


@pytest.mark.parametrize("refresh_token", [None, "one-that-was-revoked"])
def test_a_login_that_has_ended_says_so(url, refresh_token):
    login(url)
    expire(url, refresh_token=refresh_token)
    run = quick(url)
    assert (run.exit, {record.status for record in run.records}) == (3, {"NOT_TESTED"})
    assert "mcpprobe login" in run.output.trouble.next_step


def test_each_issuer_keeps_its_own_login(url):
    real = login(url)
    store = Store(url)
    store.write([replace(real, issuer="https://other.invalid")])
    again = login(url)
    assert [grant.issuer for grant in store.grants()] == ["https://other.invalid", real.issuer]
    assert (store.grant(), store.grant("https://other.invalid").client) == (again, real.client)
    with pytest.raises(UsageError, match="--issuer"):
        quick(url, issuer="https://third.invalid")
    asyncio.run(log_out(plan_login(url, Options()), real.issuer))
    assert [grant.issuer for grant in store.grants()] == ["https://other.invalid"]


@pytest.mark.parametrize("content", ["", "[]", '{"grants": [{"client": {}}]}'])
def test_a_damaged_store_is_named_and_can_be_replaced(url, content):
    store = Store(url)
    store.prepare()
    store.path.write_text(content)
    with pytest.raises(UsageError, match=store.path.name):
        quick(url)
    assert quick(url, anonymous=True).exit == 3
    assert [login(url)] == store.grants()


def test_logout_removes_the_tokens_even_when_it_cannot_revoke_them():
    with oauth_fixture() as url:
        login(url)
    (removal,) = asyncio.run(log_out(plan_login(url, Options()), None))
    assert (removal.revoked, Store(url).path.exists()) == (False, False)


@pytest.mark.slow
def test_the_commands_with_the_answer_pasted_from_another_machine(url, tmp_path):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [*MCPPROBE, "login", "--no-browser", url]
    with subprocess.Popen(command, cwd=tmp_path, text=True, **pipes) as process:
        try:
            page = next(line for line in process.stderr if line.startswith("http"))
            process.stdin.write(httpx.get(page.strip(), timeout=60).headers["location"] + "\n")
            process.stdin.flush()
            assert process.wait(120) == 0  # with its input still open
            said = process.stdout.read()
        finally:
            process.kill()
    grant = Store(url).grant()
    assert f"Signed in to {url}" in said
    assert not [secret for secret in grant.secrets if secret in said]
    assert not list(tmp_path.iterdir())

    done = cli("logout", url, "--format", "json", cwd=tmp_path)
    assert json.loads(done.stdout)["removed"] == [
        {"issuer": grant.issuer, "revoked": True, "reason": None}
    ]
    assert (Watched.latest.access, Watched.latest.refresh, Store(url).grants()) == ({}, {}, [])
    assert "There is no login" in cli("logout", url, cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("target", "options", "said"),
    [
        ("fixture:oauth", {}, "mcpprobe serve"),
        ("http://me:word@127.0.0.1:9/mcp", {}, "user and password"),
        ("http://127.0.0.1:9/mcp", {"client_metadata_url": "https://app.invalid"}, "with a path"),
        ("http://127.0.0.1:9/mcp", {"client_secret_env": "SECRET"}, "goes with --client-id"),
        ("http://127.0.0.1:9/mcp", {"issuer": "http://auth.invalid"}, "https"),
    ],
)
def test_bad_usage(target, options, said):
    with pytest.raises(UsageError, match=said):
        login(target, **options)
