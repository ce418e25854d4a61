"""Retries, expired sessions, reconnecting and resumed streams."""

import time
from email.utils import formatdate

import httpx
import pytest
import respx

from support.misbehaving import serving
from support.running import probe
from support.scripted import Scripted, WithSessions, event
from support.scripted_stdio import OnStdio

REVISION, LIST, UNKNOWN = "2025-06-18", "tools.list-result", "jsonrpc.unknown-method"


class Flaky(Scripted):
    """Fails its first `failures` messages of one method with `status`, or by hanging up."""

    method, failures, status, headers = "tools/list", 1, 503, None

    def post(self, http, message):
        if message["method"] != self.method or self.methods().count(self.method) > self.failures:
            return super().post(http, message)
        return http.reply(self.status, headers=self.headers) if self.status else http.hang_up()


@pytest.mark.parametrize(
    ("status", "failures", "outcome", "sent"),
    [
        (429, 1, "DEGRADED", 2),
        (503, 2, "DEGRADED", 3),
        (502, 9, "UNKNOWN", 4),
        (None, 1, "DEGRADED", 2),
        (None, 9, "UNKNOWN", 4),
        (500, 1, "SUPPORTED", 2),
        (500, 9, "UNKNOWN", 2),
    ],
)
def test_retries(status, failures, outcome, sent):
    with Flaky(status=status, failures=failures) as server:
        run = probe(server.url, REVISION, only=[LIST])
    assert (run[LIST].status, server.methods().count("tools/list")) == (outcome, sent)


def test_a_first_request_that_is_cut_off_twice_is_sent_again():
    with Flaky(method="initialize", status=None, failures=2) as server:
        run = probe(server.url, REVISION, only=[LIST])
    assert run[LIST].status == "SUPPORTED"


@pytest.mark.parametrize(("earlier_losses", "outcome"), [(0, "UNKNOWN"), (2, "DEGRADED")])
def test_a_way_that_has_dropped_requests_gets_more_retries(earlier_losses, outcome):
    class Lossy(Flaky):
        def post(self, http, message):
            if message["method"] == "ping":
                pings = self.methods().count("ping")
                if pings % 2 and pings < 2 * earlier_losses:
                    return http.hang_up()
            return super().post(http, message)

    with Lossy(method="mcpprobe/unknown-method", status=None, failures=5) as server:
        run = probe(server.url, REVISION, only=["jsonrpc.response-id-echo", UNKNOWN], concurrency=1)
    assert run[UNKNOWN].status == outcome


@pytest.mark.slow
@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(as_date):
    class Strict(Scripted):
        opens = None

        def respond(self, http, request, response):
            if request["method"] == "tools/list":
                self.opens = self.opens or int(time.time()) + 2
                if time.time() < self.opens:
                    value = formatdate(self.opens, usegmt=True) if as_date else "2"
                    return http.reply(429, headers={"Retry-After": value})
            return super().respond(http, request, response)

    with Strict() as server:
        run = probe(server.url, REVISION, only=[LIST])
    assert (run[LIST].status, server.methods().count("tools/list")) == ("DEGRADED", 2)


def test_nothing_is_sent_once_retry_after_outlasts_the_deadline():
    with Flaky(method="initialize", status=429, headers={"Retry-After": "3600"}) as server:
        run = probe(server.url)
    assert (server.methods(), run.exit, run.violations()) == (["initialize"], 3, set())


@pytest.mark.slow
@pytest.mark.parametrize(("failures", "status"), [(1, "SUPPORTED"), (9, "NOT_TESTED")])
def test_no_probe_runs_on_a_handshake_that_was_not_completed(failures, status):
    with Flaky(method="notifications/initialized", status=429, failures=failures) as server:
        run = probe(server.url, REVISION, only=[LIST])
    assert run[LIST].status == status
    assert server.methods().count("notifications/initialized") == min(failures + 1, 3)


@pytest.mark.parametrize("fault", [httpx.ReadError, httpx.ConnectError, httpx.RemoteProtocolError])
def test_a_network_fault_is_retried(fault):
    faults = [fault("injected")]

    def network(request):
        if b"tools/list" in request.content and faults:
            raise faults.pop()
        return request

    with Scripted() as server, respx.mock:
        respx.route(host="127.0.0.1").mock(side_effect=network)
        run = probe(server.url, REVISION, only=[LIST])
    assert (run[LIST].status, run[LIST].reason) == ("DEGRADED", "it took a retry")


class Forgetful(WithSessions):
    """Ends its sessions on the first `times` messages of one method."""

    times = 1

    def handle(self, http):
        due = self.method.encode() in http.body and self.methods().count(self.method) <= self.times
        if due:
            self.live.clear()
        return super().handle(http)


