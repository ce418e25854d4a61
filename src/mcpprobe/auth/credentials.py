"""The headers that identify the user to a target."""

import base64
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlsplit

from mcpprobe.errors import UsageError
from mcpprobe.evidence.secrets import looks_like_a_token, names_a_secret
from mcpprobe.targets.settings import expand, variable
from mcpprobe.targets.target import Target

_HEADER = re.compile(r"\s*([!#$%&'*+.^_`|~0-9A-Za-z-]+)\s*:(.*)", re.DOTALL)

# Probes set, vary and leave out these headers; a fixed value would falsify their verdicts.
_RESERVED = re.compile(
    r"accept|content-type|content-length|transfer-encoding|last-event-id"
    r"|mcp-(protocol-version|session-id|method|name|param-.*)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Credentials:
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)
    method: str = "none"  # what a record says of how the run authenticated


def credentials_for(target: Target, headers: Iterable[str], bearer_env: str | None) -> Credentials:
    fields: dict[str, str] = {}
    secrets: list[str] = []

    def add(name: str, value: str, source: str) -> None:
        if name.lower() in map(str.lower, fields):
            raise UsageError(f"{source} sets the {name} header a second time. Give it once.")
        if re.search(r"[^\t\x20-\x7e]", value):
            raise UsageError(f"{source} has a line break or a character that is not ASCII.")
        fields[name] = value
        secrets.extend(_echoes(value))

    for header in headers:
        match = _HEADER.fullmatch(header)
        if not match:
            raise UsageError("--header takes 'Name: value', as in --header 'X-Api-Key: ${KEY}'.")
        if _RESERVED.fullmatch(match[1]):
            raise UsageError(f"mcpprobe sets the {match[1]} header itself. Remove that --header.")
        value, brought = expand(match[2], f"--header {match[1]}")
        secrets += [part.strip() for part in brought]
        add(match[1], value.strip(), f"--header {match[1]}")
    if bearer_env is not None:
        is_a_name = re.fullmatch(r"[A-Z_][A-Z0-9_]*", bearer_env)
        if bearer_env not in os.environ and (not is_a_name or looks_like_a_token(bearer_env)):
            raise UsageError(
                "--bearer-env takes the name of an environment variable that is set, not a token."
            )
        token = variable(bearer_env, "--bearer-env").strip().removeprefix("Bearer ")
        add("Authorization", f"Bearer {token}", "--bearer-env")
    if target.user_info:
        pair = target.user_info if ":" in target.user_info else f"{target.user_info}:"
        add("Authorization", f"Basic {base64.b64encode(pair.encode()).decode()}", "The URL")
    return Credentials(fields, tuple(secrets), _method(fields, target))


def _echoes(value: str) -> list[str]:
    """A server may echo only the token after a scheme, a cookie's value, or a decoded password."""
    token = value.split(" ")[-1]
    found = [value, token, *re.findall(r'="?([^";\s]+)', value)]
    if value.lower().startswith("basic "):
        with suppress(ValueError):
            pair = base64.b64decode(token).decode()
            found += [pair, *pair.split(":", 1)]
    return found


def _method(headers: dict[str, str], target: Target) -> str:
    authorization = next((v for k, v in headers.items() if k.lower() == "authorization"), "")
    scheme = authorization.partition(" ")[0].lower()
    if scheme in ("bearer", "basic"):
        return scheme
    if headers:
        return "header"
    query = parse_qsl(urlsplit(target.url or "").query)
    return "query" if any(names_a_secret(name) for name, _ in query) else "none"
