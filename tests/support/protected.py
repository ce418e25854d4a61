"""Protected servers for a test to bend: a scripted one, and the fixture with a part replaced."""

import asyncio
import shlex
import sys
import threading
from contextlib import contextmanager
from unittest.mock import patch

import httpx

from mcpprobe.auth.login import LoginOptions
from mcpprobe.reference import hosting
from mcpprobe.reference.authority import Authority
from mcpprobe.reference.fixtures import PROFILES
from mcpprobe.reference.server import Parts
from mcpprobe.runner.login import log_in, plan_login
from mcpprobe.targets.options import Options

from support.scripted import AnyVersion

TOKEN = "the-token-that-works"
RESOURCE = "/.well-known/oauth-protected-resource"
RFC_8414 = "/.well-known/oauth-authorization-server"
OPENID = "/.well-known/openid-configuration"


class Protected(AnyVersion):
    """Follows the OAuth profile. In `challenge` and in documents, {origin} is filled in."""

    challenge = f'Bearer resource_metadata="{{origin}}{RESOURCE}/mcp", scope="read"'
    resource_at, authority_at = f"{RESOURCE}/mcp", RFC_8414
    resource = authority = None  # changes to the documents; a value of None removes a member
    replies = None  # by path: the arguments of `reply`
    gates = None  # the methods that need the token; None is all

    def __init__(self, **attributes):
        self.seen = []  # the verb, path and headers of each request
        super().__init__(**attributes)

    def documents(self):
        resource = {"resource": "{origin}/mcp", "authorization_servers": ["{origin}"]}
        authority = {
            "issuer": "{origin}",
            **{
                f"{e}_endpoint": "{origin}/" + e for e in ("authorization", "token", "registration")
            },
            "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"],
            "client_id_metadata_document_supported": True,
        }
        return {
            self.resource_at: self.filled(resource | (self.resource or {})),
            self.authority_at: self.filled(authority | (self.authority or {})),
        }

    def filled(self, value):
        if isinstance(value, dict):
            return {k: self.filled(v) for k, v in value.items() if v is not None}
        if isinstance(value, list):
            return list(map(self.filled, value))
        return value.replace("{origin}", self.origin) if isinstance(value, str) else value

    def admits(self, http):
        return http.headers.get("Authorization") == f"Bearer {TOKEN}"

    def is_gated(self, message):
        return self.gates is None or (
            isinstance(message, dict) and message.get("method") in self.gates
        )

    def refuse(self, http):
        http.reply(
            401, b"", {"WWW-Authenticate": self.filled(self.challenge)} if self.challenge else {}
        )

    def handle(self, http):
        self.seen.append((http.command, http.path, dict(http.headers)))
        if http.path in (self.replies or {}):
            return http.reply(*self.replies[http.path])
        if http.path in self.documents():
            return http.reply(200, self.documents()[http.path])
        if not http.path.startswith("/mcp"):
            return http.reply(404)
        if self.is_gated(http.message) and not self.admits(http):
            return self.refuse(http)
        return super().handle(http)

    def paths(self):
        return [path for _, path, _ in self.seen]


class Watched(Authority):
    """The fixture's authorization server. A test reaches the latest as `Watched.latest`."""

    def __init__(self):
        super().__init__()
        self.requests = []  # each one's path, and its query or body
        Watched.latest = self

    async def handle(self, request):
        self.requests.append(
            (request.url.path, request.url.query or (await request.body()).decode())
        )
        return await super().handle(request)

    def asked(self, path):
        return [detail for at, detail in self.requests if at == path]


@contextmanager
def oauth_fixture(part=Watched, transport="http"):
    """Serves `fixture:oauth` from a thread, and yields its URL."""
    ready, stop, urls = threading.Event(), threading.Event(), []

    async def serve():
        async with hosting.serving("oauth", transport) as url:
            urls.append(url)
            ready.set()
            await asyncio.to_thread(stop.wait)

    thread = threading.Thread(target=asyncio.run, args=(serve(),), daemon=True)
    with patch.object(hosting, "load", lambda _: Parts(PROFILES["oauth"], part)):
        thread.start()
        assert ready.wait(120)
    try:
        yield urls[0]
    finally:
        stop.set()
        thread.join(120)


class Visitor:
    """A browser that follows the redirect. `alter` changes the address that it is sent back to."""

    def __init__(self, alter=lambda address: [address]):
        self.alter, self.pages, self.strays = alter, [], 0

    def visit(self, url, redirect):
        async def go():
            async with httpx.AsyncClient(verify=False, timeout=60) as browser:
                for address in self.alter((await browser.get(url)).headers["location"]):
                    await browser.get(address)

        self.pages.append(url)
        self.task = asyncio.create_task(go())

    def strayed(self):
        self.strays += 1


def login(url, visitor=None, **options):
    """The grant."""
    plan = plan_login(url, Options(timeout=60))
    return asyncio.run(log_in(plan, LoginOptions(**{"wait": 60} | options), visitor or Visitor()))[
        0
    ]


# A value for $BROWSER that opens the page and follows its redirects.
BROWSER = shlex.join(
    [sys.executable, "-c", "import sys, urllib.request as web; web.urlopen(sys.argv[1])", "%s"]
)
