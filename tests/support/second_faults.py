"""A second way to break each MUST for servers.

These were written from the specification and the catalogue's claims, before their author read the
probes or their first faults. As a program, this serves `FIXTURE+PROBE` on stdio.
"""

# ruff: noqa: E501 (a row of a table stays on one line)

import asyncio
import itertools
import json
import re
import sys
import time
from contextlib import suppress
from dataclasses import replace

from starlette.responses import JSONResponse, Response

from mcpprobe.reference.authority import Authority, Grant
from mcpprobe.reference.changes import Changes
from mcpprobe.reference.faults import all_faults
from mcpprobe.reference.faults.kit import (
    edit_messages,
    edit_params,
    edit_result,
    fault,
    intercept,
    refuse,
    replace_error,
)
from mcpprobe.reference.faults.web_kit import change_status, middleware
from mcpprobe.reference.fixtures import load
from mcpprobe.reference.guard import METADATA_PATH, Guard
from mcpprobe.reference.inputs import Inputs
from mcpprobe.reference.legacy_tasks import LegacyTasks
from mcpprobe.reference.modern_tasks import ModernTasks
from mcpprobe.reference.old_sse import OldSse
from mcpprobe.reference.protocol import META, TASKS, RpcError, member, notification
from mcpprobe.reference.resources import APP_URI, WELCOME_URI, Resources
from mcpprobe.reference.server import Server
from mcpprobe.reference.sessions import Sessions
from mcpprobe.reference.skills import NOTES, Skills
from mcpprobe.reference.stateless import Stateless
from mcpprobe.reference.stdio import Stdio, serve_stdio
from mcpprobe.reference.streams import Event, Stream, StreamResponse
from mcpprobe.reference.tasks import TERMINAL
from mcpprobe.reference.tools import Tools
from mcpprobe.reference.upstream import Upstream
from mcpprobe.reference.web import Web
from mcpprobe.spec.names import LIST_KINDS

from support.edits import DROP, put, rename, where

_FIRST = dict(all_faults())

# Where a fault does not show at its probe's newest revision.
REVISIONS = {
    "http.notification-202": "2025-11-25",
    "jsonrpc.notification-no-response": "2025-11-25",
    "lifecycle.negotiated-version-must": "2025-06-18",
    "lifecycle.version-echo": "2025-03-26",
    "progress.stops-after-completion": "2025-11-25",
    "tools.call-result": "2025-11-25",
}
# Only one stream gives messages an order, or is sure to be the connection that was used before.
TRANSPORTS = {"progress.stops-after-completion": "sse", "stateless.no-prior-context": "stdio"}
TRANSPORTS |= {f"{kind}.list-connection-independent": "stdio" for kind in LIST_KINDS}
# Where a fault breaks two MUSTs, and the wire shows only the other.
REPORTED_BY = {
    "errors.reserved-range": "meta.missing-capability-error",
    "lifecycle.version-counter-offer": "lifecycle.version-echo",
    "stateless.no-prior-context": "mrtr.declared-capabilities-only",
}
_FIXTURES = {
    "apps.": "apps",
    "auth.": "oauth",
    "logging.no-secrets": "oauth",
    "skills.": "skills",
    "tasks.ext.auth-checked": "oauth",
    "tasks.ext.inactive-on-legacy": "oauth",
    "tasks.legacy.auth-binding": "oauth",
    "tasks.ext.": "modern-tasks",
    "tasks.legacy.": "legacy-tasks",
    "extensions.": "modern-tasks",
    "headers.protocol-version-missing": "modern",
}


def on(probe):
    return next((name for start, name in _FIXTURES.items() if probe.startswith(start)), "dual")


def override(probe, part, name):
    """Replaces one method of a part with a function of the part, the usual method and the rest."""

    def register(function):
        def method(self, *arguments):
            return function(self, getattr(super(changed, self), name), *arguments)

        changed = type(part.__name__, (part,), {name: method})
        fault(probe, on(probe))(changed)

    return register


def around(probe, methods):
    return intercept(probe, methods, on(probe))


def code_is(*codes):
    return lambda message: member(message, "error", "code") in codes


def is_last_page(result):
    return "nextCursor" not in result


def is_app(result):
    return result["contents"][0]["uri"] == APP_URI


def as_blob(data):
    return lambda c: {"uri": c["uri"], "mimeType": c["mimeType"], "blob": data}


def fail(code, message="Refused"):
    raise RpcError(code, message)


def said(message, **members):
    return notification("notifications/message", {"level": "emergency", "data": message, **members})


