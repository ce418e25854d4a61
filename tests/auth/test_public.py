"""What is judged of a server's challenge and metadata, and of whom it is demanded."""

import pytest

from mcpprobe.auth.urls import covers
from mcpprobe.probes.catalogue import server_probes
from mcpprobe.wire.challenge import bearer_challenge
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.request import Request

from support.protected import OPENID, RESOURCE, RFC_8414, TOKEN, Protected
from support.running import probe
from support.scripted import AnyVersion, error

pytestmark = pytest.mark.slow

MARCH, JUNE, NOVEMBER = "2025-03-26", "2025-06-18", "2025-11-25"
LET_IN = [f"Authorization: Bearer {TOKEN}"]
NOTHING = {"resource_at": None, "authority_at": None}


def judged(server, *revisions, **options):
    with server:
        return probe(server.url, *revisions, only=["auth.*"], **options)


def test_a_gated_fixture_passes_all_that_is_public():
    run = probe("fixture:oauth", anonymous=True)
    public = {p.id for p in server_probes().values() if p.needs == "auth"} | {"auth.protected"}
    public.remove("auth.default-endpoints")  # it waits for 2025-03-26 to be negotiated
    assert {r.probe for r in run.records if r.status == "SUPPORTED"} == public
    rest = {r.status for r in run.records if r.probe not in public and r.scope != "host"}
    assert (rest, run.exit, run.output.target.auth) == ({"AUTH_REQUIRED"}, 3, "none")


def test_metadata_is_fetched_once_and_without_credentials():
    server = Protected()
    run = judged(server, headers=[*LET_IN, "X-Tenant: north"])
    fetched = [(path, headers) for _, path, headers in server.seen if "well-known" in path]
    assert sorted(path for path, _ in fetched) == [RFC_8414, f"{RESOURCE}/mcp"]
    assert not [h for _, h in fetched if {"Authorization", "X-Tenant"} & h.keys()]
    assert "/registration" not in server.paths()
    assert (run.violations(), run.exit) == (set(), 0)


def test_quick_sends_no_discovery():
    with Protected() as server:
        run = probe(server.url, quick=True)
    assert set(server.paths()) == {"/mcp"}
    assert f"mcpprobe login {server.url}" in run.output.trouble.next_step


def test_an_open_server_gets_no_request_for_it():
    with AnyVersion() as plain, AnyVersion() as judged_too:
        probe(plain.url, JUNE, skip=["auth.*"])
        run = probe(judged_too.url, JUNE)
    assert sorted(map(str, judged_too.methods())) == sorted(map(str, plain.methods()))
    statuses = {r.probe: r.status for r in run.records if r.probe.startswith("auth.")}
    assert statuses.pop("auth.protected") == "NOT_SUPPORTED"
    assert set(statuses.values()) == {"NOT_TESTED"}


class Forbids(Protected):
    def refuse(self, http):
        http.reply(403)


class AnswersWithAnError(Protected):
    def refuse(self, http):
        error = {"code": -32001, "message": "Who are you?"}
        http.reply(200, {"jsonrpc": "2.0", "id": (http.message or {}).get("id"), "error": error})


class SendsToSignIn(Protected):
    def refuse(self, http):
        http.reply(302, b"", {"Location": "/sign-in"})


class TakesAnyKey(Protected):
    def admits(self, http):
        return "Authorization" in http.headers


@pytest.mark.parametrize(
    "kind", [Protected, Forbids, AnswersWithAnError, SendsToSignIn, TakesAnyKey]
)
@pytest.mark.parametrize("challenge", [None, 'Bearer realm="api"'])
def test_an_api_key_is_a_gate_and_breaks_nothing(kind, challenge):
    run = judged(kind(challenge=challenge, **NOTHING), MARCH, JUNE, NOVEMBER, headers=LET_IN)
    assert run["auth.protected", JUNE].status == "SUPPORTED"
    assert (run.violations(), run.exit) == (set(), 0)


def test_an_api_key_that_is_not_given_is_a_gate_too():
    run = judged(Protected(challenge=None, **NOTHING))
    record = run["auth.resource-metadata-discovery", NOVEMBER]
    assert (record.status, run.violations(), run.exit) == ("NOT_SUPPORTED", set(), 3)
    assert "need not follow" in record.reason


