"""The HTTP headers in which a client repeats its version and parts of its request."""

import base64
import re
from collections.abc import Iterator
from typing import Any

from mcpprobe.probes.client.conduct import Conduct, Turn
from mcpprobe.probes.client.registry import HTTP_PAGE, MODERN_HTTP, rule
from mcpprobe.probes.kit.finding import Check, Finding, Untestable, check, supported, violated
from mcpprobe.probes.kit.formats import is_token
from mcpprobe.probes.kit.registry import HTTP, MUST, SHOULD
from mcpprobe.spec.names import METHOD_HEADER, NAME_HEADER, PARAM_HEADER, VERSION_HEADER
from mcpprobe.wire.values import Object, as_list, as_object, dig, is_integer

_STANDARD = f"{HTTP_PAGE}#standard-request-headers"
_OLD_VERSION_HEADER = "basic/transports#protocol-version-header"
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_KEYWORD = "x-mcp-header"
_WRAPPED = re.compile(r"=\?base64\?(.*)\?=", re.DOTALL)


def _after_handshake(conduct: Conduct) -> Iterator[Turn]:
    for turn in conduct.turns:
        opening = turn.session.opening if turn.session else None
        if opening and opening.is_result and turn.order > opening.replied:
            yield turn


@rule(
    "client.version-header",
    MUST,
    spec=f"{HTTP_PAGE}#protocol-version-header",
    formerly={"2025-11-25": _OLD_VERSION_HEADER},
    since="2025-06-18",
    on=HTTP,
    of="HTTP request",
)
def version_header(conduct: Conduct) -> Iterator[Check]:
    """A client sends the MCP-Protocol-Version header with every request after `initialize` or,
    from 2026-07-28, with every request and equal to the version in its `_meta`."""
    for turn in conduct.requests() if conduct.modern else _after_handshake(conduct):
        header = turn.sent_header(VERSION_HEADER)
        if header is None:
            yield Check(turn, f"{VERSION_HEADER} is missing")
        else:
            agrees = not conduct.modern or turn.version in (None, header)
            yield check(turn, agrees, f"{VERSION_HEADER} differs from the version in _meta")


@rule(
    "client.version-header-negotiated",
    SHOULD,
    spec=_OLD_VERSION_HEADER,
    since="2025-06-18",
    until="2025-11-25",
    on=HTTP,
    of="version header",
)
def version_header_negotiated(conduct: Conduct) -> Iterator[Check]:
    """A client's MCP-Protocol-Version header names the version that `initialize` settled on."""
    for turn in _after_handshake(conduct):
        header = turn.sent_header(VERSION_HEADER)
        if header is not None and turn.in_whole_session:
            yield check(turn, header == conduct.revision, "it names another version")


def _decoded(header: str) -> str | None:
    """The text that a header stands for, even if its bytes should have been wrapped."""
    wrapped = _WRAPPED.fullmatch(header)
    try:
        raw = base64.b64decode(wrapped[1], validate=True) if wrapped else header.encode("latin-1")
        return raw.decode()
    except ValueError:
        return None


def _needs_wrapping(value: Any) -> bool:
    if not isinstance(value, str):
        return False
    plain = re.fullmatch(r"[\t -~]*", value) and value == value.strip(" \t")
    return not plain or bool(_WRAPPED.fullmatch(value))


def _mirror_problem(turn: Turn, name: str, value: Any, label: str) -> str | None:
    header = turn.sent_header(name)
    if value is None or header is None:
        missing = None if value is None else f"{label} is missing"
        return missing if header is None else f"{label} was sent for an argument that has no value"
    if _needs_wrapping(value):
        return None  # client.header-encoding judges it
    spelled = str(value).lower() if isinstance(value, bool) else str(value)
    spellings = (spelled, str(int(value))) if is_integer(value) else (spelled,)
    return None if _decoded(header) in spellings else f"{label} differs from the body"


@rule("client.method-header", MUST, spec=_STANDARD, of="request", **MODERN_HTTP)
def method_header(conduct: Conduct) -> Iterator[Check]:
    """A client repeats each request's method in the Mcp-Method header."""
    for turn in conduct.requests():
        header = turn.sent_header(METHOD_HEADER)
        problem = f"{METHOD_HEADER} {'is missing' if header is None else 'differs from the body'}"
        yield check(turn, header == turn.method, problem, turn.method)