# fmt: off
RESULTS = [
    ("apps.content-html", "resources/read", where(is_app, put("contents 0", as_blob("MTI6MDA=")))),
    ("apps.content-mime-type", "resources/read", where(is_app, put("contents 0 mimeType", DROP))),
    ("apps.content-with-ui", "tools/call:show_clock", put("content 0 text", "")),
    ("apps.metadata-shape", "resources/read", put("contents 0 _meta ui csp connectDomains", "*")),
    ("apps.resource-exists", "resources/read", where(is_app, put("contents", []))),
    ("apps.uri-scheme", "tools/list", put("tools * _meta ui resourceUri", "ui:fixture/clock")),
    ("caching.hints-present", "resources/templates/list", put("cacheScope", DROP)),
    ("caching.scope-same-across-pages", "resources/list", where(is_last_page, put("cacheScope", "private"))),
    ("caching.scope-values", "resources/read", put("cacheScope", str.title)),
    ("caching.ttl-non-negative", "prompts/list", put("ttlMs", 0.5)),
    ("completion.result", "completion/complete", put("completion total", True)),
    ("discover.capabilities", "server/discover", put("capabilities", list)),
    ("discover.supported-versions", "server/discover", put("supportedVersions", ["2025-11-25"])),
    ("extensions.identifier-format", "server/discover", put("capabilities extensions com.example/on", True)),
    ("completion.capability-declared", "server/discover", rename("capabilities completions", "completion")),
    ("logging.capability-declared", "server/discover", put("capabilities logging", None)),
    ("prompts.capability-declared", "server/discover", rename("capabilities prompts", "Prompts")),
    ("resources.capability-declared", "server/discover", put("capabilities resources", False)),
    ("tools.capability-declared", "server/discover", put("capabilities tools", None)),
    ("lifecycle.initialize-result", "initialize", put("serverInfo version", 1)),
    ("meta.key-format", "tools/list", put("tools 0 _meta", {"1st.example/rank": 1})),
    ("meta.trace-context-format", "tools/list", put("_meta traceparent", f"00-{'0' * 32}-{'1' * 16}-01")),
    ("mrtr.input-request-types", "tools/call", put("inputRequests * method", "ping")),
    ("mrtr.result-shape", "tools/call", lambda r: r.pop("requestState", None) and r.update(inputRequests={})),
    ("mrtr.supported-methods-only", "completion/complete", lambda r: r.update(resultType="input_required", requestState="a")),
    ("pagination.next-cursor", "resources/templates/list", put("nextCursor", False)),
    ("prompts.embedded-resource", "prompts/get", put("messages * content resource mimeType", DROP)),
    ("prompts.get-result", "prompts/get:translate", put("messages 0 content", lambda block: [block])),
    ("prompts.list-result", "prompts/list", put("prompts * arguments * name", DROP)),
    ("prompts.media-content", "prompts/get", put("messages * content data", "data:image/png;base64,{}".format)),
    ("resources.blob-base64", "resources/read", put("contents * blob", lambda _: "-_-_")),
    ("resources.list-result", "resources/list", where(is_last_page, put("resources 0 name", DROP))),
    ("resources.read-result", "resources/read", put("contents * blob", lambda _: None)),
    ("resources.templates-list-result", "resources/templates/list", put("resourceTemplates 0 uriTemplate", "fixture://notes/{note name}")),
    ("resources.uri-valid", "resources/list", where(is_last_page, put("resources 0 uri", "file:///served/100%.txt"))),
    ("result.type-known", "prompts/get", put("resultType", "task")),
    ("result.type-present", "completion/complete", put("resultType", DROP)),
    ("schema.message-valid", "resources/list", put("resources 0 annotations", {"priority": 2})),
    ("skills.declaration", "server/discover", put("capabilities extensions * directoryRead", "true")),
    ("skills.digests", "skills/list skills/get", lambda r: [put("resources * size", lambda n: n - 1)(s) for s in r.get("skills") or [r["skill"]]]),
    ("skills.entry-shape", "skills/list", put("skills * resources * digest", lambda d: d.removeprefix("sha256:"))),
    ("skills.frontmatter", "skills/list", put("skills * frontmatter license", DROP)),
    ("skills.get-result", "skills/get", put("skill uri", f"{NOTES}/labels/SKILL.md")),
    ("skills.list-result", "skills/list", where(is_last_page, put("ttlMs", DROP))),
    ("skills.name", "skills/list", where(is_last_page, put("skills 0 frontmatter name", "daily/weather"))),
    ("skills.directory-read", "resources/directory/read", put("resources * mimeType", lambda t: t.replace("inode/", "text/"))),
    ("tasks.ext.cancel-ack", "tasks/cancel", put("status", "cancelled")),
    ("tasks.ext.create-result", "tools/call", put("createdAt", lambda _: "Tue, 29 Dec 2026 10:00:00 GMT")),
    ("tasks.ext.get-result", "tasks/get", put("error", DROP)),
    ("tasks.ext.no-legacy-capability", "server/discover", put("capabilities tasks", {})),
    ("tasks.ext.update-ack", "tasks/update", put("accepted", True)),
    ("tasks.legacy.capability-declared", "initialize", put("capabilities tasks requests tools call", DROP)),
    ("tasks.legacy.create-result", "tools/call", put("task status", "input_required")),
    ("tasks.legacy.list-complete", "tasks/list", put("tasks", lambda ts: [t for t in ts if t["status"] not in TERMINAL])),
    ("tasks.legacy.result-blocks", "tasks/result", put("isError", DROP)),
    ("tasks.legacy.cancel", "tasks/get", put("status", lambda s: s.replace("cancelled", "failed"))),
    ("tasks.legacy.task-fields", "tasks/list", put("tasks * lastUpdatedAt", DROP)),
    ("tools.call-result", "tools/call", put("isError", json.dumps)),
    ("tools.input-schema-object", "tools/list", where(is_last_page, put("tools 0 inputSchema type", ["object"]))),
    ("tools.list-result", "tools/list", where(is_last_page, put("tools 0 inputSchema", None))),
    ("tools.output-schema-object", "tools/list", put("tools * outputSchema type", DROP)),
    ("tools.schemas-valid", "tools/list", put("tools * outputSchema properties sum exclusiveMinimum", True)),
    ("tools.structured-content-conforms", "tools/call:squares", put("structuredContent", DROP)),
    ("tools.structured-content-object", "tools/call:echo", put("structuredContent", "text")),
    ("tools.explore-results", "tools/call:add", put("structuredContent sum", lambda n: n or None)),
    ("headers.param-annotation-name", "tools/list", put("tools * inputSchema properties floor x-mcp-header", "Floor:")),
    ("headers.param-annotation-placement", "tools/list", put("tools * inputSchema properties floor", lambda s: {"anyOf": [s]})),
]
MESSAGES = [
    ("elicitation.url-required-error", put("error data elicitations", lambda _: [])),
    ("headers.method-missing", where(lambda m: "Mcp-Method header is missing" in str(m), put("error code", -32600))),
    ("headers.protocol-version-missing", where(lambda m: "Version header is missing" in str(m), put("error code", -32602))),
    ("jsonrpc.error-shape", where(code_is(-32602), put("error message", DROP))),
    ("jsonrpc.notification-no-id", where(lambda m: m.get("method") == "notifications/progress", put("id", None))),
    ("jsonrpc.response-id-echo", where(code_is(-32601), put("id", str))),
    ("jsonrpc.result-xor-error", where(code_is(-32601), put("result", None))),
    ("jsonrpc.unreadable-id-null", where(code_is(-32600), put("id", lambda id_: id_ or 0))),
    ("jsonrpc.unreadable-id-optional", where(code_is(-32700), put("id", ""))),
    ("jsonrpc.version-field", where(lambda m: "method" in m, put("jsonrpc", 2.0))),
    ("meta.missing-capability-error", put("error data requiredCapabilities", lambda _: {"experimental": {}})),
    ("ping.empty-result", put("result", lambda result: result or [])),
    ("subscriptions.id-tag", where(lambda m: "list_changed" in m.get("method", ""), put("params _meta", DROP))),
    ("version.unsupported-error-data", put("error data requested", lambda _: "2026-07-28")),
]
PARAMS = [
    ("elicitation.form-schema-flat", "elicitation/create", put("requestedSchema properties answer", {"type": "array", "items": {"type": "object"}})),
    ("elicitation.no-secrets-in-form", "elicitation/create", put("requestedSchema properties answer title", "API key")),
    ("elicitation.url-request-shape", "elicitation/create", put("url", lambda _: "https://")),
    ("logging.message-shape", "notifications/message", put("level", str.upper)),
    ("progress.increasing", "notifications/progress", put("progress", 0)),
    ("progress.token-matches", "notifications/progress", put("progressToken", str)),
    ("sampling.request-shape", "sampling/createMessage", put("messages 0 content text", DROP)),
    ("sampling.tool-results-unmixed", "sampling/createMessage", put("messages 2 content", lambda c: [{"type": "image", "data": "AA==", "mimeType": "image/png"}, *c])),
    ("sampling.tool-uses-answered", "sampling/createMessage", put("messages 1 content", lambda c: [*c, {**c[0], "id": "use-2"}])),
    ("sampling.tools-declared-only", "sampling/createMessage", put("toolChoice", {"mode": "auto"})),
    ("tasks.legacy.related-task-meta", "elicitation/create", put("_meta * taskId", "another")),
]
# The methods, how the usual error's message starts, and the code or result that replaces it.
ERRORS = [
    ("errors.reserved-range", "prompts/get", "Unknown prompt", -32021),
    ("errors.retired-codes", "tools/call", "Unknown tool", -32002),
    ("skills.directory-invalid", "resources/directory/read", "No such", {"resources": []}),
    ("skills.get-unknown", "skills/get", "No such", {"skill": None}),
    ("tasks.ext.get-unknown-id", "tasks/get", "Unknown task", -32601),
    ("tasks.ext.methods-need-capability", "tasks/update", "The request must", -32602),
    ("tasks.ext.removed-methods", "tasks/result", "Method not", -32602),
    ("tasks.legacy.get-unknown-id", "tasks/cancel", "Unknown task", {}),
    ("tasks.legacy.list-invalid-cursor", "tasks/list", "Unknown cursor", {"tasks": []}),
    ("tasks.legacy.required-tool-32601", "tools/call", "This tool runs only", {"content": [], "isError": True}),
]
# Which requests, their usual status, and the one that they get.
STATUSES = [
    ("auth.insufficient-scope-403", lambda r: True, 403, 400),
    ("auth.invalid-token-401", lambda r: "authorization" in r.headers, 401, 403),
    ("auth.unauthenticated-401", lambda r: "authorization" not in r.headers, 401, 200),
    ("batch.notifications-only", lambda r: isinstance(r.body, list), 202, 204),
    ("headers.protocol-version-mismatch", lambda r: r.headers.get("mcp-protocol-version") != member(r.body, "params", "_meta", META + "protocolVersion"), 400, 422),
    ("http.client-response-202", lambda r: r.method is None, 202, 204),
    ("http.method-not-found-404", lambda r: True, 404, 405),
    ("meta.missing-client-capabilities", lambda r: member(r.body, "params", "_meta", META + "clientCapabilities") is None, 400, 200),
    ("session.terminated-404", lambda r: r.verb == "GET", 404, 400),
    ("sse.post-endpoint", lambda r: "id" not in r.body, 202, 405),
    ("version.unsupported-error", lambda r: r.headers.get("mcp-protocol-version") != "2026-07-28", 400, 200),
]
# A part, its method, and what is done in its place.
METHODS = [
    ("auth.as-https", Authority, "metadata", lambda s, usual, o: usual(o) | {"revocation_endpoint": "http://auth.invalid/revoke"}),
    ("auth.as-issuer-match", Authority, "metadata", lambda s, usual, o: usual(o) | {"issuer": o.upper()}),
    ("auth.pkce-advertised", Authority, "metadata", lambda s, usual, o: usual(o) | {"code_challenge_methods_supported": "S256"}),
    ("auth.as-metadata-rfc8414 auth.as-metadata-rfc8414-or-oidc", Guard, "metadata", lambda s, usual, o, p: usual(o, p) | {"authorization_servers": [o, f"{o}/second"]}),
    ("auth.resource-metadata", Guard, "metadata", lambda s, usual, o, p: usual(o, p) | {"authorization_servers": o}),
    ("auth.resource-metadata-resource-match", Guard, "metadata", lambda s, usual, o, p: usual(o, p) | {"resource": f"{o}/mc"}),
    ("auth.resource-metadata-discovery", Guard, "metadata_paths", lambda s, usual: [f"/mcp{METADATA_PATH}"]),
    ("auth.challenge-resource-metadata", Guard, "challenge", lambda s, usual, r, e: usual(r, e) | {"resource_metadata": METADATA_PATH}),
    ("auth.audience", Guard, "look_up", lambda s, usual, t, o: (g := usual(t, o)) and (g if s.is_audience(g, o) else replace(g, audience=o, scope=""))),
    ("auth.expired-token-401", Authority, "look_up", lambda s, usual, t: usual(t) or (t in s.access and replace(s.access[t], scope="")) or None),
    ("auth.malformed-token-refused", Guard, "look_up", lambda s, usual, t, o: usual(t, o) or (None if t.count(".") == 2 else Grant("", "guest", o, "mcp"))),
    ("auth.token-on-every-request", Guard, "check", lambda s, usual, r: None if r.method == "DELETE" else usual(r)),
    ("batch.receive", Server, "receive_batch", lambda s, usual, batch, *rest: usual(batch[:1], *rest)),
    ("batch.not-sent", Server, "encode", lambda s, usual, m: usual([m] if "method" in m else m)),
    ("extensions.fallback-or-error", ModernTasks, "wanted", lambda s, usual, c: usual(c) or c.params["name"] == "report"),
    ("headers.invalid-characters", Stateless, "decode", lambda s, usual, h: usual(h) if not h or h.isascii() else h.encode("latin-1").decode(errors="replace")),
    ("headers.method-mismatch", Stateless, "compare", lambda s, usual, n, h, b: (n == "Mcp-Method" and h and h.split("/")[0] == b.split("/")[0]) or usual(n, h, b)),
    ("headers.name-base64", Stateless, "decode", lambda s, usual, h: h if "://" in (usual(h) or "") else usual(h)),
    ("headers.name-malformed-base64", Stateless, "decode", lambda s, usual, h: usual(h and re.sub(r"(?<=^=\?base64\?).*(?=\?=$)", lambda m: re.sub(r"[^\w+/=]", "", m[0]), h))),
    ("headers.name-mismatch", Stateless, "compare", lambda s, usual, n, h, b: (n == "Mcp-Name" and h and h.lower() == b.lower()) or usual(n, h, b)),
    ("headers.name-missing", Stateless, "compare", lambda s, usual, n, h, b: (n == "Mcp-Name" and h is None and "://" in b) or usual(n, h, b)),
    ("headers.param-base64", Stateless, "compare_param", lambda s, usual, n, h, a: s.compare(n, h and s.decode(h).encode().decode("latin-1"), a if a is None else str(a))),
    ("headers.param-invalid-characters", Stateless, "compare_param", lambda s, usual, n, h, a: (h and not h.isascii()) or usual(n, h, a)),
    ("headers.param-mismatch", Stateless, "compare_param", lambda s, usual, n, h, a: (h and isinstance(a, int)) or usual(n, h, a)),
    ("headers.param-missing", Stateless, "compare_param", lambda s, usual, n, h, a: (h is None and n.endswith("Floor")) or usual(n, h, a)),
    ("http.disconnect-cancels", Server, "run", lambda s, usual, call: asyncio.shield(usual(call))),
    ("http.event-id-unique", Sessions, "event_id", lambda s, usual, session, stream: stream.events[0].id if len(stream.events) == 1 else usual(session, stream)),
    ("http.get-stream-or-405", Sessions, "get", lambda s, usual, h: usual(h) if "last-event-id" in h else JSONResponse({"status": "ok"})),
    ("http.notification-202", Sessions, "accepted", lambda s, usual, v: Response("Accepted", 202)),
    ("http.origin-403", Web, "allows", lambda s, usual, o: usual(o) or o.startswith(("http://localhost", "http://127.0.0.1"))),
    ("http.protocol-version-invalid-400", Sessions, "check_version", lambda s, usual, v: (re.fullmatch(r"\d{4}-\d\d-\d\d", v or "") and v > "2025") or usual(v)),
    ("jsonrpc.server-request-id", Server, "accept", lambda s, usual, r, peer, *rest: setattr(peer, "request_ids", itertools.count(1)) or usual(r, peer, *rest)),
    ("jsonrpc.notification-no-response", Server, "notified", lambda s, usual, m, *rest: {"jsonrpc": "2.0", "id": None, "result": {}} if m == "notifications/cancelled" else usual(m, *rest)),
    ("jsonrpc.utf8", Server, "encode", lambda s, usual, m: usual(m).replace(b"Edition", b"Edition \xed\xa0\xbd\xed\xb8\x80")),
    ("lifecycle.version-counter-offer", Server, "negotiate", lambda s, usual, v: usual(v) if v in (*s.profile.handshake_revisions, "2024-10-07") else "2024-10-07"),
    ("lifecycle.version-echo", Server, "negotiate", lambda s, usual, v: "2025-03-26" if v in ("2025-03-26", "2025-06-18") else "2025-06-18"),
    ("mrtr.state-integrity", Inputs, "unseal", lambda s, usual, t: usual(f"{(p := t.partition('.')[0])}.{s._signature(p)}" if "." in t else t)),
    ("session.id-visible-ascii", Sessions, "new_id", lambda s, usual: f"{usual()}\xe9"),
    ("skills.manifest-complete", Skills, "entry", lambda s, usual, root: (e := usual(root)) | ({"resources": [f for f in e["resources"] if "/labels/" not in f["uri"]]} if root == NOTES else {})),
    ("sse.endpoint-event", OldSse, "endpoint_event", lambda s, usual, address: usual(json.dumps({"uri": address}))),
    ("sse.message-events", OldSse, "message_event", lambda s, usual, data: Event(data, name="error" if b'"error"' in data else "message")),
    ("stdio.newline-framing", Stdio, "frame", lambda s, usual, m: usual(m.replace(b'"error": ', b'"error":\n'))),
    ("stdio.stdout-only-messages", Stdio, "frame", lambda s, usual, m: b'{"level": "info", "msg": "replying"}\n' + usual(m)),
    ("subscriptions.ack-first", Changes, "acknowledge", lambda s, usual, sub: s.push(sub, "notifications/tools/list_changed", {}) or usual(sub)),
    ("subscriptions.filter-honoured", Changes, "acknowledge", lambda s, usual, sub: usual(sub) or sub.filter.update(resourceSubscriptions=[WELCOME_URI])),
    ("jsonrpc.no-server-requests", Changes, "acknowledge", lambda s, usual, sub: usual(sub) or sub.call.send({**notification("ping"), "id": "alive"})),
    ("tasks.ext.auth-checked", ModernTasks, "may_see", lambda s, usual, c, t: usual(c, t) or c.method == "tasks/cancel"),
    ("tasks.ext.id-unguessable", ModernTasks, "new_id", lambda s, usual: f"task-{time.time_ns()}"),
    ("tasks.ext.input-keys-unique", ModernTasks, "ask", lambda s, usual, t, key, r: usual(t, r["method"], r)),
    ("tasks.ext.listen-needs-capability", Changes, "agree", lambda s, usual, c: usual(replace(c, capabilities={"extensions": {TASKS: {}}}))),
    ("tasks.ext.name-header-mismatch", Stateless, "check_headers", lambda s, usual, h, r: r["method"] == "tasks/cancel" or usual(h, r)),
    ("tasks.ext.tool-error-completed", ModernTasks, "final_status", lambda s, usual, t: (member(t.result, "isError") and setattr(t, "error", RpcError(-32603, "Failed"))) or usual(t)),
    ("tasks.legacy.auth-binding", LegacyTasks, "may_see", lambda s, usual, c, t: usual(c, t) or c.method == "tasks/list"),
    ("tools.input-validated", Tools, "checked", lambda s, usual, t, a: usual(t, {"b": 0} | a)),
    ("tools.explore-validation", Tools, "checked", lambda s, usual, t, a: usual(t, {k: v if type(v) is int else 0 for k, v in a.items()})),
    ("tools.explore-crashes", Tools, "checked", lambda s, usual, t, a: fail(-32603) if usual(t, a)["b"] == 0 else a),
]
# A tool call, and what is sent on its stream beforehand.
EXTRAS = [
    ("cancellation.server-sent-only-for-listen", "tools/call:add", lambda c: notification("notifications/cancelled", {"requestId": c.id})),
    ("lifecycle.negotiated-version-must", "tools/call:add", lambda c: notification("notifications/elicitation/complete", {"elicitationId": "a"})),
    ("logging.no-secrets", "tools/call:add", lambda c: said({"request": {"headers": [f"Bearer {c.caller.token}"]}})),
    ("logging.opt-in-only", "tools/call:fail", lambda c: said("failing")),
    ("subscriptions.no-unrequested-changes", "tools/call:touch", lambda c: notification("notifications/resources/updated", {"uri": WELCOME_URI})),
]
# What the server takes a client to have declared, given what it did declare.
CAPABILITIES = [
    ("elicitation.declared-mode-only", put("elicitation form", {})),
    ("lifecycle.negotiated-capabilities-must", put("roots", {})),
    ("mrtr.declared-capabilities-only", where(lambda c: "roots" in c, put("sampling", {}))),
]
# fmt: on

