"""The remote servers in a saved listing from the MCP registry. Packages are never installed."""

import ipaddress
import re
import socket
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from mcpprobe.targets.entries import Skipped, TargetEntry, TargetList
from mcpprobe.targets.option_values import RESERVED_HEADER
from mcpprobe.targets.target import is_loopback
from mcpprobe.wire.values import Object, as_list, as_object, dig

_OFFICIAL = "io.modelcontextprotocol.registry/official"
_SCHEMA = "server.schema.json"
_TRANSPORTS = ("streamable-http", "streamable", "http", "sse")
_VARIABLE = re.compile(r"\$?\{([^{}]*)\}")
_HEADER_NAME = re.compile(r"[A-Za-z0-9_-]{1,100}")
# With these, a listing could steer a request or speak to the user's proxy.
_ROUTING = re.compile(r"host|origin|connection|upgrade|te|expect|proxy-.*", re.IGNORECASE)


def slimmed(value: Object) -> Object:
    """Drops, while the file is read, the bulk of a listed server. The full listing is large."""
    if isinstance(value.get("name"), str) and isinstance(value.get("version"), str):
        if "server.schema.json" in str(value.get("$schema")):
            value["$schema"] = _SCHEMA
        for key in ("description", "repository", "icons"):
            value.pop(key, None)
        if isinstance(value.get("packages"), list):
            value["packages"] = [None] * len(value["packages"])
    return value


def is_from_registry(document: Object) -> bool:
    """A plugin's manifest has a name and a version too, but its name has no namespace."""
    has_namespace = re.fullmatch(r"[\w-]+(\.[\w-]+)+/.+", str(document.get("name")))
    return bool(
        has_namespace
        or _SCHEMA in str(document.get("$schema"))
        or any(isinstance(document.get(key), list) for key in ("remotes", "packages", "servers"))
        or isinstance(dig(document, "server", "name"), str)
        or dig(document, "_meta", _OFFICIAL)
    )


def next_cursor(page: Any) -> str | None:
    cursor = dig(page, "metadata", "nextCursor") or dig(page, "metadata", "next_cursor")
    return str(cursor) if cursor else None


def listing(documents: list[Any], allow_loopback: bool) -> TargetList | None:
    """From pages, a page's items or server.json files. None when the documents are none of them."""
    items: list[Any] = []
    for document in documents:
        if isinstance(page := dig(document, "servers"), list):
            items += page
        elif as_object(document).keys() & {"server", "remotes", "packages"} or (
            len(documents) > 1 and {"name", "version"} <= as_object(document).keys()
        ):
            items.append(document)
        else:
            return None
    notes: list[str] = []
    found = [each for n, item in enumerate(items, 1) for each in _of_server(item, n, notes)]
    if not (allow_loopback or all(_is_on_loopback(e) for e in found if isinstance(e, TargetEntry))):
        found = [
            _kept_off_loopback(each) if isinstance(each, TargetEntry) else each for each in found
        ]
    # Pages may have been joined in any order, and only the last has no cursor.
    is_partial = all(map(next_cursor, documents))
    return TargetList(found, untrusted=True, notes=tuple(notes), is_partial=is_partial)


def _is_on_loopback(entry: TargetEntry) -> bool:
    return is_loopback(_host(str(entry.what)))


def _kept_off_loopback(entry: TargetEntry) -> TargetEntry | Skipped:
    """A host name may lead there too, which shows only when it is looked up."""
    if _is_on_loopback(entry):
        reason = (
            "its URL is on loopback, in a listing of public servers; --allow-loopback probes it"
        )
        return Skipped(entry.label, reason)
    return replace(entry, settings={**entry.settings, "off_loopback": True})


