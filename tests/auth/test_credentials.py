"""Client credentials, certificates, and the further tokens that a user can give."""

import base64
import shlex
import ssl
from dataclasses import replace
from urllib.parse import parse_qsl

import httpx
import pytest
import trustme
from starlette.responses import JSONResponse

from mcpprobe.auth.grant import Grant
from mcpprobe.errors import UsageError
from mcpprobe.reference.authority import CLIENT_ID, CLIENT_SECRET, Denied
from mcpprobe.reference.faults import all_faults
from mcpprobe.runner.plan import plan_run
from mcpprobe.targets.options import Options

from support.protected import TOKEN, Protected, Watched, oauth_fixture
from support.running import probe
from support.scripted import event

pytestmark = pytest.mark.slow

NOVEMBER, MODERN = "2025-11-25", "2026-07-28"
AS_CLIENT = {"client_id": CLIENT_ID, "client_secret_env": "SECRET"}
SPARES = {f"{kind}_env": kind.upper() for kind in ("other_audience", "low_scope", "other_user")}
TOKEN_RULES = ["auth.audience", "auth.insufficient-*", "caching.private-*", "tasks.*.auth-*"]
NOWHERE = "https://127.0.0.1:9/mcp"  # for plans that are never run


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setenv("SECRET", CLIENT_SECRET)


def export_samples(url, monkeypatch):
    for name, token in httpx.get(url.replace("/mcp", "/fixture/tokens"), timeout=60).json().items():
        monkeypatch.setenv(name.upper(), token)


@pytest.mark.parametrize("transport", ["http", "sse"])
def test_client_credentials(transport, config_folder):
    with oauth_fixture(transport=transport) as url:
        run = probe(url, NOVEMBER, only=["auth.*", "host.*"], **AS_CLIENT)
    target = run.output.target
    assert (run.exit, target.auth, target.transport) == (0, "client-credentials", transport)
    assert {r.status for r in run.records if r.scope == "host"} == {"NOT_TESTED"}
    (form,) = Watched.latest.asked("/token")
    assert dict(parse_qsl(form)) == {
        "grant_type": "client_credentials",
        "resource": url,
        "scope": "mcp",
    }
    assert (Watched.latest.asked("/register"), config_folder.exists()) == ([], False)


def test_a_token_that_runs_out_during_the_run_is_replaced(monkeypatch):
    due = iter([False, False, True])
    monkeypatch.setattr(Grant, "is_due", property(lambda _: next(due, False)))

    class KeepsOnlyTheLatest(Watched):
        def mint(self, grant):
            self.access.clear()
            return super().mint(grant)

    with oauth_fixture(KeepsOnlyTheLatest) as url:
        run = probe(url, NOVEMBER, MODERN, quick=True, slots=1, **AS_CLIENT)
    assert (run.exit, len(Watched.latest.asked("/token"))) == (0, 2)


@pytest.mark.parametrize(
    ("changes", "cause", "advice"),
    [
        ({"client_id": "stranger"}, "invalid_client", "id and secret"),
        ({"scope": "everything"}, "invalid_scope", "--scope"),
    ],
)
def test_a_refusal_is_explained_and_nothing_is_probed_without_the_token(changes, cause, advice):
    with oauth_fixture() as url:
        run = probe(url, **AS_CLIENT | changes)
    assert cause in run.output.trouble.cause
    assert advice in run.output.trouble.next_step
    assert (run.exit, {record.status for record in run.records}) == (3, {"NOT_TESTED"})


def test_a_client_that_may_send_its_secret_only_in_the_form():
    class RefusesBasic(Watched):
        async def authenticate(self, request):
            if "authorization" in request.headers:
                raise Denied("invalid_client", "This client posts its secret")
            return await super().authenticate(request)

    with oauth_fixture(RefusesBasic) as url:
        assert probe(url, MODERN, quick=True, **AS_CLIENT).exit == 0


@pytest.mark.parametrize(
    "issued",
    [
        [],
        {},
        {"access_token": "a\r\nX: b"},
        {"access_token": "abc", "token_type": "DPoP"},
        {"error": {}},
    ],
)
def test_a_reply_that_holds_no_usable_token(issued):
    class Odd(Watched):
        async def token(self, request):
            return JSONResponse(issued)

    with oauth_fixture(Odd) as url:
        run = probe(url, MODERN, quick=True, **AS_CLIENT)
    assert run.output.trouble.cause.startswith("no access token was obtained")


@pytest.mark.parametrize(
    ("fault", "revision"),
    [
        ("auth.audience", MODERN),
        ("auth.insufficient-scope-403", NOVEMBER),
        ("tasks.ext.auth-checked", MODERN),
        ("tasks.legacy.auth-binding", NOVEMBER),
    ],
)
def test_the_users_own_further_tokens_find_a_fault(fault, revision, monkeypatch):
    options = {"only": TOKEN_RULES, "calls": ["report={}"], "bearer_env": "ACCESS_TOKEN"}
    with oauth_fixture(all_faults()[fault].part) as url:
        export_samples(url, monkeypatch)
        run = probe(url, revision, **options, **SPARES)
        without = probe(url, revision, **options)
    assert run.violations() == {fault}
    assert not [r.probe for r in run.records if not r.status.is_verdict and r.probe[:5] != "auth."]
    if fault != "tasks.ext.auth-checked":  # which is also tried with no token
        assert (without[fault].status, "-env VAR" in without[fault].reason) == ("NOT_TESTED", True)

    repeat = shlex.split(run.result.repeat(run[fault]))
    assert {"--other-user-env", "OTHER_USER", "--low-scope-env", "--call"} <= set(repeat)