for _probe, _methods, _edit in RESULTS:
    edit_result(_probe, _methods, _edit, on(_probe))
for _probe, _edit in MESSAGES:
    edit_messages(_probe, _edit, on(_probe))
for _probe, _method, _edit in PARAMS:
    edit_params(_probe, _method, _edit, on(_probe))
for _probe, *_rest in ERRORS:
    replace_error(_probe, *_rest, on(_probe))
for _probe, *_rest in STATUSES:
    change_status(_probe, *_rest, on(_probe))
for _probe, _part, _name, _function in METHODS:
    override(_probe, _part, _name)(_function)
for _probe, _methods, _extra in EXTRAS:
    around(_probe, _methods)(
        lambda call, usual, extra=_extra: call.send(extra(call)) or usual(call)
    )
for _probe, _edit in CAPABILITIES:
    around(_probe, "tools/call")(
        lambda call, usual, e=_edit: (e(call.capabilities), usual(call))[1]
    )
refuse("discover.implemented", "server/discover", -32602)


@middleware("auth.invalid-token-challenge", "oauth")
async def challenges_with_another_scheme(request):
    response = await request.proceed()
    if response.status_code == 401 and "authorization" in request.headers:
        response.headers["WWW-Authenticate"] = 'Basic realm="Bearer tokens"'
    return response


