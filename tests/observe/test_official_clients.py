"""The official clients, on stdio and through the tap. Their baselines cover the rest."""

import json
import subprocess

import pytest

from mcpprobe.evidence.root import Root
from mcpprobe.evidence.store.runs import Run
from mcpprobe.spec.terms import Status

from support.clients import CLIENTS, interrupt, judge, waiting
from support.running import MCPPROBE
from support.sdks import listening, require

pytestmark = pytest.mark.sdk


def errand(client, *where):
    require(client.sdk)
    done = subprocess.run([*client.command(), *where], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("client", CLIENTS.values(), ids=CLIENTS)
def test_on_stdio(client, tmp_path):
    server = require("typescript-sdk-2").command("stdio")
    errand(client, *MCPPROBE, "tap", "--host", client.name, "--root", str(tmp_path), "--", *server)
    # A client may start a server once to learn its era, and again to use it.
    records = [record for path in Root(tmp_path).run_files() for record in Run.read(path).records]
    (host,) = [r for r in records if r.scope == "host" and r.status.is_verdict]
    # The errand fills in only defaults, and this server's tool has none.
    assert (host.status, host.facts["failed_calls"]) == (Status.PARTIALLY_SUPPORTED, 1)
    assert host.facts["operations"].keys() >= {"tools/list", "tools/call"}
    assert host.facts["client_info"]["name"].endswith("-sdk-client")
    assert [r.probe for r in records if r.violation or "lost" in r.facts] == []


@pytest.mark.parametrize("client", CLIENTS.values(), ids=CLIENTS)
def test_the_scenarios_on_stdio(client):
    require(client.sdk)
    rules = ["client.stdin-only-messages", "client.ping-answered", "client.elicitation-defaults"]
    judged = judge([*client.command(), "{command}"], "2025-11-25", only=rules)
    assert [judged[rule].status for rule in rules] == [Status.SUPPORTED] * 3


def test_on_http_all_through_one_tap(tmp_path):
    with (
        listening(require("typescript-sdk-2").command("http")) as url,
        waiting("tap", "--host", "sdk", "--format", "json", url, cwd=tmp_path) as process,
    ):
        for client in CLIENTS.values():
            errand(client, process.url)
        records = json.loads(interrupt(process))["records"]
    calls = {
        r["revision"]: r["facts"]["operations"]["tools/call"]
        for r in records
        if r["scope"] == "host"
    }
    assert calls == {"2025-11-25": 1, "2026-07-28": 2}
    assert [r["probe"] for r in records if r["violation"] == "MUST" or "lost" in r["facts"]] == []
    assert [
        r["probe"] for r in records if r["violation"] and r["probe"].startswith("client.")
    ] == []
