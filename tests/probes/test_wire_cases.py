"""Faults and legal oddities from public bug reports, each on a small server of its own."""

import json
import time

import pytest

from support.modern import Modern
from support.running import probe
from support.scripted import Scripted, WithSessions, error, event
from support.scripted_stdio import OnStdio

LEGACY, MODERN = "2025-06-18", "2026-07-28"
OBJECT = {"type": "object"}


class AnswersNotifications(Scripted):
    """With `status` and `body`."""

    def post(self, http, message):
        if isinstance(message, dict) and "method" in message and "id" not in message:
            return http.reply(self.status, self.body)
        return super().post(http, message)


class TurnsIdsIntoNumbers(Scripted):
    def respond(self, http, request, response):
        if response["id"] == "1":
            response["id"] = 1
        super().respond(http, request, response)


class AnswersPingWithAnArray(Scripted):
    def answer(self, method, params):
        return {"result": []} if method == "ping" else super().answer(method, params)


class PrintsABanner(Scripted):
    def starting(self):
        print("Listening on stdio", flush=True)


class FramesWithHeaders(Scripted):
    def respond(self, http, request, response):
        body = json.dumps(response).encode()
        http.stream([b"Content-Length: %d\r\n\r\n" % len(body), body])


class OutlivesItsInput(Modern):
    def finishing(self):
        time.sleep(60)


class LeavesStreamsOpen(Scripted):
    def respond(self, http, request, response):
        http.stream([event(response)])
        self.stopping.wait()


class AnswersGet(Scripted):
    """With `status` and a `media_type`."""

    def handle(self, http):
        if http.command == "GET":
            return http.reply(self.status, b"Nothing here", media_type=self.media_type)
        return super().handle(http)


class RefusesEndedSessionsWith400(WithSessions):
    def handle(self, http):
        if http.headers.get("Mcp-Session-Id") not in (None, *self.live):
            return http.reply(400)
        return super().handle(http)


class ServesAnyOrigin(Scripted):
    revision = "2025-11-25"

    def handle(self, http):
        del http.headers["Origin"]
        return super().handle(http)


class SendsANullCursor(Scripted):
    def answer(self, method, params):
        outcome = super().answer(method, params)
        if method == "tools/list" and "result" in outcome:
            outcome["result"]["nextCursor"] = None
        return outcome


class LeavesOut(Modern):
    """The result `members`."""

    def respond(self, http, request, response):
        for member in self.members:
            response.get("result", {}).pop(member, None)
        super().respond(http, request, response)


class IgnoresTheMethodHeader(Modern):
    def post(self, http, message):
        if "Mcp-Method" in http.headers and isinstance(message, dict):
            http.headers.replace_header("Mcp-Method", str(message.get("method")))
        return super().post(http, message)


class ReturnsOnlyText(Scripted):
    tools = ({"name": "now", "inputSchema": OBJECT, "outputSchema": OBJECT},)

    def answer(self, method, params):
        if method == "tools/call" and params.get("name") == "now":
            return {"result": {"content": [{"type": "text", "text": "noon"}]}}
        return super().answer(method, params)


NULL_ID = {"jsonrpc": "2.0", "id": None, **error(-32601)}
UNTYPED = (
    *Scripted.tools,
    {"name": "untyped", "inputSchema": {}},
    {"name": "c", "inputSchema": OBJECT},
)
SCHEMA = "schema.message-valid"

# The server, the revision, the probe that must report it, and any other that rightly does.
FAULTS = {
    "200-null": (AnswersNotifications(status=200, body=b"null"), LEGACY, "http.notification-202"),
    "204": (AnswersNotifications(status=204, body=b""), LEGACY, "http.notification-202"),
    "null-id": (
        OnStdio(AnswersNotifications, status=200, body=NULL_ID),
        LEGACY,
        "jsonrpc.notification-no-response",
    ),
    "id-http": (TurnsIdsIntoNumbers(), LEGACY, "jsonrpc.response-id-echo"),
    "id-stdio": (OnStdio(TurnsIdsIntoNumbers), LEGACY, "jsonrpc.response-id-echo"),
    "ping": (AnswersPingWithAnArray(), LEGACY, "ping.empty-result", SCHEMA),
    "banner": (OnStdio(PrintsABanner), LEGACY, "stdio.stdout-only-messages"),
    "content-length": (OnStdio(FramesWithHeaders), LEGACY, "stdio.newline-framing"),
    "outlives": (OnStdio(OutlivesItsInput), MODERN, "stdio.exit-on-eof"),
    "left-open": (LeavesStreamsOpen(), LEGACY, "http.sse-closes-after-response"),
    "get-text": (AnswersGet(status=200, media_type="text/plain"), LEGACY, "http.get-stream-or-405"),
    "get-404": (AnswersGet(status=404, media_type="text/html"), LEGACY, "http.get-stream-or-405"),
    "ended-400": (RefusesEndedSessionsWith400(), LEGACY, "session.terminated-404"),
    "origin": (ServesAnyOrigin(), "2025-11-25", "http.origin-403"),
    "null-cursor": (SendsANullCursor(), LEGACY, "pagination.next-cursor", SCHEMA),
    "untyped": (Scripted(tools=UNTYPED), LEGACY, "tools.input-schema-object", SCHEMA),
    "no-structure": (ReturnsOnlyText(), LEGACY, "tools.structured-content-conforms"),
    "no-type": (LeavesOut(members=["resultType"]), MODERN, "result.type-present", SCHEMA),
    "no-hints": (
        LeavesOut(members=["ttlMs", "cacheScope"]),
        MODERN,
        "caching.hints-present",
        SCHEMA,
    ),
    "method": (IgnoresTheMethodHeader(), MODERN, "headers.method-mismatch"),
}


