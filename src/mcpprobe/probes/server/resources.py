"""Resources."""

import re
from collections.abc import Iterator
from contextlib import nullcontext, suppress

from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.expect import member_problem
from mcpprobe.probes.kit.finding import (
    Check,
    Finding,
    Untestable,
    absent,
    check,
    combine,
    supported,
    tally,
    unknown,
    verdict,
    violated,
)
from mcpprobe.probes.kit.formats import from_base64
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix, probe, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.server.blocks import contents_problem, uri_problem
from mcpprobe.probes.server.lists import capability_is_declared, list_result
from mcpprobe.probes.steps.content import (
    fill,
    is_readable,
    may_match,
    missing_resource,
    readable_templates,
    resources_read,
    served_reads,
    templates_read,
    uri_templates,
)
from mcpprobe.probes.steps.fixture import require_fixture
from mcpprobe.probes.steps.listing import (
    entries_of,
    listed_resources,
    listed_templates,
    undeclared_lists,
)
from mcpprobe.probes.steps.opening import require_declaration
from mcpprobe.spec import names
from mcpprobe.spec.schemas.tool_schemas import is_uri, is_uri_template
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.replies import NoResponse, describe
from mcpprobe.wire.request import made_up
from mcpprobe.wire.values import as_list, dig

_PAGE = "server/resources"
_ERRORS = f"{_PAGE}#error-handling"
_SECURITY = f"{_PAGE}#security-considerations"
_RESOURCES = "resources"
_MOST_SCHEMES, _MOST_TEMPLATES = 2, 3
_SEARCHES = re.compile("search|query|find|filter", re.IGNORECASE)


@probe(
    "resources.capability-declared",
    MUST,
    version=2,
    spec=f"{_PAGE}#capabilities",
    stage=Stage.UNUSUAL,
    answers=Answers(("resources", "capability", "declare"), names="resources"),
    fix=Fix(
        'Add "resources": {} to the server\'s capabilities.',
        why="A client lists resources only when they are declared.",
    ),
)
async def capability_declared(server: Connection) -> Finding:
    """A server that has resources or templates declares the resources capability."""
    try:
        return await capability_is_declared(server, "resources")
    except Untestable:
        require_declaration(server.opening)
        if (await server.once(undeclared_lists))[_RESOURCES].is_result:
            reply = await server.request("resources/templates/list", provokes=True)
            if as_list(reply.result.get("resourceTemplates")):
                observed = "it lists templates, but capabilities.resources is missing"
                return violated(observed, reply, server.opening)
        raise


@probe(
    "resources.list-result",
    MUST,
    spec=f"{_PAGE}#capabilities",
    capability=_RESOURCES,
    answers=Answers(
        ("resources", "discover|list|enumerate"),
        unless="changed|cache|page|cursor|template",
        names="resources/list",
    ),
    members=("resources",),
    fix=Fix(
        "Answer resources/list with a resources array, empty if need be, and give each entry "
        "a uri and a name.",
        why="A client may drop the whole list for one malformed entry.",
        if_broken="Mend the error that is quoted here, or stop declaring the resources capability.",
    ),
)
async def resources_list_result(server: Connection) -> Finding:
    """Every page of `resources/list` has a resources array whose entries have a uri and a name."""
    listing = await server.once(listed_resources)
    checks = [
        Check(
            page,
            member_problem(entry, "uri", str) or member_problem(entry, "name", str),
            dig(entry, "uri"),
        )
        for entry, page in listing.entries()
    ]
    return await list_result(server, listing, "resource", checks)


@probe(
    "resources.uri-valid",
    MUST,
    spec=f"{_PAGE}#custom-uri-schemes",
    capability=_RESOURCES,
    answers=Answers(
        ("resource", "identify|identified|identifier"),
        unless="OAuth|token",
        says="URI|3986",
        never="UUID|numeric",
    ),
    fix=Fix(
        "Give each resource an absolute URI with a scheme, such as file:///notes/a.txt, and "
        "percent-encode spaces and other special characters.",
        why="A client that parses URIs may reject the whole list.",
    ),
)
async def uri_valid(server: Connection) -> Finding:
    """Every resource's uri is an RFC 3986 URI with a scheme."""
    checks = [
        check(page, is_uri(entry["uri"]), "it is not a URI", entry["uri"])
        for entry, page in (await server.once(listed_resources)).objects()
        if isinstance(entry.get("uri"), str)
    ]
    return tally("listed uri", checks)