@pytest.mark.parametrize("kind", [Forbids, AnswersWithAnError, SendsToSignIn])
def test_with_the_profile_any_other_refusal_than_401_is_a_violation(kind):
    run = judged(kind(), NOVEMBER, headers=LET_IN)
    assert run["auth.unauthenticated-401"].violation == "MUST"


def test_a_refusal_that_credentials_do_not_lift_is_no_gate():
    class GreetsOnce(Protected):
        def answer(self, method, params):
            again = method == "initialize" and self.methods().count(method) > 1
            return super().answer("refused" if again else method, params)

    run = judged(GreetsOnce(gates=()), NOVEMBER, headers=LET_IN)
    assert (run["auth.protected"].status, run.violations()) == ("NOT_TESTED", set())


def test_a_key_in_the_url_cannot_be_left_out_so_nothing_is_concluded():
    with Protected(gates=()) as server:
        run = probe(f"{server.url}?api_key=abcdefgh", JUNE, only=["auth.protected"])
    assert run["auth.protected"].status == "NOT_TESTED"


@pytest.mark.parametrize("challenge", ["Bearer", None])
def test_a_401_without_resource_metadata(challenge):
    unnamed = "auth.challenge-resource-metadata"
    run = judged(Protected(challenge=challenge), JUNE, NOVEMBER, headers=LET_IN)
    assert run[unnamed].violation == "MUST"
    assert run["auth.resource-metadata-discovery"].status == "SUPPORTED"

    gated = judged(Protected(challenge=challenge))
    assert (gated[unnamed].status, gated[unnamed].violation) == ("NOT_SUPPORTED", None)


def test_the_well_known_document_alone_is_legal_from_november():
    server = Protected(challenge='Bearer scope="read"', versions=(NOVEMBER,))
    run = judged(server, headers=LET_IN)
    assert (run.violations(), run.exit) == (set(), 0)


@pytest.mark.parametrize("headers", [[], LET_IN])
def test_a_named_metadata_url_that_gives_404(headers):
    run = judged(Protected(resource_at=None), JUNE, NOVEMBER, headers=headers)
    assert {r.violation for r in run.records if r.probe == "auth.resource-metadata"} == {"MUST"}
    assert run.exit == 1


@pytest.mark.parametrize(
    ("changes", "broken", "even_when_gated"),
    [
        ({"resource": {"authorization_servers": []}}, "resource-metadata", True),
        ({"resource": {"authorization_servers": "{origin}"}}, "resource-metadata", True),
        ({"resource": {"resource": None}}, "resource-metadata", True),
        (
            {"challenge": f'Bearer resource_metadata="{RESOURCE}/mcp" scope=a'},
            "resource-metadata",
            True,
        ),
        ({"resource": {"resource": "{origin}/m"}}, "resource-metadata-resource-match", True),
        (
            {"resource": {"resource": "https://a.invalid/mcp"}},
            "resource-metadata-resource-match",
            True,
        ),
        ({"authority": {"issuer": "{origin}/"}}, "as-issuer-match", True),
        ({"authority": {"token_endpoint": "http://a.invalid/token"}}, "as-https", True),
        ({"authority_at": None}, "as-metadata-rfc8414-or-oidc", True),
        ({"authority": {"code_challenge_methods_supported": ["plain"]}}, "pkce-advertised", False),
        ({"authority": {"code_challenge_methods_supported": "S256"}}, "pkce-advertised", False),
    ],
)
def test_a_gated_server_is_accused_only_of_what_all_its_revisions_forbid(
    changes, broken, even_when_gated
):
    assert judged(Protected(**changes), NOVEMBER, headers=LET_IN).violations() == {f"auth.{broken}"}
    gated = judged(Protected(**changes), NOVEMBER)
    assert gated[f"auth.{broken}"].status == "NOT_SUPPORTED"
    assert gated.violations() == ({f"auth.{broken}"} if even_when_gated else set())


def test_a_gated_server_with_the_oauth_of_march_is_not_held_to_later_rules():
    run = judged(Protected(challenge="Bearer", resource_at=None))
    assert run["auth.as-metadata-at-origin"].status == "SUPPORTED"
    assert run["auth.pkce-advertised", NOVEMBER].status == "SUPPORTED"
    assert run.violations() == set()