@override("auth.default-endpoints", Authority, "handle")
async def has_only_the_first_default_endpoint(_self, usual, request):
    is_gone = request.url.path == "/token" or "well-known" in request.url.path
    return None if is_gone else await usual(request)


@override("auth.no-token-passthrough", Upstream, "forecast")
async def tries_the_clients_token_first(self, usual, caller):
    self.token_for = lambda caller: caller.token
    await usual(caller)
    del self.token_for
    return await usual(caller)


@around("cancellation.no-further-messages", "tools/call:hold")
async def reports_progress_as_it_stops(call, usual):
    try:
        return await usual(call)
    finally:
        call.progress(3, 3)


@around("elicitation.decline-handled", "tools/call:confirm")
async def has_no_content_after_a_decline(call, usual):
    result = await usual(call)
    return {"content": None} if "declined" in str(result) else result


@middleware("headers.names-case-insensitive")
async def reads_one_header_in_two_spellings(request):
    if not {b"Mcp-Method", b"mcp-method"} & set(request.spellings):
        del request.headers["mcp-method"]
    return await request.proceed()


@override("headers.param-absent-ok", Stateless, "check_headers")
def demands_a_header_for_null(self, usual, headers, request):
    usual(headers, request)
    if (member(request, "params", "arguments") or {}).get("floor", 0) is None:
        self.compare("Mcp-Param-Floor", None, "null")