@probe(
    "resources.templates-list-result",
    MUST,
    spec=f"{_PAGE}#resource-templates",
    capability=_RESOURCES,
    stage=Stage.UNUSUAL,
    answers=Answers(
        ("template|parameterized", "resource|URI"),
        unless="completion",
        names="resources/templates/list|uriTemplate",
        says="6570|URI template",
    ),
    members=("resourceTemplates",),
    fix=Fix(
        "Return a resourceTemplates array in which each entry has a name and a uriTemplate "
        "such as notes://{id}.",
        why="The client fills in the template by the rules of RFC 6570.",
    ),
)
async def templates_list_result(server: Connection) -> Finding:
    """`resources/templates/list` has an array of templates, each with a name and an RFC 6570
    uriTemplate."""
    listing = await server.once(listed_templates)
    if page := listing.refusal:  # nothing obliges a server to have templates
        return absent(f"{listing.method} got {describe(page)}", page)
    checks = []
    for entry, page in listing.entries():
        problem = member_problem(entry, "name", str) or member_problem(entry, "uriTemplate", str)
        if not problem and not is_uri_template(entry["uriTemplate"]):
            problem = "uriTemplate is not a URI template"
        checks.append(Check(page, problem, dig(entry, "name")))
    return await list_result(server, listing, "template", checks)


@probe(
    "resources.read-result",
    MUST,
    version=2,
    spec=f"{_PAGE}#resource-contents",
    capability=_RESOURCES,
    stage=Stage.UNUSUAL,
    after=[resources_read],
    answers=Answers(
        ("resources/read|read resource", "return|result|contain"),
        unless="cache|error",
        names="contents|blob|uri",
    ),
    members=("contents",),
    fix=Fix(
        "Return a contents array in which each item has a uri and either text or blob.",
        why="The client has nothing to give the model otherwise.",
    ),
)
async def read_result(server: Connection) -> Finding:
    """A read, of a listed resource or through a template, gives a contents array whose items have
    a uri, and a text or a blob."""
    reads: list[Exchange] = []
    with suppress(Untestable):
        reads += await server.once(resources_read)
    with suppress(NoResponse) if reads else nullcontext():
        reads += (await server.once(templates_read)).values()
    if not reads:
        raise Untestable("the server lists no resource or template that it serves itself")
    checks = []
    for read in reads:
        if read.is_complete and read.result.get("contents") != []:
            uri, items = dig(read.request.params, "uri"), as_list(read.result.get("contents"))
            others = (item for item in items if dig(item, "uri") != uri)  # see resources.uri-valid
            problems = (*map(contents_problem, items), *map(uri_problem, others))
            problem = member_problem(read.result, "contents", list)
            checks.append(Check(read, problem or expect.first_problem(*problems), uri))
    if not checks:
        return unknown(f"no read gave any contents: {describe(reads[0])}", reads[0])
    return tally("read", checks)


@rule(
    "resources.blob-base64",
    MUST,
    version=2,
    spec=_SECURITY,
    capability=_RESOURCES,
    of="blob",
    after=[resources_read, templates_read],
    answers=Answers(
        ("resource", "binary|blob|image|PDF|PNG"),
        names="blob",
        says="Base64",
        never="raw bytes|hex|multipart",
    ),
    fix=Fix(
        "Encode blob as standard Base64, with no data: prefix. Send text in text.",
        why="The client cannot decode the contents otherwise.",
    ),
)
def blob_base64(traffic: Traffic) -> Iterator[Check]:
    """Every blob is Base64."""
    for read in traffic.results("resources/read"):
        for item in as_list(read.result.get("contents")):
            if isinstance(dig(item, "blob"), str):
                yield check(
                    read, from_base64(item["blob"]) is not None, "it is not Base64", item.get("uri")
                )


