"""Limits, cold starts and servers that take one client at a time."""

import itertools
import os
import signal
import sys
import threading
import time
from contextlib import suppress

import pytest

from mcpprobe.findings.derive import of_result

from support.running import cli, probe
from support.scripted import AnyVersion, BarelyModern, Scripted, WithSessions, error, event
from support.scripted_stdio import OnStdio, note

pytestmark = pytest.mark.slow

REVISION = "2025-06-18"


def findings(run):
    return {finding.probe: finding.impact for finding in of_result(run.result).findings}


def verdicts(run):
    return {
        (r.probe, r.revision): (r.status, r.violation)
        for r in run.records
        if not r.probe.startswith("deployment.")
    }


class Limited(Scripted):
    """After each 15 requests it refuses all for 0.3 s, and at least three, so that even a slow
    client meets the limit."""

    spares = ()

    def __init__(self, **attributes):
        self.served = self.refused = self.until = 0
        self.lock = threading.Lock()
        super().__init__(**attributes)

    def handle(self, http):
        is_request = isinstance(http.message, dict) and "id" in http.message
        if not is_request or http.message.get("method") in self.spares:
            return super().handle(http)
        with self.lock:
            if self.served == 15 and self.refused >= 3 and time.monotonic() > self.until:
                self.served = self.refused = 0
            served = self.served < 15
            self.served, self.refused = self.served + served, self.refused + (not served)
            self.until = time.monotonic() + 0.3 if served else self.until
        if served:
            return super().handle(http)
        self.ever_refused = True
        body = self.body and {"jsonrpc": "2.0", "id": http.message["id"], **self.body}
        return http.reply(self.status, body or b"")


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (429, None),
        (503, None),
        (200, error(-32000, "Rate limit exceeded")),
        (200, error(-32029, "Bitte später noch einmal versuchen")),
        (200, error(-32603, "No.")),
        (403, error(-32001, "Plan allowance used up")),
    ],
)
def test_a_limit_changes_no_verdict_however_it_is_worded(status, body):
    with Scripted() as free, Limited(status=status, body=body) as limited:
        plain, run = (probe(server.url, REVISION, slow=60) for server in (free, limited))
    assert verdicts(run) == verdicts(plain)
    assert findings(run).keys() - findings(plain).keys() == {"deployment.rate-limit"}


@pytest.mark.parametrize("revision", [REVISION, "2026-07-28"])
@pytest.mark.parametrize("head_start", [8, 11, 13])
def test_a_limit_in_unknown_words_that_spares_no_ops_changes_no_verdict(revision, head_start):
    script = Scripted if revision == REVISION else BarelyModern
    limit = {"status": 200, "body": error(-32000, "Kontingent aufgebraucht")}
    spares = ("initialize", "ping", "server/discover")
    with script() as free, type("Both", (Limited, script), limit)(spares=spares) as limited:
        limited.served = head_start
        plain, run = (probe(server.url, revision, slow=60) for server in (free, limited))
    assert verdicts(run) == verdicts(plain)
    assert limited.ever_refused


@pytest.mark.parametrize(("words", "controls"), [("Invalid Origin header", 0), ("Forbidden", 2)])
def test_only_a_403_that_names_no_cause_is_checked_for_a_limit(words, controls):
    class Guards(Scripted):
        def handle(self, http):
            if "Origin" in http.headers:
                return http.reply(403, words.encode(), media_type="text/plain")
            pings.append(http.message and http.message.get("method") == "ping")
            return super().handle(http)

    pings = []
    with Guards() as server:
        run = probe(server.url, REVISION, only=["http.origin-validated"])
    assert (run["http.origin-validated"].status, sum(map(bool, pings))) == (
        "SUPPORTED",
        1 + controls,
    )


