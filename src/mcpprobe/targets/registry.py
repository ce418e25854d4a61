"""The remote servers in a saved listing from the MCP registry. Packages are never installed."""

import ipaddress
import re
import socket
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from mcpprobe.targets.entries import Entry, Skipped
from mcpprobe.targets.target import is_loopback
from mcpprobe.wire.values import Object, as_list, as_object, dig

_OFFICIAL = "io.modelcontextprotocol.registry/official"
_SCHEMA = "server.schema.json"
_TRANSPORTS = ("streamable-http", "streamable", "http", "sse")
_VARIABLE = re.compile(r"\$?\{([^{}]*)\}")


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


def entries(documents: list[Any], allow_loopback: bool) -> list[Entry | Skipped] | None:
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
    found = [each for number, item in enumerate(items, 1) for each in _of_server(item, number)]
    if allow_loopback or all(_is_on_loopback(each) for each in found if isinstance(each, Entry)):
        return found
    return [_kept_off_loopback(each) if isinstance(each, Entry) else each for each in found]


def _is_on_loopback(entry: Entry) -> bool:
    return is_loopback(_host(str(entry.what)))


def _kept_off_loopback(entry: Entry) -> Entry | Skipped:
    """A host name may lead there too, which shows only when it is looked up."""
    if _is_on_loopback(entry):
        reason = (
            "its URL is on loopback, in a listing of public servers; --allow-loopback probes it"
        )
        return Skipped(entry.label, reason)
    return replace(entry, settings={**entry.settings, "off_loopback": True})


def _of_server(item: Any, number: int) -> Iterator[Entry | Skipped]:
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
        yield from (_of_remote(name, as_object(remote), len(remotes) > 1) for remote in remotes)


def _of_remote(name: str, remote: Object, has_siblings: bool) -> Entry | Skipped:
    url = remote.get("url")
    if not isinstance(url, str) or not re.match(r"(?i)https?://|\{", url):
        return Skipped(name, "its remote has no http or https URL")
    if has_siblings:
        name += " " + re.sub(r"//[^/]*@|[?#].*", lambda m: "//" * m[0].startswith("//"), url)
    kind = remote.get("type") or remote.get("transport_type") or "http"
    if str(kind).strip().lower() not in _TRANSPORTS:
        return Skipped(name, "its remote is of an unknown type")

    def default(variable: re.Match[str]) -> str:
        value = dig(remote, "variables", variable[1], "default")
        return value if isinstance(value, str) else variable[0]

    url = _VARIABLE.sub(default, url)
    if unfilled := _VARIABLE.search(url):
        return Skipped(name, f"its URL needs a value for {unfilled[0]}")
    if _is_private(url):
        return Skipped(name, "its URL is a private address")
    return Entry(url, {"name": name, "literal": True, "anonymous": True}, name)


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
