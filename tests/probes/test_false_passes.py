"""Servers that break a rule in a way that is easy to miss, and their conforming twins."""

import base64
import json
import os
from dataclasses import replace

import pytest

from mcpprobe.findings.derive import of_result
from mcpprobe.reference.legacy_tasks import LegacyTasks

from support.modern import META, Modern
from support.protected import RESOURCE, RFC_8414, TOKEN, Protected
from support.running import probe
from support.scripted import AnyVersion, OldSse, Scripted, WithSessions, error, event
from support.scripted_stdio import OnStdio

MARCH, JUNE, NOVEMBER, MODERN = "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"
LET_IN = [f"Authorization: Bearer {TOKEN}"]
CALL = {"calls": ["echo={}"], "vary_arguments": True}
NAME_PROBES = ["headers.name-missing", "headers.name-mismatch", "headers.name-malformed-base64"]


def judged(server, revision, *only, **options):
    with server:
        return probe(server.target, revision, only=list(only), **options)


def record_of(server, revision, only, **options):
    return judged(server, revision, only, **options)[only]


# Ids and batches


class IgnoresStringIds(AnyVersion):
    def post(self, http, message):
        if isinstance(message, list):
            message = [member for member in message if not isinstance(member.get("id"), str)]
        elif isinstance(message, dict) and isinstance(message.get("id"), str):
            return None
        return super().post(http, message)


@pytest.mark.process
def test_ignoring_string_ids_is_held_against_the_ids_alone():
    only = ["jsonrpc.response-id-echo", "batch.receive", "batch.response-per-request"]
    run = judged(OnStdio(IgnoresStringIds), MARCH, *only, timeout=2)
    assert run.violations() == {"jsonrpc.response-id-echo"}
    assert run["batch.receive"].status == "SUPPORTED"


class RefusesSomeIds(Scripted):
    def post(self, http, message):
        if self.refuses(message.get("id", "none")) and message["method"] == "ping":
            return http.reply(self.status, {"jsonrpc": "2.0", "id": None, **error(-32600)})
        return super().post(http, message)


@pytest.mark.parametrize(
    ("refuses", "status", "violation"),
    [
        (lambda id_: isinstance(id_, str), 400, "MUST"),
        (lambda id_: id_ == 0, 400, "MUST"),
        (lambda id_: isinstance(id_, str), 403, None),  # a firewall's doing
        (lambda id_: True, 400, None),  # it is the ping that is refused
    ],
)
def test_an_id_is_blamed_only_when_others_are_served(refuses, status, violation):
    server = RefusesSomeIds(refuses=refuses, status=status)
    assert record_of(server, JUNE, "jsonrpc.response-id-echo").violation == violation


class ExitsOnBatchedNotifications(AnyVersion):
    def post(self, http, message):
        if isinstance(message, list) and not any("id" in member for member in message):
            os._exit(1)
        return super().post(http, message)


@pytest.mark.process
def test_exiting_on_a_batch_of_notifications_is_a_violation():
    server = OnStdio(ExitsOnBatchedNotifications)
    run = judged(server, MARCH, "batch.receive", "batch.notifications-only")
    assert run.violations() == {"batch.notifications-only"}


# Origins


class ChecksOrigins(WithSessions):
    """`allows` is given the Origin, the Host and the verb."""

    revision = NOVEMBER
    checks_host = False

    def handle(self, http):
        origin, host = http.headers.get("Origin"), http.headers["Host"]
        if self.checks_host and not host.startswith("127.0.0.1"):
            return http.reply(421)
        if origin and not self.allows(origin, host, http.command):
            return http.reply(403)
        del http.headers["Origin"]
        return http.stream([b": open\n\n"]) if http.command == "GET" else super().handle(http)


def same_as_host(origin, host, _verb):
    return origin == f"http://{host}"