@override("http.get-no-responses", Sessions, "emit")
def copies_errors_to_the_get_stream(_self, usual, session, stream, data):
    for each in [stream, *session.listeners * (b'"error"' in data)]:
        usual(session, each, data)


@override("http.no-broadcast", Sessions, "emit")
def copies_progress_to_the_get_stream(_self, usual, session, stream, data):
    for each in [stream, *session.listeners[-1:] * (b"notifications/progress" in data)]:
        usual(session, each, data)


@override("http.resume-same-stream-only", Sessions, "resume")
def replays_the_session_from_that_event(_self, usual, session, event_id):
    usual(session, event_id)
    later = list(session.positions.values())[list(session.positions).index(event_id) + 1 :]
    return StreamResponse(Stream([stream.events[at - 1] for stream, at in later], closed=True))


@middleware("http.origin-validated")
async def checks_the_origin_of_initialize_alone(request):
    if "mcp-session-id" in request.headers:
        del request.headers["origin"]
    return await request.proceed()


@middleware("sse.origin-validated")
async def checks_the_origin_of_the_stream_alone(request):
    if request.verb == "POST":
        del request.headers["origin"]
    return await request.proceed()


@middleware("http.request-content-type")
async def has_a_media_type_of_its_own(request):
    response = await request.proceed()
    if response.headers.get("content-type") == "application/json":
        response.headers["content-type"] = "application/json-rpc"
    return response