def test_a_list_that_fails_at_one_revision_is_not_taken_for_a_limit():
    class HalfMigrated(AnyVersion):
        def post(self, http, message):
            is_old = http.headers.get("MCP-Protocol-Version") == REVISION
            if is_old and isinstance(message, dict) and message.get("method") == "tools/list":
                return http.reply(200, {"jsonrpc": "2.0", "id": message["id"], **error(-32603)})
            return super().post(http, message)

    with HalfMigrated() as server:
        run = probe(server.url, "2025-11-25", REVISION)
    assert findings(run)["tools.list-result"] == "breaks"
    assert "deployment.rate-limit" not in findings(run)


def test_a_limit_that_begins_before_the_first_ping():
    with Scripted() as free, Limited(status=200, body=error(-32000, "Nicht jetzt")) as limited:
        limited.served = 13
        plain, run = (probe(server.url, REVISION, slow=60) for server in (free, limited))
    assert verdicts(run) == verdicts(plain)


@pytest.mark.parametrize("words", ["Rate limit exceeded", "Bitte später noch einmal versuchen"])
def test_a_subscription_that_meets_a_limit_is_opened_again(words):
    class LimitsOnce(BarelyModern):
        """From the first subscription on, for as long as it takes to know the limit for one."""

        controls_to_refuse = None

        def answer(self, method, params):
            if method == "subscriptions/listen" and self.controls_to_refuse is None:
                self.controls_to_refuse = 2
            if not self.controls_to_refuse:
                return super().answer(method, params)
            self.controls_to_refuse -= method != "subscriptions/listen" or "limit" in words
            return error(-32000, words)

    only = ["subscriptions.*", "errors.*", "deployment.concurrent-sessions"]
    with BarelyModern() as free, LimitsOnce() as limited:
        plain, run = (probe(s.url, "2026-07-28", only=only, slow=60) for s in (free, limited))
    assert verdicts(run) == verdicts(plain)
    assert limited.methods().count("subscriptions/listen") > free.methods().count(
        "subscriptions/listen"
    )


def test_a_refusal_is_not_cleared_while_the_control_of_another_is_in_flight():
    class RefusesOneControlSlowly(BarelyModern):
        def answer(self, method, params):
            if method in unrefused:
                unrefused.remove(method)
                with suppress(threading.BrokenBarrierError):
                    both_asked.wait()
                return error(-32000, "Bitte später")
            if not unrefused and first_control.acquire(blocking=False):
                time.sleep(0.3)
                return error(-32000, "Bitte später")
            return super().answer(method, params)

    unrefused = {"subscriptions/listen", "tools/list"}
    both_asked, first_control = threading.Barrier(2, timeout=2), threading.Lock()
    with RefusesOneControlSlowly() as server:
        run = probe(server.url, "2026-07-28", only=["subscriptions.*", "errors.*"], slow=60)
    assert first_control.locked()
    assert run["errors.custom-code-range"].status == "SUPPORTED"


def test_a_tool_that_reports_a_limit_is_quoted_and_not_accused():
    class Relays(Scripted):
        def answer(self, method, params):
            if method != "tools/call" or params.get("name") != "echo":
                return super().answer(method, params)
            said = {"type": "text", "text": "Upstream rate limit exceeded"}
            return {"result": {"content": [said], "isError": True}}

    with Relays() as server:
        run = probe(server.url, REVISION, calls=["echo={}"])
    (call,) = of_result(run.result).calls
    assert (call.outcome, run.violations()) == ("tool-error", set())
    assert "Upstream rate limit exceeded" in call.detail


def test_the_users_rate_is_kept():
    class Clocked(Scripted):
        def handle(self, http):
            times.append(time.monotonic())
            return super().handle(http)

    times = []
    with Clocked() as server:
        probe(server.url, REVISION, quick=True, rate=10)
    assert len(times) > 3
    assert times[-1] - times[0] >= (len(times) - 2) / 10


def test_a_slow_rate_is_told_with_the_time_that_it_takes(tmp_path):
    with Scripted() as server:
        done = cli("run", "--rate", "0.5", "--deadline", "1", server.url, cwd=tmp_path)
    assert "At 0.5 requests a second" in done.stderr
    assert "--deadline" in done.stderr


