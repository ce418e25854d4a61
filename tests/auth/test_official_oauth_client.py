"""The official client gets through `fixture:oauth`, which is thereby more than our own reading."""

from urllib.parse import parse_qsl, urlsplit

import httpx2
import pytest
from mcp import Client
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata

from mcpprobe.reference.hosting import serving

pytestmark = pytest.mark.sdk


class Memory:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


@pytest.mark.filterwarnings("ignore:.*OAuthClientProvider")
@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_it_registers_signs_in_and_calls_a_tool(mode):
    answer, memory = {}, Memory()

    async def visit(url):
        async with httpx2.AsyncClient() as browser:
            answer.update(parse_qsl(urlsplit((await browser.get(url)).headers["location"]).query))

    async def returned():
        return AuthorizationCodeResult(**answer)

    metadata = OAuthClientMetadata(redirect_uris=["http://127.0.0.1:9/back"])
    async with serving("oauth") as url:
        auth = OAuthClientProvider(url, metadata, memory, visit, returned)
        async with (
            httpx2.AsyncClient(auth=auth) as http,
            Client(streamable_http_client(url, http_client=http), mode=mode) as client,
        ):
            result = await client.call_tool("forecast", {})
    assert result.content[0].text == "Fair, then rain."
    assert memory.tokens.refresh_token