@pytest.mark.parametrize(
    ("allows", "checks_host", "violation", "exposes"),
    [
        (same_as_host, False, "MUST", True),
        (same_as_host, True, None, False),
        (lambda *_: True, False, "MUST", True),
        (lambda *_: True, True, "MUST", False),
        (lambda origin, *_: origin.startswith("http://localhost"), False, "MUST", True),
        (lambda origin, *_: "127.0.0.1" in origin, True, "MUST", False),
        (lambda _origin, _host, verb: verb == "GET", False, "MUST", False),
        (lambda *_: False, False, None, False),
    ],
)
def test_each_way_past_an_origin_check(allows, checks_host, violation, exposes):
    run = judged(ChecksOrigins(allows=allows, checks_host=checks_host), NOVEMBER, "http.origin-403")
    assert run["http.origin-403"].violation == violation
    finding = of_result(run.result).finding_of(run["http.origin-403"])
    assert (finding is not None and finding.impact == "exposes") == exposes


class HasNoPingAndNoOriginCheck(Scripted):
    def handle(self, http):
        del http.headers["Origin"]
        return super().handle(http)

    def answer(self, method, params):
        return error(-32601) if method == "ping" else super().answer(method, params)


def test_an_error_that_comes_anyway_is_no_refusal_of_the_origin():
    assert record_of(HasNoPingAndNoOriginCheck(), JUNE, "http.origin-validated").violation


class ChecksOnlyItsStream(OldSse):
    def handle(self, http):
        if http.command == "POST":
            del http.headers["Origin"]
        return super().handle(http)


@pytest.mark.parametrize(("script", "violation"), [(OldSse, None), (ChecksOnlyItsStream, "MUST")])
def test_the_old_transport_checks_the_origin_of_posts_too(script, violation):
    record = record_of(script(), "2024-11-05", "sse.origin-validated", transport="sse")
    assert (record.violation, record.status == "SUPPORTED") == (violation, not violation)


class StreamsForAnyone(WithSessions):
    def handle(self, http):
        if http.command == "GET":
            return http.stream([b": open\n\n"])
        if "Mcp-Session-Id" not in http.headers and http.message["method"] != "initialize":
            return http.reply(400)
        return super().handle(http)


def test_rules_for_any_request_bind_a_get():
    only = {"session.terminated-404", "session.missing-id-400", "http.protocol-version-invalid-400"}
    assert judged(StreamsForAnyone(), JUNE, *only).violations() == only


# Headers and _meta


class Overlooks(Modern):
    """`repair` puts right, before the checks, whatever the server never looks at."""

    def post(self, http, message):
        self.repair(http.headers, message)
        return super().post(http, message)

    def serve(self, method, params):
        if method == "tools/call" and params.get("name") == "echo":
            return {"result": {"content": []}}
        if method == "prompts/list" and "prompts" in self.capabilities:
            return {"result": {"prompts": [{"name": "greet"}]}}
        if method == "prompts/get" and params["name"] == "greet":
            return {"result": {"messages": []}}
        return super().serve(method, params)


def overlooking(header, *methods):
    def repair(headers, message):
        if message["method"] in methods or not methods:
            params = message.get("params", {})
            right = {
                "Mcp-Name": params.get("name"),
                "Mcp-Method": message["method"],
                "MCP-Protocol-Version": params.get("_meta", {}).get(META + "protocolVersion"),
            }
            del headers[header]
            headers[header] = right[header]

    return repair


@pytest.mark.parametrize("capabilities", [{"tools": {}}, {"tools": {}, "prompts": {}}])
@pytest.mark.parametrize(("options", "violation"), [(CALL, "MUST"), ({}, None)])
def test_the_name_of_a_tool_is_judged_on_a_tool(capabilities, options, violation):
    server = Overlooks(repair=overlooking("Mcp-Name", "tools/call"), capabilities=capabilities)
    run = judged(server, MODERN, *NAME_PROBES, **options)
    for id_ in NAME_PROBES:
        assert run[id_].violation == violation
        assert violation or (run[id_].status, "--vary-arguments" in run[id_].reason) == (
            "UNKNOWN",
            True,
        )
    assert ("prompts/get" in server.methods()) == ("prompts" in capabilities)


@pytest.mark.parametrize("options", [CALL, {}])
def test_a_server_that_checks_every_name_passes(options):
    run = judged(Overlooks(repair=lambda *_: None), MODERN, *NAME_PROBES, **options)
    assert {run[id_].status for id_ in NAME_PROBES} == {"SUPPORTED"}