def test_further_tokens_that_are_not_what_was_said_accuse_nobody(monkeypatch):
    with oauth_fixture() as url:
        export_samples(url, monkeypatch)
        monkeypatch.setenv("UNKNOWN", "a-token-that-nobody-issued")
        mixed_up = {"low_scope_env": "OTHER_USER", "other_user_env": "UNKNOWN"}
        run = probe(url, MODERN, only=TOKEN_RULES, bearer_env="ACCESS_TOKEN", **mixed_up)
    assert ({r.status for r in run.records[1:]}, run.exit) == ({"NOT_TESTED"}, 0)


def test_a_logged_token_is_a_violation_and_a_logged_tenant_is_not():
    class Logs(Protected):
        capabilities = {"tools": {}, "logging": {}}  # noqa: RUF012

        def respond(self, http, request, response):
            note = {"jsonrpc": "2.0", "method": "notifications/message"}
            note["params"] = {"level": "info", "data": http.headers[self.logs]}
            http.stream(map(event, [note, response]))

    headers = [f"Authorization: Bearer {TOKEN}", "X-Tenant: the-northern-office"]
    for logs, violation in (("X-Tenant", None), ("Authorization", "MUST")):
        with Logs(logs=logs) as server:
            run = probe(server.url, NOVEMBER, only=["logging.no-secrets"], headers=headers)
        record = run["logging.no-secrets"]
        assert (record.status.is_verdict, record.violation) == (True, violation)


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("pem"), trustme.CA()
    client = authority.issue_cert("client.invalid")
    blobs = {
        "ca": authority.cert_pem,
        "cert": client.cert_chain_pems[0],
        "key": client.private_key_pem,
        "both": client.private_key_and_cert_chain_pem,
    }
    for name, blob in blobs.items():
        blob.write_to_path(folder / name)

    def context(verify_mode):
        made = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(made)
        authority.configure_trust(made)
        made.verify_mode = verify_mode
        return made

    return folder, context


def test_a_private_authority_and_a_client_certificate(pem):
    folder, context = pem
    ours = {"ca_cert": folder / "ca", "quick": True}
    with Protected(gates=(), tls=context(ssl.CERT_REQUIRED)) as server:
        unknown, without = (
            probe(server.url, NOVEMBER, quick=True),
            probe(server.url, NOVEMBER, **ours),
        )
        apart = probe(
            server.url, NOVEMBER, client_cert=folder / "cert", client_key=folder / "key", **ours
        )
        together = probe(
            server.url, NOVEMBER, client_cert=folder / "both", headers=["X-Key: k"], **ours
        )
    assert "--ca-cert" in unknown.output.trouble.next_step
    assert "--client-cert" in without.output.trouble.next_step
    assert (apart.exit, apart.output.target.auth) == (0, "certificate")
    assert (together.exit, together.output.target.auth) == (0, "header+certificate")


def test_the_certificate_is_not_shown_to_another_origin(pem):
    folder, context = pem

    class NotesCertificates(Protected):
        def handle(self, http):
            self.shown = http.connection.getpeercert()
            super().handle(http)

    with NotesCertificates(tls=context(ssl.CERT_OPTIONAL)) as authority:
        listing = {"authorization_servers": [authority.origin]}
        with NotesCertificates(tls=context(ssl.CERT_OPTIONAL), resource=listing) as server:
            files = {"ca_cert": folder / "ca", "client_cert": folder / "both"}
            run = probe(server.url, NOVEMBER, only=["auth.as-*"], **files)
    assert run["auth.as-https"].facts["plain_http_on_loopback"] == 0
    assert (bool(server.shown), authority.shown) == (True, None)


def test_files_that_cannot_be_used(pem):
    folder, _ = pem
    for changes, said in (
        ({"ca_cert": folder / "missing"}, "--ca-cert names .* missing or"),
        ({"ca_cert": folder / "key"}, "no PEM certificate"),
        ({"client_cert": folder / "cert"}, "the key that belongs to it"),
        ({"client_key": folder / "key"}, "goes with --client-cert"),
    ):
        with pytest.raises(UsageError, match=said):
            plan_run(NOWHERE, replace(Options(), **changes))


EXPIRED = "e30." + base64.urlsafe_b64encode(b'{"exp": 1}').decode().rstrip("=") + ".c2ln"


@pytest.mark.parametrize(
    ("target", "options", "said"),
    [
        (NOWHERE, {"client_id": "ci"}, "--client-secret-env"),
        (NOWHERE, {"scope": "a"}, "goes with --client-id"),
        (NOWHERE, {**AS_CLIENT, "client_secret_env": "hunter2"}, "name of an environment variable"),
        (NOWHERE, {**AS_CLIENT, "bearer_env": "SECRET"}, "Authorization header"),
        (NOWHERE, {**AS_CLIENT, "issuer": "auth.invalid"}, "takes a URL"),
        (NOWHERE, {"low_scope_env": "SECRET"}, "beside credentials that work"),
        (NOWHERE, {"bearer_env": "SECRET", "other_user_env": "SECRET"}, "token of its own"),
        (NOWHERE, {"bearer_env": "SECRET", "low_scope_env": "OLD"}, "has expired"),
        ("http://127.0.0.1:9/mcp", {"client_cert": "me.pem"}, "https"),
        (["server"], AS_CLIENT, "applies to HTTP"),
    ],
)
def test_bad_usage(target, options, said, monkeypatch):
    monkeypatch.setenv("OLD", EXPIRED)
    with pytest.raises(UsageError, match=said) as raised:
        plan_run(target, Options(**options))
    assert "hunter2" not in str(raised.value)
