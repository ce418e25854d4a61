"""MCP Apps: tools that point to a user interface."""

import re
from typing import Any, NamedTuple

from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage, Step, step
from mcpprobe.probes.kit.expect import first_problem, outage, tally_conclusive
from mcpprobe.probes.kit.finding import Check, Finding, Untestable, absent, check, supported, tally
from mcpprobe.probes.kit.formats import from_base64
from mcpprobe.probes.kit.registry import MAY, MUST, SHOULD, Fix, probe
from mcpprobe.probes.steps.calls import (
    APP_MIME_TYPE,
    CALLS,
    Called,
    capable_calls,
    plain_calls,
)
from mcpprobe.probes.steps.listing import Listing, listed_tools, walk
from mcpprobe.probes.steps.second_client import second_client
from mcpprobe.spec.names import MISSING_CAPABILITY
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.replies import NoResponse, describe
from mcpprobe.wire.values import Object, as_list, as_object, declares, dig, is_strings

_PAGE = "ext-apps:specification/2026-01-26/apps"
_CONTENT = f"{_PAGE}#content-requirements"
_FORMAT = f"{_PAGE}#ui-resource-format"
_TOOLS, _RESOURCES = "tools", "resources"
_MOST_READS = 20

_DOCTYPE = re.compile(
    r"\ufeff?(?:\s|<!--.*?-->|<\?xml[^>]*>)*+<!doctype\s+html", re.IGNORECASE | re.DOTALL
)
_DOMAIN_LISTS = ("connectDomains", "resourceDomains", "frameDomains", "baseUriDomains")


def _pointer(tool: Object) -> Any:
    return dig(tool, "_meta", "ui", "resourceUri") or dig(tool, "_meta", "ui/resourceUri")


class Apps(NamedTuple):
    listing: Listing
    tools: list[tuple[Object, Exchange]]  # those with a user interface
    reads: dict[str, Exchange]


@step(Stage.CAPABLE)
async def apps_listed(server: Connection) -> Apps:
    """A server may show its interfaces only to a client that declares the extension."""
    await server.once(listed_tools)  # only where there are tools at all
    client = await second_client(server)
    try:
        listing = await walk(client, "tools/list")
    except NoResponse as lost:
        if not (lost.exchange and lost.exchange.method == "initialize" and lost.exchange.is_error):
            raise
        raise Untestable("the server refuses a client that declares extensions") from lost
    tools = [(tool, page) for tool, page in listing.objects() if _pointer(tool) is not None]
    uris = dict.fromkeys(uri for tool, _ in tools if isinstance(uri := _pointer(tool), str))
    wanted = [uri for uri in uris if not uri.lower().startswith(("http:", "https:"))][:_MOST_READS]
    reads = {
        uri: await client.request("resources/read", {"uri": uri}, provokes=True) for uri in wanted
    }
    return Apps(listing, tools, reads)


async def _apps(server: Connection) -> Apps:
    apps = await server.once(apps_listed)
    if not apps.tools:
        raise Untestable("no tool has a user interface")
    return apps


async def _contents(server: Connection) -> list[tuple[Any, Exchange, str]]:
    """Of interfaces named the current way; the deprecated key predates these rules."""
    apps = await _apps(server)
    current = [dig(tool, "_meta", "ui", "resourceUri") for tool, _ in apps.tools]
    reads = [(uri, read) for uri, read in apps.reads.items() if uri in current]
    return [
        (item, read, uri)
        for uri, read in reads
        for item in as_list(read.result.get("contents"))[:1]
    ]


def _has_app_type(item: Any) -> bool:
    return re.sub(r'[\s"]', "", str(dig(item, "mimeType"))).lower() == APP_MIME_TYPE


@probe(
    "apps.present",
    MAY,
    spec=f"{_PAGE}#resource-discovery",
    capability=_TOOLS,
    stage=Stage.CAPABLE,
    answers=Answers(
        ("MCP Apps|MCP App|user interface|UI", "tool", "point|link|associate|reference|declare"),
        names="resourceUri|_meta.ui",
    ),
)
async def present(server: Connection) -> Finding:
    """A tool points to a user interface."""
    apps = await server.once(apps_listed)
    if apps.listing.refusal:
        raise Untestable("tools/list was refused")
    if not apps.tools:
        return absent("no tool does", *apps.listing.pages)
    return supported("a listed tool does", apps.tools[0][1]).noting(app_count=len(apps.tools))