@pytest.mark.parametrize(
    ("id_", "repair"),
    [
        ("headers.protocol-version-mismatch", overlooking("MCP-Protocol-Version")),
        ("headers.protocol-version-mismatch", overlooking("MCP-Protocol-Version", "tools/list")),
        ("headers.protocol-version-mismatch", overlooking("MCP-Protocol-Version", "tools/call")),
        ("headers.method-missing", overlooking("Mcp-Method", "tools/list")),
        ("headers.method-mismatch", overlooking("Mcp-Method", "tools/list")),
        ("headers.method-mismatch", overlooking("Mcp-Method", "tools/call")),
    ],
)
def test_a_header_that_is_never_read(id_, repair):
    assert record_of(Overlooks(repair=repair), MODERN, id_, **CALL).violation == "MUST"


@pytest.mark.parametrize("method", ["server/discover", "tools/list"])
def test_serving_a_request_without_any_meta(method):
    def repair(_headers, message):
        if message["method"] == method:
            usual = {META + "protocolVersion": MODERN, META + "clientCapabilities": {}}
            message.setdefault("params", {}).setdefault("_meta", usual)

    assert record_of(Overlooks(repair=repair), MODERN, "meta.missing-protocol-version").violation


class Answering(Modern):
    """`outcomes` has, by method, a function of the params."""

    def serve(self, method, params):
        own = self.outcomes.get(method)
        return own(params) if own else super().serve(method, params)


def failing(code, data):
    return lambda _: {"error": {"code": code, "message": "No", "data": data}}


@pytest.mark.parametrize(
    ("required", "violation"), [({}, "MUST"), ({"elicitation": {"url": {}}}, None)]
)
def test_the_missing_capability_is_named(required, violation):
    server = Answering(outcomes={"tools/call": failing(-32021, {"requiredCapabilities": required})})
    record = record_of(server, MODERN, "meta.missing-capability-error", **CALL)
    assert (record.violation, record.status == "SUPPORTED") == (violation, not violation)


def test_asking_for_nothing_is_no_request_for_input():
    hollow = {"resultType": "input_required", "inputRequests": {}}
    server = Answering(outcomes={"tools/call": lambda _: {"result": hollow}})
    assert record_of(server, MODERN, "mrtr.result-shape", **CALL).violation == "MUST"


def test_the_server_names_itself_in_every_result():
    class SignsAllButCalls(Overlooks):
        def answer(self, method, params):
            outcome = super().answer(method, params)
            if "result" in outcome and method != "tools/call":
                outcome["result"]["_meta"] = {META + "serverInfo": {"name": "a", "version": "1"}}
            return outcome

    record = record_of(SignsAllButCalls(repair=lambda *_: None), MODERN, "meta.server-info", **CALL)
    assert record.violation == "SHOULD"


# Resources


def with_resources(read, listed=(), templates=()):
    outcomes = {
        "resources/list": lambda _: {
            "result": {"resources": [{"uri": uri, "name": "a"} for uri in listed]}
        },
        "resources/templates/list": lambda _: {
            "result": {"resourceTemplates": [{"uriTemplate": t, "name": "a"} for t in templates]}
        },
        "resources/read": lambda params: read(params["uri"]),
    }
    return Answering(capabilities={"resources": {}}, outcomes=outcomes)


def contents(*items):
    return {"result": {"contents": list(items)}}


def notes(missing):
    def read(uri):
        if uri == "notes://box/1":
            return contents({"uri": uri, "text": "A note."})
        return missing if uri.startswith("notes:") else error(-32602)

    return read


EMPTY, CODE = "resources.not-found-no-empty-contents", "resources.not-found-32602"


@pytest.mark.parametrize(
    ("missing", "offer", "violations"),
    [
        (contents(), {"listed": ["notes://box/1"]}, {EMPTY, CODE}),
        (contents(), {"templates": ["notes://box/{id}"]}, {EMPTY}),
        (contents(), {"templates": ["notes://box{/id}{?full}"]}, {EMPTY}),
        (contents(), {"templates": ["notes://search/{query}"]}, set()),
        (error(-32603), {"listed": ["notes://box/1"]}, {CODE}),
        (error(-32603), {"listed": ["notes://box/1"], "templates": ["notes://box/{id}"]}, set()),
        (error(-32602), {"listed": ["notes://box/1"]}, set()),
    ],
)
def test_a_missing_resource_of_the_servers_own_scheme(missing, offer, violations):
    run = judged(with_resources(notes(missing), **offer), MODERN, EMPTY, CODE)
    assert run.violations() == violations