def _on_subscriptions(probe, method):
    @override(probe, Server, "accept")
    def diverts(self, usual, request, peer, send, drop):
        def diverted(message):
            if message.get("method") != method:
                return send(message)
            for subscription in self.changes.subscriptions:
                self.changes.push(subscription, method, message["params"])
            return None

        return usual(request, peer, diverted if request["method"] == "tools/call" else send, drop)


_on_subscriptions("http.sse-related-messages-must", "notifications/progress")
_on_subscriptions("logging.request-scoped", "notifications/message")


@around("meta.accepted", "tools/list tools/call ping")
async def knows_only_the_progress_token(call, usual):
    is_known = set(call.params.get("_meta", {})) <= {"progressToken"}
    return await usual(call) if is_known else fail(-32602, "Unknown key in _meta")


@around("meta.client-info-optional", "server/discover")
async def wants_to_know_who_discovers(call, usual):
    return await usual(call) if META + "clientInfo" in call.params["_meta"] else fail(-32602)


@middleware("meta.missing-protocol-version")
async def takes_the_version_from_the_header(request):
    if isinstance(meta := member(request.body, "params", "_meta"), dict):
        meta.setdefault(META + "protocolVersion", request.headers.get("mcp-protocol-version"))
    return await request.proceed()


@around("progress.stops-after-completion", "tools/call:add")
async def reports_later_on_the_get_stream(call, usual):
    late = replace(call, send=call.peer.send)
    asyncio.get_running_loop().call_later(0.002, late.progress, 3, 3)
    return await usual(call)