@probe(
    "apps.uri-scheme",
    MUST,
    spec=_CONTENT,
    capability=_TOOLS,
    stage=Stage.CAPABLE,
    answers=Answers(
        ("MCP Apps|MCP App|user interface|UI", "scheme|URI"),
        names="ui://",
        never="app://|https://|file://|mcp://",
    ),
    fix=Fix(
        "Give the interface a ui:// URI, both in the resource and in the tool's "
        "_meta.ui.resourceUri.",
        why="The scheme sets interfaces apart from other resources.",
    ),
)
async def uri_scheme(server: Connection) -> Finding:
    """The URI of a user interface begins with ui://."""
    checks = [
        check(
            page, str(_pointer(tool)).startswith("ui://"), "it has another scheme", tool.get("name")
        )
        for tool, page in (await _apps(server)).tools
    ]
    return tally("resourceUri", checks)


@probe(
    "apps.resource-exists",
    MUST,
    spec=f"{_PAGE}#behavior",
    capability=_TOOLS,
    stage=Stage.CAPABLE,
    answers=Answers(
        ("MCP Apps|MCP App|user interface|UI", "fetch|read|load|obtain"), names="resources/read"
    ),
    fix=Fix(
        "Register a resource under the exact URI in the tool's _meta.ui.resourceUri, or "
        "correct that URI.",
        why="The host has nothing to show if it cannot read the page.",
    ),
)
async def resource_exists(server: Connection) -> Finding:
    """The resource that a tool points to can be read."""
    checks = [
        check(read, as_list(read.result.get("contents")), f"reading it got {describe(read)}", uri)
        for uri, read in (await _apps(server)).reads.items()
        if read.response and not outage(read) and (read.is_error or read.is_complete)
    ]
    return tally("user interface", checks)


@probe(
    "apps.content-mime-type",
    MUST,
    spec=_CONTENT,
    capability=_RESOURCES,
    stage=Stage.CAPABLE,
    answers=Answers(
        ("MCP Apps|MCP App|user interface|UI", "MIME|media type"), names="text/html;profile=mcp-app"
    ),
    fix=Fix(
        "Set mimeType to text/html;profile=mcp-app on the contents that resources/read "
        "returns for the interface.",
        why="That type is how a host tells an app from ordinary HTML.",
        python='In 2.x, pass mime_type="text/html;profile=mcp-app" to @server.resource().',
    ),
)
async def content_mime_type(server: Connection) -> Finding:
    """A user interface is read with the MIME type text/html;profile=mcp-app."""
    contents = await _contents(server)
    return tally(
        "user interface",
        [check(r, _has_app_type(c), "it has another type", u) for c, r, u in contents],
    )


@probe(
    "apps.listed-mime-type",
    SHOULD,
    spec=_FORMAT,
    capability=_RESOURCES,
    stage=Stage.CAPABLE,
    answers=Answers(
        ("MCP Apps|MCP App|user interface|UI", "MIME|media type"), names="text/html;profile=mcp-app"
    ),
    fix=Fix(
        "Set mimeType to text/html;profile=mcp-app on the interface's entry in resources/list.",
        why="It lets a host recognise the app without reading it.",
        python='In 2.x, pass mime_type="text/html;profile=mcp-app" to @server.resource().',
    ),
)
async def listed_mime_type(server: Connection) -> Finding:
    """A user interface is listed with the MIME type text/html;profile=mcp-app."""
    named = [dig(tool, "_meta", "ui", "resourceUri") for tool, _ in (await _apps(server)).tools]
    listing = await walk(await second_client(server), "resources/list")
    checks = [
        check(page, _has_app_type(entry), "it has another type", entry["uri"])
        for entry, page in listing.objects()
        if isinstance(entry.get("uri"), str) and entry["uri"] in named
    ]
    return tally("listed user interface", checks)


@probe(
    "apps.content-html",
    MUST,
    spec=_CONTENT,
    capability=_RESOURCES,
    stage=Stage.CAPABLE,
    answers=Answers(("MCP Apps|MCP App|user interface|UI", "content|format|document"), says="HTML"),
    fix=Fix(
        "Return a whole HTML page that begins with <!DOCTYPE html>, as text or as a Base64 blob.",
        why="The host loads it into a frame as a complete page.",
    ),
)
async def content_html(server: Connection) -> Finding:
    """A user interface is an HTML5 document, as text or as a Base64 blob. Only its doctype is
    checked."""
    checks = []
    for item, read, uri in await _contents(server):
        text = dig(item, "text") or (from_base64(dig(item, "blob")) or b"").decode(errors="replace")
        is_document = isinstance(text, str) and _DOCTYPE.match(text[:20_000])
        checks.append(check(read, is_document, "it does not begin with the HTML5 doctype", uri))
    return tally("user interface", checks)


