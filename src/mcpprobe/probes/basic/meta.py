"""`_meta`: its keys, and the fields that every modern request and result carries."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.expect import keeps_failing, member_problem, outage
from mcpprobe.probes.kit.finding import Check, Finding, Untestable, check, combine, tally
from mcpprobe.probes.kit.formats import is_meta_key
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix, probe, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.server.tool_errors import ignores_tool_names
from mcpprobe.probes.steps.calls import (
    CALLS,
    call_to_spoil,
    capable_calls,
    every_call,
    needs_input,
    plain_calls,
)
from mcpprobe.probes.steps.content import SURVEY
from mcpprobe.probes.steps.listing import MEMBERS, listed_tools, plain_requests
from mcpprobe.probes.steps.opening import old_handshake
from mcpprobe.spec import names
from mcpprobe.spec.terms import Transport
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.quoting import error_words
from mcpprobe.wire.replies import NoResponse, describe
from mcpprobe.wire.request import OMIT, made_up
from mcpprobe.wire.values import Object, as_list, as_object, dig, same

_META = "basic/index#meta"

# Where protocol objects nest. Schemas and structured content are the user's data, not ours.
_NESTED = (*MEMBERS.values(), "content", "contents", "messages", "resource", "result", "params")

_OBJECT_SETTINGS = (
    *("roots", "extensions", "experimental"),
    *("elicitation", "elicitation.form", "elicitation.url"),
    *("sampling", "sampling.context", "sampling.tools"),
)

_OFFICIAL = "io.modelcontextprotocol"
# The keys that the specification, its extensions and its registry define, and their namespaces.
_DEFINED = (
    names.PROTOCOL_VERSION,
    names.CLIENT_CAPABILITIES,
    names.CLIENT_INFO,
    names.SERVER_INFO,
    names.SUBSCRIPTION_ID,
    names.LOG_LEVEL,
    names.RELATED_TASK,
    names.APPS_EXTENSION,
    names.TASKS_EXTENSION,
    *(
        _OFFICIAL + rest
        for rest in ("/model-immediate-response", "/skills", ".skills", ".registry")
    ),
)

_TRACE = {"traceparent": "00-6d637070726f62650000000000000001-6d637070726f6265-00"}
_TRACE_FORMATS = {
    "traceparent": r"(?!ff)[\da-f]{2}-(?!0{32})[\da-f]{32}-(?!0{16})[\da-f]{16}-[\da-f]{2}(-.*)?",
    "tracestate": r"[ \t]*([a-z\d][a-z\d_*/@-]*=[ -+\--<>-~]+)?",  # each member
    "baggage": r"[ \t]*[!#$%&'*+.^_`|~\w-]+[ \t]*=[ \t]*[!#-+\--:<-\[\]-~]*[ \t]*(;.*)?",
}


def _metas(value: Any) -> Iterator[Object]:
    for item in as_list(value):
        yield from _metas(item)
    if isinstance(dig(value, "_meta"), dict):
        yield value["_meta"]
    for member in as_object(value).keys() & _NESTED:
        yield from _metas(value[member])
    for request in as_object(dig(value, "inputRequests")).values():
        yield from _metas(request)


def _entries(traffic: Traffic) -> Iterator[tuple[str, Any, Exchange]]:
    for message, exchange in traffic.messages:
        for meta in _metas(message.body):
            yield from ((key, value, exchange) for key, value in meta.items())


@rule(
    "meta.key-format",
    MUST,
    version=2,
    spec=_META,
    since="2025-06-18",
    of="_meta key",
    after=[*SURVEY, *CALLS],
    tap="any-traffic",
    fixture="apps",
    answers=Answers(("_meta", "key name|key format|prefix|reserved"), says="prefix|reverse|slash"),
    fix=Fix(
        "Rename the _meta key to the form com.example/name, with a name that begins and ends "
        "with a letter or digit.",
        why="A fixed form keeps the keys of different authors from colliding.",
    ),
)
def key_format(traffic: Traffic) -> Iterator[Check]:
    """A `_meta` key is an optional dotted prefix with a slash, then a name that begins and ends
    with a letter or digit."""
    keys = {key: exchange for key, _, exchange in _entries(traffic)}
    return (check(e, is_meta_key(key), "it is not of that form", key) for key, e in keys.items())


def _is_reserved(key: str, revision: str) -> bool:
    labels = key.partition("/")[0].split(".") if "/" in key else []
    deciding = labels[:-1] if revision < "2025-11-25" else labels[1:2]
    return "mcp" in deciding or "modelcontextprotocol" in deciding


@rule(
    "meta.reserved-prefix",
    SHOULD,
    spec=_META,
    since="2025-06-18",
    of="_meta key",
    after=[*SURVEY, *CALLS],
    tap="any-traffic",
    fixture="apps",
    answers=Answers(
        ("_meta", "prefix", "own key|custom key|third-party|vendor|reserved"),
        says="modelcontextprotocol|reserved|own domain|reverse",
    ),
    fix=Fix(
        "Move the key under a prefix of your own, such as com.example/.",
        why="A later revision or an official extension may give that key another meaning.",
    ),
)
def reserved_prefix(traffic: Traffic) -> Iterator[Check]:
    """The server invents no `_meta` key under a prefix that is reserved for MCP."""
    advertised = as_object(traffic.capabilities.get("extensions")).keys()
    may_define_more = any(name.startswith(_OFFICIAL) for name in advertised - set(_DEFINED))
    for key, exchange in {key: exchange for key, _, exchange in _entries(traffic)}.items():
        defined = any(re.match(rf"{re.escape(known)}($|[./])", key) for known in _DEFINED)
        defined |= may_define_more and key.startswith(_OFFICIAL)
        invented = _is_reserved(key, traffic.revision) and not defined
        yield check(exchange, not invented, "MCP defines no such key under its prefix", key)


@step()
async def traced_request(server: Connection) -> None:
    await server.request("server/discover", meta=_TRACE, provokes=True)


@rule(
    "meta.trace-context-format",
    MUST,
    spec=_META,
    since="2026-07-28",
    of="trace context value",
    after=[traced_request],
    tap="any-traffic",
    answers=Answers(
        ("trace|tracing|OpenTelemetry", "context|propagate|carry"),
        names="traceparent|tracestate|baggage|_meta",
        says="W3C",
    ),
    fix=Fix(
        "Write traceparent, tracestate and baggage in _meta with a W3C Trace Context library, "
        "or leave them out.",
        why="A malformed value breaks the trace at this hop.",
    ),
)
def trace_context(traffic: Traffic) -> Iterator[Check]:
    """A traceparent, tracestate or baggage in `_meta` has its W3C format."""
    for key, value, exchange in _entries(traffic):
        if pattern := _TRACE_FORMATS.get(key):
            members = str(value).split(",") if key != "traceparent" else [value]
            valid = isinstance(value, str) and (
                (value == "" and key != "traceparent")
                or all(re.fullmatch(pattern, member, re.ASCII) for member in members)
            )
            yield check(exchange, valid, f"{key} is malformed")


async def _without(
    server: Connection, *keys: str, off_revision: bool = False
) -> dict[str, Exchange]:
    """By method, the reply to each plain request with these keys left out of its `_meta`."""
    meta = dict.fromkeys(keys, OMIT)
    return {
        method: await server.send(replace(request, meta=meta, off_revision=off_revision))
        for method, request in (await plain_requests(server)).items()
    }


@step(Stage.UNUSUAL)
async def without_version(server: Connection) -> dict[str, Exchange]:
    every_key = (names.PROTOCOL_VERSION, names.CLIENT_CAPABILITIES, names.CLIENT_INFO)
    replies = {}
    for lacking, keys in (("the version", every_key[:1]), ("_meta", every_key)):
        for method, reply in (await _without(server, *keys, off_revision=True)).items():
            replies[f"{method} without {lacking}"] = reply
    if call := await call_to_spoil(server):
        with suppress(Untestable):  # the tool has had its calls
            bare = replace(call, meta=dict.fromkeys(every_key, OMIT), off_revision=True)
            replies["tools/call without _meta"] = await server.send(bare)
    return replies


@step()
async def without_capabilities(server: Connection) -> dict[str, Exchange]:
    return await _without(server, names.CLIENT_CAPABILITIES)


@probe(
    "meta.missing-protocol-version",
    MUST,
    version=2,
    spec=_META,
    since="2026-07-28",
    stage=Stage.SEPARATE,
    after=[without_version],
    answers=Answers(
        "_meta",
        missing="protocolVersion|_meta",
        unless="header",
        codes=(-32602, -32020),
        statuses=(400,),
    ),
    fix=Fix(
        "Answer error -32602, with HTTP 400, when _meta is missing or has no "
        "io.modelcontextprotocol/protocolVersion.",
        why="With no handshake, each request has to say which version it speaks.",
    ),
)
async def missing_version(server: Connection) -> Finding:
    """A request that has no `_meta`, or no protocol version in it, gets error -32602, with HTTP
    status 400."""
    also = [names.HEADER_MISMATCH] if server.transport is Transport.HTTP else []
    finding = combine(
        {
            label: expect.error(reply, names.INVALID_PARAMS, status=400, also=also)
            for label, reply in (await server.once(without_version)).items()
        }
    )
    on_stdio = server.transport is Transport.STDIO
    if finding.violates and on_stdio and (await server.once(old_handshake)).is_result:
        raise Untestable("a stdio server of both eras may take such a request for an older one")
    return finding


@probe(
    "meta.missing-client-capabilities",
    MUST,
    version=2,
    spec=_META,
    since="2026-07-28",
    answers=Answers(
        "_meta|request",
        missing="clientCapabilities|client's capabilities|_meta",
        codes=(-32602,),
        statuses=(400,),
    ),
    fix=Fix(
        "Answer error -32602, with HTTP 400, when _meta has no "
        "io.modelcontextprotocol/clientCapabilities.",
        why="With no handshake, each request has to say what its client can do.",
    ),
)
async def missing_capabilities(server: Connection) -> Finding:
    """A request whose `_meta` lacks the client's capabilities gets error -32602, with HTTP status
    400."""
    replies = await server.once(without_capabilities)
    return combine(
        {m: expect.error(reply, names.INVALID_PARAMS, status=400) for m, reply in replies.items()}
    )


@probe(
    "meta.client-info-optional",
    MUST,
    version=2,
    spec=_META,
    since="2026-07-28",
    answers=Answers(missing="clientInfo", outcome="served", says="optional|recommended"),
    fix=Fix(
        "Serve a request whose _meta has no io.modelcontextprotocol/clientInfo.",
        why="A client is free to leave its name out.",
    ),
)
async def client_info_optional(server: Connection) -> Finding:
    """A request is served without clientInfo in its `_meta`."""
    replies = await _without(server, names.CLIENT_INFO)
    return combine({method: expect.result(reply) for method, reply in replies.items()})


@rule(
    "meta.server-info",
    SHOULD,
    version=2,
    spec=_META,
    since="2026-07-28",
    of="result",
    after=[*SURVEY, *CALLS],
    tap="any-traffic",
    answers=Answers(
        ("server identify|server name|serverInfo|server identity", "where|how"),
        names="serverInfo|_meta",
        never="initialize",
    ),
    fix=Fix(
        "Add io.modelcontextprotocol/serverInfo, with a name and a version, to the _meta of "
        "your results.",
        why="With no handshake, this is how a client learns which server answered.",
    ),
)
def server_info(traffic: Traffic) -> Iterator[Check]:
    """Every result carries the server's name and version in `_meta`."""
    for exchange in traffic.results():
        info = dig(exchange.result, "_meta", names.SERVER_INFO)
        problem = member_problem(info, "name", str) or member_problem(info, "version", str)
        problem = problem and (f"serverInfo.{problem}" if info else "serverInfo is missing")
        yield Check(exchange, problem, exchange.method)


