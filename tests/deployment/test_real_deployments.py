"""Servers on real SDKs, behind nginx, a rate limiter, TLS and a network that fails."""

import pytest
import trustme

from mcpprobe.findings.derive import of_result

from support.distant import Distant
from support.nginx import nginx
from support.running import entries, in_process, probe
from support.sdks import ADD, listening, require, started

pytestmark = [pytest.mark.sdk, pytest.mark.xdist_group("deployments")]

LEGACY, MODERN = "2025-11-25", "2026-07-28"
PATIENT = {"slow": 60, "timeout": 15}
BUFFERING = "proxy_ignore_headers X-Accel-Buffering;"
GZIP = f"{BUFFERING} proxy_http_version 1.1; gzip on; gzip_proxied any; gzip_types *;"


@pytest.fixture(scope="module")
def replicas():
    sdk = require("python-sdk-2")
    with started(sdk, "http") as first, started(sdk, "http") as second:
        yield first, second


@pytest.fixture(scope="module")
def direct(replicas):
    return probe(replicas[0], LEGACY, MODERN, **PATIENT)


def violations(run):
    return {(record.probe, record.revision) for record in run.records if record.violation}


def findings(run):
    return {finding.probe: finding for finding in of_result(run.result).findings}


def test_replicas_that_are_not_sticky_are_one_finding(replicas):
    with nginx(*replicas) as url:
        run = probe(url, LEGACY, "2025-06-18", **PATIENT)
    assert {name: f.impact for name, f in findings(run).items()} == {
        "deployment.session-affinity": "breaks"
    }
    assert run["http.origin-403", LEGACY].status == "UNKNOWN"


def test_replicas_with_their_own_keys_for_request_state(replicas):
    only, call = ["deployment.session-affinity"], {"calls": ["confirm={}"], **PATIENT}
    with nginx(*replicas) as url:
        apart = probe(url, MODERN, only=only, **call)
    assert findings(apart)[only[0]].impact == "breaks"
    assert "requestState" in apart[only[0]].observed
    assert probe(replicas[0], MODERN, only=only, **call)[only[0]].status == "SUPPORTED"


def test_sticky_replicas_behind_tls_are_judged_as_one_server(replicas, direct, tmp_path):
    authority, ca_cert, key = trustme.CA(), tmp_path / "ca.pem", tmp_path / "server.pem"
    authority.cert_pem.write_to_path(ca_cert)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(key)
    with nginx(*replicas, balancing="ip_hash;", certificate=key) as url:
        run = probe(url, LEGACY, MODERN, ca_cert=ca_cert, **PATIENT)
    assert violations(run) == violations(direct)
    assert findings(run).keys() == findings(direct).keys()


@pytest.mark.parametrize("settings", [GZIP, BUFFERING], ids=["gzip", "buffering"])
def test_a_proxy_that_holds_events_is_one_finding(replicas, direct, settings):
    with nginx(replicas[0], settings=settings) as url:
        run = probe(url, LEGACY, MODERN, slow=60, timeout=4)
    assert violations(run) <= violations(direct)
    assert findings(run).keys() - findings(direct).keys() == {"deployment.stream-buffering"}


@pytest.mark.parametrize("calls", [[], [ADD]], ids=["overlapping", "with-a-call"])
def test_fastmcps_rate_limiter_changes_no_verdict(calls, tmp_path):
    sdk = require("fastmcp-4")
    *program, _ = sdk.command("http")
    with started(sdk, "http") as free, listening([*program, "limited"]) as limited:
        plain = probe(free, LEGACY, MODERN, calls=calls, **PATIENT)
        run = probe(limited, LEGACY, MODERN, calls=calls, root=tmp_path, **PATIENT)
    assert violations(run) == violations(plain)
    differing = {
        (ours.probe, ours.revision, ours.status)
        for ours, theirs in zip(run.records, plain.records, strict=True)
        if ours.status != theirs.status and not ours.probe.startswith("deployment.")
    }
    assert differing == set()
    exchanges = [line for line in entries(tmp_path / run.output.path) if line["kind"] == "exchange"]
    refusals = sum("Rate limit exceeded" in str(exchange["reply"]) for exchange in exchanges)
    if refusals < 5:
        pytest.skip("this machine is too busy to keep above ten requests a second")
    assert run["deployment.rate-limit", LEGACY].status == "DEGRADED"


@pytest.fixture(scope="module")
def guarded(replicas, tmp_path_factory):
    """A folder with the baseline of a direct run, and how to check another URL against it."""
    folder = tmp_path_factory.mktemp("guarded")

    def check(url, *flags):
        target = f'url = "{url}"\nname = "far"\nrevisions = ["{LEGACY}", "{MODERN}"]\nslow = 60'
        (folder / "mcpprobe.toml").write_text(f"[targets.far]\n{target}\n", encoding="utf-8")
        return in_process("check", *flags, cwd=folder)

    assert check(replicas[0], "--update").returncode == 0
    return check


@pytest.mark.parametrize("seed", range(50))
def test_a_network_that_fails_brings_no_violation_and_fails_no_check(replicas, guarded, seed):
    network = Distant(replicas[0], 0.002, 0.005, resets=0.02, gateway_errors=0.02, seed=seed)
    with network.running() as url:
        done = guarded(url)
    assert done.returncode == 0, done.stdout
    assert network.requests > 100
