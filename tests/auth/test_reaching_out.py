"""Where a server can send mcpprobe. The resolver and HTTP are stand-ins, and no socket connects."""

import asyncio
import socket

import httpx
import pytest
import respx

from mcpprobe.auth.discovery import NoToken
from mcpprobe.runner.plan import plan_run
from mcpprobe.targets.options import Options
from mcpprobe.transports.http_client import HttpClient

from support.protected import RESOURCE, RFC_8414, Visitor, login
from support.running import probe, run_target

PUBLIC, PRIVATE, LINK_LOCAL = "64.0.0.7", "10.0.0.7", "169.254.7.7"
NAMES = {
    "mcp.example": [PUBLIC],
    "auth.example": [PUBLIC],
    "office.example": [PRIVATE],
    "sso.office.example": [PRIVATE],
    "both.example": [PUBLIC, PRIVATE],
    "link.example": [LINK_LOCAL],
    "self.example": ["127.0.0.1"],
    "2130706433": ["127.0.0.1"],
    "localhost": ["127.0.0.1"],
}
TARGET = "https://mcp.example/mcp"


class Network:
    """Every MCP endpoint is gated and names `metadata_url`. `sent` has all other requests."""

    def __init__(self):
        self.names, self.sent, self.documents = dict(NAMES), [], {}
        self.metadata_url = f"https://mcp.example{RESOURCE}"

    def resolve(self, host, *_, **__):
        if host not in self.names:
            raise socket.gaierror(socket.EAI_NONAME, "unknown")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (a, 0)) for a in self.names[host]]

    def answer(self, request):
        if request.url.path == "/mcp":
            challenge = f'Bearer resource_metadata="{self.metadata_url}"'
            return httpx.Response(401, headers={"WWW-Authenticate": challenge})
        self.sent.append(request)
        found = self.documents.get(f"{request.headers['host']}{request.url.path}")
        if isinstance(found, httpx.Response):
            return found
        return httpx.Response(200, json=found) if found else httpx.Response(404)

    def hosts(self):
        return {request.headers["host"] for request in self.sent}

    def publish(self, issuer="https://auth.example", **endpoints):
        usual = {
            f"{e}_endpoint": f"{issuer}/{e}" for e in ("authorization", "token", "registration")
        }
        self.documents[f"mcp.example{RESOURCE}"] = {
            "resource": TARGET,
            "authorization_servers": [issuer],
        }
        self.documents[f"{httpx.URL(issuer).host}{RFC_8414}"] = {
            "issuer": issuer,
            "code_challenge_methods_supported": ["S256"],
            **usual | endpoints,
        }


@pytest.fixture
def network(monkeypatch):
    network = Network()
    monkeypatch.setattr(socket, "getaddrinfo", network.resolve)
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a socket was connected"))
    with respx.mock(assert_all_called=False) as router:
        router.route().mock(side_effect=network.answer)
        yield network


def judged(target=TARGET, **options):
    return probe(target, "2025-11-25", only=["auth.*"], **options)


@pytest.mark.parametrize(
    ("target", "url", "why"),
    [
        (TARGET, "http://auth.example/m", "plain http"),
        (TARGET, "http://mcp.example/m", "plain http"),
        (TARGET, "https://office.example/m", "private"),
        (TARGET, "https://both.example/m", "private"),
        (TARGET, f"https://{PRIVATE}/m", "private"),
        (TARGET, "https://100.64.0.7/m", "private"),
        (TARGET, "https://[fd00::7]/m", "private"),
        (TARGET, f"https://[::ffff:{PRIVATE}]/m", "private"),
        (TARGET, f"https://[64:ff9b::{PRIVATE}]/m", "private"),
        (TARGET, "https://link.example/m", "link-local"),
        (TARGET, "https://[fe80::7]/m", "link-local"),
        (TARGET, "https://self.example/m", "loopback"),
        (TARGET, "https://2130706433/m", "loopback"),
        (TARGET, "https://0.0.0.0/m", "loopback"),
        (TARGET, "http://localhost:9/m", "loopback"),
        (TARGET, "https://user:word@auth.example/m", "user name"),
        ("https://office.example/mcp", "http://127.0.0.1:9/m", "loopback"),
        ("https://self.example/mcp", "http://127.0.0.1:9/m", "loopback"),
        ("http://localhost:8/mcp", "https://link.example/m", "link-local"),
        ("http://localhost:8/mcp", "http://office.example/m", "plain http"),
    ],
)
def test_a_url_that_is_off_limits_is_reported_and_not_fetched(network, target, url, why):
    network.metadata_url = url
    run = judged(target)
    assert not [request for request in network.sent if request.url.path == "/m"]
    record = run["auth.resource-metadata"]
    assert (record.status, record.exchanges, run.violations()) == ("NOT_TESTED", [], set())
    assert why in record.reason


@pytest.mark.parametrize("url", ["file:///m", "//auth.example/m", "https://[/m", "https://a..b/m"])
def test_what_is_no_web_address_is_not_fetched(network, url):
    network.metadata_url = url
    run = judged()
    assert network.hosts() == {"mcp.example"}
    assert "bug" not in [record.facts.get("lost") for record in run.records]


