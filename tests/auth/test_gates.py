"""Finding what a server protects, when that is not every request or not by a token alone."""

import pytest

from mcpprobe.reference.guard import Guard

from support.protected import RESOURCE, TOKEN, Protected, login, oauth_fixture
from support.running import probe
from support.scripted import error

NOVEMBER = "2025-11-25"
LET_IN = [f"Authorization: Bearer {TOKEN}"]


def judged(server, **options):
    with server:
        return probe(server.url, NOVEMBER, only=["auth.*"], **options)


class OpensOnlyTheHandshake(Protected):
    def is_gated(self, message):
        return not isinstance(message, dict) or message.get("method") != "initialize"


@pytest.mark.parametrize("headers", [[], LET_IN])
def test_an_open_initialize_is_not_taken_for_an_accepted_token(headers):
    run = judged(OpensOnlyTheHandshake(), headers=headers)
    assert (run["auth.invalid-token-401"].status, run.violations()) == ("SUPPORTED", set())


def test_a_made_up_token_that_gets_past_an_open_initialize_is_still_caught():
    server = OpensOnlyTheHandshake(admits=lambda http: "Authorization" in http.headers)
    assert judged(server).violations() == {"auth.invalid-token-401"}


class HasContent(Protected):
    capabilities = {"resources": {}, "prompts": {}}  # noqa: RUF012

    def answer(self, method, params):
        result = {
            "resources/list": {"resources": [{"name": "a", "uri": "note://a"}]},
            "resources/read": {"contents": []},
            "prompts/list": {"prompts": [{"name": "a"}]},
            "prompts/get": {"messages": []},
        }.get(method)
        return {"result": result} if result else super().answer(method, params)


@pytest.mark.parametrize("headers", [[], LET_IN])
@pytest.mark.parametrize("method", ["resources/read", "prompts/get"])
def test_a_server_that_lists_openly_and_gates_its_content(method, headers):
    run = judged(HasContent(gates=[method]), headers=headers)
    for id_ in ("auth.protected", "auth.invalid-token-401"):
        assert (run[id_].status, run[id_].facts["method"]) == ("SUPPORTED", method)


@pytest.mark.parametrize("method", ["tools/list", "tools/call"])
def test_a_stale_token_does_not_make_a_server_look_open(method):
    run = judged(Protected(gates=[method]), headers=["Authorization: Bearer a-stale-token"])
    assert (run["auth.protected"].status, run.violations()) == ("SUPPORTED", set())
    assert run["auth.resource-metadata"].status == "SUPPORTED"


class RoutesByHeader(Protected):
    status = 400

    def handle(self, http):
        if http.path != "/mcp" or "X-Tenant" in http.headers:
            return super().handle(http)
        id_ = (http.message or {}).get("id")
        return http.reply(self.status, {"jsonrpc": "2.0", "id": id_, **error(-32000)})


@pytest.mark.parametrize("status", [200, 400])
@pytest.mark.parametrize("gates", [None, ["tools/call"], ()])
def test_a_header_that_only_routes_is_not_taken_for_a_token(gates, status):
    run = judged(RoutesByHeader(gates=gates, status=status), headers=["X-Tenant: north"])
    assert run.violations() == set()
    assert run["auth.unauthenticated-401"].status == ("UNKNOWN" if gates == () else "SUPPORTED")
    assert run["auth.resource-metadata"].status == "SUPPORTED"


@pytest.mark.parametrize("headers", [[], LET_IN])
@pytest.mark.parametrize("challenge", [None, "Bearer"])
def test_a_neighbours_metadata_does_not_bind_a_server_behind_an_api_key(challenge, headers):
    neighbours = {"resource_at": RESOURCE, "resource": {"resource": "{origin}/other"}}
    run = judged(Protected(challenge=challenge, **neighbours), headers=headers)
    assert (run["auth.protected"].status, run.violations()) == ("SUPPORTED", set())


def test_nor_does_a_reply_that_any_path_gets():
    server = Protected(
        challenge=None, replies={f"{RESOURCE}/mcp": (200, {"resource": "/{proxy+}"})}
    )
    assert judged(server, headers=LET_IN).violations() == set()


@pytest.mark.parametrize("anonymous", [True, False])
def test_a_modern_server_that_gates_only_calls(anonymous):
    class GatesCalls(Guard):
        def check(self, request):
            return (
                super().check(request)
                if request.headers.get("mcp-method") == "tools/call"
                else None
            )

    with oauth_fixture(GatesCalls) as url:
        login(url)
        run = probe(url, "2026-07-28", only=["auth.*"], anonymous=anonymous)
    record = run["auth.invalid-token-401"]
    assert (record.status, record.facts["method"], run.exit) == ("SUPPORTED", "tools/call", 0)


@pytest.mark.parametrize(
    ("why", "broken"),
    [
        ("invalid_token", {"auth.invalid-token-401"}),
        ("insufficient_scope", {"auth.insufficient-scope-403"}),
        ("invalid_request", set()),
    ],
)
def test_a_wrong_status_counts_when_the_challenge_names_the_cause(why, broken, monkeypatch):
    class AnswersWith400(Protected):
        def refuse(self, http):
            if "Authorization" not in http.headers:
                return super().refuse(http)
            return http.reply(400, b"", {"WWW-Authenticate": f'Bearer error="{why}"'})

    monkeypatch.setenv("WEAK", "a-weak-token")
    assert judged(AnswersWith400(), headers=LET_IN, low_scope_env="WEAK").violations() == broken
