"""Icons, wherever a server may attach them."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from mcpprobe.auth.urls import origin_of
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.finding import Check
from mcpprobe.probes.kit.formats import from_base64
from mcpprobe.probes.kit.registry import SHOULD, Fix, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.steps.listing import ALL_LISTS, MEMBERS
from mcpprobe.spec.names import SERVER_INFO
from mcpprobe.wire.values import Object, as_list, dig


def _owners(result: Object) -> Iterator[Any]:
    yield from (result.get("serverInfo"), dig(result, "_meta", SERVER_INFO))
    for member in (*MEMBERS.values(), "content"):
        yield from as_list(result.get(member))
    yield from (dig(message, "content") for message in as_list(result.get("messages")))


def _source_problem(source: str) -> str | None:
    if source.lower().startswith(("https://", "http://")):
        return None if origin_of(source) else "src is a URL without a host"
    if not source.lower().startswith("data:"):
        return "src is neither an http(s) URL nor a data: URI"
    head, _, data = source.partition(",")
    if not data or (head.lower().endswith(";base64") and from_base64(unquote(data)) is None):
        return "src is a data: URI whose data is empty or not Base64"
    return None


@rule(
    "icons.source-scheme",
    SHOULD,
    spec="basic/index#icons",
    since="2025-11-25",
    of="icon",
    after=ALL_LISTS,
    tap="any-traffic",
    answers=Answers(
        ("icon|icons", "scheme|URI|src"), says="HTTPS|data", never="javascript|file|ftp|any scheme"
    ),
    fix=Fix(
        "Give each icon an https URL as its src, or embed the image as data:image/png;base64,...",
        why="A client has to reject a path, and schemes such as file: and javascript:.",
    ),
)
def source_scheme(traffic: Traffic) -> Iterator[Check]:
    """An icon's src is an http or https URL, or a data: URI that holds something."""
    sources = {
        icon["src"]: (exchange, owner.get("name"))
        for exchange in traffic.results()
        for owner in _owners(exchange.result)
        for icon in as_list(dig(owner, "icons"))
        if isinstance(dig(icon, "src"), str)
    }
    for source, (exchange, name) in sources.items():
        yield Check(exchange, _source_problem(source), name, source[:80])
