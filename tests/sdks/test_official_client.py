"""The official client can use the reference server, which is thereby more than our own reading."""

import asyncio
import os
from contextlib import asynccontextmanager

import pytest
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client import advertise
from mcp.client.sse import sse_client

from mcpprobe.reference.hosting import serving

from support.running import MCPPROBE
from support.sdks import listening

pytestmark = pytest.mark.sdk

LEGACY, MODERN = "2025-11-25", "2026-07-28"
APP_TYPE = "text/html;profile=mcp-app"

# The fixture, the client's way to negotiate, and the revision they should agree on.
MEETINGS = [
    ("dual", "legacy", LEGACY),
    ("dual", "auto", MODERN),
    ("modern", "auto", MODERN),
    ("legacy-tasks", "auto", LEGACY),
    ("modern-tasks", "auto", MODERN),
    ("apps", "legacy", LEGACY),
    ("apps", "auto", MODERN),
]
CASES = [
    (transport, fixture, mode, revision)
    for transport in ("http", "stdio", "sse")
    for fixture, mode, revision in MEETINGS
    if (transport, revision) != ("sse", MODERN)  # 2026-07-28 has no HTTP+SSE transport
]


async def say_yes(_context, params):
    assert params.message == "Go ahead?"
    return types.ElicitResult(action="accept", content={"answer": "yes"})


def serve(fixture, transport):
    return [*MCPPROBE, "serve", f"fixture:{fixture}", "--transport", transport]


def client_for(server, transport, mode):
    server = sse_client(server) if transport == "sse" else server
    apps = advertise("io.modelcontextprotocol/ui", {"mimeTypes": [APP_TYPE]})
    return Client(
        server, mode=mode, elicitation_callback=say_yes, extensions=[apps], read_timeout_seconds=60
    )


@asynccontextmanager
async def connected(fixture, transport, mode):
    if transport == "stdio":
        program, *arguments = serve(fixture, transport)
        server = StdioServerParameters(command=program, args=arguments, env=dict(os.environ))
        async with client_for(server, transport, mode) as client:
            yield client
    else:
        async with serving(fixture, transport) as url, client_for(url, transport, mode) as client:
            yield client


async def every_page(fetch, member):
    page = await fetch()
    entries = list(getattr(page, member))
    while page.next_cursor is not None:
        page = await fetch(cursor=page.next_cursor)
        entries += getattr(page, member)
    return entries


async def use_the_tools(client):
    listed = {tool.name for tool in await every_page(client.list_tools, "tools")}
    assert {"add", "confirm", "locate"} <= listed
    added = await client.call_tool("add", {"a": 2, "b": 3})
    assert added.structured_content == {"sum": 5}
    located = await client.call_tool("locate", {"region": "nörth", "floor": 2})
    assert located.content[0].resource.text == "nörth"
    assert (await client.call_tool("fail", {})).is_error
    confirmed = await client.call_tool("confirm", {})
    assert confirmed.content[0].text == "answered yes"


async def use_the_prompts(client):
    assert "translate" in [p.name for p in await every_page(client.list_prompts, "prompts")]
    prompt = await client.get_prompt("translate", {"language": "Dutch"})
    assert prompt.messages[0].content.text == "Translate this into Dutch."


async def use_the_app(client):
    tools = {tool.name: tool for tool in await every_page(client.list_tools, "tools")}
    (page,) = (await client.read_resource(tools["show_clock"].meta["ui"]["resourceUri"])).contents
    assert page.mime_type == APP_TYPE
    shown = await client.call_tool("show_clock", {})
    assert shown.content[0].text == "The clock says 12:00."


@pytest.mark.parametrize(("transport", "fixture", "mode", "revision"), CASES)
async def test_list_call_read_prompt_and_elicit(transport, fixture, mode, revision):
    async with connected(fixture, transport, mode) as client:
        assert client.protocol_version == revision

        if fixture == "apps":
            assert client.server_capabilities.prompts is None
            await use_the_app(client)
        else:
            await use_the_tools(client)
            await use_the_prompts(client)

        resources = await every_page(client.list_resources, "resources")
        assert "fixture://notes/welcome" in [resource.uri for resource in resources]
        for resource in resources:
            (content,) = (await client.read_resource(resource.uri)).contents
            assert (content.uri, content.mime_type) == (resource.uri, resource.mime_type)
        templates = await every_page(client.list_resource_templates, "resource_templates")
        assert "fixture://notes/{name}" in [template.uri_template for template in templates]
        with pytest.raises(MCPError) as refused:
            await client.read_resource("fixture://absent")
        assert refused.value.code == (-32602 if revision == MODERN else -32002)


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_progress_reaches_the_client(mode):
    reports = asyncio.Queue()

    async def note(progress, total, _message):
        reports.put_nowait((progress, total))

    async with connected("dual", "http", mode) as client, asyncio.timeout(60):
        await client.call_tool("add", {"a": 2, "b": 3}, progress_callback=note)
        assert [await reports.get(), await reports.get()] == [(1, 2), (2, 2)]


@pytest.mark.parametrize("transport", ["http", "sse"])
async def test_the_url_that_serve_prints(transport):
    with listening(serve("dual", transport)) as url:
        async with client_for(url, transport, "legacy") as client:
            echoed = await client.call_tool("echo", {"text": "hello"})
    assert echoed.content[0].text == "hello"