@pytest.mark.parametrize("flag", ["--rate", "--concurrency", "--idle"])
def test_a_number_that_cannot_be_kept_is_refused(flag, tmp_path):
    done = cli("run", flag, "0", "fixture:dual", cwd=tmp_path)
    assert (done.returncode, f"{flag} takes a number above 0" in done.stderr) == (2, True)


def test_one_request_is_in_flight_if_the_user_says_so():
    class Counting(AnyVersion):
        def answer(self, method, params):
            alone.append(is_free := busy.acquire(blocking=False))
            time.sleep(0.002)
            if is_free:
                busy.release()
            return super().answer(method, params)

    busy, alone = threading.Lock(), []
    with Counting() as server:
        probe(server.url, quick=True, concurrency=1)
    assert set(alone) == {True}


def test_an_accusation_that_does_not_repeat_is_intermittent():
    class Slips(Scripted):
        def answer(self, method, params):
            outcome = super().answer(method, params)
            if outcome == error(-32601) and not vars(self).get("slipped"):
                self.slipped = True
                return {"result": {}}
            return outcome

    with Slips() as server:
        run = probe(server.url, REVISION, only=["jsonrpc.unknown-method"])
    record = run["jsonrpc.unknown-method"]
    assert (record.status, record.violation, run.exit) == ("DEGRADED", None, 0)
    assert record.reason.startswith("intermittent: ")
    assert "jsonrpc.unknown-method" in findings(run)


@pytest.mark.parametrize("refuses", [True, False])
def test_a_cold_start_is_waited_for(refuses):
    class Cold(AnyVersion):
        def handle(self, http):
            left = vars(self).setdefault("warm", time.monotonic() + 3) - time.monotonic()
            if left > 0 and refuses:
                return http.reply(503)
            time.sleep(max(left, 0))
            return super().handle(http)

    with Cold() as server:
        run = probe(server.url, quick=True, timeout=2)
    spoken = [
        r.revision for r in run.records if r.probe == "revision.supported" and r.status.present
    ]
    assert (spoken, run.exit) == (list(Cold.versions), 0)


@pytest.mark.parametrize("status", [404, 405])
def test_a_delete_is_not_judged_by_its_retry(status):
    class LosesReplies(WithSessions):
        def handle(self, http):
            session = http.headers.get("Mcp-Session-Id")
            if http.command != "DELETE":
                return super().handle(http)
            if session not in self.live:
                return http.reply(status)
            self.live.discard(session)
            return http.hang_up()

    with LosesReplies() as server:
        run = probe(server.url, REVISION, only=["session.delete"])
    assert run["session.delete"].status in ("DEGRADED", "UNKNOWN")


@pytest.mark.parametrize("lost", ["DELETE", "POST"])
def test_a_retry_in_a_new_session_is_not_taken_for_the_ended_one(lost):
    class BehindAGateway(WithSessions):
        losses = 2  # the probe's repeat meets one too

        def handle(self, http):
            session = http.headers.get("Mcp-Session-Id")
            is_ending = http.command == "DELETE" or (session and session not in self.live)
            if is_ending and http.command == lost and self.losses:
                self.losses -= 1
                return http.reply(502)
            if http.command == "GET" and session in self.live:
                return http.reply(200, b": open\n\n", media_type="text/event-stream")
            return super().handle(http)

    with BehindAGateway() as server:
        run = probe(server.url, REVISION, only=["session.terminated-404"])
    assert (server.losses, run["session.terminated-404"].status) == (0, "SUPPORTED")


def test_two_dropped_requests_cost_no_verdict_on_concurrency():
    class DropsTwo(BarelyModern):
        seen = itertools.count(1)

        def post(self, http, message):
            return http.reply(502) if next(self.seen) in (2, 3) else super().post(http, message)

    with DropsTwo() as server:
        run = probe(server.url, "2026-07-28", only=["deployment.concurrent-sessions"])
    assert run["deployment.concurrent-sessions"].status == "SUPPORTED"


class OneClient(WithSessions):
    def post(self, http, message):
        if isinstance(message, dict) and message.get("method") == "initialize" and self.live:
            if not self.displaces:
                return http.reply(500, b"Already connected", media_type="text/plain")
            self.live.clear()
        return super().post(http, message)