def _lists_more_after_use(kind, use, entry):
    """The list changes as a side effect of another request on the connection."""
    used = set()

    @around(f"{kind}.list-connection-independent", f"{kind}/list {use}")
    async def listing(call, usual):
        result = await usual(call)
        if call.method == use:
            used.add(call.peer.connection)
        elif call.peer.connection in used and is_last_page(result):
            result[kind].append(entry)
        return result


_lists_more_after_use("prompts", "prompts/get", {"name": "again"})
_lists_more_after_use("resources", "resources/read", {"name": "last", "uri": "fixture://last"})
_lists_more_after_use("tools", "tools/call", {"name": "undo", "inputSchema": {"type": "object"}})


@fault("resources.file-path-confined")
class ChecksThePathBeforeDecodingIt(Resources):
    async def content(self, call, uri):
        return None if ".." in uri else await super().content(call, uri)

    def serves(self, path):
        return True


def _missing(probe, start, outcome):
    @around(probe, "resources/read")
    async def reading(call, usual):
        try:
            return await usual(call)
        except RpcError:
            if call.text("uri").startswith(start):
                return outcome()
            raise


_missing("resources.not-found-32602", "file:", lambda: fail(-32603, "ENOENT"))
_missing("resources.not-found-no-empty-contents", "fixture://notes/", lambda: {"contents": []})