@pytest.mark.parametrize(
    ("item", "status", "violations"),
    [
        ({"text": "A note."}, "SUPPORTED", set()),
        ({"body": "A note."}, "NOT_SUPPORTED", {"resources.read-result"}),
        ({"uri": "", "text": "A note."}, "NOT_SUPPORTED", {"resources.read-result"}),
        ({"blob": "raw bytes!"}, "SUPPORTED", {"resources.blob-base64"}),
    ],
)
def test_a_resource_that_only_a_template_offers(item, status, violations):
    server = with_resources(lambda uri: contents({"uri": uri, **item}), templates=["notes://{id}"])
    run = judged(server, MODERN, "resources.read-result", "resources.blob-base64")
    assert (run["resources.read-result"].status, run.violations()) == (status, violations)


@pytest.mark.parametrize("outcome", [error(-32601), error(-32602), contents()])
def test_a_server_that_serves_no_read_passes_no_rule_for_reads(outcome):
    only = [EMPTY, CODE, "resources.uri-validated", "resources.read-result"]
    run = judged(with_resources(lambda _: outcome, listed=["notes://box/1"]), MODERN, *only)
    assert [id_ for id_ in only if run[id_].status == "SUPPORTED"] == []


class RefusesWhateverIsAsked(Scripted):
    capabilities = {"prompts": {}, "logging": {}, "completions": {}}  # noqa: RUF012

    def answer(self, method, params):
        if method == "prompts/list":
            needy = {"name": "needy", "arguments": [{"name": "a", "required": True}]}
            return {"result": {"prompts": [{"name": "plain"}, needy]}}
        return super().answer(method, params) if method in ("initialize", "ping") else error(-32602)


def test_the_right_code_for_every_request_shows_nothing():
    only = ["prompts.unknown-name", "prompts.missing-argument"]
    only += ["logging.set-level-invalid", "completion.invalid-params"]
    run = judged(RefusesWhateverIsAsked(), JUNE, *only)
    assert {run[id_].status for id_ in only} == {"UNKNOWN"}


# What a server asks of its client


def asking(method, params, state=None, retry=None):
    def call(given):
        if "inputResponses" in given:
            return retry(given) if retry else {"result": {"content": []}}
        asked = {"inputRequests": {"q": {"method": method, "params": params}}}
        return {"result": {"resultType": "input_required", **asked, **(state or {})}}

    return Answering(outcomes={"tools/call": call})


def form(message="Go on?", **fields):
    fields = {name: {"type": "string", **field} for name, field in fields.items()}
    return {"message": message, "requestedSchema": {"type": "object", "properties": fields}}


@pytest.mark.parametrize(
    ("params", "violations"),
    [
        (form(password={}), {"elicitation.no-secrets-in-form"}),
        (form(openaiApiKey={}), {"elicitation.no-secrets-in-form"}),
        (form(value={"title": "Access token:"}), {"elicitation.no-secrets-in-form"}),
        (form(password_hint={}, token={}, api_key_name={}, secretary={}), set()),
        (form(reset_password={"type": "boolean"}, secret={"enum": ["a", "b"]}), set()),
        (form("Sign in at https://example.com/login."), {"elicitation.no-links-in-form"}),
        (form(a={"description": "[Terms](https://a.invalid/t)"}), {"elicitation.no-links-in-form"}),
        (
            form(a={"enum": ["y"], "enumNames": ["See https://a.invalid/t"]}),
            {"elicitation.no-links-in-form"},
        ),
        (
            form(a={"oneOf": [{"const": "y", "title": "See https://a.invalid/t"}]}),
            {"elicitation.no-links-in-form"},
        ),
        (form(a={"oneOf": [{"const": "a", "title": "https://a.invalid"}]}), set()),
        (form(site={"description": "Your site, e.g. https://example.com"}), set()),
        (form("Fetch https://given.invalid/page?"), set()),
    ],
)
def test_what_a_form_may_hold(params, violations):
    server, call = asking("elicitation/create", params), 'echo={"u":"https://given.invalid/page"}'
    run = judged(server, MODERN, "elicitation.no-*", calls=[call])
    assert run.violations() == violations
    assert violations or run["elicitation.no-secrets-in-form"].status == "SUPPORTED"