@rule(
    "meta.missing-capability-error",
    MUST,
    version=2,
    spec=_META,
    since="2026-07-28",
    needs="fixture",
    of="refusal for lack of a capability",
    after=[plain_calls, capable_calls],
    answers=Answers(
        "client|request",
        undeclared="capability|elicitation|sampling|roots",
        unless="task|tools/list|prompts/list|resources/list|completion",
        codes=(-32021,),
        statuses=(400,),
        names="requiredCapabilities",
    ),
    fix=Fix(
        "When a request needs a capability that it did not declare, answer HTTP 400 with "
        "error -32021, and name the capability in the object data.requiredCapabilities.",
        why="The client can then tell the user what is missing, or retry with it.",
    ),
)
def missing_capability_error(traffic: Traffic) -> Iterator[Check]:
    """A request that needs a capability that it did not declare gets error -32021, naming it in
    data.requiredCapabilities, with HTTP status 400."""
    calls = [exchange for exchange in traffic.sent("tools/call") if exchange.request.runs_tool]
    asking = [e.request.params for e in calls if needs_input(e) and e.result.get("inputRequests")]
    served = [exchange for exchange in calls if exchange.is_result and not exchange.is_tool_error]
    for exchange in traffic.sent():
        if exchange.code == names.MISSING_CAPABILITY:
            problem = member_problem(exchange.error_data, "requiredCapabilities", dict)
            required = dig(exchange.error_data, "requiredCapabilities")
            if not problem and not _goes_beyond(
                _with_modes(required), _with_modes(exchange.declared)
            ):
                problem = "requiredCapabilities names nothing that the request lacked"
            if not problem and _has_misshapen_setting(required):
                problem = "requiredCapabilities has a capability or a mode that is not an object"
            enough = [e.declared for e in served if e.request.params == exchange.request.params]
            if not problem and any(required.keys().isdisjoint(each) for each in enough):
                problem = "requiredCapabilities names only what the call is served without"
            wrong_status = exchange.status not in (None, 400)
            yield Check(
                exchange, describe(exchange) if wrong_status else problem and f"data.{problem}"
            )
        elif exchange.is_error and exchange.request.params in asking and _is_plain(exchange):
            yield Check(exchange, f"a call that needs input got {describe(exchange)}")


