"""Reading a resource and getting a prompt: the requests that several pages' probes share."""

from mcpprobe.probes.kit.connection import Connection, step
from mcpprobe.probes.kit.finding import Untestable
from mcpprobe.probes.steps.listing import ALL_LISTS, listed_prompts, listed_resources
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.request import missing_uri
from mcpprobe.wire.values import Object, as_list, dig, is_number

_LARGE_BYTES = 2**20
_MOST_PROMPTS = 3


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


@step()
async def prompts_got(server: Connection) -> list[Exchange]:
    """The first few prompts that need no arguments, or else one with placeholders for them."""
    listed = (await server.once(listed_prompts)).objects()
    prompts = [prompt for prompt, _ in listed if isinstance(prompt.get("name"), str)]
    plain = [prompt["name"] for prompt in prompts if not required_arguments(prompt)]
    if plain:
        return [await server.request("prompts/get", {"name": n}) for n in plain[:_MOST_PROMPTS]]
    for prompt in prompts[:1]:
        arguments = {str(argument.get("name")): "1" for argument in required_arguments(prompt)}
        params = {"name": prompt["name"], "arguments": arguments}
        if (reply := await server.request("prompts/get", params, provokes=True)).is_result:
            return [reply]
    raise Untestable("the server lists no prompt that works without real arguments")


@step()
async def missing_resource(server: Connection) -> Exchange:
    await server.once(listed_resources)  # only where there are resources at all
    return await server.request("resources/read", {"uri": missing_uri()}, provokes=True)


# Enough traffic for a rule about any result or error to have something to judge.
SURVEY = (*ALL_LISTS, resources_read, prompts_got, missing_resource)