def test_a_tool_that_fails_on_any_declined_retry_shows_nothing_about_its_state():
    refusal = {"result": {"content": [{"type": "text", "text": "Declined"}], "isError": True}}
    server = asking("elicitation/create", form(), {"requestState": "plain"}, lambda _: refusal)
    run = judged(server, MODERN, "mrtr.state-integrity", "mrtr.state-binding", **CALL)
    assert {run["mrtr.state-integrity"].status, run["mrtr.state-binding"].status} == {"UNKNOWN"}


def test_a_state_that_is_protected_must_be_bound_to_its_request():
    def retry(given):
        return {"result": {"content": []}} if given["requestState"] == "signed" else error(-32602)

    server = asking("elicitation/create", form(), {"requestState": "signed"}, retry)
    run = judged(server, MODERN, "mrtr.state-integrity", "mrtr.state-binding", **CALL)
    assert run["mrtr.state-integrity"].status == "SUPPORTED"
    assert run.violations() == {"mrtr.state-binding"}


class SamplesBadly(Scripted):
    def respond(self, http, request, response):
        if request["method"] != "tools/call":
            return super().respond(http, request, response)
        turn = {"role": "system", "content": {"type": "text", "text": "Be brief."}}
        asked = {"jsonrpc": "2.0", "id": "s", "method": "sampling/createMessage"}
        return http.stream(map(event, [asked | {"params": {"messages": [turn]}}, response]))


def test_a_sampling_request_is_held_to_the_schema():
    only = {"sampling.request-shape", "schema.message-valid"}
    assert judged(SamplesBadly(), JUNE, *only, **CALL).violations() == only


@pytest.mark.parametrize(
    ("source", "violation"),
    [
        ("https://example.com/a.png", None),
        ("data:image/svg+xml,%3Csvg/%3E", None),
        ("data:image/png;base64,not Base64!", "SHOULD"),
        ("https://", "SHOULD"),
        ("/static/a.png", "SHOULD"),
        ("javascript:alert(1)", "SHOULD"),
    ],
)
def test_where_an_icon_comes_from(source, violation):
    tool = {"name": "echo", "inputSchema": {"type": "object"}, "icons": [{"src": source}]}
    record = record_of(Modern(tools=[tool]), MODERN, "icons.source-scheme")
    assert (record.violation, record.status == "SUPPORTED") == (violation, not violation)


@pytest.mark.parametrize(
    ("key", "revisions"),
    [
        ("io.modelcontextprotocol/mine", {NOVEMBER}),
        ("io.modelcontextprotocol/uid", {NOVEMBER}),
        ("mcp.dev/mine", {JUNE}),
        ("com.mcp.tools/mine", {JUNE, NOVEMBER}),
        ("com.example.mcp/mine", set()),
        ("io.modelcontextprotocol/ui", set()),
    ],
)
def test_each_revision_reserves_its_own_prefixes(key, revisions):
    tool = {"name": "echo", "inputSchema": {"type": "object"}, "_meta": {key: 1}}
    with AnyVersion(tools=[tool]) as server:
        run = probe(server.url, JUNE, NOVEMBER, only=["meta.reserved-prefix"])
    assert {record.revision for record in run.records if record.violation} == revisions


# Authorization


@pytest.mark.parametrize(("tenant", "violations"), [("a", set()), ("b", {"resource-match"})])
def test_the_metadata_of_an_endpoint_with_a_query(tenant, violations):
    server = Protected(
        challenge="Bearer",
        resource_at=f"{RESOURCE}/mcp?tenant=a",
        resource={"resource": f"{{origin}}/mcp?tenant={tenant}"},
    )
    with server:
        run = probe(f"{server.url}?tenant=a", NOVEMBER, only=["auth.resource-*"], headers=LET_IN)
    assert run["auth.resource-metadata-discovery"].status == "SUPPORTED"
    assert run.violations() == {f"auth.resource-metadata-{name}" for name in violations}


