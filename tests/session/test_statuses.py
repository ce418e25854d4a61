"""Statuses, exit codes, gating, and one record for each probe however a run ends."""

import json
import signal
import subprocess
import threading
import time
from dataclasses import replace

import pytest

from mcpprobe.evidence.root import Root
from mcpprobe.evidence.verify import verify
from mcpprobe.probes.catalogue import server_probes
from mcpprobe.probes.kit.connection import Stage, Step

from support.running import MCPPROBE, cli, entries, probe
from support.scripted import Scripted, WithSessions, error
from support.scripted_stdio import OnStdio

REVISION, LIST = "2025-06-18", "tools.list-result"


class Listing(Scripted):
    """`on_list(server, http, response)` replies to `tools/list`."""

    def respond(self, http, request, response):
        if request["method"] == "tools/list":
            return self.on_list(self, http, response)
        return super().respond(http, request, response)


class Stalling(WithSessions):
    def respond(self, http, request, response):
        if request["method"] != "tools/list":
            return super().respond(http, request, response)
        self.reached.set()
        return self.stopping.wait()


def result(value):
    return Listing(on_list=lambda _, http, r: http.reply(200, {**r, "result": value}))


def late(_, http, response):
    time.sleep(0.6)
    http.reply(200, response)


def assert_one_record_each(pairs, revisions):
    expected = [
        (revision, id_)
        for revision in revisions
        for id_, p in server_probes().items()
        if revision in p.revisions and "http" in p.transports and not p.runs_once
    ]
    assert sorted(pairs) == sorted(expected)


@pytest.mark.parametrize(
    ("server", "status", "violation", "exit"),
    [
        (Scripted(), "SUPPORTED", None, 0),
        (result({"tools": [*Scripted.tools, {"name": "bare"}]}), "PARTIALLY_SUPPORTED", "MUST", 1),
        (result({}), "NOT_SUPPORTED", "MUST", 1),
        (Listing(on_list=late), "DEGRADED", None, 0),
        (Listing(on_list=lambda _, http, r: http.reply(401)), "AUTH_REQUIRED", None, 3),
        (Scripted(capabilities={}), "NOT_TESTED", None, 0),
        (Listing(on_list=lambda s, *_: s.stopping.wait()), "UNKNOWN", None, 3),
        (Listing(on_list=lambda _, http, r: http.reply(500, b"Oops")), "UNKNOWN", None, 3),
    ],
)
def test_each_status(server, status, violation, exit):
    with server:
        run = probe(server.url, REVISION, only=[LIST], timeout=1.2, slow=0.5)
    assert (run[LIST].status, run[LIST].violation, run.exit) == (status, violation, exit)
    assert bool(run[LIST].reason) == (violation is None and status != "SUPPORTED")
    assert ("tools/list" in server.methods()) == (status != "NOT_TESTED")


def test_a_violation_outranks_a_missing_verdict():
    class Both(Listing):
        def answer(self, method, params):
            outcome = super().answer(method, params)
            outcome.get("result", {}).pop("serverInfo", None)
            return outcome

    with Both(on_list=lambda _, http, r: http.reply(401)) as server:
        run = probe(server.url, REVISION, quick=True)
    assert (run[LIST].status, run.exit) == ("AUTH_REQUIRED", 1)


@pytest.mark.parametrize(("level", "exit"), [("must", 0), ("should", 1), ("never", 0)])
def test_fail_on(level, exit, tmp_path):
    class WrongCode(Scripted):
        def answer(self, method, params):
            return error(-32000) if "unknown" in method else super().answer(method, params)

    with WrongCode() as server:
        assert (
            cli("run", "--quick", "--fail-on", level, server.url, cwd=tmp_path).returncode == exit
        )


def test_prerequisites_run_for_a_lone_probe():
    with Scripted() as server:
        run = probe(server.url, REVISION, only=[LIST], skip=["revision.*"])
    assert [record.probe for record in run.records] == ["revision.supported", LIST]
    assert server.methods() == ["initialize", "notifications/initialized", "tools/list"]


@pytest.mark.slow
def test_start_up_is_neither_slow_nor_a_timeout():
    class Sleepy(Scripted):
        def starting(self):
            time.sleep(0.8)

    with OnStdio(Sleepy) as server:
        run = probe(server.target, REVISION, quick=True, slow=0.5, timeout=0.6)
        hurried = probe(server.target, REVISION, quick=True, start_timeout=0.2)
    assert {record.status for record in run.records} == {"SUPPORTED"}
    assert (hurried["revision.supported"].status, hurried.exit) == ("UNKNOWN", 3)
    assert "--start-timeout" in hurried.output.trouble.next_step


@pytest.mark.slow
def test_the_deadline(tmp_path):
    revisions = (REVISION, "2026-07-28")
    with Stalling(reached=threading.Event()) as server:
        run = probe(server.url, *revisions, root=tmp_path, deadline=1.5)
        alone = probe(server.url, REVISION, only=[LIST], deadline=1)
    assert_one_record_each([(r.revision, r.probe) for r in run.records], revisions)
    assert (run.violations(), run.exit, server.live) == (set(), 3, set())
    assert run["revision.supported", "2026-07-28"].status == "NOT_TESTED"
    assert (alone[LIST].status, alone[LIST].facts["lost"]) == ("UNKNOWN", "deadline")
    assert verify(Root(tmp_path)).problems == []


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interruption(number, tmp_path):
    with Stalling(reached=threading.Event()) as server:
        command = [*MCPPROBE, "run", "--revision", REVISION, "--format", "json", server.url]
        with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
            assert server.reached.wait(30)
            process.send_signal(number)
            output = json.loads(process.communicate()[0])
    assert (process.returncode, server.live) == (130, set())
    assert_one_record_each([(r["revision"], r["probe"]) for r in output["records"]], [REVISION])
    assert not any(record["violation"] for record in output["records"])
    assert "interrupted" in entries(tmp_path / output["path"])[-1].values()
    assert verify(Root(tmp_path)).problems == []


@pytest.mark.parametrize(
    ("id_", "broken"),
    [
        ("jsonrpc.unknown-method", {"asks": lambda _: 1 / 0}),
        ("jsonrpc.version-field", {"judges": lambda _: 1 / 0}),
        ("jsonrpc.version-field", {"after": (Step(lambda _: 1 / 0, Stage.ORDINARY),)}),
    ],
)
def test_a_bug_of_ours(id_, broken, monkeypatch):
    monkeypatch.setitem(server_probes(), id_, replace(server_probes()[id_], **broken))
    with Scripted() as server:
        run = probe(server.url, REVISION, only=[id_, LIST])
    assert (run[id_].status, run[id_].violation, run.exit) == ("UNKNOWN", None, 3)
    assert "mcpprobe itself failed (ZeroDivisionError)" in run[id_].reason
    assert run[LIST].status == "SUPPORTED"
