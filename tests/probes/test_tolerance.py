"""Where the specification allows several answers all pass, and doubt is never a violation."""

import sys

import pytest

from support.modern import Modern
from support.running import probe
from support.scripted import Scripted, WithSessions, error
from support.scripted_stdio import OnStdio

LEGACY, MODERN = "2025-06-18", "2026-07-28"


def answering(base, method, outcome, when=lambda params: True, **attributes):
    class Answers(base):
        def answer(self, asked, params):
            if asked == method and when(params):
                return outcome
            return super().answer(asked, params)

    return Answers(**attributes)


def made_up_version(params):
    return params["protocolVersion"] == "1900-01-01"


class DeclinesDelete(WithSessions):
    def handle(self, http):
        return http.reply(405) if http.command == "DELETE" else super().handle(http)


class BehindAFirewall(Modern):
    def post(self, http, message):
        if "Mcp-Method" not in http.headers:
            return http.reply(403, b"<html>Blocked</html>", media_type="text/html")
        return super().post(http, message)


class BehindAStrictProxy(Modern):
    def post(self, http, message):
        return (
            super().post(http, message) if "Mcp-Method" in http.headers else http.reply(self.status)
        )


class GatesForeignOrigins(Scripted):
    def handle(self, http):
        return http.reply(401) if "Origin" in http.headers else super().handle(http)


class WritesFractions(Scripted):
    def respond(self, http, request, response):
        id_ = response["id"]
        super().respond(http, request, {**response, "id": float(id_) if type(id_) is int else id_})


class AnswersEverythingAlike(Scripted):
    revision = "2025-11-25"

    def answer(self, method, params):
        outcome = super().answer(method, params)
        return error(-32602) if "error" in outcome else outcome


class GatedByPlan(Modern):
    """Refuses what the user has not paid for, as JSON-RPC or in its gateway's own JSON."""

    capabilities = {"tools": {}, "resources": {}}  # noqa: RUF012

    def respond(self, http, request, response):
        if request["method"].startswith("resources/"):
            return http.reply(403, self.body or {**response, **error(-32000)})
        return super().respond(http, request, response)


GATEWAY_JSON = {"id": "req_8f3", "error": {"code": "forbidden"}}


class ExpiresBeforeTheGet(WithSessions):
    def handle(self, http):
        if http.command == "GET" and not self.expired:
            self.expired = True
            self.live.clear()
        return super().handle(http)


class KnowsItsSchemes(Scripted):
    capabilities = {"resources": {}}  # noqa: RUF012

    def answer(self, method, params):
        if method == "resources/list":
            return {"result": {"resources": [{"uri": "file:///a.txt", "name": "a"}]}}
        if method == "resources/read":
            return error(-32002 if params["uri"].startswith("file:") else -32602)
        return super().answer(method, params)


class DropsOddBytes(Modern):
    def post(self, http, message):
        if http.headers.get("Mcp-Name", "").isascii():
            return super().post(http, message)
        return http.hang_up()


def with_schema(schema):
    return Modern(tools=({"name": "t", "inputSchema": {"type": "object", **schema}},))


NULLABLE = {"anyOf": [{"type": "string"}, {"type": "null"}], "x-mcp-header": "Region"}

