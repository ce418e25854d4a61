"""The official Python SDK behind oidc-provider, two processes on loopback."""

import sys
from contextlib import contextmanager
from dataclasses import dataclass

import httpx

from support.sdks import PROJECT, listening

NAME = "python-sdk-2-oauth"  # in the matrix
INSTALLED_WITH = "typescript-sdk-2"  # for `require`


@dataclass(frozen=True)
class Protected:
    url: str
    issuer: str

    def token(self, client="first-machine", scope="notes:use", resource=None):
        form = {
            "grant_type": "client_credentials",
            "scope": scope,
            "resource": resource or self.url,
        }
        login = (client, f"{client}-password")
        reply = httpx.post(
            f"{self.issuer}/token", data=form, auth=login, timeout=60, trust_env=False
        )
        return reply.raise_for_status().json()["access_token"]

    def credentials(self):
        """The flags of `mcpprobe run` for every rule that needs a token, and their variables."""
        env = {
            "CLIENT_SECRET": "first-machine-password",
            "OTHER_AUDIENCE": self.token(resource="https://elsewhere.invalid/mcp"),
            "LOW_SCOPE": self.token(scope="notes:peek"),
            "OTHER_USER": self.token("second-machine"),
        }
        flags = ["--client-id", "first-machine", "--issuer", self.issuer]
        for name in env:
            flags += [f"--{name.lower().replace('_', '-')}-env", name]
        return flags, env


@contextmanager
def behind_oidc():
    fixtures = PROJECT / "fixtures"
    with (
        listening(["node", fixtures / "typescript/authorization-server.js"]) as issuer,
        listening([sys.executable, "-E", fixtures / "python/sdk_2_oauth.py", issuer]) as url,
    ):
        yield Protected(url, issuer)
