import json
import signal
import subprocess

import pytest

from mcpprobe.probes.catalogue import catalogue

from support.running import MCPPROBE, cli, probe
from support.scripted import Scripted

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    revisions = ("2025-11-25", "2026-07-28")
    return folder, [probe("fixture:dual", *revisions, root=folder, quick=True) for _ in range(2)]


def test_probes_lists_the_catalogue(tmp_path):
    listed = json.loads(cli("probes", "--format", "json", cwd=tmp_path).stdout)
    keys = {"id", "level", "scope", "revisions", "transports", "needs", "claim", "spec_url"}
    assert [entry["id"] for entry in listed] == list(catalogue())
    assert all(entry.keys() >= keys for entry in listed)
    text = cli("probes", "jsonrpc.*", cwd=tmp_path).stdout
    assert "jsonrpc.unknown-method\n" in text
    assert "tools.list-result\n" not in text


def test_show_by_id_has_the_record_and_its_traffic(recorded):
    folder, runs = recorded
    record = runs[0]["jsonrpc.unknown-method", "2026-07-28"]
    shown = json.loads(cli("show", record.id, "--format", "json", cwd=folder).stdout)
    assert shown["record"] == record.model_dump(mode="json")
    assert [exchange["index"] for exchange in shown["exchanges"]] == record.exchanges
    text = cli("show", record.id, cwd=folder).stdout
    assert text.startswith("jsonrpc.unknown-method · 2026-07-28 · SUPPORTED\n")
    assert "\n> POST http://127.0.0.1:" in text
    assert "\n< HTTP 404\n" in text


@pytest.mark.parametrize("options", [[], ["--revision", "2025-11-25"]])
def test_show_by_target_takes_the_newest(recorded, options):
    folder, runs = recorded
    newest = runs[1]["tools.list-result", options[1] if options else "2026-07-28"]
    assert (
        newest.id in cli("show", "fixture:dual", "tools.list-result", *options, cwd=folder).stdout
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["fixture:dual"], "give a probe"),
        (["20200101-0123456789-0123456789ab"], "There is no run"),
        (["fixture:duel", "tools.list-result"], "Did you mean fixture:dual?"),
        (["fixture:dual", "nope"], "no record of nope"),
        (["http://ann:opensesame@127.0.0.1:1/", "nope"], "named 'http://[redacted]@127.0.0.1:1/"),
    ],
)
def test_show_says_what_it_did_not_find(recorded, arguments, cause):
    done = cli("show", *arguments, cwd=recorded[0])
    assert done.returncode == 2
    assert cause in done.stderr


@pytest.mark.parametrize("transport", ["http", "sse"])
def test_serve_prints_a_url_that_answers_until_ctrl_c(transport):
    command = [*MCPPROBE, "serve", "fixture:dual", "--transport", transport]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as served:
        try:
            run = probe(served.stdout.readline().strip(), "2024-11-05", quick=True)
            served.send_signal(signal.SIGINT)
            _, errors = served.communicate(timeout=60)
        finally:
            served.kill()
    assert (run.exit, run.output.target.transport) == (0, transport)
    assert (served.returncode, errors) == (130, "")


def test_serve_on_stdio():
    command = [*MCPPROBE, "serve", "fixture:modern", "--transport", "stdio"]
    assert probe(command, "2026-07-28", quick=True)["tools.list-result"].status == "SUPPORTED"


def test_serve_on_a_port_that_is_taken(tmp_path):
    with Scripted() as other:
        done = cli("serve", "fixture:dual", "--port", other.httpd.server_port, cwd=tmp_path)
    assert done.returncode == 2
    assert "--port 0" in done.stderr