def target_of(server):
    return server.target if isinstance(server, OnStdio) else server.url


@pytest.mark.slow
@pytest.mark.parametrize("case", FAULTS)
def test_a_fault_is_reported_by_its_probe_and_costs_no_other_verdict(case):
    server, revision, expected, *others = FAULTS[case]
    with server:
        calls = ["now={}"] * isinstance(server, ReturnsOnlyText)
        probed = probe(target_of(server), revision, calls=calls)
    assert probed[expected].violation == probed[expected].level
    assert probed.violations("MUST") - {expected} == set(others)
    assert probed["tools.list-result"].status == "SUPPORTED"
    assert [record.probe for record in probed.records if "lost" in record.facts] == []


def test_one_bad_tool_among_several_is_named():
    with Scripted(tools=UNTYPED) as server:
        record = probe(server.url, LEGACY)["tools.input-schema-object"]
    assert (record.status, record.subjects) == ("PARTIALLY_SUPPORTED", ["untyped"])


class NeverWritesToItsStream(Scripted):
    """With `headers_too`, it holds back even those."""

    def handle(self, http):
        in_its_version = http.headers.get("MCP-Protocol-Version") == self.revision
        if http.command != "GET" or "Origin" in http.headers or not in_its_version:
            return super().handle(http)
        if not self.headers_too:
            http.stream([])
        return self.stopping.wait()


class HasNoTemplates(Scripted):
    capabilities = {"tools": {}, "resources": {}}  # noqa: RUF012

    def answer(self, method, params):
        if method == "resources/list":
            return {"result": {"resources": []}}
        return error(-32002) if method == "resources/read" else super().answer(method, params)


class AgreesToNothing(Modern):
    def post(self, http, message):
        if not isinstance(message, dict) or message.get("method") != "subscriptions/listen":
            return super().post(http, message)
        tag = {"io.modelcontextprotocol/subscriptionId": message["id"]}
        params = {"_meta": tag, "notifications": {}}
        method = "notifications/subscriptions/acknowledged"
        http.stream([event({"jsonrpc": "2.0", "method": method, "params": params})])
        return self.stopping.wait()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("server", "revision", "concerned", "status"),
    [
        (NeverWritesToItsStream(headers_too=False), LEGACY, "http.get-stream-or-405", "SUPPORTED"),
        (NeverWritesToItsStream(headers_too=True), LEGACY, "http.get-stream-or-405", "UNKNOWN"),
        (HasNoTemplates(), LEGACY, "resources.templates-list-result", "NOT_SUPPORTED"),
        (AgreesToNothing(), MODERN, "subscriptions.ack-first", "SUPPORTED"),
    ],
)
def test_an_oddity_gets_a_full_run_and_no_accusation(server, revision, concerned, status):
    with server:
        # Were any request waited out, the deadline would end the run.
        probed = probe(server.url, revision, timeout=600, deadline=100)
    assert (probed[concerned].status, probed[concerned].violation) == (status, None)
    assert (probed.violations("MUST"), probed.exit) == (set(), 0)


class TakesZeroForNoId(Scripted):
    def post(self, http, message):
        is_zero = isinstance(message, dict) and message.get("id") == 0
        return http.reply(202) if is_zero else super().post(http, message)


@pytest.mark.slow
def test_an_id_of_zero_that_goes_unanswered_does_not_pass():
    only = ["jsonrpc.response-id-echo"]
    with TakesZeroForNoId() as server:
        assert probe(server.url, LEGACY, only=only).violations() == set(only)
    with OnStdio(TakesZeroForNoId) as server:
        probed = probe(server.target, LEGACY, only=only, timeout=2)
    assert probed.violations() == set(only)


@pytest.mark.slow
def test_a_server_without_discovery_still_has_its_lists_judged():
    probed = probe("fixture:modern+discover.implemented", MODERN)
    assert probed["revision.supported"].status == "PARTIALLY_SUPPORTED"
    assert (
        probed["tools.list-result"].status == probed["caching.hints-present"].status == "SUPPORTED"
    )
    assert probed["tools.capability-declared"].status == "NOT_TESTED"