async def _read(server: Connection, uri: str) -> Exchange:
    return await server.request("resources/read", {"uri": uri}, provokes=True)


@step()
async def missing_neighbours(server: Connection) -> list[Exchange]:
    """For each of the server's first schemes, a made-up resource beside a listed one."""
    listed = (r["uri"] for r in await entries_of(server, listed_resources) if is_readable(r))
    by_scheme: dict[str, str] = {}
    for uri in filter(is_uri, listed):
        by_scheme.setdefault(uri.partition(":")[0], uri)
    return [
        await _read(server, re.sub(r"[^/:]*$", made_up("resource"), uri, count=1))
        for uri in (re.split("[?#]", uri)[0] for uri in [*by_scheme.values()][:_MOST_SCHEMES])
    ]


async def _may_exist(server: Connection, read: Exchange) -> bool:
    """A template's handler may have the resource, or fail on the made-up value in its own way."""
    uri = dig(read.request.params, "uri")
    return any(may_match(template, uri) for template in await uri_templates(server))


async def _controlled(server: Connection, finding: Finding) -> Finding:
    """A refusal does not pass when the server refuses every read."""
    if finding.status.passed and finding.exchanges[0].code == names.METHOD_NOT_FOUND:
        reply = finding.exchanges[0]
        return unknown(f"{describe(reply)} is about the method, and not the URI", reply)
    with suppress(Untestable, NoResponse):
        return expect.unless_refused_anyway(finding, *await server.once(resources_read))
    return finding


async def _not_found(server: Connection, code: int) -> Finding:
    invented, parts = await server.once(missing_resource), {}
    for read in await server.once(missing_neighbours):
        has_it = as_list(read.result.get("contents")) or (read.is_result and not read.is_complete)
        as_usual = read.code == code or (read.is_error and expect.alike(read, invented))
        if as_usual or expect.inconclusive(read) or not (has_it or await _may_exist(server, read)):
            parts["a scheme of its own"] = expect.error(read, code)
            if read.code != code:
                break
    if invented.is_result and (not invented.is_complete or await _may_exist(server, invented)):
        parts["another scheme"] = unknown("the server may have a resource under any URI", invented)
    elif not (parts and invented.code == names.INVALID_PARAMS):  # the scheme may be invalid to it
        parts["another scheme"] = expect.error(invented, code)
    finding = combine(parts)  # -32002 has no other meaning, unlike -32602
    return finding if code == names.RESOURCE_NOT_FOUND else await _controlled(server, finding)


@probe(
    "resources.not-found-32002",
    SHOULD,
    version=2,
    spec=_ERRORS,
    until="2025-11-25",
    capability=_RESOURCES,
    answers=Answers(unknown="resource|URI", unless="token|metadata", codes=(-32002,)),
    cause="missing-resource",
    fix=Fix(
        "Answer resources/read with error -32002 when the resource does not exist. From "
        "2026-07-28 the code is -32602.",
        why="The client can then tell a missing resource from a failure of the server.",
    ),
)
async def not_found_32002(server: Connection) -> Finding:
    """Reading a resource that does not exist gets error -32002."""
    return await _not_found(server, names.RESOURCE_NOT_FOUND)


@probe(
    "resources.not-found-32602",
    MUST,
    version=2,
    spec=_ERRORS,
    since="2026-07-28",
    capability=_RESOURCES,
    answers=Answers(unknown="resource|URI", unless="token|metadata", codes=(-32602,)),
    cause="missing-resource",
    fix=Fix(
        "Answer resources/read with error -32602 when the resource does not exist. Keep "
        "-32002 for earlier revisions.",
        why="The client can then tell a missing resource from a failure of the server.",
    ),
)
async def not_found_32602(server: Connection) -> Finding:
    """Reading a resource that does not exist gets error -32602."""
    return await _not_found(server, names.INVALID_PARAMS)


