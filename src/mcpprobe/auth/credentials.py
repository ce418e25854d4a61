"""What identifies the user to a target."""

import base64
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from mcpprobe.auth.challenge import authorization_in
from mcpprobe.auth.grant import Client, Grant
from mcpprobe.auth.spare import Spare
from mcpprobe.auth.tokens import token_in
from mcpprobe.errors import UsageError
from mcpprobe.evidence.secrets import names_a_secret
from mcpprobe.targets.settings import expand
from mcpprobe.targets.target import Target

_HEADER = re.compile(r"\s*([!#$%&'*+.^_`|~0-9A-Za-z-]+)\s*:(.*)", re.DOTALL)
_BARE_VARIABLE = re.compile(r"\s*(?:\w+ +)?\$(\w+)\s*")

# Probes set, vary and leave out these headers; a fixed value would falsify their verdicts.
_RESERVED = re.compile(
    r"accept|content-type|content-length|transfer-encoding|last-event-id"
    r"|mcp-(protocol-version|session-id|method|name|param-.*)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Tls:
    ca_cert: Path | None = None  # accepted beside the usual ones
    client_cert: Path | None = None
    client_key: Path | None = None


@dataclass(frozen=True)
class Credentials:
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    echoes: tuple[str, ...] = field(default=(), repr=False)  # their values, whole and in parts
    in_query: bool = False  # the URL has a parameter with a secret's name
    tls: Tls = field(default_factory=Tls)
    # At most one of these three, each of which brings an access token once the run begins.
    client: Client | None = None
    login: Grant | None = None
    minted: bool = False  # by the fixture itself
    spares: dict[Spare, str] = field(default_factory=dict, repr=False)

    @property
    def authorization(self) -> str:
        return authorization_in(self.headers)

    @property
    def has_authorization(self) -> bool:
        return bool(self.authorization or self.client or self.login or self.minted)

    @property
    def method(self) -> str:
        """What a record says of how the run authenticated."""
        scheme = self.authorization.partition(" ")[0].lower()
        ways = {
            "client-credentials": self.client,
            "login": self.login,
            "bearer": self.minted or scheme == "bearer",
            "basic": scheme == "basic",
            "header": self.headers,
            "query": self.in_query,
        }
        used = [way for way, applies in ways.items() if applies][:1]
        return "+".join(used + ["certificate"] * bool(self.tls.client_cert)) or "none"

    @property
    def secrets(self) -> list[str]:
        own = [self.client.secret] if self.client and self.client.secret else []
        return [
            *self.echoes,
            *self.spares.values(),
            *own,
            *(self.login.secrets if self.login else ()),
        ]

    @property
    def keys(self) -> list[str]:
        """The header values that are credentials beyond doubt, unlike a tenant's name."""
        return [v.split(" ")[-1] for name, v in self.headers.items() if names_a_secret(name)]

    @property
    def can_withhold(self) -> bool:
        """Whether `withheld` leaves nothing that could still identify the user."""
        kept = withheld(self.headers) if self.authorization else self.headers
        still_sent = self.has_authorization and any(map(names_a_secret, kept))
        return not (still_sent or self.in_query or self.tls.client_cert)

    @property
    def described(self) -> dict[str, Any]:
        """For a run file, and so without any value."""
        return {"further_tokens": list(self.spares), "private_ca": self.tls.ca_cert is not None}


def withheld(headers: Mapping[str, str]) -> dict[str, str]:
    """The headers of a request without credentials. Beside a token, others may route it."""
    others = {name: value for name, value in headers.items() if name.lower() != "authorization"}
    return others if len(others) < len(headers) else {}


def credentials_for(target: Target, headers: Iterable[str], bearer_env: str | None) -> Credentials:
    fields: dict[str, str] = {}
    secrets: list[str] = []

    def add(name: str, value: str, source: str) -> None:
        if name.lower() in map(str.lower, fields):
            raise UsageError(f"{source} sets the {name} header a second time. Give it once.")
        if re.search(r"[^\t\x20-\x7e]", value):
            raise UsageError(f"{source} has a line break or a character that is not ASCII.")
        fields[name] = value
        secrets.extend(echoes_of(value))

    for header in headers:
        match = _HEADER.fullmatch(header)
        if not match:
            raise UsageError("--header takes 'Name: value', as in --header 'X-Api-Key: ${KEY}'.")
        if _RESERVED.fullmatch(match[1]):
            raise UsageError(f"mcpprobe sets the {match[1]} header itself. Remove that --header.")
        if (bare := _BARE_VARIABLE.fullmatch(match[2])) and bare[1] in os.environ:
            raise UsageError(
                f"--header {match[1]} would send the name of a variable. "
                f"For its value, write it with braces: ${{{bare[1]}}}."
            )
        value, brought = expand(match[2], f"--header {match[1]}")
        secrets += [part.strip() for part in brought]
        add(match[1], value.strip(), f"--header {match[1]}")
    if bearer_env is not None:
        add("Authorization", f"Bearer {token_in(bearer_env, '--bearer-env')}", "--bearer-env")
    if target.user_info:
        pair = target.user_info if ":" in target.user_info else f"{target.user_info}:"
        add("Authorization", f"Basic {base64.b64encode(pair.encode()).decode()}", "The URL")
    query = parse_qsl(urlsplit(target.url or "").query)
    return Credentials(fields, tuple(secrets), any(names_a_secret(name) for name, _ in query))


def echoes_of(value: str) -> list[str]:
    """A server may echo only the token after a scheme, a cookie's value, or a decoded password."""
    token = value.split(" ")[-1]
    found = [value, token, *re.findall(r'="?([^";\s]+)', value)]
    if value.lower().startswith("basic "):
        with suppress(ValueError):
            pair = base64.b64decode(token).decode()
            found += [pair, *pair.split(":", 1)]
    return found