def _of_server(item: Any, number: int, notes: list[str]) -> Iterator[TargetEntry | Skipped]:
    server = as_object(dig(item, "server")) or as_object(item)
    name = server.get("name")
    if not isinstance(name, str) or not name.strip():
        yield Skipped(f"entry {number}", "it has no name")
        return
    official = as_object(dig(item, "_meta", _OFFICIAL))
    remotes = as_list(server.get("remotes"))
    if (official.get("status") or server.get("status")) == "deleted":
        yield Skipped(name, "the registry marks it as deleted")
    elif official.get("isLatest", official.get("is_latest")) is False:
        yield Skipped(f"{name} {server.get('version', '')}", "a later version replaces it")
    elif not remotes:
        has = "only a package, and none is installed" if server.get("packages") else "no remote URL"
        yield Skipped(name, f"it has {has}")
    else:
        for remote in map(as_object, remotes):
            yield (found := _of_remote(name, remote, len(remotes) > 1))
            if isinstance(found, TargetEntry) and (lacking := _lacking_headers(remote)):
                notes.append(f"{found.label} is probed without its required {', '.join(lacking)}.")


def _of_remote(name: str, remote: Object, has_siblings: bool) -> TargetEntry | Skipped:
    url = remote.get("url")
    if not isinstance(url, str) or not re.match(r"(?i)https?://|\{", url):
        return Skipped(name, "its remote has no http or https URL")
    if has_siblings:
        name += " " + re.sub(r"//[^/]*@|[?#].*", lambda m: "//" * m[0].startswith("//"), url)
    kind = remote.get("type") or remote.get("transport_type") or "http"
    if str(kind).strip().lower() not in _TRANSPORTS:
        return Skipped(name, "its remote is of an unknown type")
    url = _filled(url, remote)
    if unfilled := _VARIABLE.search(url):
        return Skipped(name, f"its URL needs a value for {unfilled[0]}")
    if _is_private(url):
        return Skipped(name, "its URL is a private address")
    settings: dict[str, Any] = {"name": name, "literal": True, "anonymous": True}
    if fixed := [f"{header}: {text}" for header, text in _headers(remote).items() if text]:
        settings["headers"] = tuple(fixed)
    return TargetEntry(url, settings, name)


def _given(described: Any) -> str | None:
    """The fixed value of a variable or a header, or else its default, unless that is a sample."""
    fixed, default = dig(described, "value"), dig(described, "default")
    text = default if fixed is None and not _is(described, "Secret") else fixed
    return text if isinstance(text, str) else None


def _is(described: Any, trait: str) -> bool:
    return bool(dig(described, f"is{trait}") or dig(described, f"is_{trait.lower()}"))


def _filled(text: str, owner: Any) -> str:
    def replacement(variable: re.Match[str]) -> str:
        given = _given(dig(owner, "variables", variable[1]))
        return variable[0] if given is None else given

    return _VARIABLE.sub(replacement, text)


def _headers(remote: Object) -> dict[str, str | None]:
    """By name. None where the listing has no value that can be sent."""
    headers: dict[str, str | None] = {}
    for header in as_list(remote.get("headers")):
        name = str(dig(header, "name"))
        if _HEADER_NAME.fullmatch(name) and not RESERVED_HEADER.fullmatch(name):
            text = _filled(_filled(_given(header) or "", header), remote).strip()
            # Without $ and braces, it can draw on no variable of the user's.
            is_plain = text.isascii() and text.isprintable() and not re.search(r"[${}]", text)
            headers[name] = text if is_plain and text and not _ROUTING.fullmatch(name) else None
    return headers


def _lacking_headers(remote: Object) -> list[str]:
    required = [dig(h, "name") for h in as_list(remote.get("headers")) if _is(h, "Required")]
    return [f"{n} header" for n, text in _headers(remote).items() if n in required and not text]


def _is_private(url: str) -> bool:
    try:
        return not ipaddress.ip_address(_host(url)).is_global and not is_loopback(_host(url))
    except ValueError:
        return False


def _host(url: str) -> str:
    """With an IPv4 address in its usual form: resolvers also take 127.1 and 0x7f000001."""
    host = ""
    with suppress(OSError, ValueError):
        host = urlsplit(url).hostname or ""
        host = socket.inet_ntoa(socket.inet_aton(host))
    return host
