"""A target, from what the user typed."""

import ipaddress
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit, urlunsplit

from mcpprobe.errors import UsageError
from mcpprobe.evidence.models import TargetKind
from mcpprobe.evidence.redaction import (
    REDACTED,
    Redactor,
    looks_like_a_token,
    names_a_secret,
    query_values,
    short_digest,
)
from mcpprobe.targets.settings import expand

FIXTURE_PREFIX = "fixture:"


@dataclass(frozen=True)
class Target:
    """Exactly one of `url`, `command` and `fixture` is set."""

    address: str  # redacted, so it may be shown and stored
    name: str
    kind: TargetKind
    url: str | None = field(default=None, repr=False)
    user_info: str | None = field(default=None, repr=False)
    command: tuple[str, ...] = field(default=(), repr=False)
    fixture: str | None = None
    secrets: tuple[str, ...] = field(default=(), repr=False)


def parse_target(text: str) -> Target:
    if text.startswith(FIXTURE_PREFIX):
        return Target(text, text, "reference", fixture=text.removeprefix(FIXTURE_PREFIX))
    return _url_target(text.strip())


def command_target(command: Sequence[str], env: Mapping[str, str]) -> Target:
    if not command or not command[0]:
        raise UsageError(
            "Give the server's command after --, as in: mcpprobe run -- node server.js"
        )
    if re.match(r"https?://", command[0]):
        raise UsageError("What follows -- is a command to start. Give a URL without the --.")
    secrets: list[str] = []
    shown = [
        _shown_argument(argument, before, secrets)
        for before, argument in zip(["", *command], command, strict=False)
    ]
    redactor = Redactor([*secrets, *env.values()])
    address = " ".join(_quoted(redactor.text(word, home="~")) for word in shown)
    name = _distinct(address, shlex.join(command))
    # The process inherits the environment, and may print it.
    secrets += [value for key, value in os.environ.items() if _is_secret_variable(key, value)]
    return Target(address, name, "local", command=tuple(command), secrets=tuple(secrets))


def is_loopback(host: str) -> bool:
    host = host.lower().removesuffix(".")
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def _url_target(typed: str) -> Target:
    text, from_environment = expand(typed, "The URL")
    if "://" not in text:
        raise UsageError(_no_scheme(typed))
    secrets = [*from_environment, *_url_secrets(text)]
    address = Redactor(secrets).url(text)
    try:
        parts = urlsplit(text)
        host, _ = parts.hostname, parts.port
    except ValueError as error:
        raise UsageError(f"{address} is not a valid URL: check its host and port.") from error
    if parts.scheme not in ("http", "https"):
        raise UsageError(f"{address} is not an http or https URL, and MCP has no other kind.")
    if not host or re.search(r"[\x00-\x20\x7f]", text):
        raise UsageError(f"{address} is not a valid URL: it needs a host, and no spaces.")
    user_info, _, location = parts.netloc.rpartition("@")
    return Target(
        address,
        _distinct(address, text),
        "local" if is_loopback(host) else "remote",
        url=urlunsplit(parts._replace(netloc=location, fragment="")),
        user_info=unquote(user_info) or None,
        secrets=tuple(secrets),
    )


def _no_scheme(typed: str) -> str:
    host = re.split(r"[:/?]", typed.rpartition("@")[2])[0]
    is_file = re.search(r"\.(py|[cm]?[jt]s|sh|jar|exe)$", typed)
    if is_file or not (is_loopback(host) or re.fullmatch(r"[\w-]+(\.[\w-]+)+", host)):
        shown = Redactor(_url_secrets(typed)).url(f"//{typed}").removeprefix("//")
        return (
            f"{shown!r} is not a URL or a fixture. Give a URL with its scheme, such as "
            "http://localhost:8000/mcp, or put a stdio server's command after --."
        )
    url = f"{'http' if is_loopback(host) else 'https'}://{typed}"
    return f"The URL has no scheme. Did you mean {Redactor(_url_secrets(url)).url(url)}?"


def _url_secrets(url: str) -> list[str]:
    location, _, path = url.partition("?")[0].split("://", 1)[-1].partition("/")
    user_info = location.rpartition("@")[0]
    parts = [user_info, *user_info.split(":", 1)]
    tokens = filter(looks_like_a_token, path.split("/"))
    return [*parts, *map(unquote, parts), *query_values(url), *tokens]


def _shown_argument(argument: str, before: str, secrets: list[str]) -> str:
    """The argument as it may be shown. What was taken out is added to `secrets`."""
    after_secret_flag = re.fullmatch(r"--?[\w.-]+", before) and names_a_secret(before)
    if (after_secret_flag and not argument.startswith("--")) or looks_like_a_token(argument):
        secrets += [argument, argument.split(" ")[-1]]
        return REDACTED
    if pair := re.fullmatch(r"([\w.-]+)(=|:(?!//) ?)(.+)", argument, re.DOTALL):
        name, separator, value = pair.groups()
        return name + separator + _shown_argument(value, f"--{name.lstrip('-')}", secrets)
    if re.match(r"[a-z][a-z0-9+.-]*://\S+$", argument):
        secrets += _url_secrets(argument)
        return Redactor(secrets).url(argument)
    for key, value in re.findall(r'"([\w.-]+)"\s*:\s*"([^"]+)"', argument):  # settings as JSON
        if names_a_secret(key):
            secrets.append(value)
            argument = argument.replace(f'"{value}"', f'"{REDACTED}"')
    return argument


def _is_secret_variable(name: str, value: str) -> bool:
    return names_a_secret(name) and not value.startswith(("/", "~"))  # PWD or a socket's path


def _quoted(word: str) -> str:
    return "~/" + shlex.quote(word[2:]) if word.startswith("~/") else shlex.quote(word)


def _distinct(address: str, original: str) -> str:
    """Two targets that differ only in what was redacted still get different names."""
    return f"{address} #{short_digest(original)[:6]}" if REDACTED in address else address
