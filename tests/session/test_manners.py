"""How mcpprobe treats a server: load, clean-up, redirects and proxies."""

import subprocess
import sys
import threading
import time

import pytest

from mcpprobe.errors import UsageError

from support.running import probe
from support.scripted import BarelyModern, Scripted, WithSessions
from support.scripted_stdio import OnStdio, note

REVISION = "2025-06-18"


@pytest.mark.slow
def test_at_most_four_requests_await_their_headers():
    class Counting(WithSessions):
        def handle(self, http):
            with lock:
                waiting.add(http)
                counts.append(len(waiting))
            time.sleep(0.01)
            with lock:
                waiting.remove(http)
            return super().handle(http)

    lock, waiting, counts = threading.Lock(), set(), []
    with Counting(capabilities={"tools": {}, "prompts": {}, "resources": {}}) as server:
        probe(server.url, REVISION)
    assert 1 < max(counts) <= 4


@pytest.mark.slow
@pytest.mark.parametrize("script", [Scripted, BarelyModern])
def test_a_single_instance_never_runs_twice(script):
    with OnStdio(script) as server:
        probe(server.target, REVISION, "2026-07-28", single_instance=True)
        assert len(server.noted("pid")) > 2
        assert set(server.noted("alongside")) == {0}
        assert server.survivors() == []


@pytest.mark.slow
def test_two_processes_run_to_compare_connections():
    with OnStdio(BarelyModern) as server:
        run = probe(server.target, "2026-07-28")
        assert max(server.noted("alongside")) == 1
        assert server.survivors() == []
    assert "lost" not in run["stateless.no-prior-context"].facts


def test_every_session_is_ended():
    class Generous(WithSessions):
        """Hands one out even with a refusal."""

        def post(self, http, message):
            if "Mcp-Method" in http.headers:
                return http.reply(400, headers=self.new_session())
            return super().post(http, message)

    with Generous() as server:
        probe(server.url)
    assert len(server.issued) > 6
    assert server.live == set()


@pytest.mark.slow
@pytest.mark.parametrize("clock", ["timeout", "deadline"])
def test_a_session_whose_handshake_never_finished_is_ended(clock):
    class Halting(WithSessions):
        def respond(self, http, request, response):
            http.stream((b"" for _ in iter(self.stopping.wait, True)), self.new_session())

    with Halting() as server:
        probe(server.url, REVISION, **{clock: 0.5})
    assert (len(server.issued), server.live) == (1, set())


class Parent(Scripted):
    def starting(self):
        note(pid=subprocess.Popen([sys.executable, "-Sc", "import time; time.sleep(60)"]).pid)

    def respond(self, http, request, response):
        if request["method"] == "tools/list" and self.ending == "crash":
            http.hang_up()
        if request["method"] != "tools/list" or self.ending == "exit":
            super().respond(http, request, response)


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["exit", "crash", "deadline"])
def test_what_a_server_started_is_reaped(ending):
    with OnStdio(Parent, ending=ending) as server:
        probe(server.target, REVISION, quick=True, deadline=1.5 if ending == "deadline" else 60)
        assert len(server.noted("pid")) >= 2
        assert server.survivors() == []


class Redirecting(Scripted):
    def handle(self, http):
        http.reply(self.status, headers={"Location": self.location})


@pytest.mark.parametrize(
    ("status", "location", "cause", "sent"),
    [
        (307, "{other}", "to another origin", 1),
        (308, "//user@{own}", "to another origin", 1),
        (301, "/new", "does not keep the method", 1),
        (302, "/login", "does not keep the method", 1),
        (307, "/mcp", "does not end", 6),
    ],
)
def test_other_redirects_are_reported_and_not_followed(status, location, cause, sent):
    with Scripted() as other, Redirecting(status=status) as server:
        server.location = location.format(other=other.url, own=server.url.removeprefix("http://"))
        run = probe(server.url, REVISION)
    assert (other.received, len(server.received), run.exit) == ([], sent, 3)
    assert cause in run.output.trouble.cause


class Proxy(Scripted):
    """Answers for the origin itself, so that nothing is passed on."""

    def handle(self, http):
        self.asked_for = http.path
        return super().handle(http)


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "http_proxy", "ALL_PROXY"])
def test_the_proxy_of_the_environment_is_used(variable, monkeypatch):
    with Scripted() as server, Proxy() as proxy:
        monkeypatch.setenv(variable, proxy.origin)
        assert probe(server.url, REVISION, quick=True).exit == 0
    assert (proxy.asked_for, server.received) == (server.url, [])


def test_no_proxy_and_fixtures_bypass_it(monkeypatch):
    with Scripted() as server, Proxy() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.origin)
        monkeypatch.setenv("HTTPS_PROXY", proxy.origin.replace("http", "unusable"))
        assert probe("fixture:dual", REVISION, quick=True).exit == 0
        monkeypatch.setenv("NO_PROXY", "[::1], 127.0.0.1")
        assert probe(server.url, REVISION, quick=True).exit == 0
    assert proxy.received == []


def test_a_failure_through_a_proxy_says_so(monkeypatch):
    class Refusing(Scripted):
        def handle(self, http):
            http.reply(407)

    with Scripted() as server, Refusing() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.origin)
        assert "NO_PROXY" in probe(server.url, REVISION).output.trouble.next_step
        monkeypatch.setenv("HTTP_PROXY", proxy.origin.replace("http", "unusable"))
        with pytest.raises(UsageError, match="cannot be used"):
            probe(server.url, REVISION)