CASES = [
    (
        answering(Scripted, "initialize", error(-32602), made_up_version),
        "lifecycle.version-counter-offer",
        "SUPPORTED",
    ),
    (answering(Scripted, "ping", {"result": {"_meta": {}}}), "ping.empty-result", "SUPPORTED"),
    (answering(Scripted, "tools/list", error(-32603)), "tools.list-result", "NOT_SUPPORTED"),
    (Scripted(tools=()), "tools.list-result", "SUPPORTED"),
    (Scripted(tools=()), "tools.input-schema-object", "NOT_TESTED"),
    (Scripted(), "session.terminated-404", "NOT_TESTED"),
    (DeclinesDelete(), "session.delete", "NOT_SUPPORTED"),
    (DeclinesDelete(), "session.terminated-404", "NOT_TESTED"),
    (GatesForeignOrigins(), "http.origin-validated", "UNKNOWN"),
    (WritesFractions(), "jsonrpc.response-id-echo", "PARTIALLY_SUPPORTED"),
    (AnswersEverythingAlike(), "tasks.get-method", "UNKNOWN"),
    (BehindAFirewall(), "headers.method-missing", "UNKNOWN"),
    (BehindAStrictProxy(status=400), "headers.method-missing", "SUPPORTED"),
    (BehindAStrictProxy(status=422), "headers.method-missing", "SUPPORTED"),
    (GatedByPlan(body=None), "resources.list-result", "UNKNOWN"),
    (GatedByPlan(body=None), "resources.not-found-32602", "UNKNOWN"),
    (ExpiresBeforeTheGet(expired=False), "http.get-stream-or-405", "SUPPORTED"),
    (KnowsItsSchemes(), "resources.not-found-32002", "SUPPORTED"),
    (DropsOddBytes(), "headers.invalid-characters", "UNKNOWN"),
    (Modern(), "subscriptions.ack-first", "NOT_SUPPORTED"),
    (Modern(), "headers.invalid-characters", "UNKNOWN"),
    (
        with_schema({"properties": {"region": NULLABLE}}),
        "headers.param-annotation-placement",
        "SUPPORTED",
    ),
    (
        with_schema({"properties": {"x-mcp-header": {"type": "number"}}}),
        "headers.param-annotation-name",
        "NOT_TESTED",
    ),
    (with_schema({"default": {"_meta": {"_not a key": 1}}}), "meta.key-format", "NOT_TESTED"),
    (with_schema({"$schema": "https://dialects.invalid/own"}), "tools.schemas-valid", "NOT_TESTED"),
]


@pytest.mark.parametrize(("server", "concerned", "status"), CASES, ids=[case[1] for case in CASES])
def test_no_violation(server, concerned, status):
    with server:
        record = probe(server.url, server.revision, only=[concerned])[concerned]
    assert (record.status, record.violation) == (status, None)


def test_a_server_with_credentials_may_serve_any_origin():
    class Open(Scripted):
        def handle(self, http):
            del http.headers["Origin"]
            return super().handle(http)

    with Open() as server:
        probed = probe(
            server.url, LEGACY, only=["http.origin-*"], headers=["X-Api-Key: 0123456789"]
        )
    assert (probed["http.origin-validated"].status, probed.exit) == ("UNKNOWN", 0)


def test_an_empty_cursor_is_followed():
    first = {"result": {"tools": [], "nextCursor": ""}}
    second = {"result": {"tools": list(Scripted.tools)}}

    class Pages(Scripted):
        def answer(self, method, params):
            page = second if params.get("cursor") == "" else first
            return page if method == "tools/list" else super().answer(method, params)

    with Pages() as server:
        probed = probe(server.url, LEGACY, only=["tools.list-result", "pagination.stable-cursor"])
    assert probed["tools.list-result"].facts["tool_count"] == 1
    assert probed["pagination.stable-cursor"].status == "SUPPORTED"


def test_an_empty_cursor_that_means_the_end_costs_only_a_should():
    page = {"result": {"tools": list(Scripted.tools), "nextCursor": ""}}
    with answering(Scripted, "tools/list", page) as server:
        probed = probe(server.url, LEGACY)
    assert probed["tools.list-result"].facts["tool_count"] == 1
    assert probed["pagination.stable-cursor"].violation == "SHOULD"
    assert probed.exit == 0


@pytest.mark.parametrize("status", [400, 403])
def test_a_gateways_own_json_is_not_read_as_a_message(status):
    class Fronted(Modern):
        def post(self, http, message):
            return super().post(http, message) if message else http.reply(status, GATEWAY_JSON)

    with Fronted() as server:
        assert probe(server.url, MODERN, only=["jsonrpc.*"]).violations() == set()


class RegistersLate(Modern):
    """A new process has one tool less in its first listing."""

    def serve(self, method, params):
        self.listings += method == "tools/list"
        self.tools = Modern.tools if self.listings > 1 or self.launches == 1 else ()
        return super().serve(method, params)


class RunsAlone(Modern):
    def starting(self):
        import fcntl

        self.lock = open(sys.argv[0])  # noqa: PTH123, SIM115
        fcntl.flock(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("server", "status"),
    [(OnStdio(RegistersLate, listings=0), "SUPPORTED"), (OnStdio(RunsAlone), "NOT_TESTED")],
)
def test_a_second_process_need_not_be_like_the_first_at_once(server, status):
    with server:
        probed = probe(server.target, MODERN, only=["tools.list-*", "stateless.*"])
    assert (probed["tools.list-connection-independent"].status, probed.exit) == (status, 0)
