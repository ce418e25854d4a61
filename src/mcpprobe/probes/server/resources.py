"""Resources."""

from collections.abc import Iterator

from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage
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
from mcpprobe.probes.server.blocks import contents_problem
from mcpprobe.probes.server.lists import capability_is_declared, list_result
from mcpprobe.probes.steps.content import is_readable, missing_resource, resources_read
from mcpprobe.probes.steps.fixture import require_fixture
from mcpprobe.probes.steps.listing import entries_of, listed_resources, listed_templates
from mcpprobe.spec import names
from mcpprobe.spec.schemas.tool_schemas import is_uri, is_uri_template
from mcpprobe.wire.replies import describe
from mcpprobe.wire.request import made_up
from mcpprobe.wire.values import as_list, dig

_PAGE = "server/resources"
_ERRORS = f"{_PAGE}#error-handling"
_SECURITY = f"{_PAGE}#security-considerations"
_RESOURCES = "resources"


@probe(
    "resources.capability-declared",
    MUST,
    spec=f"{_PAGE}#capabilities",
    stage=Stage.DISRUPTIVE,
    answers=Answers(("resources", "capability", "declare"), names="resources"),
    fix=Fix(
        'Add "resources": {} to the server\'s capabilities.',
        why="A client lists resources only when they are declared.",
    ),
)
async def capability_declared(server: Connection) -> Finding:
    """A server that has resources declares the resources capability."""
    return await capability_is_declared(server, "resources")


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
    stage=Stage.DISRUPTIVE,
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
    spec=f"{_PAGE}#resource-contents",
    capability=_RESOURCES,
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
    """A read gives a contents array whose items have a uri, and a text or a blob."""
    reads = await server.once(resources_read)
    checks = []
    for read in (read for read in reads if read.is_complete):
        problems = map(contents_problem, as_list(read.result.get("contents")))
        problem = member_problem(read.result, "contents", list) or expect.first_problem(*problems)
        checks.append(Check(read, problem, dig(read.request.params, "uri")))
    return tally("read", checks) if checks else unknown(f"no read finished: {describe(reads[0])}")


@rule(
    "resources.blob-base64",
    MUST,
    spec=_SECURITY,
    capability=_RESOURCES,
    of="blob",
    after=[resources_read],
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


async def _not_found(server: Connection, code: int) -> Finding:
    reply = await server.once(missing_resource)
    if reply.is_result and (as_list(reply.result.get("contents")) or not reply.is_complete):
        templates = [str(t.get("uriTemplate")) for t in await entries_of(server, listed_templates)]
        if any(template.startswith("{") for template in templates) or not reply.is_complete:
            return unknown("the server may have a resource under any URI", reply)
    return expect.error(reply, code)


@probe(
    "resources.not-found-32002",
    SHOULD,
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
    finding = await _not_found(server, names.RESOURCE_NOT_FOUND)
    listed = [r["uri"] for r in await entries_of(server, listed_resources) if is_readable(r)]
    if finding.violates and listed:  # the made-up scheme may have been refused as invalid
        uri = f"{listed[0].partition(':')[0]}:///{made_up('resource')}"
        reply = await server.request("resources/read", {"uri": uri}, provokes=True)
        if reply.code == names.RESOURCE_NOT_FOUND or expect.inconclusive(reply):
            return expect.error(reply, names.RESOURCE_NOT_FOUND)
    return finding


@probe(
    "resources.not-found-32602",
    MUST,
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
    reply = await server.once(missing_resource)
    if reply.result.get("contents") == []:
        return violated("a result with an empty contents array", reply)
    if not reply.is_error:
        return unknown(f"a made-up URI got {describe(reply)}", reply)
    return supported(describe(reply), reply)


@probe(
    "resources.uri-validated",
    MUST,
    spec=_SECURITY,
    capability=_RESOURCES,
    stage=Stage.DISRUPTIVE,
    answers=Answers("resource|read", invalid="URI", outcome="error"),
    fix=Fix(
        "Parse uri before using it, and answer with an error when it is not a URI that you serve.",
        why="An unchecked string can lead to data that you did not mean to offer.",
    ),
)
async def uri_validated(server: Connection) -> Finding:
    """Reading something that is not a URI gets an error, not contents."""
    reply = await server.request("resources/read", {"uri": "not a uri"}, provokes=True)
    if as_list(reply.result.get("contents")):
        return violated("it was answered with contents", reply)
    if reply.is_error or (reply.http_error and not reply.from_gateway):
        return supported(describe(reply), reply)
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
        uri = f"file:///served/{dots}/outside.txt"
        reply = await server.request("resources/read", {"uri": uri}, provokes=True)
        parts[dots] = verdict(not as_list(reply.result.get("contents")), describe(reply), reply)
    return combine(parts)


@probe(
    "resources.subscribe",
    SHOULD,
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
    uri = next((uri for uri in listed if isinstance(uri, str) and is_uri(uri)), None)
    if uri is None:
        raise Untestable("the server lists no resource to subscribe to")
    parts = {}
    for method in ("resources/subscribe", "resources/unsubscribe"):
        parts[method] = expect.empty_result(
            await server.request(method, {"uri": uri}, provokes=True)
        )
    return combine(parts)
