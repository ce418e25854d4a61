"""Reading the WWW-Authenticate and Authorization headers."""

import re
from collections.abc import Mapping

from mcpprobe.wire.exchange import Exchange

# A word alone is a scheme. Servers also leave URLs unquoted and commas out, and are understood.
_ITEM = re.compile(r'([^\s,="]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*+)"?|([^\s,]*)))?')


def bearer_challenge(reply: Exchange) -> dict[str, str] | None:
    """The parameters of the reply's Bearer challenge, or None when it has no such challenge."""
    found: dict[str, str] | None = None
    scheme = ""
    for item in _ITEM.finditer(reply.header("www-authenticate") or ""):
        name, quoted, bare = item[1].lower(), item[2], item[3]
        if quoted is None and bare is None:
            scheme = name
            if scheme == "bearer" and found is None:
                found = {}
        elif scheme == "bearer" and found is not None:
            found.setdefault(name, bare if quoted is None else re.sub(r"\\(.)", r"\1", quoted))
    return found


def challenge_error(reply: Exchange) -> str | None:
    return (bearer_challenge(reply) or {}).get("error")


def authorization_in(headers: Mapping[str, str]) -> str:
    return next((value for name, value in headers.items() if name.lower() == "authorization"), "")
