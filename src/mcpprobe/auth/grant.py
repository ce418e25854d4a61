"""A client, and the tokens that it was issued."""

import re
import time
from dataclasses import dataclass, field
from typing import Literal

_MARGIN_SECONDS = 60

AuthMethod = Literal["none", "client_secret_basic", "client_secret_post"]


@dataclass(frozen=True)
class Client:
    """mcpprobe as one authorization server knows it."""

    id: str
    secret: str | None = field(default=None, repr=False)
    method: AuthMethod = "none"  # how it authenticates at the token endpoint


@dataclass(frozen=True)
class Grant:
    """An access token, and all that it takes to get the next one."""

    issuer: str
    issuer_named: bool  # by the user, and not only by the server
    resource: str
    client: Client
    token_endpoint: str
    revocation_endpoint: str | None
    scope: str | None
    access_token: str = field(default="", repr=False)
    refresh_token: str | None = field(default=None, repr=False)
    issued_at: float = 0
    expires_at: float | None = None

    @property
    def secrets(self) -> list[str]:
        return [s for s in (self.access_token, self.refresh_token, self.client.secret) if s]

    @property
    def is_due(self) -> bool:
        """Whether it is time to replace the access token."""
        if self.expires_at is None:
            return False
        margin = min(_MARGIN_SECONDS, (self.expires_at - self.issued_at) / 2)
        return time.time() >= self.expires_at - margin

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and time.time() >= self.expires_at


def is_bearer_token(text: str) -> bool:
    """Whether it can stand in a header."""
    return bool(re.fullmatch(r"[!-~]+", text))