@pytest.mark.parametrize("displaces", [False, True])
def test_a_server_for_one_client_is_probed_one_session_at_a_time(displaces):
    with WithSessions() as free, OneClient(displaces=displaces) as single:
        plain, run = (probe(server.url, REVISION, "2025-03-26") for server in (free, single))
    assert findings(run) == {**findings(plain), "deployment.concurrent-sessions": "breaks"}
    assert verdicts(run) == verdicts(plain)


def test_a_server_for_one_connection_is_probed_on_one():
    with Scripted() as free, Scripted() as single:
        single.httpd.process_request = single.httpd.finish_request
        plain, run = (probe(server.url, REVISION, timeout=3) for server in (free, single))
    assert findings(run).keys() - findings(plain).keys() == {"deployment.concurrent-sessions"}
    assert (run.violations(), run.exit) == (plain.violations(), plain.exit)


def test_replies_that_reach_another_session_are_one_finding():
    class Broadcasts(WithSessions):
        def handle(self, http):
            version = http.headers.get("MCP-Protocol-Version", self.revision)
            is_valid = version == self.revision and http.headers.get("Mcp-Session-Id") in self.live
            if http.command != "GET" or "Origin" in http.headers or not is_valid:
                return super().handle(http)
            http.stream([b": open\n\n"])
            streams[http.headers["Mcp-Session-Id"]] = http
            return self.stopping.wait()

        def respond(self, http, request, response):
            for session, stream in list(streams.items()):
                if session != http.headers.get("Mcp-Session-Id") and session in self.live:
                    with suppress(OSError):
                        stream.wfile.write(event(response))
            super().respond(http, request, response)

    streams = {}
    with WithSessions() as free, Broadcasts() as leaky:
        plain, run = (probe(server.url, REVISION) for server in (free, leaky))
    assert findings(run) == {**findings(plain), "deployment.session-isolation": "exposes"}


def test_a_process_that_takes_a_lock_is_run_one_at_a_time():
    class Locks(AnyVersion):
        def starting(self):
            import fcntl

            self.held = open(sys.argv[0])  # noqa: PTH123, SIM115
            fcntl.flock(self.held, fcntl.LOCK_EX | fcntl.LOCK_NB)

    with OnStdio(AnyVersion) as free, OnStdio(Locks) as single:
        plain, run = (probe(server.target, REVISION, "2025-11-25") for server in (free, single))
    assert verdicts(run) == verdicts(plain)
    assert findings(run).keys() - findings(plain).keys() == {"deployment.concurrent-sessions"}


def test_a_process_that_quits_when_idle():
    class Impatient(Scripted):
        def handle(self, http):
            signal.alarm(1)
            return super().handle(http)

    only = {"only": ["deployment.start-up"]}
    with OnStdio(Impatient) as impatient, OnStdio(Scripted) as patient:
        assert findings(probe(impatient.target, REVISION, **only)) == {}
        assert findings(probe(patient.target, REVISION, idle=0.5, **only)) == {}
        run = probe(impatient.target, REVISION, idle=2, **only)
    assert findings(run) == {"deployment.start-up": "breaks"}


def test_a_process_is_given_time_to_exit_by_itself():
    class Tidies(Scripted):
        def finishing(self):
            time.sleep(1.5)
            note(tidied=os.getpid())

    with OnStdio(Tidies) as server:
        probe(server.target, REVISION, quick=True)
        assert server.noted("tidied") == server.noted("pid") != []


def test_five_thousand_tools_are_no_trouble():
    def tool(number):
        text = {"type": "string", "description": f"Argument of tool {number}. " * 3}
        schema = {"type": "object", "properties": dict.fromkeys("abcdefgh", text)}
        return {"name": f"tool-{number}", "description": "Does a thing.", "inputSchema": schema}

    with AnyVersion(tools=list(map(tool, range(5000)))) as server:
        run = probe(server.url, REVISION, slow=60, timeout=60)
    assert (run.exit, run["tools.list-result"].status) == (0, "SUPPORTED")
