"""A target, from what the user typed."""

import ipaddress
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit, urlunsplit

from mcpprobe.errors import UsageError
from mcpprobe.evidence.models import TargetKind
from mcpprobe.evidence.redaction.addresses import inherited_secrets, shown_arguments
from mcpprobe.evidence.redaction.redactor import REDACTED, Redactor, short_digest, storable
from mcpprobe.evidence.redaction.secrets import looks_like_a_token, url_parts, url_secrets
from mcpprobe.targets.variables import expand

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


def parse_target(text: str, literal: bool = False) -> Target:
    """A `literal` URL is a stranger's, and must not draw on the user's environment."""
    if text.startswith(FIXTURE_PREFIX) and not literal:
        return Target(text, text, "reference", fixture=text.removeprefix(FIXTURE_PREFIX))
    return _url_target(text.strip(), literal)


def command_target(command: Sequence[str], env: Mapping[str, str]) -> Target:
    if not command or not command[0]:
        raise UsageError(
            "Give the server's command after --, as in: mcpprobe run -- node server.js"
        )
    if any("\0" in word for word in (*command, *env.values())):
        raise UsageError("A command and its variables cannot hold a NUL character.")
    if re.match(r"https?://", command[0]):
        raise UsageError("What follows -- is a command to start. Give a URL without the --.")
    secrets = inherited_secrets()
    shown = shown_arguments(command, secrets)
    redactor = Redactor([*secrets, *env.values()])
    address = storable(" ".join(_quoted(redactor.text(word, home="~")) for word in shown))
    name = _distinct(address, shlex.join(command))
    return Target(address, name, "local", command=tuple(command), secrets=tuple(secrets))


def is_loopback(host: str) -> bool:
    host = host.lower().removesuffix(".")
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def _url_target(typed: str, literal: bool) -> Target:
    text, from_environment = (typed, []) if literal else expand(typed, "The URL")
    if not url_parts(text)["scheme"]:
        raise UsageError(_no_scheme(typed))
    # A variable may hold the host or the whole URL, and then it is read as if it had been typed.
    host_and_port = url_parts(text)["host"]
    private = [v for v in from_environment if "://" not in v and v not in host_and_port]
    secrets = [*private, *url_secrets(text)]
    address = Redactor(secrets).url(text)
    try:
        parts = urlsplit(text)
        host, _ = parts.hostname, parts.port
    except ValueError as error:
        raise UsageError(f"{address} is not a valid URL: check its host and port.") from error
    if parts.scheme not in ("http", "https"):
        raise UsageError(f"{address} is not an http or https URL, and MCP has no other kind.")
    if parts.netloc.rpartition("@")[2] != host_and_port:
        raise UsageError(f"{address} is not a valid URL: percent-encode its user and password.")
    if not host or " " in text or not text.isprintable():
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
    if (
        is_file
        or " " in typed
        or looks_like_a_token(typed)
        or not (is_loopback(host) or re.fullmatch(r"[\w-]+(\.[\w-]+)+", host))
    ):
        (shown,) = shown_arguments([typed], [])
        shown = Redactor(url_secrets(f"//{shown}")).url(f"//{shown}").removeprefix("//")
        return (
            f"{shown!r} is not a URL or a fixture. Give a URL with its scheme, such as "
            "http://localhost:8000/mcp, or put a stdio server's command after --."
        )
    url = f"{'http' if is_loopback(host) else 'https'}://{typed}"
    return f"The URL has no scheme. Did you mean {Redactor(url_secrets(url)).url(url)}?"


def _quoted(word: str) -> str:
    return "~/" + shlex.quote(word[2:]) if word.startswith("~/") else shlex.quote(word)


def _distinct(address: str, original: str) -> str:
    """Two targets that differ only in what was redacted still get different names."""
    return f"{address} #{short_digest(original)[:6]}" if REDACTED in address else address