def _resource_meta_problem(ui: Object) -> str | None:
    kinds = {"csp": dict, "permissions": dict, "domain": str, "prefersBorder": bool}
    csp = as_object(ui.get("csp"))
    return first_problem(
        *(
            f"{name} has the wrong type"
            for name, kind in kinds.items()
            if not isinstance(ui.get(name, kind()), kind)
        ),
        *(
            f"csp.{name} is not an array of strings"
            for name in _DOMAIN_LISTS
            if not is_strings(csp.get(name, []))
        ),
    )


@probe(
    "apps.metadata-shape",
    MUST,
    spec=_FORMAT,
    capability=_TOOLS,
    stage=Stage.CAPABLE,
    answers=Answers(
        ("MCP Apps|MCP App|user interface|UI", "visibility|csp|permissions|domain"),
        names="visibility|csp|permissions|prefersBorder",
    ),
    fix=Fix(
        'In _meta.ui, make visibility an array of "model" and "app", csp and permissions '
        "objects, each csp list an array of strings, domain a string and prefersBorder a "
        "boolean.",
        why="The host sets up the app's sandbox from these values.",
    ),
)
async def metadata_shape(server: Connection) -> Finding:
    """In `_meta.ui`, a tool's visibility and a resource's csp, permissions, domain and
    prefersBorder have their defined types."""
    checks = []
    for tool, page in (await _apps(server)).tools:
        audience = as_object(dig(tool, "_meta", "ui")).get("visibility", [])
        known = is_strings(audience) and set(audience) <= {"model", "app"}
        checks.append(
            check(page, known, 'visibility is not an array of "model" and "app"', tool.get("name"))
        )
    for item, read, uri in await _contents(server):
        checks.append(Check(read, _resource_meta_problem(as_object(dig(item, "_meta", "ui"))), uri))
    return tally("_meta.ui object", checks)


async def _app_calls(server: Connection, calls: Step[list[Called]]) -> list[Called]:
    if not declares(server.capabilities, "tools"):
        raise Untestable("the server does not declare the tools capability")
    names = [tool.get("name") for tool, _ in (await _apps(server)).tools]
    return [called for called in await server.once(calls) if called.tool.name in names]


def _has_content(called: Called) -> bool:
    blocks = as_list(dig(called.result, "content"))
    return any(dig(b, "type") != "text" or str(dig(b, "text") or "").strip() for b in blocks)


@probe(
    "apps.content-with-ui",
    MUST,
    version=2,
    spec=f"{_PAGE}#server-behavior",
    needs="call",
    stage=Stage.CAPABLE,
    after=CALLS,
    answers=Answers(("MCP Apps|MCP App|user interface|UI", "result|return"), says="content|text"),
    fix=Fix(
        "Put a text block in the tool's content that says what the interface shows.",
        why="The model reads the content and never sees the interface.",
    ),
)
async def content_with_ui(server: Connection) -> Finding:
    """A tool with a user interface still returns content."""
    checks = [
        check(called.last, _has_content(called), "its content is empty", called.tool.name)
        for called in await _app_calls(server, capable_calls)
        if called.succeeded
    ]
    return tally("successful call of a tool with a user interface", checks)


@probe(
    "apps.text-fallback",
    SHOULD,
    version=2,
    spec=f"{_PAGE}#server-behavior",
    needs="call",
    stage=Stage.CAPABLE,
    after=CALLS,
    answers=Answers(
        "MCP Apps|MCP App|user interface|UI",
        missing="extension|support",
        undeclared="extension|apps",
        outcome="served",
        says="text|fall back|fallback",
    ),
    fix=Fix(
        "Return a plain text result when the client does not declare the Apps extension.",
        why="A client that cannot show the interface still needs the answer.",
    ),
)
async def text_fallback(server: Connection) -> Finding:
    """A tool with a user interface also works, as text, for a client without the extension."""
    working = [
        called.tool for called in await _app_calls(server, capable_calls) if called.succeeded
    ]
    checks = [
        check(
            called.last,
            called.succeeded and _has_content(called),
            "it gave no content",
            called.tool.name,
        )
        for called in await _app_calls(server, plain_calls)
        if called.tool in working and called.last.code != MISSING_CAPABILITY
    ]
    return tally_conclusive("call without the extension", checks)
