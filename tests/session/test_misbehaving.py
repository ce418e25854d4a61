"""Each run ends by a limit or a timeout, with honest statuses and evidence that verifies."""

import asyncio
import gc

import pytest

from mcpprobe.evidence.root import Root
from mcpprobe.evidence.verify import verify
from mcpprobe.runner.pipeline import run_source
from mcpprobe.runner.plan import plan_run
from mcpprobe.runner.server.source import ServerSource
from mcpprobe.targets.options import Options
from mcpprobe.wire import limits
from mcpprobe.wire.frames import Frame

from support import misbehaving as bad
from support.running import entries, probe
from support.scripted import Scripted
from support.scripted_stdio import OnStdio

pytestmark = pytest.mark.process

REVISION, LIST = "2025-06-18", "tools.list-result"
BOTH = ("http", "stdio")
CONFORMS = "tools.structured-content-conforms"
CALLING = {"calls": ["echo={}"], "only": ["tools.*", "schema.*"]}


@pytest.fixture
def run_against(tmp_path):
    def run(script, transport, *revisions, attributes=None, **options):
        with bad.serving(script, transport, **attributes or {}) as server:
            done = probe(server.target, *revisions, root=tmp_path, **options)
            assert transport == "http" or server.survivors() == []
            done.methods = server.methods()
        assert verify(Root(tmp_path)).problems == []
        assert [r.probe for r in done.records if r.facts.get("lost") in ("bug", "deadline")] == []
        done.exchanges = [
            e for e in entries(tmp_path / done.output.path) if e["kind"] == "exchange"
        ]
        assert (tmp_path / done.output.path).stat().st_size < 4 * bad.MIB
        return done

    return run


@pytest.mark.parametrize(
    ("script", "transport", "reason"),
    [
        (script, transport, reason)
        for script, transports, reason in [
            (bad.EndlessBody, BOTH, limits.TOO_LARGE),
            (bad.CompressionBomb, ["http"], limits.TOO_LARGE),
            (bad.FloodOfComments, ["http"], limits.TOO_LARGE),
            (bad.HugeEventIds, ["http"], limits.TOO_MUCH_TRAFFIC),
            (bad.LargeWithEmoji, BOTH, limits.TOO_MUCH_TRAFFIC),
            (bad.FloodOfRequests, BOTH, limits.TOO_MANY_FRAMES),
            (bad.DeepNesting, BOTH, limits.TOO_DEEP),
            (bad.TinyValues, BOTH, limits.TOO_MANY_VALUES),
            (bad.LongNumber, BOTH, limits.TOO_MANY_DIGITS),
            (bad.LoopingCursor, BOTH, "go round in a loop"),
            (bad.EndlessPages, BOTH, limits.TOO_MANY_PAGES),
        ]
        for transport in transports
    ],
)
def test_a_limit_is_named_and_is_no_violation(run_against, script, transport, reason):
    only = [LIST, "jsonrpc.version-field", "stdio.*", "http.*"]
    run = run_against(script, transport, REVISION, only=only)
    assert (run[LIST].status, run.violations("MUST"), run.exit) == ("UNKNOWN", set(), 3)
    assert reason in run[LIST].reason
    assert run.methods.count(None) <= 2 * limits.ANSWERS_PER_CONNECTION


def test_comments_do_not_extend_the_timeout(run_against):
    run = run_against(bad.DrippingComments, "http", REVISION, quick=True, timeout=0.5)
    assert (run[LIST].status, run[LIST].facts["lost"]) == ("UNKNOWN", "timeout")
    assert run["jsonrpc.unknown-method"].status == "SUPPORTED"


@pytest.mark.parametrize("transport", BOTH)
@pytest.mark.parametrize("script", [bad.NotANumber, bad.LoneSurrogate])
def test_odd_values_cost_no_other_verdict(run_against, script, transport):
    run = run_against(script, transport, REVISION)
    assert run[LIST].status == "SUPPORTED"
    assert run.output.model_dump_json()


@pytest.mark.parametrize("transport", BOTH)
def test_a_catastrophic_pattern_gives_no_verdict(run_against, transport):
    run = run_against(bad.CatastrophicPattern, transport, REVISION, **CALLING)
    assert (run[CONFORMS].status, run[CONFORMS].violation) == ("UNKNOWN", None)


@pytest.mark.parametrize("transport", BOTH)
def test_a_remote_reference_is_never_fetched(run_against, transport):
    class Watching(Scripted):
        def handle(self, http):
            self.received.append(http.path)
            http.reply(200, {"type": "number"})

    with Watching() as elsewhere:
        attributes = {"reference": elsewhere.url}
        run = run_against(
            bad.RemoteReference, transport, REVISION, attributes=attributes, **CALLING
        )
    assert elsewhere.received == []
    assert (run[CONFORMS].status, run[CONFORMS].violation) == ("UNKNOWN", None)


def test_a_heavy_revision_is_freed_before_the_next_is_probed():
    def count_heavy_frames(progress):
        if progress.probe == "revision.supported":
            held.append(sum(type(o) is Frame and len(o.raw) > bad.MIB for o in gc.get_objects()))

    held = []
    gc.collect()
    with OnStdio(bad.MostValues) as server:
        plan = plan_run(
            server.target, Options(("2025-11-25", REVISION), only=("deployment.*", LIST))
        )
        asyncio.run(run_source(ServerSource(plan), None, notify=count_heavy_frames))
    assert held[0] == held[1]


def test_a_flood_on_stderr(run_against):
    run = run_against(bad.FloodOnStderr, "stdio", REVISION, quick=True)
    assert {record.status for record in run.records} == {"SUPPORTED"}
    (process,) = [e["process"] for e in run.exchanges if e.get("process")]
    assert len(process["stderr_end"]) <= limits.SAMPLE_BYTES < process["stderr_bytes"]


def test_a_process_that_ignores_sigterm(run_against):
    run = run_against(bad.IgnoresSigterm, "stdio", REVISION, quick=True)
    assert [e["process"]["exit_code"] for e in run.exchanges if e.get("process")] == [-9]
    assert run.exit == 0


@pytest.mark.parametrize("transport", BOTH)
@pytest.mark.parametrize("script", [bad.DiesMidway, bad.HangsMidway, bad.OnlyGreets])
def test_a_server_that_stops_answering_is_not_waited_for_again(run_against, script, transport):
    run = run_against(script, transport, timeout=0.4)
    assert (run.violations(), run.exit) == (set(), 3)
    later = {r.revision: r.status for r in run.records if r.probe == "revision.supported"}
    assert later.pop("2025-11-25") == "SUPPORTED"
    assert script is bad.OnlyGreets or set(later.values()) == {"UNKNOWN"}
    assert sum("within" in (e.get("failure") or "") for e in run.exchanges) <= 14
    assert run.methods.count("initialize") <= 6 * len(later)
