"""Servers that are unusual and within the rules: no MUST violation, and a full run."""

import json
import time

import pytest

from support.running import entries, probe
from support.scripted import OldSse, Scripted, WithSessions, error, event
from support.scripted_stdio import OnStdio

pytestmark = pytest.mark.slow

REVISION = "2025-06-18"


def assert_full_and_clean(run, revision=REVISION):
    assert run["tools.list-result", revision].status == "SUPPORTED"
    assert run.violations("MUST") == set()
    assert [(r.probe, r.reason) for r in run.records if "lost" in r.facts] == []
    assert "DEGRADED" not in {record.status for record in run.records}


def spoken(run):
    return {r.revision: r.status for r in run.records if r.probe == "revision.supported"}


def assert_only_speaks(run, revision=REVISION):
    statuses = spoken(run)
    assert statuses.pop(revision) == "SUPPORTED"
    assert set(statuses.values()) == {"NOT_SUPPORTED"}
    others = [r for r in run.records if r.revision != revision and r.probe != "revision.supported"]
    assert {record.status for record in others} == {"NOT_TESTED"}
    assert_full_and_clean(run, revision)


@pytest.mark.parametrize("status", [307, 308])
def test_a_redirect_to_a_trailing_slash(status, tmp_path):
    class Slashed(Scripted):
        def handle(self, http):
            if http.path == "/mcp":
                return http.reply(status, headers={"Location": "/mcp/"})
            return super().handle(http)

    with Slashed() as server:
        run = probe(server.url, REVISION, root=tmp_path)
    assert_full_and_clean(run)
    opening = entries(tmp_path / run.output.path)[run["revision.supported"].exchanges[0]]
    assert opening["reply"]["redirects"] == [[status, "/mcp/"]]


def test_events_with_crlf_comments_and_empty_data():
    class Chatty(Scripted):
        def respond(self, http, request, response):
            blocks = [b": hello\n\n", event(None), event(response, event="message"), b": bye\n\n"]
            http.stream(block.replace(b"\n", b"\r\n") for block in blocks)

    with Chatty() as server:
        assert_full_and_clean(probe(server.url, REVISION))


def test_one_version_is_always_counter_offered():
    with Scripted() as server:
        run = probe(server.url)
    assert_only_speaks(run)
    assert run.exit == 0


@pytest.mark.parametrize("code", [-32602, -32000])
def test_other_versions_are_refused(code):
    class Strict(Scripted):
        def answer(self, method, params):
            if method == "initialize" and params["protocolVersion"] != self.revision:
                return error(code)
            return super().answer(method, params)

    with Strict() as server:
        run = probe(server.url, quick=True)
    assert_only_speaks(run)


def test_a_second_initialize_is_refused():
    class Once(WithSessions):
        def respond(self, http, request, response):
            if request["method"] == "initialize" and "Mcp-Session-Id" in http.headers:
                return http.reply(400, {"jsonrpc": "2.0", "id": request["id"], **error(-32600)})
            return super().respond(http, request, response)

    with Once() as server:
        assert_full_and_clean(probe(server.url, REVISION))


class Surprised(Scripted):
    def handle(self, http):
        if isinstance(http.message, dict) and http.message.get("method") == "server/discover":
            return http.hang_up() if self.exits else None
        return super().handle(http)


@pytest.mark.parametrize("exits", [True, False])
def test_a_legacy_process_exits_or_is_silent_on_discovery(exits):
    with OnStdio(Surprised, exits=exits) as server:
        run = probe(server.target, REVISION, "2026-07-28", quick=True, timeout=0.7)
        assert server.survivors() == []
    assert_only_speaks(run)


def test_silence_on_discovery_does_not_cost_the_start_timeout():
    with OnStdio(Surprised, exits=False) as server:
        run = probe(server.target, "2026-07-28", timeout=0.5, start_timeout=600, deadline=30)
    assert spoken(run) == {"2026-07-28": "NOT_SUPPORTED"}


@pytest.mark.parametrize(("status", "body"), [(404, b""), (400, b"Bad Request: no session")])
def test_a_legacy_server_refuses_discovery_without_json(status, body):
    class Blunt(Scripted):
        def post(self, http, message):
            if "Mcp-Method" in http.headers:
                return http.reply(status, body, media_type="text/plain")
            return super().post(http, message)

    with Blunt() as server:
        assert_only_speaks(probe(server.url, quick=True))
        assert spoken(probe(server.url, "2026-07-28")) == {"2026-07-28": "NOT_SUPPORTED"}


class StreamsToAnyVerb(OldSse):
    def post_to_stream(self, http):
        http.stream(self.events())


@pytest.mark.parametrize("kind", [OldSse, StreamsToAnyVerb])
def test_http_with_sse_is_recognised(kind):
    with kind() as server:
        run = probe(server.url)
        modern = probe(server.url, "2026-07-28", quick=True)
    assert (run.output.target.transport, modern.output.target.transport) == ("sse", "sse")
    assert_only_speaks(run, "2024-11-05")
    assert spoken(modern) == {"2026-07-28": "NOT_SUPPORTED"}


def test_an_endpoint_on_another_origin():
    with Scripted() as other, OldSse(endpoint=other.url) as server:
        run = probe(server.url, headers=["X-Api-Key: key-of-the-first"])
    assert other.received == []
    assert (run.exit, run.violations()) == (3, set())
    assert "names another origin" in run.output.trouble.cause
    assert other.url in run.output.trouble.cause


def test_404_for_unknown_methods_does_not_cost_the_session():
    class Modernised(WithSessions):
        def respond(self, http, request, response):
            if response.get("error", {}).get("code") == -32601:
                return http.reply(404, response)
            return super().respond(http, request, response)

    with Modernised() as server:
        run = probe(server.url, REVISION, quick=True)
    assert_full_and_clean(run)
    assert len(server.issued) == 1


def test_a_late_answer_to_a_notification_is_not_taken_for_the_next_response():
    class Talkative(Scripted):
        def post(self, http, message):
            if "id" not in message:
                time.sleep(0.05)
                http.reply(
                    200, json.dumps({"jsonrpc": "2.0", "id": None, **error(-32601)}).encode()
                )
                return time.sleep(0.5)
            return super().post(http, message)

    with OnStdio(Talkative) as server:
        run = probe(server.target, REVISION, only=["tools.list-result"])
    assert run["tools.list-result"].status == "SUPPORTED"