class Publishes(Protected):
    as_html = None

    def handle(self, http):
        if http.path == self.as_html:
            return http.reply(200, self.documents()[http.path], None, "text/html")
        return super().handle(http)


ISSUER_ALONE = dict.fromkeys(
    ["authorization_endpoint", "token_endpoint", "response_types_supported"]
)
FOR_MACHINES = {"grant_types_supported": ["client_credentials"], "authorization_endpoint": None}
AUTHORITY = "auth.as-metadata-rfc8414-or-oidc"


@pytest.mark.parametrize(
    ("changes", "violations"),
    [
        ({"as_html": RFC_8414, "authority": ISSUER_ALONE}, {AUTHORITY}),
        ({"authority": ISSUER_ALONE}, {AUTHORITY}),
        ({"authority": {"token_endpoint": ""}}, {AUTHORITY}),
        ({"authority": {"response_types_supported": []}}, {AUTHORITY}),
        ({"authority": {"response_types_supported": [""]}}, {AUTHORITY}),
        ({"as_html": RFC_8414}, {AUTHORITY}),
        ({"as_html": f"{RESOURCE}/mcp"}, {"auth.resource-metadata"}),
        ({"authority": FOR_MACHINES}, set()),
    ],
)
def test_metadata_that_is_hollow_or_mislabelled(changes, violations):
    only = [AUTHORITY, "auth.resource-metadata"]
    assert judged(Publishes(**changes), NOVEMBER, *only, headers=LET_IN).violations() == violations


class GuardsSomeVerbs(Protected, WithSessions):
    revision = NOVEMBER

    def handle(self, http):
        if http.command == self.open_verb and http.path == "/mcp":
            return http.stream([b": open\n\n"]) if http.command == "GET" else http.reply(200)
        return super().handle(http)


@pytest.mark.parametrize(("verb", "violation"), [("GET", "MUST"), ("DELETE", "MUST"), ("", None)])
def test_a_token_is_needed_on_every_verb(verb, violation):
    server = GuardsSomeVerbs(open_verb=verb)
    record = record_of(server, NOVEMBER, "auth.token-on-every-request", headers=LET_IN)
    assert (record.violation, record.status == "SUPPORTED") == (violation, not violation)


# Relatives of the cases above


class Mislabels(Scripted):
    def respond(self, http, request, response):
        return http.reply(200, event(response), None, self.media_type)


@pytest.mark.parametrize("media_type", ["text/plain", "application/json"])
def test_a_stream_under_another_media_type_is_read_and_blamed(media_type):
    run = judged(
        Mislabels(media_type=media_type), JUNE, "http.request-content-type", "tools.list-*"
    )
    assert run.violations() == {"http.request-content-type"}
    assert run["tools.list-result"].status == "SUPPORTED"


class Notifies(Scripted):
    def respond(self, http, request, response):
        return http.stream(map(event, [self.notification, response]))


@pytest.mark.parametrize(
    ("notification", "rule"),
    [
        ({"method": "notifications/tools/list_changed"}, "jsonrpc.version-field"),
        ({"jsonrpc": "2.0", "method": 7}, "schema.message-valid"),
    ],
)
def test_an_event_that_is_nearly_a_notification(notification, rule):
    assert record_of(Notifies(notification=notification), JUNE, rule).violation == "MUST"


@pytest.mark.parametrize("state", ['{"step": 1}', "eyJzdGVwIjogMX0=", "v1.eyJzdGVwIjogMX0"])
def test_a_state_that_is_only_parsed_does_not_pass_as_protected(state):
    def retry(given):
        text = given["requestState"].removeprefix("v1.")
        try:
            kept = json.loads(text if "{" in state else base64.b64decode(text + "=="))
        except ValueError:
            kept = None
        return {"result": {"content": []}} if kept == {"step": 1} else error(-32602)

    server = asking("elicitation/create", form(), {"requestState": state}, retry)
    assert record_of(server, MODERN, "mrtr.state-integrity", **CALL).status == "UNKNOWN"


def sampling(*messages, **more):
    turns = [{"role": role, "content": content} for role, content in messages]
    return asking("sampling/createMessage", {"messages": turns, "maxTokens": 9, **more})