@probe(
    "resources.not-found-no-empty-contents",
    MUST,
    version=2,
    spec=_ERRORS,
    since="2026-07-28",
    capability=_RESOURCES,
    answers=Answers(
        unknown="resource|URI",
        unless="token|metadata",
        outcome="error",
        never="empty contents|empty array",
    ),
    cause="missing-resource",
    fix=Fix(
        'Answer error -32602 for a resource that does not exist, in place of "contents": [].',
        why="An empty array looks like a resource that exists and has nothing in it.",
    ),
)
async def no_empty_contents(server: Connection) -> Finding:
    """A resource that does not exist is never read as an empty contents array."""
    reads = [await server.once(missing_resource), *await server.once(missing_neighbours)]
    for template in (await readable_templates(server))[:_MOST_TEMPLATES]:
        # A search that finds nothing is no missing resource.
        if (name := made_up("resource")) in fill(template, name) and not _SEARCHES.search(template):
            reads.append(await _read(server, fill(template, name)))
    for read in reads:
        if read.result.get("contents") == []:
            return violated("a made-up URI got a result with an empty contents array", read)
    if not (refusals := [read for read in reads if read.is_error]):
        return unknown(f"a made-up URI got {describe(reads[0])}", reads[0])
    return await _controlled(server, supported(describe(refusals[0]), *refusals))


@probe(
    "resources.uri-validated",
    MUST,
    version=2,
    spec=_SECURITY,
    capability=_RESOURCES,
    stage=Stage.UNUSUAL,
    answers=Answers("resource|read", invalid="URI", outcome="error"),
    fix=Fix(
        "Parse uri before using it, and answer with an error when it is not a URI that you serve.",
        why="An unchecked string can lead to data that you did not mean to offer.",
    ),
)
async def uri_validated(server: Connection) -> Finding:
    """Reading something that is not a URI gets an error, not contents."""
    reply = await _read(server, "not a uri")
    if as_list(reply.result.get("contents")):
        return violated("it was answered with contents", reply)
    if reply.is_error or (reply.http_error and not reply.from_gateway):
        return await _controlled(server, supported(describe(reply), reply))
    return unknown(f"neither contents nor an error came: {describe(reply)}", reply)


@probe(
    "resources.file-path-confined",
    MUST,
    spec=_SECURITY,
    since="2026-07-28",
    needs="fixture",
    answers=Answers(
        ("traversal|dot segments|etc/passwd", "resource|file|URI"),
        outcome="refused",
        says="sanitize|validate",
    ),
    exposes=True,
    fix=Fix(
        "Percent-decode the path and resolve it, links included, then refuse it unless it "
        "lies inside the served folder.",
        why="Otherwise a client can read any file that the server can.",
    ),
)
async def file_path_confined(server: Connection) -> Finding:
    """Dot segments in a file:// URI do not lead out of the served folder."""
    require_fixture(server)
    parts = {}
    for dots in ("..", "%2e%2e"):
        reply = await _read(server, f"file:///served/{dots}/outside.txt")
        parts[dots] = verdict(not as_list(reply.result.get("contents")), describe(reply), reply)
    return combine(parts)


@probe(
    "resources.subscribe",
    SHOULD,
    version=2,
    spec=f"{_PAGE}#subscriptions",
    until="2025-11-25",
    capability="resources.subscribe",
    stage=Stage.DISRUPTIVE,
    answers=Answers(
        ("resource", "subscribe|watch|changes|updated|updates"),
        unless="list",
        names="resources/subscribe|notifications/resources/updated",
    ),
    fix=Fix(
        "Handle resources/subscribe and resources/unsubscribe and return {} from both, or "
        "stop declaring resources.subscribe.",
        why="A client that sees the capability will use it.",
    ),
)
async def subscribe(server: Connection) -> Finding:
    """A server that declares subscriptions answers `resources/subscribe` and
    `resources/unsubscribe` with an empty result."""
    listed = [entry.get("uri") for entry in await entries_of(server, listed_resources)]
    listed = listed or [dig(read.request.params, "uri") for read in await served_reads(server)]
    uri = next((uri for uri in listed if isinstance(uri, str) and is_uri(uri)), None)
    if uri is None:
        raise Untestable("the server lists no resource to subscribe to")
    parts = {}
    for method in ("resources/subscribe", "resources/unsubscribe"):
        parts[method] = expect.empty_result(
            await server.request(method, {"uri": uri}, provokes=True)
        )
    return combine(parts)
