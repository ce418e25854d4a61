"""Hosts. A server's conduct says nothing about them, so only `hosts` and `tap` judge them."""

import re

from mcpprobe.probes.kit.registry import MAY, REGISTERED, Probe, described, register

UNOBSERVED = "only traffic between that host and this server could show it"

_CLAIMS = {
    "claude-desktop": "The server works with Claude Desktop.",
    "claude-code": "The server works with Claude Code.",
    "chatgpt-connector": "The server works as a ChatGPT connector.",
    "codex": "The server works with Codex.",
}
KNOWN_HOSTS = tuple(_CLAIMS)


def is_host_name(name: str) -> bool:
    return len(name) <= 40 and bool(re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name))


def host_probe(name: str) -> Probe:
    id_, claim = f"host.{name}", _CLAIMS.get(name, f"The server works with the host {name}.")
    return REGISTERED.get(id_) or described(id_, MAY, None, None, {"claim": claim})


for _name in KNOWN_HOSTS:
    register(host_probe(_name))