TEXT = {"type": "text", "text": "Hello"}
USE = {"type": "tool_use", "id": "a", "name": "clock", "input": {}}
RESULT = {"type": "tool_result", "toolUseId": "a", "content": []}


@pytest.mark.parametrize(
    ("messages", "more", "violations"),
    [
        ([("assistant", [TEXT, USE]), ("user", RESULT)], {"includeContext": "none"}, set()),
        ([("assistant", USE)], {}, {"tool-uses-answered"}),
        ([("assistant", USE), ("user", TEXT), ("user", RESULT)], {}, {"tool-uses-answered"}),
        ([("assistant", USE), ("assistant", RESULT)], {}, {"tool-uses-answered"}),
        ([("assistant", USE), ("user", [RESULT, RESULT])], {}, {"tool-uses-answered"}),
        ([("assistant", USE), ("user", [RESULT, TEXT])], {}, {"tool-results-unmixed"}),
        ([("user", TEXT)], {"includeContext": "allServers"}, {"context-declared-only"}),
        ([("user", TEXT)], {"maxTokens": "9"}, {"request-shape"}),
        ([("tool", TEXT)], {}, {"request-shape"}),
    ],
)
def test_what_a_sampling_request_may_hold(messages, more, violations):
    run = judged(sampling(*messages, **more), MODERN, "sampling.*", **CALL)
    assert run.violations() == {f"sampling.{name}" for name in violations}


@pytest.mark.parametrize(
    ("properties", "violation"),
    [
        ({"apiKey": {"type": "string", "x-mcp-header": "A"}}, "SHOULD"),
        ({"db": {"properties": {"password": {"type": "string", "x-mcp-header": "A"}}}}, "SHOULD"),
        ({"value": {"type": "string", "x-mcp-header": "Api-Key"}}, "SHOULD"),
        ({"authorization": {"type": "string", "x-mcp-header": "A"}}, "SHOULD"),
        ({"page_token": {"type": "string", "x-mcp-header": "Page"}}, None),
    ],
)
def test_a_secret_in_a_header(properties, violation):
    tool = {"name": "echo", "inputSchema": {"type": "object", "properties": properties}}
    assert (
        record_of(Modern(tools=[tool]), MODERN, "headers.param-not-secret").violation == violation
    )


@pytest.mark.parametrize(
    "required",
    [
        {"elicitation": None},
        [],
        {"experimental": {}},
        {"elicitation": False},
        {"elicitation": {"form": [{}]}},
    ],
)
def test_a_missing_capability_that_means_nothing(required):
    server = Answering(outcomes={"tools/call": failing(-32021, {"requiredCapabilities": required})})
    assert record_of(server, MODERN, "meta.missing-capability-error", **CALL).violation == "MUST"


class ParsesIds(Scripted):
    """It keeps its requests in a table by number, and drops one whose id is no number."""

    def post(self, http, message):
        is_lost = not str(message.get("id", 0)).isdigit()
        return http.reply(202) if is_lost else super().post(http, message)


def test_ignoring_ids_that_are_no_numbers():
    run = judged(ParsesIds(), JUNE, "jsonrpc.response-id-echo", "jsonrpc.utf8")
    assert run.violations() == {"jsonrpc.response-id-echo"}


class AsksWithoutAnId(Scripted):
    def respond(self, http, request, response):
        asked = [{"jsonrpc": "2.0", "method": "roots/list"}] * (request["method"] == "tools/call")
        return http.stream(map(event, [*asked, response]))


def test_a_request_without_an_id_does_not_pass_as_a_notification():
    record = record_of(AsksWithoutAnId(), JUNE, "jsonrpc.server-request-id", **CALL)
    assert record.violation == "MUST"


class RenamesItsSession(WithSessions):
    def post(self, http, message):
        if "id" not in message:
            return http.reply(202, b"", {"Mcp-Session-Id": "a session"})
        return super().post(http, message)


@pytest.mark.parametrize(
    ("script", "violation"), [(WithSessions, None), (RenamesItsSession, "MUST")]
)
def test_a_session_id_is_judged_in_any_reply(script, violation):
    record = record_of(script(), JUNE, "session.id-visible-ascii")
    assert (record.violation, record.status == "SUPPORTED") == (violation, not violation)


