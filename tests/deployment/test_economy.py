"""Probes share requests, sessions and processes, and lose no verdict by it."""

import asyncio
import sys
import time
from contextlib import suppress

import pytest

from mcpprobe.findings.derive import of_result
from mcpprobe.reference.hosting import serving
from mcpprobe.runner.plan import plan_run
from mcpprobe.spec.names import CLIENT_INFO
from mcpprobe.targets.options import Options
from mcpprobe.transports.slots import GOES_FIRST, Slots

from support.distant import Distant
from support.running import Probed, entries, probe, run_target
from support.scripted import AnyVersion, BarelyModern, Scripted, WithSessions, error, event
from support.scripted_stdio import OnStdio
from support.sdks import PROJECT, listening, require

LEGACY, MODERN = "2025-11-25", "2026-07-28"
HOSTS = "interop.host-requests"
slow = pytest.mark.slow


def verdicts(run, besides=()):
    return {
        (r.probe, r.revision): (r.status, r.violation)
        for r in run.records
        if r.probe not in besides
    }


def as_url(fixture, *revisions, delay=0):
    """A fixture that mcpprobe does not know for one, so that its probes run side by side."""

    async def run():
        async with serving(fixture) as url:
            with Distant(url, delay).running() as far:
                plan = plan_run(far, Options(revisions, slow=60))
                return Probed(await run_target(plan, None))

    return asyncio.run(run())


@pytest.mark.sdk
def test_the_requests_of_a_default_run():
    command = [sys.executable, str(PROJECT / "fixtures/python/three_tools.py"), "http"]
    with listening(command) as url, (network := Distant(url, 0.01)).running() as far:
        assert probe(far, slow=60).violations("MUST") == {"batch.receive"}
    assert network.requests <= 304
    assert network.most_in_flight == 4


@pytest.mark.sdk
def test_the_processes_of_a_default_run(tmp_path):
    probe(require("python-sdk-1").command("stdio"), root=tmp_path)
    (path,) = tmp_path.glob("evidence/runs/*/*.jsonl")
    assert sum(bool(line.get("process")) for line in entries(path)) == 12


class RefusesATitle(AnyVersion):
    def answer(self, method, params):
        has_title = "title" in params.get("clientInfo", {})
        return error(-32602) if has_title else super().answer(method, params)


class IgnoresAnIdOfZero(AnyVersion):
    def respond(self, http, request, response):
        if request["id"] != 0 or request["method"] != "initialize":
            super().respond(http, request, response)


@slow
def test_a_server_that_refuses_the_hosts_opening_gets_its_other_verdicts():
    with AnyVersion() as plain, RefusesATitle() as strict:
        usual, run = (probe(server.url, slow=60) for server in (plain, strict))
    assert verdicts(run, [HOSTS]) == verdicts(usual, [HOSTS])
    assert run[HOSTS, LEGACY].status == "NOT_SUPPORTED"


@slow
def test_a_process_that_ignores_the_hosts_opening_is_probed_at_the_other_revisions():
    options = {"only": ["lifecycle.*", "apps.present"], "timeout": 1, "single_instance": True}
    with OnStdio(AnyVersion) as plain, OnStdio(IgnoresAnIdOfZero) as deaf:
        usual, run = (probe(s.target, LEGACY, "2025-03-26", **options) for s in (plain, deaf))
    assert verdicts(run) == verdicts(usual)


class Broadcasts(WithSessions):
    """Each reply goes to the other sessions' streams too, which open only after `initialized`."""

    revision = LEGACY
    compresses = refuses_versions = False

    def __init__(self, **attributes):
        self.ready, self.streams = set(), {}
        super().__init__(**attributes)

    def answer(self, method, params):
        if self.refuses_versions and params.get("protocolVersion", LEGACY) != LEGACY:
            return error(-32602)
        return super().answer(method, params)

    def handle(self, http):
        session = http.headers.get("Mcp-Session-Id")
        if (http.message or {}).get("method") == "notifications/initialized":
            self.stopping.wait(0.1)
            self.ready.add(session)
        if http.command != "GET":
            return super().handle(http)
        if session not in self.ready:
            return http.reply(400)
        if self.compresses and "gzip" in http.headers["Accept-Encoding"]:
            http.stream([], {"Content-Encoding": "gzip"})
        else:
            self.streams[session] = http
            http.stream([b": open\n\n"])
        return self.stopping.wait()

    def respond(self, http, request, response):
        for session, stream in list(self.streams.items()):
            if session != http.headers.get("Mcp-Session-Id"):
                with suppress(OSError):
                    stream.wfile.write(event(response))
        super().respond(http, request, response)


@slow
@pytest.mark.parametrize("manner", [{}, {"compresses": True}, {"refuses_versions": True}], ids=str)
def test_a_leak_is_found_however_the_second_session_has_to_be_opened(manner):
    with Broadcasts(**manner) as server:
        run = probe(server.url, LEGACY, only=["deployment.session-isolation"])
    assert [(f.probe, f.impact) for f in of_result(run.result).findings] == [
        ("deployment.session-isolation", "exposes")
    ]


