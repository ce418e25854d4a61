"""A real authorization server, oidc-provider, in front of the official Python SDK."""

import subprocess
from dataclasses import replace

import pytest

from mcpprobe.auth.store import Store

from support.browser import chromium
from support.oidc import INSTALLED_WITH, behind_oidc
from support.running import MCPPROBE, cli, probe
from support.sdks import require

pytestmark = pytest.mark.sdk

PATIENT = {"timeout": 60, "slow": 60}


@pytest.fixture(scope="module")
def server():
    require(INSTALLED_WITH)
    with behind_oidc() as started:
        yield started


def unpassed(run):
    judged = (r for r in run.records if r.probe.startswith("auth."))
    return {r.probe: (r.status, r.violation) for r in judged if r.status != "SUPPORTED"}


def test_without_credentials_it_is_accused_of_nothing(server):
    run = probe(server.url, only=["auth.*"], **PATIENT)
    assert run["auth.pkce-advertised", "2026-07-28"].status == "SUPPORTED"
    assert (run.violations(), run.exit) == (set(), 3)


def test_with_client_credentials_and_further_tokens(server, monkeypatch):
    flags, env = server.credentials()
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    options = {f[2:].replace("-", "_"): v for f, v in zip(flags[::2], flags[1::2], strict=True)}
    run = probe(server.url, only=["auth.*"], **options, **PATIENT)
    assert run["auth.audience", "2026-07-28"].status == "SUPPORTED"
    # This oidc-provider has OpenID discovery alone, on an origin of its own.
    assert unpassed(run) == {
        "auth.as-metadata-at-origin": ("NOT_SUPPORTED", "SHOULD"),
        "auth.default-endpoints": ("NOT_SUPPORTED", None),
        "auth.as-metadata-rfc8414": ("NOT_SUPPORTED", "MUST"),
        "auth.client-id-metadata-documents": ("NOT_SUPPORTED", "SHOULD"),
        "auth.no-token-passthrough": ("NOT_TESTED", None),
        "auth.expired-token-401": ("NOT_TESTED", None),
    }


def sign_in(browser, url, folder, *flags):
    command = [*MCPPROBE, "login", "--no-browser", "--timeout", "60", *flags, url]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=folder, text=True, **pipes) as process:
        try:
            page = browser.new_context().new_page()
            page.set_default_timeout(120_000)
            page.goto(next(line for line in process.stderr if line.startswith("http")).strip())
            page.fill("input[name=login]", "alice")
            page.fill("input[name=password]", "anything")
            page.get_by_role("button", name="Sign-in").click()
            page.get_by_role("button", name="Continue").click()
            page.get_by_text("return to the terminal").wait_for()
            assert process.wait(120) == 0, process.stderr.read()
        finally:
            process.kill()
    return Store(url).grant()


def test_login_through_its_pages_then_refresh_and_logout(server, tmp_path):
    with chromium() as browser:
        known = sign_in(browser, server.url, tmp_path, "--client-id", "registered-app")
        grant = sign_in(browser, server.url, tmp_path)
    assert known.client.id == "registered-app" != grant.client.id

    store = Store(server.url)
    store.write([replace(grant, issued_at=0, expires_at=1)])
    run = probe(server.url, "2026-07-28", only=["auth.*", "tools.list-result", "host.*"], **PATIENT)
    assert (run.exit, run.output.target.auth) == (0, "login")
    assert run["tools.list-result"].status == "SUPPORTED"
    assert {record.status for record in run.records if record.scope == "host"} == {"NOT_TESTED"}
    refreshed = store.grant()
    assert refreshed.access_token != grant.access_token

    assert "were revoked" in cli("logout", "--timeout", "60", server.url, cwd=tmp_path).stdout
    store.write([replace(refreshed, issued_at=0, expires_at=1)])
    assert "invalid_grant" in probe(server.url, quick=True, **PATIENT).output.trouble.cause