def _names(conduct: Conduct) -> Iterator[tuple[Turn, str, Any]]:
    for turn in conduct.requests(*_NAMED_BY):
        if isinstance(name := turn.params.get(_NAMED_BY[str(turn.method)]), str):
            yield turn, NAME_HEADER, name


@rule("client.name-header", MUST, spec=_STANDARD, of="request with a name", **MODERN_HTTP)
def name_header(conduct: Conduct) -> Iterator[Check]:
    """A client repeats the name of a tool or prompt, or a resource's URI, in the Mcp-Name
    header."""
    for turn, header, name in _names(conduct):
        yield Check(turn, _mirror_problem(turn, header, name, header), turn.method)


def _annotated(schema: Any, arguments: Any) -> Iterator[tuple[Any, Any]]:
    """Each x-mcp-header that `properties` leads to, with the argument at its place."""
    for name, inner in as_object(dig(schema, "properties")).items():
        if _KEYWORD in as_object(inner):
            yield inner[_KEYWORD], dig(arguments, name)
        yield from _annotated(inner, dig(arguments, name))


def _listed(turn: Turn) -> dict[str, Object]:
    tools = as_list(turn.result.get("tools")) if turn.method == "tools/list" else []
    return {tool["name"]: tool for tool in tools if isinstance(dig(tool, "name"), str)}


def _parameters(conduct: Conduct) -> Iterator[tuple[Turn, str, Any]]:
    """For each call of a tool that the client has listed, the headers that its schema asks for."""
    for session in conduct.sessions:
        tools: dict[str, Object] = {}
        for turn in session.turns:
            tools |= _listed(turn)
            if turn.method == "tools/call" and isinstance(name := turn.params.get("name"), str):
                schema = dig(tools, name, "inputSchema")
                for suffix, value in _annotated(schema, turn.params.get("arguments")):
                    primitive = value is None or isinstance(value, str | bool) or is_integer(value)
                    if is_token(suffix) and primitive:
                        yield turn, PARAM_HEADER + suffix, value


@rule(
    "client.param-headers",
    MUST,
    spec=f"{HTTP_PAGE}#custom-headers-from-tool-parameters",
    of="annotated argument",
    scenario="param-headers",
    **MODERN_HTTP,
)
def param_headers(conduct: Conduct) -> Finding | list[Check]:
    """A client repeats each argument that x-mcp-header annotates in an Mcp-Param header, and
    leaves the header out when the argument is null or absent."""
    found = list(_parameters(conduct))
    checks = [
        Check(turn, _mirror_problem(turn, header, value, "an Mcp-Param header"), header)
        for turn, header, value in found
    ]
    if found and not any(c.problem for c in checks) and all(f[2] is None for f in found):
        raise Untestable("the client gave no value for an argument that x-mcp-header annotates")
    return checks


@rule(
    "client.header-encoding",
    MUST,
    spec=f"{HTTP_PAGE}#value-encoding",
    of="value to wrap",
    scenario="param-headers",
    **MODERN_HTTP,
)
def header_encoding(conduct: Conduct) -> Iterator[Check]:
    """In Mcp-Name and Mcp-Param headers, a client wraps a value that is not plain ASCII, or that
    looks wrapped, as =?base64?…?=."""
    for turn, name, value in (*_names(conduct), *_parameters(conduct)):
        if _needs_wrapping(value) and (header := turn.sent_header(name)) is not None:
            if not _WRAPPED.fullmatch(header) or header == value:
                yield Check(turn, "it is not wrapped", name)
            else:
                yield check(turn, _decoded(header) == value, "it decodes to another value", name)


@rule(
    "client.invalid-tool-excluded",
    MUST,
    spec=f"{HTTP_PAGE}#schema-extension",
    scenario="invalid-tool",
    staged=True,
    **MODERN_HTTP,
)
def invalid_tool_excluded(conduct: Conduct) -> Finding:
    """A client leaves a tool whose x-mcp-header is invalid out of its list, and keeps the other
    tools."""
    turns = conduct.visit("invalid-tool").turns
    tools = {name: (tool, turn) for turn in turns for name, tool in _listed(turn).items()}
    calls = [t for t in turns if t.method == "tools/call" and str(t.params.get("name")) in tools]
    for call in calls:
        tool, page = tools[call.params["name"]]
        if not all(is_token(suffix) for suffix, _ in _annotated(tool.get("inputSchema"), None)):
            return violated("it called the tool with the invalid annotation", call, page)
    if calls:
        return supported("it passed over that tool and called the next", calls[0], page)
    raise Untestable("the client called neither tool")