@pytest.mark.parametrize("place", [f"{RFC_8414}/t", f"{OPENID}/t", f"/t{OPENID}"])
def test_each_permitted_place_for_an_issuer_with_a_path(place):
    issuer = "{origin}/t"
    changes = {"resource": {"authorization_servers": [issuer]}, "authority": {"issuer": issuer}}
    run = judged(Protected(authority_at=place, **changes), JUNE, NOVEMBER, headers=LET_IN)
    assert run["auth.as-metadata-rfc8414-or-oidc"].status == "SUPPORTED"
    assert run.violations() == (set() if RFC_8414 in place else {"auth.as-metadata-rfc8414"})


def test_the_root_document_may_name_the_origin():
    changes = {"resource_at": RESOURCE, "resource": {"resource": "{origin}/"}}
    run = judged(Protected(challenge="Bearer scope=a", **changes), NOVEMBER, headers=LET_IN)
    assert run["auth.resource-metadata-resource-match"].status == "SUPPORTED"


def test_one_of_two_authorization_servers_at_fault_is_named():
    server = Protected(resource={"authorization_servers": ["{origin}", "{origin}/gone"]})
    record = judged(server, NOVEMBER)["auth.as-metadata-rfc8414-or-oidc"]
    assert (record.status, record.subjects) == ("PARTIALLY_SUPPORTED", [f"{server.origin}/gone"])


def test_an_authorization_server_elsewhere_need_not_be_at_the_default_paths():
    with Protected() as elsewhere:
        server = Protected(
            resource={"authorization_servers": [elsewhere.origin]}, authority_at=None
        )
        run = judged(server, MARCH, headers=LET_IN)
    assert run["auth.default-endpoints"].status == "NOT_SUPPORTED"
    assert (run.violations(), run.exit) == ({"auth.as-metadata-at-origin"}, 0)


@pytest.mark.parametrize(
    "reply", [(500,), (503,), (403,), (302, b"", {"Location": "/sign-in"})], ids=lambda r: r[0]
)
def test_a_fetch_that_shows_nothing_accuses_nobody(reply):
    for path, affected in (
        (f"{RESOURCE}/mcp", "auth.resource-metadata"),
        (RFC_8414, "auth.as-metadata-rfc8414-or-oidc"),
    ):
        run = judged(Protected(replies={path: reply}), NOVEMBER, headers=LET_IN)
        assert (run[affected].status, run.violations()) == ("UNKNOWN", set())


@pytest.mark.parametrize("body", [b"[]", b"\xff", b'{"resource": 1, "issuer": {}}', b"[" * 999])
def test_nonsense_in_a_document_is_no_bug_of_ours(body):
    for path in (f"{RESOURCE}/mcp", RFC_8414):
        run = judged(Protected(replies={path: (200, body)}), MARCH, JUNE, NOVEMBER)
        assert "bug" not in [r.facts.get("lost") for r in run.records]


@pytest.mark.parametrize("headers", [[], LET_IN])
def test_a_server_that_lists_openly_and_gates_calls(headers):
    run = judged(Protected(gates=["tools/call"]), NOVEMBER, headers=headers)
    for id_ in ("auth.protected", "auth.unauthenticated-401", "auth.invalid-token-401"):
        assert (run[id_].status, run[id_].facts["method"]) == ("SUPPORTED", "tools/call")


@pytest.mark.parametrize("code", [-32601, -32603])
def test_a_list_that_fails_for_guests_does_not_hide_the_challenge_after_it(code):
    class HidesItsList(Protected):
        def respond(self, http, request, response):
            if request["method"] == "tools/list" and not self.admits(http):
                response = {"jsonrpc": "2.0", "id": request["id"], **error(code)}
            super().respond(http, request, response)

    run = judged(HidesItsList(gates=["tools/call"]), NOVEMBER, headers=LET_IN)
    assert (run["auth.unauthenticated-401"].status, run.violations()) == ("SUPPORTED", set())