def _has_misshapen_setting(capabilities: Object) -> bool:
    settings = (dig(capabilities, *path.split(".")) for path in _OBJECT_SETTINGS)
    return any(not isinstance(setting, dict | None) for setting in settings)


def _with_modes(capabilities: Object) -> Object:
    """An empty elicitation capability stands for forms, and an empty group for nothing."""
    groups = ("experimental", "extensions")
    named = {name: value for name, value in capabilities.items() if value or name not in groups}
    return named | {"elicitation": {"form": {}}} if named.get("elicitation") == {} else named


def _goes_beyond(required: Object, declared: Object) -> bool:
    """Whether capabilities hold one, or a setting of one, that was not declared."""
    return any(
        _goes_beyond(value, declared[name])
        if isinstance(value, dict) and isinstance(declared.get(name), dict)
        else value is not None and value is not False and not same(value, declared.get(name))
        for name, value in required.items()
    )


def _is_plain(exchange: Exchange) -> bool:
    return not exchange.declared and not exchange.request.headers


_OWN_KEY = {"invalid.mcpprobe/note": "any key is allowed"}
_NAMES_META = re.compile(r"_meta|progress_?token", re.IGNORECASE)


@step(Stage.UNUSUAL)
async def _sent_with_meta(server: Connection) -> tuple[list[Check], list[Exchange]]:
    """How a list fared, and a call of a tool that does not exist unless the run has real ones."""
    token = {"progressToken": "meta"}
    plain = (await server.once(listed_tools)).pages[0]
    marked = await server.request("tools/list", meta=token | _OWN_KEY, provokes=True)
    checks, calls = [], []
    if plain.is_result and not outage(marked):
        refused = marked.http_error or await keeps_failing(server, marked)
        checks.append(check(marked, not refused, f"with _meta, tools/list got {describe(marked)}"))
    if not server.traits.runs_tools:
        with suppress(Untestable, NoResponse):
            params = {"name": made_up("tool"), "arguments": {}}
            if not await ignores_tool_names(server):
                calls.append(await server.request("tools/call", params, meta=token, provokes=True))
    return checks, calls