class NamesASessionInRefusals(WithSessions):
    """As the Python SDK does. Its older versions keep that session, and newer ones do not."""

    def handle(self, http):
        session = http.headers.get("Mcp-Session-Id")
        if http.command == "DELETE" and session not in self.live:
            self.in_vain += 1
        if session or (isinstance(http.message, dict) and http.message["method"] == "initialize"):
            return super().handle(http)
        return http.reply(
            400, b"", self.new_session() if self.keeps else {"Mcp-Session-Id": id(http)}
        )


@slow
@pytest.mark.parametrize("keeps", [True, False])
def test_sessions_that_come_with_refusals_are_ended_unless_the_server_drops_them(keeps):
    with NamesASessionInRefusals(keeps=keeps, in_vain=0) as server:
        probe(server.url, "2025-06-18")
    assert (server.live, server.in_vain) == (set(), 0 if keeps else 1)


@slow
def test_a_fault_that_several_served_requests_show_is_not_tried_again():
    class IgnoresCursors(Scripted):
        def answer(self, method, params):
            kind = method.removesuffix("/list")
            if kind in self.capabilities:
                cursors.append(params.get("cursor"))
                return {"result": {kind: []}}
            return super().answer(method, params)

    for kinds in (["tools"], ["tools", "prompts"]):
        cursors = []
        with IgnoresCursors(capabilities={kind: {} for kind in kinds}) as server:
            run = probe(server.url, "2025-06-18", only=["pagination.invalid-cursor"])
        assert run.violations() == {"pagination.invalid-cursor"}
        assert len(list(filter(None, cursors))) == 2


@slow
@pytest.mark.parametrize("only", [["*.list-connection-independent"], []], ids=["alone", "with all"])
@pytest.mark.parametrize("ends_late", [False, True], ids=["JSON", "a stream that ends late"])
def test_each_list_is_compared_with_that_of_a_connection_that_has_served_nothing(only, ends_late):
    class ListsMoreOnceUsed(BarelyModern):
        capabilities = {"tools": {}, "prompts": {}}  # noqa: RUF012

        def respond(self, http, request, response):
            if request["method"] == "prompts/list":
                prompts = [{"name": "first"}, {"name": "extra"}][: 1 + hasattr(http, "is_used")]
                response = {"jsonrpc": "2.0", "id": request["id"], "result": {"prompts": prompts}}
            http.is_used = True
            if not ends_late:
                return super().respond(http, request, response)
            body = event(response)
            http.reply(200, body, {"Content-Length": len(body) + 1}, "text/event-stream")
            time.sleep(0.05)
            return http.wfile.write(b"\n")

    with ListsMoreOnceUsed() as server:
        run = probe(server.url, MODERN, only=only)
    assert "prompts.list-connection-independent" in run.violations()
    assert run["tools.list-connection-independent"].status == "SUPPORTED"


@slow
def test_the_order_of_the_tools_is_compared_over_the_listings_of_other_probes_too():
    class SortsUnlessAnonymous(BarelyModern):
        tools = tuple({"name": name, "inputSchema": {"type": "object"}} for name in "ab")

        def answer(self, method, params):
            outcome = super().answer(method, params)
            if "tools" in outcome.get("result", {}) and CLIENT_INFO not in params["_meta"]:
                outcome["result"]["tools"] = outcome["result"]["tools"][::-1]
            return outcome

    order = "tools.list-deterministic-order"
    with SortsUnlessAnonymous() as server:
        alone, with_all = (probe(server.url, MODERN, only=only) for only in ([order], []))
    assert (alone[order].status, with_all[order].violation) == ("SUPPORTED", "SHOULD")


@slow
@pytest.mark.parametrize(
    "fault",
    [
        "cancellation.invalid-ignored",
        "http.client-response-202",
        "http.notification-202",
        "jsonrpc.invalid-request",
        "jsonrpc.parse-error",
    ],
)
def test_disruptive_messages_that_go_side_by_side_accuse_as_they_do_in_turn(fault):
    near, far = (as_url(f"dual+{fault}", LEGACY, delay=delay) for delay in (0, 0.06))
    assert fault in far.violations()
    assert far.violations() == near.violations()


def test_a_chain_of_requests_waits_behind_at_most_one_other():
    async def request(slots, name):
        GOES_FIRST.set(name == "chain")
        async with slots.taken():
            order.append(name)
            await asyncio.sleep(0)

    async def run():
        slots = Slots(1)
        await asyncio.gather(*(request(slots, name) for name in [*"abcd", "chain"]))

    order = []
    asyncio.run(run())
    assert order == ["a", "b", "chain", "c", "d"]


def test_a_chain_keeps_its_slot_between_two_requests_and_then_gives_it_up():
    async def send(slots, name, count):
        GOES_FIRST.set(name == "chain")
        for _ in range(count):
            async with slots.taken():
                order.append(name)
                await asyncio.sleep(0.01)

    async def run():
        slots = Slots(1)
        await asyncio.wait_for(asyncio.gather(send(slots, "chain", 3), send(slots, "pool", 2)), 10)

    order = []
    asyncio.run(run())
    assert order == ["chain"] * 3 + ["pool"] * 2