def test_a_403_that_the_user_gets_too_is_not_taken_for_one_about_scope(monkeypatch):
    class ForbidsUnknownTools(Protected):
        def admits(self, http):
            return http.headers.get("Authorization") in (*good, "Bearer a-weak-token")

        def respond(self, http, request, response):
            http.reply(403) if request["method"] == "tools/call" else http.reply(200, response)

    good = [header.partition(": ")[2] for header in LET_IN]
    monkeypatch.setenv("WEAK", "a-weak-token")
    run = judged(ForbidsUnknownTools(), NOVEMBER, headers=LET_IN, low_scope_env="WEAK")
    assert (run["auth.insufficient-scope-403"].status, run.violations()) == ("NOT_TESTED", set())


def test_a_revision_that_is_negotiated_without_credentials_binds():
    run = judged(Protected(gates=["tools/call"], challenge="Bearer"), JUNE)
    assert run.violations() == {"auth.challenge-resource-metadata"}


@pytest.mark.parametrize("headers", [[], LET_IN])
def test_one_protected_tool_shows_only_with_consent(headers):
    class GatesEcho(Protected):
        def is_gated(self, message):
            return isinstance(message, dict) and message.get("params", {}).get("name") == "echo"

    unnamed = GatesEcho()
    assert judged(unnamed, JUNE, headers=headers)["auth.protected"].status == "NOT_SUPPORTED"
    assert not [message for message in unnamed.received if unnamed.is_gated(message)]
    run = judged(GatesEcho(), JUNE, headers=headers, calls=["echo={}"])
    assert run["auth.invalid-token-401"].status == "SUPPORTED"


def test_a_token_that_is_refused_still_leaves_the_public_verdicts():
    run = judged(Protected(), NOVEMBER, headers=["Authorization: Bearer a-stale-token"])
    assert run["auth.resource-metadata"].status == "SUPPORTED"
    assert (run["auth.audience"].status, run.exit) == ("AUTH_REQUIRED", 3)


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("Bearer", {}),
        ('bearer Scope="a b" , realm=x', {"scope": "a b", "realm": "x"}),
        ('Basic realm="Bearer scope=no", Bearer scope="yes"', {"scope": "yes"}),
        ('Bearer error="a \\"b\\", c=d", DPoP scope="no"', {"error": 'a "b", c=d'}),
        ("Bearer resource_metadata=https://a/b?c=d", {"resource_metadata": "https://a/b?c=d"}),
        ("Negotiate YWJj==, Bearer scope=a", {"scope": "a"}),
        ('Basic realm="bearer"', None),
    ],
)
def test_reading_a_challenge(header, expected):
    reply = Exchange(Request(), headers=[("WWW-Authenticate", header)])
    assert bearer_challenge(reply) == expected


@pytest.mark.parametrize(
    ("resource", "expected"),
    [
        ("HTTPS://A.example:443/v1/mcp/", True),
        ("https://a.example/v1?x=1", True),
        ("https://a.example/v1/mc", False),
        ("https://a.example/v1/mcp/more", False),
        ("http://a.example/v1/mcp", False),
        ("https://a.example:8443", False),
        ("urn:a.example", False),
        ("https://[", False),
    ],
)
def test_which_identifiers_cover_an_endpoint(resource, expected):
    assert covers(resource, "https://a.example/v1/mcp?key=1") is expected


def test_an_identifier_may_escape_its_path_in_another_way():
    assert covers("https://a.example/%7eme/caf%C3%A9", "https://a.example/~me/café")
    assert not covers("https://a.example/a", "https://a.example/a%2Fb")


def test_a_pass_says_when_a_listed_authorization_server_went_unjudged():
    listing = {"authorization_servers": ["{origin}", "{origin}/down"]}
    run = judged(Protected(resource=listing, replies={f"{RFC_8414}/down": (500,)}), NOVEMBER)
    record = run["auth.as-metadata-rfc8414-or-oidc"]
    assert (record.status, "1 of the 2" in record.reason) == ("SUPPORTED", True)


def test_an_authorization_servers_retry_after_holds_back_only_requests_to_it():
    with Protected(replies={RFC_8414: (429, b"", {"Retry-After": "86400"})}) as busy:
        server = Protected(resource={"authorization_servers": [busy.origin]})
        run = judged(server, JUNE, NOVEMBER, headers=LET_IN)
    assert busy.paths() == [RFC_8414]
    assert run["auth.invalid-token-401", NOVEMBER].status == "SUPPORTED"