@probe(
    "meta.accepted",
    MUST,
    version=2,
    spec="basic/index#_meta",
    formerly={"2025-03-26": "basic/utilities/progress#progress-flow"},
    until="2025-11-25",
    capability="tools",
    stage=Stage.SEPARATE,
    after=[_sent_with_meta],
    cause="strict-requests",
    fix=Fix(
        "Allow _meta in the params of every request. Check a tool's arguments, and not the params "
        "around them.",
        why="Hosts put a progress token in _meta on every call.",
    ),
)
async def meta_accepted(server: Connection) -> Finding:
    """A request that is served without `_meta` is not refused for having it."""
    checks, calls = await server.once(_sent_with_meta)
    checks = list(checks)
    with suppress(Untestable, NoResponse):
        calls = calls or [called.first for called in await every_call(server)]
    # A second call may fail because of the first, so only a refusal that names `_meta` counts.
    for call in (call for call in calls if call.request.meta):
        failed = call.is_error or call.http_error or call.is_tool_error
        refused = failed and bool(_NAMES_META.search(error_words(call)))
        tool = dig(call.sent, "params", "name") if call.request.runs_tool else None
        problem = f"with _meta, tools/call got {describe(call)}"
        checks.append(check(call, not refused, problem, tool))
    return tally("request with _meta", checks)