class ListensInPlainText(Modern):
    capabilities = {"tools": {"listChanged": True}}  # noqa: RUF012

    def respond(self, http, request, response):
        def comments():
            yield b": open\n\n"
            self.stopping.wait()

        if request["method"] == "subscriptions/listen":
            return http.stream(comments(), media_type="text/plain")
        return super().respond(http, request, response)


@pytest.mark.slow
def test_the_media_type_of_a_stream_that_never_ends():
    only = ["http.request-content-type", "subscriptions.ack-first"]
    assert only[0] in judged(ListensInPlainText(), MODERN, *only, timeout=2).violations()


def test_serving_a_call_without_any_meta():
    def repair(_headers, message):
        if message["method"] == "tools/call":
            usual = {META + "protocolVersion": MODERN, META + "clientCapabilities": {}}
            message["params"].setdefault("_meta", usual)

    only = "meta.missing-protocol-version"
    assert record_of(Overlooks(repair=repair), MODERN, only, **CALL).violation == "MUST"
    assert record_of(Overlooks(repair=lambda *_: None), MODERN, only, **CALL).status == "SUPPORTED"


def offering(block):
    """A tool and a prompt that both return `block`."""
    outcomes = {
        "tools/call": lambda _: {"result": {"content": [block]}},
        "prompts/list": lambda _: {"result": {"prompts": [{"name": "greet"}]}},
        "prompts/get": lambda _: {"result": {"messages": [{"role": "user", "content": block}]}},
    }
    return Answering(capabilities={"tools": {}, "prompts": {}}, outcomes=outcomes)


LINK = {"type": "resource_link", "uri": "notes://1", "name": "a"}


@pytest.mark.parametrize(
    ("block", "violations"),
    [
        (LINK, set()),
        (LINK | {"uri": "notes/1"}, {"tools.call-result", "prompts.get-result"}),
        ({"type": "resource", "resource": {"uri": "", "text": "A"}}, {"tools.call-result"}),
        (TEXT | {"uri": ""}, set()),
    ],
)
def test_a_uri_in_content_has_a_scheme(block, violations):
    run = judged(offering(block), MODERN, "tools.call-result", "prompts.get-result", **CALL)
    assert run.violations() == violations


def test_the_icon_of_a_link_in_a_prompt():
    server = offering(LINK | {"icons": [{"src": "file:///a.png"}]})
    run = judged(server, MODERN, "icons.source-scheme", "prompts.get-result")
    assert run.violations() == {"icons.source-scheme"}


def test_the_meta_keys_of_a_request_for_input():
    server = asking("elicitation/create", form() | {"_meta": {META + "mine": 1, "a key": 1}})
    only = {"meta.reserved-prefix", "meta.key-format"}
    assert judged(server, MODERN, *only, **CALL).violations() == only


def test_progress_for_a_task_that_was_cancelled(monkeypatch):
    calls, create, get = {}, LegacyTasks.create, LegacyTasks.get

    def remembering(self, call):
        task = create(self, call)
        calls[task.id] = call
        return task

    def reporting(self, call):
        if (task := self.find(call)).status == "cancelled":
            replace(calls[task.id], send=call.send).progress(999, 1000)
        return get(self, call)

    monkeypatch.setattr(LegacyTasks, "create", remembering)
    monkeypatch.setattr(LegacyTasks, "get", reporting)
    only = ["tasks.legacy.cancel", "tasks.legacy.progress-stops"]
    run = probe("fixture:legacy-tasks", NOVEMBER, transport="http", only=only)
    assert run.violations() == {"tasks.legacy.progress-stops"}


class RefusesWithoutTheId(Modern):
    def respond(self, http, request, response):
        is_bare = response.get("error", {}).get("code") == self.code
        return super().respond(http, request, response | {"id": None} if is_bare else response)


@pytest.mark.parametrize("code", [-32601, -32602, -32022])
def test_a_refusal_of_a_request_that_was_read_has_its_id(code):
    only = ["jsonrpc.unknown-method", "meta.missing-client-*", "version.unsupported-error"]
    run = judged(RefusesWithoutTheId(code=code), MODERN, "jsonrpc.response-id-echo", *only)
    assert run.violations() == {"jsonrpc.response-id-echo"}