@pytest.mark.parametrize(
    ("method", "id_"), [("tools/list", LIST), ("mcpprobe/unknown-method", UNKNOWN)]
)
def test_an_expired_session_is_replaced(method, id_):
    with Forgetful(method=method) as server:
        run = probe(server.url, REVISION, quick=True)
    assert (run[id_].status, run.violations(), run.exit) == ("DEGRADED", set(), 0)
    assert (len(server.issued), server.live) == (2, set())


def test_sessions_that_never_work_draw_no_accusation():
    class Unsticky(WithSessions):
        def handle(self, http):
            self.live.clear()
            return super().handle(http)

    with Unsticky() as server:
        run = probe(server.url, REVISION, only=["jsonrpc.*", "tools.*"])
    assert (run.violations(), run.exit) == (set(), 3)


class Brittle(Scripted):
    """Hangs up on any method but those in `survives`."""

    def post(self, http, message):
        lives = message.get("method") in ("initialize", "notifications/initialized", *self.survives)
        return super().post(http, message) if lives else http.hang_up()


@pytest.mark.slow
def test_only_the_probe_that_kills_a_process_takes_the_blame():
    with OnStdio(Brittle, survives=["ping", "tools/list"]) as server:
        run = probe(server.target, REVISION, only=[UNKNOWN, LIST, "lifecycle.*"])
    assert (run.violations(), run[LIST].status) == ({UNKNOWN}, "SUPPORTED")


def test_a_process_that_dies_of_anything_is_blamed_for_nothing():
    with OnStdio(Brittle, survives=[]) as server:
        run = probe(server.target, REVISION, only=[UNKNOWN])
    assert (run[UNKNOWN].status, run.violations()) == ("UNKNOWN", set())


@pytest.mark.slow
@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_a_server_that_ignores_ping_and_notifications_still_gets_verdicts(transport):
    class Minimal(Scripted):
        def post(self, http, message):
            if message.get("method") in ("initialize", "tools/list"):
                return super().post(http, message)
            return hasattr(http, "path") and self.stopping.wait()

    with serving(Minimal, transport) as server:
        run = probe(server.target, REVISION, only=["jsonrpc.response-id-echo", LIST], timeout=0.4)
    assert (run[LIST].status, run.violations()) == ("SUPPORTED", set())


@pytest.mark.slow
def test_a_process_that_leaves_out_ids_is_blamed_for_that_alone():
    class Anonymous(Scripted):
        def respond(self, http, request, response):
            http.reply(200, {key: value for key, value in response.items() if key != "id"})

    only = ["jsonrpc.response-id-echo", "jsonrpc.unreadable-id-null", LIST]
    with OnStdio(Anonymous) as server:
        run = probe(server.target, REVISION, only=only)
    assert (run.violations(), run[LIST].status) == ({"jsonrpc.response-id-echo"}, "SUPPORTED")


class Polling(Scripted):
    """Closes the stream of `tools/list`, and has the response ready for resumption `ready`."""

    revision, retry, refusal = "2025-11-25", None, None

    def respond(self, http, request, response):
        if request["method"] != "tools/list":
            return super().respond(http, request, response)
        self.response, self.resumed = response, []
        return http.stream([event(None, id=0, **({"retry": self.retry} if self.retry else {}))])

    def handle(self, http):
        if "Last-Event-ID" not in http.headers:
            return super().handle(http)
        self.resumed.append(http.headers["Last-Event-ID"])
        if self.refusal:
            return http.reply(self.refusal)
        count = len(self.resumed)
        return http.stream([event(self.response if count == self.ready else None, id=count)])


@pytest.mark.parametrize(("retry", "ready"), [(None, 1), (None, 3), (10, 7)])
def test_a_stream_closed_early_is_resumed(retry, ready):
    with Polling(retry=retry, ready=ready) as server:
        run = probe(server.url, server.revision, only=[LIST])
    assert run[LIST].status == "SUPPORTED"
    assert server.resumed == [str(number) for number in range(ready)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "lost", "resumptions"),
    [({}, "closed", 4), ({"refusal": 405}, "closed", 1), ({"retry": 60_000}, "timeout", 0)],
)
def test_resuming_is_given_up(script, lost, resumptions):
    with Polling(ready=None, **script) as server:
        run = probe(server.url, server.revision, only=[LIST])
    assert (run[LIST].status, run[LIST].facts["lost"]) == ("UNKNOWN", lost)
    assert len(server.resumed) == resumptions
