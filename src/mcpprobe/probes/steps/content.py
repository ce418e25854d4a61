"""Reading a resource and getting a prompt: the requests that several pages' probes share."""

import re
from contextlib import nullcontext, suppress

from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.finding import Untestable
from mcpprobe.probes.steps.listing import (
    ALL_LISTS,
    entries_of,
    listed_prompts,
    listed_resources,
    listed_templates,
)
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.replies import NoResponse
from mcpprobe.wire.request import missing_uri
from mcpprobe.wire.values import Object, as_list, dig, is_number

_LARGE_BYTES = 2**20
_MOST_PROMPTS = 3
_MOST_TEMPLATES = 10
_EXPRESSION = re.compile(r"\{([+#./;?&]?)([^{}]*)\}")  # of RFC 6570


def required_arguments(prompt: Object) -> list[Object]:
    return [argument for argument in as_list(prompt.get("arguments")) if dig(argument, "required")]


def is_readable(resource: Object) -> bool:
    """Not one that clients fetch from the web themselves, nor one that is known to be large."""
    uri, size = resource.get("uri"), resource.get("size")
    small = not is_number(size) or size <= _LARGE_BYTES
    return isinstance(uri, str) and not uri.lower().startswith(("http:", "https:")) and small


@step()
async def resources_read(server: Connection) -> list[Exchange]:
    """The first listed resource, and the first that looks binary."""
    readable = [r for r, _ in (await server.once(listed_resources)).objects() if is_readable(r)]
    binary = ("image/", "audio/", "application/octet-stream", "application/pdf", "application/gzip")
    chosen = readable[:1] + [r for r in readable if str(r.get("mimeType")).startswith(binary)][:1]
    if not chosen:
        raise Untestable("the server lists no resource that it serves itself")
    uris = dict.fromkeys(resource["uri"] for resource in chosen)
    return [await server.request("resources/read", {"uri": uri}) for uri in uris]


def fill(template: str, value: str) -> str:
    """With `value` for each variable of the path. Parameters and a fragment are left out."""

    def expand(expression: re.Match[str]) -> str:
        operator, values = expression[1], [value] * len(expression[2].split(","))
        if operator in ("/", "."):
            return operator + operator.join(values)
        return ",".join(values) if operator in ("", "+") else ""

    return _EXPRESSION.sub(expand, template)


def may_match(template: str, uri: str) -> bool:
    """Generously: an expression stands for any text."""
    position = 0
    for number, literal in enumerate(_EXPRESSION.split(template)[::3]):
        position = uri.find(literal, position)
        if position < 0 or (number == 0 and position > 0):
            return False
        position += len(literal)
    return True


async def uri_templates(server: Connection) -> list[str]:
    listed = (entry.get("uriTemplate") for entry in await entries_of(server, listed_templates))
    return [template for template in listed if isinstance(template, str)]


async def readable_templates(server: Connection) -> list[str]:
    """Those of a scheme that the server serves itself."""
    filled = {template: fill(template, "1") for template in await uri_templates(server)}
    return [
        template
        for template, uri in filled.items()
        if is_readable({"uri": uri}) and ":" in uri and "{" not in uri
    ][:_MOST_TEMPLATES]


@step(Stage.UNUSUAL)
async def templates_read(server: Connection) -> dict[str, Exchange]:
    """By template, the read of each with 1 for its variables, which suits a number and a name."""
    return {
        template: await server.request(
            "resources/read", {"uri": fill(template, "1")}, provokes=True
        )
        for template in await readable_templates(server)
    }


async def served_reads(server: Connection) -> list[Exchange]:
    """Of listed resources or, where none is served, of templates."""
    with suppress(Untestable):
        if served := [read for read in await server.once(resources_read) if read.is_result]:
            return served
    return [read for read in (await server.once(templates_read)).values() if read.is_result]


@step()
async def prompts_got(server: Connection) -> list[Exchange]:
    """The first few prompts that need no arguments, and one with placeholders for them."""
    listed = (await server.once(listed_prompts)).objects()
    prompts = [prompt for prompt, _ in listed if isinstance(prompt.get("name"), str)]
    plain = [prompt["name"] for prompt in prompts if not required_arguments(prompt)]
    replies = [await server.request("prompts/get", {"name": n}) for n in plain[:_MOST_PROMPTS]]
    for prompt in list(filter(required_arguments, prompts))[:1]:
        arguments = {str(argument.get("name")): "1" for argument in required_arguments(prompt)}
        params = {"name": prompt["name"], "arguments": arguments}
        with suppress(NoResponse) if replies else nullcontext():
            if (reply := await server.request("prompts/get", params, provokes=True)).is_result:
                replies.append(reply)
    if not replies:
        raise Untestable("the server lists no prompt that works without real arguments")
    return replies


@step()
async def missing_resource(server: Connection) -> Exchange:
    await server.once(listed_resources)  # only where there are resources at all
    return await server.request("resources/read", {"uri": missing_uri()}, provokes=True)


# Enough traffic for a rule about any result or error to have something to judge.
SURVEY = (*ALL_LISTS, resources_read, prompts_got, missing_resource)