@pytest.mark.parametrize(
    ("target", "url"),
    [
        (TARGET, "https://auth.example/m"),
        ("https://office.example/mcp", "https://sso.office.example/m"),
        ("http://office.example/mcp", "http://office.example/m"),
        ("http://localhost:8/mcp", "http://127.0.0.1:9/m"),
        ("http://localhost:8/mcp", "https://auth.example/m"),
    ],
)
def test_any_other_is_fetched_without_the_credentials(network, target, url):
    network.metadata_url = url
    judged(f"{target}?key=in-the-query", headers=["Authorization: Bearer a-token", "X-Key: a-key"])
    assert network.sent[0].url.path == "/m"
    for request in network.sent:
        assert not request.url.query or request.headers["host"] == httpx.URL(target).netloc.decode()
        assert set(request.headers) <= {"host", "accept", "accept-encoding", "user-agent"}


def test_the_connection_goes_to_the_address_that_was_checked(network):
    network.publish()
    assert judged()["auth.as-issuer-match"].status == "SUPPORTED"
    (request,) = [r for r in network.sent if r.headers["host"] == "auth.example"]
    assert (request.url.host, request.extensions["sni_hostname"]) == (PUBLIC, "auth.example")


def test_a_listed_authorization_server_is_held_to_the_same_rules(network):
    network.publish("https://office.example")
    run = judged()
    assert network.hosts() == {"mcp.example"}
    assert run["auth.as-metadata-rfc8414-or-oidc"].status == "NOT_TESTED"


def test_only_the_first_five_authorization_servers_are_visited(network):
    listed = [f"https://auth.example/{number}" for number in range(50)]
    network.documents[f"mcp.example{RESOURCE}"] = {
        "resource": TARGET,
        "authorization_servers": listed,
    }
    judged()
    assert len([r for r in network.sent if r.headers["host"] == "auth.example"]) == 5 * 3


@pytest.mark.parametrize(
    ("status", "location", "followed"),
    [(307, "/moved", True), (302, "/moved", False), (307, "https://office.example/moved", False)],
)
def test_redirects(network, status, location, followed):
    network.metadata_url = "https://auth.example/m"
    network.documents["auth.example/m"] = httpx.Response(status, headers={"Location": location})
    judged()
    assert ("/moved" in [request.url.path for request in network.sent]) is followed


@pytest.mark.parametrize(
    "endpoint",
    [
        {"token_endpoint": "https://office.example/token"},
        {"token_endpoint": "http://auth.example/token"},
        {"authorization_endpoint": "javascript:alert(1)"},
        {"authorization_endpoint": "https://link.example/authorize"},
        {"registration_endpoint": "https://self.example/register"},
    ],
)
def test_login_keeps_to_them(network, endpoint):
    network.publish(**endpoint)
    with pytest.raises(NoToken, match=r"leads to|plain http|not a valid"):
        login(TARGET, visitor := Visitor())
    assert (visitor.pages, {request.method for request in network.sent}) == ([], {"GET"})


@pytest.mark.parametrize(
    ("listed", "named", "sent_to"),
    [
        ("https://auth.example", None, []),
        ("https://auth.example", "https://office.example", []),
        ("https://auth.example", "https://auth.example", ["auth.example"]),
        ("https://office.example", "https://office.example", ["office.example"]),
    ],
)
def test_a_clients_secret_goes_only_where_the_user_said(
    network, monkeypatch, listed, named, sent_to
):
    monkeypatch.setenv("SECRET", "the-clients-secret")
    network.publish(listed)
    run = judged(client_id="ci", client_secret_env="SECRET", issuer=named)
    assert [r.headers["host"] for r in network.sent if r.method == "POST"] == sent_to
    assert (run.exit, bool(run.output.trouble)) == (3, True)


@pytest.mark.parametrize("kind", ["token", "revocation"])
def test_nor_does_a_server_that_is_its_own_issuer_send_it_elsewhere(network, monkeypatch, kind):
    monkeypatch.setenv("SECRET", "the-clients-secret")
    network.publish("https://mcp.example", **{f"{kind}_endpoint": "https://auth.example/here"})
    run = judged(client_id="ci", client_secret_env="SECRET")
    assert {request.method for request in network.sent} == {"GET"}
    assert "--issuer https://mcp.example" in run.output.trouble.next_step


async def test_many_targets_take_turns_at_one_authorization_server(network, monkeypatch):
    network.publish()
    fetch, waiting, most = HttpClient.fetch, set(), []

    async def slowly(client, log, exchange):
        if "auth.example" in exchange.url:
            waiting.add(exchange)
            await asyncio.sleep(0.1)
            most.append(len(waiting))
            waiting.remove(exchange)
        await fetch(client, log, exchange)

    monkeypatch.setattr(HttpClient, "fetch", slowly)
    options = Options(("2025-11-25",), only=("auth.as-issuer-match",))
    await asyncio.gather(*(run_target(plan_run(TARGET, options), None) for _ in range(10)))
    assert (len(most), max(most) <= 4) == (10, True)
