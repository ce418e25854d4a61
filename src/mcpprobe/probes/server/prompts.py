"""Prompts."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage
from mcpprobe.probes.kit.expect import first_problem, member_problem
from mcpprobe.probes.kit.finding import Check, Finding, Untestable, tally, unknown
from mcpprobe.probes.kit.formats import is_mime_type
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix, probe, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.server.blocks import binary_problem, contents_problem, uri_problem
from mcpprobe.probes.server.lists import capability_is_declared, list_result
from mcpprobe.probes.steps.content import prompts_got, required_arguments
from mcpprobe.probes.steps.listing import entries_of, listed_prompts
from mcpprobe.spec.names import INVALID_PARAMS
from mcpprobe.spec.schemas.tool_schemas import is_uri
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.replies import NoResponse, describe
from mcpprobe.wire.request import made_up
from mcpprobe.wire.values import Object, as_list, dig

_PAGE = "server/prompts"
_PROMPTS = "prompts"


@probe(
    "prompts.capability-declared",
    MUST,
    spec=f"{_PAGE}#capabilities",
    stage=Stage.UNUSUAL,
    answers=Answers(("prompts", "capability", "declare"), names="prompts"),
    fix=Fix(
        'Add "prompts": {} to the server\'s capabilities.',
        why="A client lists prompts only when they are declared.",
    ),
)
async def capability_declared(server: Connection) -> Finding:
    """A server that has prompts declares the prompts capability."""
    return await capability_is_declared(server, "prompts")


@probe(
    "prompts.list-result",
    MUST,
    spec=f"{_PAGE}#capabilities",
    capability=_PROMPTS,
    answers=Answers(
        ("prompts", "discover|list|enumerate"),
        unless="changed|cache|page|cursor",
        names="prompts/list",
    ),
    members=("prompts",),
    fix=Fix(
        "Answer prompts/list with a prompts array, empty if need be, and give each prompt and "
        "each of its arguments a name.",
        why="A client may drop the whole list for one malformed entry.",
        if_broken="Mend the error that is quoted here, or stop declaring the prompts capability.",
    ),
)
async def prompts_list_result(server: Connection) -> Finding:
    """Every page of `prompts/list` has a prompts array, in which each prompt and each argument has
    a name."""
    listing = await server.once(listed_prompts)
    checks = []
    for prompt, page in listing.entries():
        unnamed = any(member_problem(a, "name", str) for a in as_list(dig(prompt, "arguments")))
        problem = member_problem(prompt, "name", str) or (
            "an argument has no name" if unnamed else None
        )
        checks.append(Check(page, problem, dig(prompt, "name")))
    return await list_result(server, listing, "prompt", checks)


def _message_problem(message: Any) -> str | None:
    if dig(message, "role") not in ("user", "assistant"):
        return 'role is neither "user" nor "assistant"'
    return member_problem(message, "content", dict) or member_problem(
        message["content"], "type", str
    )


@probe(
    "prompts.get-result",
    MUST,
    version=2,
    spec=f"{_PAGE}#promptmessage",
    capability=_PROMPTS,
    answers=Answers(
        ("prompts/get|prompt message", "return|result|role"),
        names="messages",
        says="user|assistant",
        never="system",
    ),
    members=("messages",),
    fix=Fix(
        'Return a messages array in which each item has the role "user" or "assistant" and '
        'one content object, such as {"type": "text", "text": "..."}.',
        why="A client may reject a system role, a bare string or an array of blocks.",
    ),
)
async def get_result(server: Connection) -> Finding:
    """A prompt has a messages array whose items have the role user or assistant, and one block of
    content."""
    replies = await server.once(prompts_got)
    checks = []
    for reply in (r for r in replies if r.is_complete and r.result.get("messages") != []):
        messages = as_list(reply.result.get("messages"))
        links = (m["content"] for m in messages if dig(m, "content", "type") == "resource_link")
        problems = (*map(_message_problem, messages), *map(uri_problem, links))
        problem = member_problem(reply.result, "messages", list) or first_problem(*problems)
        checks.append(Check(reply, problem, dig(reply.request.params, "name")))
    return (
        tally("prompt", checks)
        if checks
        else unknown(f"no prompt had a message: {describe(replies[0])}")
    )


def _blocks(traffic: Traffic, *types: str) -> Iterator[tuple[Object, Exchange]]:
    for reply in traffic.results("prompts/get"):
        for message in as_list(reply.result.get("messages")):
            if dig(message, "content", "type") in types:
                yield message["content"], reply


def _mime_problem(owner: Any) -> str | None:
    return None if is_mime_type(dig(owner, "mimeType")) else "mimeType is missing or malformed"


@rule(
    "prompts.media-content",
    MUST,
    spec=f"{_PAGE}#image-content",
    capability=_PROMPTS,
    of="image or audio block",
    after=[prompts_got],
    answers=Answers(("prompt", "image|audio"), names="mimeType", says="Base64"),
    fix=Fix(
        "Put plain Base64 in data, with no data: prefix, and add a mimeType such as image/png.",
        why="The client cannot decode the image or sound otherwise.",
    ),
)
def media_content(traffic: Traffic) -> Iterator[Check]:
    """An image or audio block in a prompt has Base64 data and a MIME type."""
    for block, reply in _blocks(traffic, "image", "audio"):
        yield Check(
            reply,
            member_problem(block, "data", str) or binary_problem(block) or _mime_problem(block),
        )


@rule(
    "prompts.embedded-resource",
    MUST,
    spec=f"{_PAGE}#embedded-resources",
    capability=_PROMPTS,
    of="embedded resource",
    after=[prompts_got],
    fix=Fix(
        "Give an embedded resource a uri with a scheme, a mimeType, and either text or a "
        "Base64 blob.",
        why="The client needs all three to pass it to the model.",
    ),
)
def embedded_resource(traffic: Traffic) -> Iterator[Check]:
    """A resource in a prompt has a valid uri, a MIME type, and a text or a Base64 blob."""
    for block, reply in _blocks(traffic, "resource"):
        resource = block.get("resource")
        problem = contents_problem(resource) or binary_problem(block) or _mime_problem(resource)
        yield Check(
            reply, problem or (None if is_uri(dig(resource, "uri")) else "uri is not a URI")
        )


async def _refused(server: Connection, reply: Exchange) -> Finding:
    finding = expect.error(reply, INVALID_PARAMS)
    with suppress(Untestable, NoResponse):
        return expect.unless_refused_anyway(finding, *await server.once(prompts_got))
    return finding


@probe(
    "prompts.unknown-name",
    SHOULD,
    version=2,
    spec=f"{_PAGE}#error-handling",
    capability=_PROMPTS,
    answers=Answers(unknown="prompt", unless="completion", codes=(-32602,)),
    fix=Fix(
        "Answer prompts/get with error -32602 when no prompt has that name.",
        why="The client can then tell a wrong name from a failure of the server.",
    ),
)
async def unknown_name(server: Connection) -> Finding:
    """Getting a prompt that does not exist gets error -32602."""
    reply = await server.request("prompts/get", {"name": made_up("prompt")}, provokes=True)
    return await _refused(server, reply)


@probe(
    "prompts.missing-argument",
    SHOULD,
    version=2,
    spec=f"{_PAGE}#error-handling",
    capability=_PROMPTS,
    answers=Answers("prompt", missing="argument", codes=(-32602,)),
    fix=Fix(
        "Check a prompt's required arguments first, and answer error -32602 with the name of "
        "the missing one.",
        why="The client can then ask the user for it.",
    ),
)
async def missing_argument(server: Connection) -> Finding:
    """Getting a prompt without a required argument gets error -32602."""
    for prompt in await entries_of(server, listed_prompts):
        if required_arguments(prompt) and isinstance(prompt.get("name"), str):
            params = {"name": prompt["name"], "arguments": {}}
            reply = await server.request("prompts/get", params, provokes=True)
            if reply.is_result and not reply.is_complete:
                raise Untestable("the server asks for the argument instead")
            return await _refused(server, reply)
    raise Untestable("no listed prompt has a required argument")