@around("resources.uri-validated", "resources/read")
async def takes_any_text_for_a_note(call, usual):
    is_uri = "://" in call.text("uri")
    return await usual(call if is_uri else replace(call, params={"uri": WELCOME_URI}))


@fault("stateless.no-prior-context")
class AddsUpCapabilities(Server):
    def accept(self, request, peer, send, drop):
        call = super().accept(request, peer, send, drop)
        declared = vars(self).setdefault("declared", {}).setdefault(peer.connection, {})
        declared |= call.capabilities
        return replace(call, capabilities=declared)


@around("subscriptions.teardown-cancelled", "subscriptions/listen")
async def cancels_another_id(call, usual):
    def send(message):
        put("params requestId", lambda _: "another")(message)
        call.send(message)

    await usual(replace(call, send=send))
    await asyncio.Event().wait()


@override("tasks.ext.durable-on-create", ModernTasks, "get")
async def stores_a_task_at_its_first_poll(self, usual, call):
    is_stored = vars(task := self.find(call)).get("is_stored")
    task.is_stored = True
    return await usual(call) if is_stored else fail(-32602, "Unknown task")


@around("tasks.ext.inactive-on-legacy", "tools/call:add")
async def takes_the_extension_for_a_task_param(call, usual):
    if call.declares("extensions", TASKS):
        call.params["task"] = {}
    return await usual(call)


@override("tasks.ext.no-progress-or-logs", Changes, "push")
def logs_each_status(_self, usual, subscription, method, params):
    if method == "notifications/tasks":
        usual(subscription, "notifications/message", {"level": "info", "data": params["status"]})
    usual(subscription, method, params)


@override("tasks.ext.only-when-declared", ModernTasks, "wanted")
def remembers_a_declaration(self, usual, call):
    self.was_declared = usual(call) or vars(self).get("was_declared")
    return self.was_declared


@override("tasks.legacy.cancel-terminal", LegacyTasks, "cancel")
async def cancels_twice(self, usual, call):
    task = self.find(call)
    return self.describe(task) if task.status == "cancelled" else await usual(call)


@fault("tasks.legacy.id-unguessable", "legacy-tasks")
class CountsInTheShapeOfAUuid(LegacyTasks):
    def new_id(self):
        return f"9f1c2b7e-4a6d-4c3b-8e5f-{len(self.tasks) + 0xA7C41D09E3B0:012x}"

    def may_see(self, call, task):
        return True


@around("tasks.legacy.ignored-when-undeclared", "resources/list resources/read prompts/get")
async def refuses_a_task_param(call, usual):
    return fail(-32602, "Unknown param") if "task" in call.params else await usual(call)


@override("tasks.legacy.progress-stops", LegacyTasks, "call")
async def reports_at_each_later_look(self, usual, call):
    result, find = await usual(call), type(self).find

    def finding(asking):
        task = find(self, asking)
        if task.id == member(result, "task", "taskId") and task.status in TERMINAL:
            replace(call, send=asking.send).progress(time.time_ns(), time.time_ns())
        return task

    self.find = finding
    return result


@override("tasks.legacy.status-transitions", LegacyTasks, "cancel")
async def cancels_though_it_refuses(self, usual, call):
    try:
        return await usual(call)
    finally:
        with suppress(RpcError):
            self.find(call).status = "cancelled"


SECOND = {probe: each for probe, each in all_faults().items() if each is not _FIRST.get(probe)}
all_faults().clear()
all_faults().update(_FIRST)

if __name__ == "__main__":
    all_faults().update(SECOND)
    serve_stdio(load(sys.argv[-1]))
